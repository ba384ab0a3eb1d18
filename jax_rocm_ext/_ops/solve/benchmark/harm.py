"""This operation's programs in the search for harm."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.programs import (
    Function,
    Operand,
    Program,
    Search,
    definite,
    factors,
    iterated,
    log_uniform,
    matrices,
    weighted,
)
from jax_rocm_ext._core.harness.rows import LEVEL
from jax_rocm_ext._ops.solve.benchmark import forms

# Of a library and the operands, as those of `forms` are.
Form = Callable[..., Any]

_TYPES = {"float32": 6, "float64": 4, "complex64": 1, "complex128": 1}


def _function(form: Form) -> Function:
    return lambda direct, *operands: form(jrx if direct else forms.stock(), *operands)


def _coloured(linalg: Any, a: Array, noise: Array) -> Array:
    """The norm of the factor alone is a trace, whose second derivative is all rounding."""
    return linalg.cholesky(a) @ noise


def _cho_solve(linalg: Any, a: Array, b: Array) -> Array:
    """Versions of JAX agree on the derivative of `cho_factor` in Hermitian directions only."""
    return forms.cho_solve(linalg, a + a.mT.conj(), b)


def _triangular_solve(linalg: Any, a: Array, b: Array, **options: Any) -> Array:
    return linalg.solve_triangular(a, b, **options)


_FORMS: dict[str, Form] = {
    "solve": forms.solve,
    "lu-solve": forms.lu_solve,
    "cholesky": _coloured,
    "cho-solve": _cho_solve,
    "triangular-solve": _triangular_solve,
}


def _shared(form: Form) -> Form:
    return lambda linalg, a, b: jax.vmap(functools.partial(form, linalg, a))(b)


def _draw(kind: str, random: Random, work: int) -> Program:
    n = log_uniform(random, 1, min(work ** (1 / 3), 300) if random.random() < 0.75 else 4)
    sides = weighted(random, {1: 4, n: 2, log_uniform(random, 2, 8 * n): 2})
    each = n * n * (n + sides) + 200
    batch = factors(random, work / each, weighted(random, {0: 1, 1: 3, 2: 1}))
    form, dtype, words = _FORMS[kind], weighted(random, _TYPES), ""
    if kind == "triangular-solve":
        options = {"trans": random.choice("NTC"), "lower": random.random() < 0.5}
        form, words = functools.partial(form, **options), f", {options}"
    b = Operand((*batch, n, sides), dtype)
    if batch and random.random() < 0.25:
        form, batch = _shared(form), batch[1:]
    a = (matrices if kind in ("solve", "lu-solve") else definite)(*batch, n, n, dtype=dtype)
    description = f"{kind} of {a.shape} and {b.shape}{words}"
    return Program(kind, description, _function(form), (a, b), random.random() < 0.3)


def _both_ways(
    name: str, kind: str, description: str, form: Form, *operands: Operand
) -> Iterator[Program]:
    """Under `enable`, and by this package's own names. Both are held to stock's speed."""
    program = Program(kind, description, _function(form), operands, False, name, LEVEL)
    yield program
    yield dataclasses.replace(program, name=f"{name}-direct", is_direct=True)


def _new_matrix_each_step(form: Form) -> Form:
    return lambda linalg, *xs: iterated(lambda a, *b: a - 1e-5 * form(linalg, a, *b))(*xs)


def _same_matrix_each_step(form: Form) -> Form:
    """XLA can move a factorisation out of this loop, if it is an operation of its own."""
    return lambda linalg, a, b: iterated(lambda b: b - 1e-4 * form(linalg, a, b))(b)


def _one_system(kind: str, n: int) -> tuple[Form, list[Operand]]:
    form = getattr(forms, kind.replace("-", "_"))
    a = (matrices if kind == "solve" else definite)(n, n)
    return form, [a] if kind == "cholesky" else [a, Operand((n, 1))]


def _one_matrix() -> Iterator[Program]:
    for kind, small, constant, large in (
        ("solve", (1, 3, 12), (3, 48), (100, 256, 1000)),
        ("cholesky", (1, 3, 12), (), (100, 256, 1000)),
        ("cho-solve", (2,), (48,), ()),
        ("triangular-solve", (1, 3), (48,), (256,)),
    ):
        for orders, word, where, wrap in (
            (small, "loop", ", in a loop", _new_matrix_each_step),
            (constant, "constant", ", in a loop that keeps its matrix", _same_matrix_each_step),
            (large, "one", "", lambda form: form),
        ):
            for n in orders:
                form, operands = _one_system(kind, n)
                description = f"one {kind} of n = {n}{where}"
                yield from _both_ways(
                    f"{kind}-{word}-{n}", kind, description, wrap(form), *operands
                )
    for kind in ("solve", "triangular-solve"):
        form, (a, _) = _one_system(kind, 256)
        description = f"one {kind} of n = 256, with 2,000 columns"
        yield from _both_ways(f"{kind}-columns", kind, description, form, a, Operand((256, 2000)))


def _four_solves(linalg: Any, a: Array, b: Array) -> Array:
    for _ in range(4):
        b = linalg.solve(a, b)
    return b


_WITH_ONE_LU: dict[str, tuple[str, Form]] = {
    "four-times": ("four solves in turn", _four_solves),
    "with-slogdet": (
        "solve(a, b) and slogdet(a)",
        lambda linalg, a, b: (linalg.solve(a, b), linalg.slogdet(a)[1]),
    ),
    "with-inv": (
        "solve(a, b) and inv(a)",
        lambda linalg, a, b: (linalg.solve(a, b), linalg.inv(a)),
    ),
}


def _with_one_lu() -> Iterator[Program]:
    """Stock factors the matrix once for all of its uses."""
    for name, (words, form) in _WITH_ONE_LU.items():
        for n in (16, 200, 600):
            operands, description = (matrices(n, n), Operand((n,))), f"{words}, one of n = {n}"
            yield from _both_ways(f"solve-{name}-{n}", "solve", description, form, *operands)


def _stored_otherwise() -> Iterator[Program]:
    """LAPACK reads columns, so these cost stock no copy. XLA fuses what makes them into its own."""
    for kind, name, words, make in (
        ("solve", "transposed", "a.T", jnp.transpose),
        ("triangular-solve", "transposed", "a.T", jnp.transpose),
        ("triangular-solve", "shifted", "a + I", lambda a: a + jnp.eye(len(a))),
        ("cholesky", "shifted", "a + I", lambda a: a + jnp.eye(len(a))),
    ):
        form, operands = _one_system(kind, 200)

        def of_made(linalg: Any, a: Array, *b: Array, form: Form = form, make: Form = make) -> Any:
            return form(linalg, make(a), *b)

        description = f"one {kind} of {words}, n = 200"
        yield from _both_ways(f"{kind}-{name}", kind, description, of_made, *operands)


def _second_derivative(form: Form, linalg: Any, a: Array, b: Array) -> Array:
    gradient = jax.grad(lambda a: jnp.sin(form(linalg, a, b)).sum())
    return jax.jvp(gradient, (a,), (a * a,))[1]


def _hessian(form: Form, linalg: Any, a: Array, b: Array) -> Array:
    return jax.hessian(lambda a: jnp.sin(form(linalg, a, b)).sum())(a)


def _second_derivatives() -> Iterator[Program]:
    for kind, of_kind in (("solve", matrices), ("cholesky", definite)):
        for name, words, derivative, n in (
            ("second", "jvp(grad)", _second_derivative, 128),
            ("hessian", "the Hessian", _hessian, 8),
        ):
            form = functools.partial(derivative, _FORMS[kind])
            description = f"{words} of one {kind} of n = {n}"
            operands = of_kind(n, n), Operand((n, 1))
            yield from _both_ways(f"{kind}-{name}", kind, description, form, *operands)


def _with_several_sides() -> Iterator[Program]:
    description = "one triangle of n = 64 for a batch of 200 times 8 columns"
    form, operands = _shared(forms.triangular_solve), (definite(64, 64), Operand((200, 64, 8)))
    yield from _both_ways(
        "triangular-solve-shared", "triangular-solve", description, form, *operands
    )
    description = "16 solves of n = 16 with 8 columns, in a loop that keeps its matrices"
    form, operands = (
        _same_matrix_each_step(forms.solve),
        (matrices(16, 16, 16), Operand((16, 16, 8))),
    )
    yield from _both_ways("solve-constant-columns", "solve", description, form, *operands)


def _named() -> Iterator[Program]:
    for programs in (
        _one_matrix,
        _with_one_lu,
        _stored_otherwise,
        _second_derivatives,
        _with_several_sides,
    ):
        yield from programs()


SEARCH = Search({kind: (_draw, 6 if kind == "solve" else 3) for kind in _FORMS}, _named)
