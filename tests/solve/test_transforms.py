"""`vmap`, loops, rematerialisation, transposition and custom derivatives."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from .libraries import LAPACK, ours
from .operands import assert_close, definite, dominant, general, sides

pytestmark = pytest.mark.unoptimised


def _mapped(function, arrays, axes):
    """`vmap` in NumPy, for operands that have their batch first."""
    count = len(arrays[0])
    rows = [x if axis is not None else count * [x[0]] for x, axis in zip(arrays, axes, strict=True)]
    return jax.tree.map(lambda *xs: np.stack(xs), *map(function, *rows))


def _placed(arrays, axes):
    pairs = zip(arrays, axes, strict=True)
    return [x[0] if axis is None else np.moveaxis(x, 0, axis) for x, axis in pairs]


def test_vmap_over_any_operands_and_axes(implementation):
    a, t, b = general(2, 3, 3), dominant(2, 3, 3), sides(2, 3, 4)
    pivots = np.int32([[2, 2, 2], [1, 1, 2]])
    pairs = [(0, 0), (1, None), (None, 2), (2, 1)]
    triples = [axes for axes in itertools.product((None, 1), repeat=3) if any(axes)]
    cases = [
        *((lambda of, a, b: of.solve(a, b), (a, b), axes) for axes in pairs),
        (lambda of, a, b: of.solve(a, b), (a, b[..., 0]), (None, 0)),
        *((lambda of, t, b: of.solve_triangular(t, b, 1), (t, b), axes) for axes in pairs),
        (lambda of, t, b: of.cho_solve((t, True), b), (t, b), (None, 1)),
        *((lambda of, t, p, b: of.lu_solve((t, p), b), (t, pivots, b), axes) for axes in triples),
        (lambda of, t: (of.cholesky(t), of.cho_factor(t)[0]), (t,), (1,)),
        (lambda of, a: of.lu_factor(a), (a,), (2,)),
    ]

    @jax.jit
    def program(operands):
        return [
            jax.vmap(functools.partial(f, ours(implementation)), axes)(*own)
            for (f, _, axes), own in zip(cases, operands, strict=True)
        ]

    expected = [_mapped(functools.partial(f, LAPACK), arrays, axes) for f, arrays, axes in cases]
    assert_close(program([_placed(arrays, axes) for _, arrays, axes in cases]), expected)


def test_nested_vmaps_and_jacobians(implementation):
    solve = ours(implementation).solve

    @jax.jit
    def program(a, b):
        each_with_each = jax.vmap(jax.vmap(solve, (None, 0)), (0, None))(a, b)
        return each_with_each, [jacobian(solve, (0, 1))(a[0], b[0]) for jacobian in modes]

    modes = jax.jacfwd, jax.jacrev
    a, b = general(2, 3, 3), sides(4, 3)
    inverse, x = np.linalg.inv(a[0]), np.linalg.solve(a, b.T).mT
    assert_close(program(a, b), (x, 2 * [(-np.multiply.outer(inverse, x[0, 0]), inverse)]))


def _by_cholesky(library, a, b):
    return library.cho_solve(library.cho_factor(a), b)


def _by_lu(library, a, b):
    return library.lu_solve(library.lu_factor(a), b)


def _directly(library, a, b):
    return library.solve(a, b)


@pytest.mark.parametrize("solve", [_directly, _by_cholesky])
def test_second_derivative_through_scan_and_remat(solve):
    """The total is b' (A + s I)^-2 b."""

    def total(shift, a, b):
        step = jax.checkpoint(lambda x, _: (solve(ours(), a + shift * jnp.eye(4), x), None))
        return b @ lax.scan(step, b, length=2)[0]

    a, b = definite(4, 4), sides(4)
    found = jax.jit(jax.value_and_grad(jax.grad(total)))(0.0, a, b)
    power = functools.partial(np.linalg.matrix_power, a)
    assert_close(found, (-2 * b @ power(-3) @ b, 6 * b @ power(-4) @ b))


def test_linear_transpose(implementation):
    a, b = definite(2, 3, 3, dtype="complex128"), sides(3, 2, dtype="complex128")

    @jax.jit
    def transposes(a, y):
        linear = (functools.partial(f, ours(implementation), a) for f in solves)
        return [jax.linear_transpose(each, b)(y)[0] for each in linear]

    solves, y = (_directly, _by_lu, _by_cholesky), sides(2, 3, 2, dtype="complex128")
    assert_close(transposes(a, y), 3 * [np.linalg.solve(a.mT, y).sum(0)])


def _with_custom_jvp(solve):
    @jax.custom_jvp
    def function(a, b):
        return solve(a, b)

    function.defjvps(lambda da, x, a, b: -solve(a, da @ x), lambda db, x, a, b: solve(a, db))
    return function


def _with_custom_linear_solve(solve):
    return lambda a, b: lax.custom_linear_solve(
        lambda x: a @ x, b, lambda _, y: solve(a, y), lambda _, y: solve(a.T, y)
    )


@pytest.mark.parametrize("wrap", [_with_custom_jvp, _with_custom_linear_solve])
@pytest.mark.parametrize("solve", [_directly, _by_lu])
def test_a_solve_of_tangents_in_a_rule_of_the_programs_own(wrap, solve):
    function = wrap(functools.partial(solve, ours()))
    a, b = general(4, 4), sides(4)
    found = jax.jit(jax.grad(lambda a, b: function(a, b).sum(), (0, 1)))(a, b)
    y = np.linalg.solve(a.T, np.ones(4))
    assert_close(found, (-np.outer(y, np.linalg.solve(a, b)), y))


def test_without_jit(implementation):
    a, b = definite(2, 2), sides(2, 2)
    with jax.disable_jit():
        found = [f(ours(implementation), a, b) for f in (_directly, _by_lu, _by_cholesky)]
    assert_close(found, 3 * [np.linalg.solve(a, b)])


def test_operands_may_be_donated(implementation):
    def program(library, a, b):
        return library.cholesky(a), library.solve(a, b)

    a, b = definite(3, 4, 4), sides(3, 4, 4)
    donating = jax.jit(functools.partial(program, ours(implementation)), donate_argnums=(0, 1))
    assert_close(donating(jnp.array(a), jnp.array(b)), program(LAPACK, a, b))
