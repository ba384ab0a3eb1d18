"""Ill-conditioned matrices, where we may be at most five times as wrong as stock's LU solve."""

import functools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jax_rocm_ext as jrx

from . import matrices
from .matrices import generator, on_shapes
from .results import assert_within, results_of

FACTOR = 5


def _largest(x):
    return np.abs(x).max((-2, -1)).astype(float)


class _Judge:
    """Measures inverses in long double. A gradient solves the transposed equations."""

    def __init__(self, a):
        self.a = a.astype(np.clongdouble if np.iscomplexobj(a) else np.longdouble)
        self.identity, self.roundoff = np.eye(a.shape[-1]), float(np.finfo(a.dtype).eps) / 2
        x = np.linalg.inv(a.astype(matrices.wide(a.dtype))).astype(self.a.dtype)
        for _ in range(3):
            x += x @ (self.identity - self.a @ x)
        self.inverse = x

    def residual(self, x, is_gradient):
        """In roundoffs of the terms that make it up, so that it is near one at any condition."""
        a, exact = (self.a.mT, self.inverse.mT) if is_gradient else (self.a, self.inverse)
        residual = a @ (x.mT if is_gradient else x) - self.identity
        return _largest(residual) / (self.roundoff * _largest(abs(a) @ abs(exact)))

    def error(self, x):
        """Relative to what rounding the matrix's entries would cause."""
        return _largest(x - self.inverse) / self.sensitivity

    @functools.cached_property
    def sensitivity(self):
        return self.roundoff * _largest(abs(self.inverse) @ abs(self.a) @ abs(self.inverse))


_stock_gradient = jax.jit(jax.grad(lambda a: jnp.linalg.slogdet(a).logabsdet.sum()))


@functools.lru_cache(maxsize=1)
def _families(dtype, n):
    rng, count = generator(dtype, n), 19 if n <= 8 else 12 if n <= 48 else 4
    a = np.concatenate([family(rng, dtype, n, count) for family in matrices.ILL_CONDITIONED])
    a = a.astype(dtype)
    return a, _Judge(a), np.asarray(jnp.linalg.inv(a)), np.asarray(_stock_gradient(a)).mT


def _by_family(values):
    return values.reshape(len(matrices.ILL_CONDITIONED), -1)


@on_shapes(smallest=2)
def test_inverses_and_gradients_are_as_good_as_stock(route, dtype, n):
    a, judge, stock_inverse, stock_gradient = _families(dtype, n)
    inverses = results_of(route, a).inverse
    for ours, is_gradient in zip(inverses, (False, False, True), strict=True):
        stock = stock_gradient if is_gradient else stock_inverse
        found, bar = (_by_family(judge.residual(x, is_gradient)).max(1) for x in (ours, stock))
        assert_within(found, 0, FACTOR * np.maximum(bar, 1), "the residual")
        # One matrix's error is luck: stock's differs thirtyfold between two builds of LAPACK.
        found, bar = (_by_family(judge.error(x)).mean(1) for x in (ours, stock))
        assert_within(found, 0, FACTOR * bar, "the error")


@on_shapes(smallest=3)
def test_covariances_in_unlike_units(route, dtype, n):
    """Scaled on both sides, a sparse matrix misleads any scaling by its rows or its columns."""
    rng, count = generator(dtype, n), matrices.sample_size(n)
    tridiagonal = 2.5 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    reach = np.finfo(dtype).maxexp // 5
    units = 2.0 ** rng.integers(-reach, reach + 1, (count, n))
    both = units[:, :, None] * units[:, None, :]
    results = results_of(route, (tridiagonal * both).astype(dtype))

    inverse, eps = np.linalg.inv(tridiagonal) / both, np.finfo(dtype).eps
    assert_within(results.inverse, inverse, 32 * eps * _largest(inverse)[:, None, None])
    logabsdet = np.linalg.slogdet(tridiagonal).logabsdet + np.log(4) * np.log2(units).sum(1)
    assert_within(results.logabsdet, logabsdet, 4 * eps * (n + abs(logabsdet)))


@on_shapes(smallest=3)
@pytest.mark.parametrize("side", [np.triu, np.tril])
def test_graded_triangles(route, dtype, n, side):
    rng, count = generator(dtype, n), matrices.sample_size(n)
    a = side(matrices.gaussian(rng, dtype, count, n, n)) * (1 - np.eye(n)) / n + np.eye(n)
    reach = np.finfo(dtype).maxexp // 3
    rows, columns = rng.integers(-reach, reach + 1, (2, count, n))
    exponents = rows[:, :, None] + columns[:, None, :]
    results = results_of(route, matrices.ldexp(a, exponents).astype(dtype))

    eps, logabsdet = np.finfo(dtype).eps, np.log(2) * (rows + columns).sum(1)
    assert_within(results.sign, 1, eps)
    assert_within(results.logabsdet, logabsdet, 4 * eps * (1 + abs(logabsdet)))
    inverse = matrices.ldexp(results.inverse.astype(a.dtype), exponents.mT)
    assert_within(inverse, np.linalg.inv(a), 4 * n * eps)


@pytest.mark.only_routes(lambda route, dtype, n: route.instruction_set and route.alone)
@pytest.mark.parametrize(("dtype", "n"), [("float32", 203), ("complex128", 203)])
def test_a_large_term_does_not_swallow_the_rest_of_a_back_substitution(route, dtype, n):
    eps = np.finfo(dtype).eps
    a = np.eye(n, dtype=dtype)
    a[:-1, -1], a[0, 1:-1] = -1, eps / 8
    inverse = results_of(route, a[None]).inverse[0]
    gradient = results_of(route, a.T[None]).inverse[2].mT
    for x in (inverse, gradient):
        assert_within(x[:, 0, -1], 1 - (n - 2) * eps / 8, 4 * eps)


def _kernel_matrix(n, jitter, length=1.0):
    x = np.linspace(0, 5, n)
    return jnp.exp(-((np.subtract.outer(x, x) / length) ** 2) / 2) + jitter * np.eye(n)


@pytest.mark.parametrize(
    ("dtype", "copies", "order", "jitter"),
    [("float32", 1, 50, 1e-3), ("float32", 64, 16, 1e-4), ("float64", 1, 50, 1e-6)],
)
def test_residual_of_a_kernel_matrix(implementation, dtype, copies, order, jitter):
    a = np.tile(np.asarray(_kernel_matrix(order, jitter), dtype), (copies, 1, 1))
    ours, stock = (
        abs(a.astype(np.longdouble) @ np.asarray(x) - np.eye(order)).max()
        for x in (jrx.inv(a, implementation=implementation), jnp.linalg.inv(a))
    )
    assert ours <= FACTOR * stock


def test_prediction_of_a_gaussian_process(implementation):
    x = np.linspace(0, 5, 64)
    weights = jrx.inv(_kernel_matrix(64, 1e-10), implementation=implementation) @ np.sin(x)
    assert_within(np.exp(-((2 - x) ** 2) / 2) @ weights, np.sin(2), 1e-3)


@functools.cache
def _exact_curvature(n, jitter):
    with mpmath.workdps(60):
        x = mpmath.linspace(0, 5, n)

        def logabsdet(length):
            rows = [[mpmath.exp(-(((p - q) / length) ** 2) / 2) for p in x] for q in x]
            return mpmath.log(mpmath.det(mpmath.matrix(rows) + jitter * mpmath.eye(n)))

        step = mpmath.mpf(10) ** -12
        return float((logabsdet(1 + step) - 2 * logabsdet(1) + logabsdet(1 - step)) / step**2)


@pytest.mark.full
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.grad])
@pytest.mark.parametrize("outer", [jax.jacfwd, jax.grad])
def test_second_derivative_in_the_length_scale(implementation, inner, outer):
    def error(slogdet):
        curvature = jax.jit(outer(inner(lambda x: slogdet(_kernel_matrix(40, 1e-10, x))[1])))
        return abs(curvature(1.0) - _exact_curvature(40, 1e-10))

    ours = functools.partial(jrx.slogdet, implementation=implementation)
    # Rounding the matrix's entries alone moves the result by about 1e-4.
    assert error(ours) <= FACTOR * max(error(jnp.linalg.slogdet), 1e-4)
