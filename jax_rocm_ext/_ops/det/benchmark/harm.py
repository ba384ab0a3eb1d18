"""This operation's programs in the search for harm."""

import dataclasses
import importlib
import importlib.util
from collections.abc import Iterator
from random import Random

import jax
import jax.numpy as jnp
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.programs import (
    Operand,
    Program,
    Search,
    factors,
    iterated,
    log_uniform,
    matrices,
    named,
    weighted,
)

_TYPES = {"float32": 5, "float64": 3, "complex64": 1, "complex128": 1}


def _of_matrices(kind: str, random: Random, work: int) -> Program:
    largest = min(work ** (1 / 3), 200)
    n = log_uniform(random, 1, largest) if random.random() < 0.7 else random.randint(1, 4)
    batch = factors(random, work / (n**3 + 200), weighted(random, {0: 1, 1: 4, 2: 1}))
    a = matrices(*batch, n, n, dtype=weighted(random, _TYPES))

    def function(direct: bool, a: Array) -> Array:
        result = getattr(jrx if direct else jnp.linalg, kind)(a)
        return result[1] if kind == "slogdet" else result

    return Program(kind, f"{kind} of {a.shape}", function, (a,), random.random() < 0.1)


def _det(a: Array) -> Array:
    return jnp.linalg.det(a)  # looked up late, as `enable` replaces it


def _logdet(a: Array) -> Array:
    return jnp.linalg.slogdet(a)[1]


_det_gradient = jax.grad(lambda a: _det(a).sum())


def _determinants_in_loops() -> Iterator[Program]:
    for name, kind, function, orders in (
        ("slogdet", "slogdet", _logdet, (1, 2)),
        ("det", "det", _det, (2, 3)),
        ("det-gradient", "det", _det_gradient, (3,)),
    ):
        loop = iterated(lambda a, function=function: a - 1e-5 * function(a))
        for n in orders:
            description = f"one {name} of n = {n}, in a loop"
            yield named(f"{name}-loop-{n}", kind, description, loop, matrices(n, n))


def _laplacian(positions: Array, a: Array) -> Array:
    """Each row depends on three coordinates, as an electron's orbitals do."""
    folx = importlib.import_module("folx")

    def of_walker(positions: Array, a: Array) -> Array:
        def amplitude(positions: Array) -> Array:
            return _det(a + 0.1 * jnp.sin(positions @ a[:3]))

        return folx.forward_laplacian(amplitude)(positions).laplacian

    return jax.vmap(of_walker)(positions, a)


def _derivatives_of_det() -> Iterator[Program]:
    for n in (4, 8, 16, 32):
        yield named(
            f"det-second-{n}",
            "det",
            f"jvp(grad(det)) of n = {n}",
            lambda a, tangent: jax.jvp(_det_gradient, (a,), (tangent,))[1],
            matrices((1 << 18) // n**2, n, n),
            Operand(((1 << 18) // n**2, n, n)),
        )
    hessians = jax.vmap(jax.hessian(lambda a: jnp.log(_det(a) ** 2)))
    description = "vmap(hessian(log det^2)) of n = 3"
    yield named("det-hessian-3", "det", description, hessians, matrices(4096, 3, 3))
    tiny, description = matrices(512, 32, 32, scale=0.03), "gradient of 512 dets that underflow"
    yield named("det-underflow", "det", description, _det_gradient, tiny)
    for n in (4, 16) if importlib.util.find_spec("folx") else ():
        operands = Operand((1024 // n, n, 3)), matrices(1024 // n, n, n)
        description = f"folx's Laplacian of det, n = {n}"
        yield named(f"folx-det-{n}", "det", description, _laplacian, *operands)


def _exported(a: Array) -> Array:
    return jax.export.export(jax.jit(_logdet))(jax.ShapeDtypeStruct(a.shape, a.dtype)).call(a)


def _other_determinants() -> Iterator[Program]:
    yield named(
        "det-moveaxis",
        "det",
        "det(moveaxis(a, -1, 0)) of (3, 3, 200000)",
        lambda a: _det(jnp.moveaxis(a, -1, 0)),
        Operand((3, 3, 200_000), matrix_axes=(-3, -2)),
    )
    pairs = matrices(200_000, 2, 2)
    yield named("det-stored-2", "det", "200,000 dets of n = 2", _det, pairs)
    yield named(
        "slogdet-and-solve",
        "slogdet",
        "slogdet(a) with solve(a, b), n = 1000",
        lambda a, b: (_logdet(a), jnp.linalg.solve(a, b)),
        matrices(1000, 1000),
        Operand((1000,)),
    )
    # It has no kernel, and keeps the safeguards that stock's formula lacks.
    exported = named("slogdet-exported", "slogdet", "exported, n = 2", _exported, pairs)
    yield dataclasses.replace(exported, least_speed=0.5)


def _named() -> Iterator[Program]:
    yield from _determinants_in_loops()
    yield from _derivatives_of_det()
    yield from _other_determinants()


SEARCH = Search(
    {
        "slogdet": (_of_matrices, 7),
        "det": (_of_matrices, 7),
        "inv": (_of_matrices, 5),
    },
    _named,
)
