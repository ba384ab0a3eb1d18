"""Derivatives to second order in both modes, against differences of LAPACK's results."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_rocm_ext as jrx

from .libraries import LAPACK, ours
from .operands import assert_close, definite, dominant, general, sides
from .results import only_triangle

pytestmark = pytest.mark.unoptimised

_COMPLEX = {"dtype": "complex128"}
_A, _T = general(2, 3, 3, **_COMPLEX), dominant(2, 3, 3, **_COMPLEX)
_B, _PIVOTS = sides(2, 3, 2, **_COMPLEX), np.int32([[2, 2, 2], [1, 1, 2]])
_LOWER, _UPPER = (only_triangle(_T, lower) for lower in (True, False))


def _with_options(name, *args, **kwargs):
    return lambda library, *operands: getattr(library, name)(*operands, *args, **kwargs)


# A function of a library and of operands, and those. No operand and no direction is Hermitian.
CASES = {
    "solve": (_with_options("solve"), _A, _B),
    "solve-both-shared": (_with_options("solve"), _A.real[:, None], sides(1, 4, 3, 2)),
    "cholesky": (_with_options("cholesky"), _T),
    "cholesky-of-lower": (_with_options("cholesky", upper=True, symmetrize_input=False), _LOWER),
    "cho_factor": (lambda library, a: library.cho_factor(a)[0], _UPPER),
    "lu_factor": (lambda library, a: library.lu_factor(a)[0], _A),
    "triangular-shared": (_with_options("solve_triangular"), _UPPER[0], _B),
    "triangular-adjoint": (
        _with_options("solve_triangular", "C", lower=True, unit_diagonal=True),
        only_triangle(_T, lower=True, unit=True),
        _B[0, :, 0],
    ),
    "cho_solve-lower": (lambda library, c, b: library.cho_solve((c, True), b), _LOWER, _B),
    "cho_solve-upper": (lambda library, c, b: library.cho_solve((c, False), b), _UPPER, _B),
    "lu_solve": (lambda library, lu, b: library.lu_solve((lu, _PIVOTS), b), _T, _B),
    "lu_solve-adjoint": (lambda library, lu, b: library.lu_solve((lu, _PIVOTS), b, 2), _T, _B),
}

_STEPS, _STEP = np.arange(-5, 6), 2**-7
# The second difference loses 1 / _STEP^2 roundoffs, times the sum of its weights' sizes.
_ROUNDOFFS = 32 / _STEP**2


def differences(function, operands, directions):
    """The value and two derivatives along a line, from the polynomial through 11 points of it."""

    def at(t):
        return function(*(x + t * v for x, v in zip(operands, directions, strict=True)))

    values = np.stack([at(k * _STEP) for k in _STEPS])
    fit = np.polynomial.polynomial.polyfit(_STEPS, values.reshape(len(_STEPS), -1), len(_STEPS) - 1)
    value, slope, curvature = fit[:3].reshape(3, *values.shape[1:])
    return value, slope / _STEP, 2 * curvature / _STEP**2


def _paired(xs, ys):
    """As JAX pairs a cotangent with a tangent: without conjugation."""
    return sum((x * y).real.sum() for x, y in zip(xs, ys, strict=True))


def _directions(operands):
    return tuple(sides(*x.shape, dtype=x.dtype, seed=2) for x in operands)


def _forward(function, directions):
    return lambda *operands: jax.jvp(function, operands, directions)[1]


def _reverse(function, directions):
    def slope(*operands):
        return _paired(jax.grad(function, range(len(operands)))(*operands), directions)

    return slope


def _check(name, implementation, orders):
    """Each order lists the modes in which a weighted sum of the results is differentiated."""
    case, *operands = CASES[name]
    function, directions = functools.partial(case, ours(implementation)), _directions(operands)
    expected = differences(functools.partial(case, LAPACK), operands, directions)
    weights = sides(*expected[0].shape, dtype=expected[0].dtype, seed=3)

    @jax.jit
    def derivatives(operands, directions, weights):
        def of_order(modes):
            total = lambda *xs: _paired([function(*xs)], [weights])  # noqa: E731
            return functools.reduce(lambda f, mode: mode(f, directions), modes, total)(*operands)

        return jax.jvp(function, operands, directions), list(map(of_order, orders))

    pair, totals = derivatives(tuple(operands), directions, weights)
    assert_close(pair, expected[:2], _ROUNDOFFS)
    for total, modes in zip(totals, orders, strict=True):
        terms = weights * expected[len(modes)]
        tolerance = _ROUNDOFFS * np.finfo(float).eps * np.abs(terms).sum()
        assert abs(total - terms.real.sum()) <= tolerance, modes


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    _check(name, "native", [[_reverse], [_reverse, _reverse]])


@pytest.mark.parametrize("name", ["solve", "cholesky"])
def test_the_other_modes_of_second_order(name):
    _check(name, "native", [[_forward, _forward], [_forward, _reverse], [_reverse, _forward]])


@pytest.mark.no_kernel
@pytest.mark.parametrize("name", ["solve-both-shared", "cho_factor", "lu_solve-adjoint"])
def test_derivatives_in_plain_jax(name):
    _check(name, "xla", [[_reverse]])


@pytest.mark.parametrize("name", ["solve", "triangular-shared", "cho_solve-upper"])
def test_one_operand_alone_may_vary(name):
    case, a, b = CASES[name]
    function, (da, db) = functools.partial(case, ours("native")), _directions((a, b))

    @jax.jit
    def slopes(a, b):
        by_a = _forward(lambda a: function(a, b), (da,))(a)
        return by_a, _forward(lambda b: function(a, b), (db,))(b)

    of_lapack = functools.partial(differences, functools.partial(case, LAPACK), (a, b))
    assert_close(slopes(a, b), (of_lapack((da, 0))[1], of_lapack((0, db))[1]), _ROUNDOFFS)


def test_what_is_not_read_has_a_gradient_of_zero():
    def total(h, t):
        factor = jrx.cho_factor(h, lower=True)
        return jrx.solve_triangular(t, jrx.cho_solve(factor, _B.real), unit_diagonal=True).sum()

    unit_upper = only_triangle(_T.real, lower=False, unit=True)
    for x, gradient in zip(
        (_LOWER, unit_upper), jax.jit(jax.grad(total, (0, 1)))(_LOWER.real, unit_upper), strict=True
    ):
        assert np.isfinite(gradient).all()
        np.testing.assert_array_equal(gradient == 0, np.isnan(x))


@pytest.mark.parametrize("upper", [False, True])
def test_the_zeros_of_a_cholesky_factor_are_constants(upper):
    """The logarithm of a zero has no finite slope, and stock's gradient does not suffer from it."""

    def half_logdet(a):
        return jnp.trace(jnp.log(jrx.cholesky(a, upper=upper)))

    a = definite(2, 2)
    assert_close(jax.jit(jax.grad(half_logdet))(a), np.linalg.inv(a) / 2)


def test_a_failure_leaves_the_gradients_of_its_neighbours_alone():
    @jax.jit
    @jax.grad
    def gradient(a):
        return jrx.solve(a, jrx.cholesky(a)).sum()

    a = definite(3, 4, 4, dtype="float32")
    clean = gradient(a)
    a[1] = 0
    found = np.asarray(gradient(a))
    np.testing.assert_array_equal(found[::2], np.asarray(clean)[::2], strict=True)
    assert np.isfinite(found).all((1, 2)).tolist() == [True, False, True]
