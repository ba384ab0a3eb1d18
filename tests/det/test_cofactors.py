"""The derivatives of `det`, which are polynomials and so exist at every rank and scale."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from . import exact, matrices
from .matrices import generator
from .results import Scaled, assert_within, assert_within_scaled

_BATCH = 16
_SHAPES = [("float32", 2), ("float32", 4), ("float64", 6), ("complex128", 3)]


def _is_worth_compiling(route, dtype, n):
    """All routes share the rules of differentiation, which are slow to compile."""
    if route.implementation == "native":
        return not route.alone and n > 2  # the cofactors of n = 2 are entries, and need no kernel
    return dtype == "float32" and not route.repeats_native(n)


pytestmark = [pytest.mark.unoptimised, pytest.mark.only_routes.with_args(_is_worth_compiling)]
on_shapes = pytest.mark.parametrize(("dtype", "n"), _SHAPES)


def _gradient(a, implementation):
    det, pull_back = jax.vjp(functools.partial(jrx.det, implementation=implementation), a)
    return pull_back(jnp.ones_like(det))[0]


@functools.partial(jax.jit, static_argnums=3)
def _three_orders(a, u, v, implementation):
    def two_orders(a):
        return jax.jvp(lambda a: _gradient(a, implementation), (a,), (u,))

    (first, second), (_, third) = jax.jvp(two_orders, (a,), (v,))
    return first, second, third


_jitted_gradient = jax.jit(_gradient, static_argnums=1)


def _padded(a):
    return np.resize(a, (_BATCH, *a.shape[1:]))


def gradient_of(route, a):
    return np.asarray(_jitted_gradient(_padded(a), route.implementation))[: len(a)]


@functools.cache
def _every_rank(dtype, n):
    """Exactly singular matrices, and ones that rounding has made barely regular."""
    rng = generator(dtype, n)
    ranks = range(max(0, n - 4), n + 1)
    products = [
        draw(rng, dtype, n, rank) @ draw(rng, dtype, rank, n)
        for draw in (matrices.small_integers, matrices.gaussian)
        for rank in ranks
    ]
    diagonals = [np.diag((np.arange(n) >= n - rank) * np.arange(2, n + 2)) for rank in ranks[-4:-1]]
    nilpotent = np.eye(n, k=1)
    return np.stack([*products, *diagonals, nilpotent]).astype(dtype)


@functools.cache
def _directions(dtype, n):
    return matrices.well_conditioned(generator(n), dtype, n, count=2).astype(dtype)


@functools.cache
def _exact_derivatives(dtype, n, order):
    directions = _directions(dtype, n)[: order - 1]
    return np.stack([exact.derivative("cofactors", a, *directions) for a in _every_rank(dtype, n)])


def _tolerance(a, order):
    """What a change of n * eps * |a| does to a derivative: it is one of the next order.

    That has about n^order terms, each a product of n - order - 1 singular values.
    """
    n = a.shape[-1]
    values = np.maximum(np.linalg.svd(a, compute_uv=False), 1)
    size = values[:, 0] * values[:, : max(0, n - order - 1)].prod(axis=1)
    return (4 * n**order * np.finfo(a.dtype).eps * size)[:, None, None]


@on_shapes
def test_gradient_at_every_rank(route, dtype, n):
    a = _every_rank(dtype, n)
    assert_within(gradient_of(route, a), _exact_derivatives(dtype, n, 1), _tolerance(a, 1))


@pytest.mark.full
@on_shapes
def test_three_derivatives_at_every_rank(route, dtype, n):
    a = _every_rank(dtype, n)
    u, v = (np.broadcast_to(direction, a.shape) for direction in _directions(dtype, n))
    for order, result in enumerate(_three_orders(a, u, v, route.implementation), start=1):
        expected = _exact_derivatives(dtype, n, order)
        assert_within(result, expected, _tolerance(a, order), f"derivative {order}")


@pytest.mark.parametrize(
    ("dtype", "n", "a", "expected"),
    [
        ("float32", 4, np.diag([0, 2, 3, 4]), np.diag([24, 0, 0, 0])),
        ("float32", 2, [[0, 2], [0, 3]], [[3, 0], [-2, 0]]),
    ],
    ids=["diagonal", "zero-column"],
)
def test_known_singular_gradients(route, dtype, n, a, expected):
    np.testing.assert_array_equal(gradient_of(route, np.array([a], dtype))[0], expected)


@functools.partial(jax.jit, static_argnums=1)
def _hessian(a, implementation):
    return jax.hessian(functools.partial(jrx.det, implementation=implementation))(a)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 4)])
@pytest.mark.parametrize("diagonal", [(2, 3, 4, 0), (2, 3, 0, 0)], ids=str)
def test_known_singular_hessians(route, dtype, n, diagonal):
    expected = np.zeros((n, n, n, n))
    for i, k in np.argwhere(np.eye(n) == 0):
        minor = np.delete(diagonal, [i, k]).prod()
        expected[i, i, k, k], expected[i, k, k, i] = minor, -minor
    hessian = _hessian(np.diag(diagonal).astype(dtype), route.implementation)
    assert_within(hessian, expected, np.finfo(dtype).eps * expected.max())


@on_shapes
def test_gradient_shows_a_nan_and_only_in_its_own_matrix(route, dtype, n):
    a = _every_rank(dtype, n).copy()
    a[1::2, -1, 0] = np.nan
    gradient = gradient_of(route, a)
    assert np.isnan(gradient[1::2]).any(axis=(1, 2)).all()
    assert_within(gradient[::2], _exact_derivatives(dtype, n, 1)[::2], _tolerance(a[::2], 1))


@on_shapes
@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_gradient_where_det_or_the_inverse_leaves_the_range(route, dtype, n, axis):
    rng = generator(dtype, n, axis)
    info = np.finfo(dtype)
    exponents = matrices.any_exponents(rng, dtype, _BATCH, n) // 2
    # Products of n - 1 entries fit, and products of n do not.
    exponents[:2] = np.array([[1], [-1]]) * (info.maxexp // n + 4)
    exponents[2] = [info.minexp - 8] + [0] * (n - 1)
    unscaled = matrices.well_conditioned(rng, dtype, n, _BATCH)
    case = Scaled(unscaled, dtype, **{axis: exponents})

    cofactors = np.linalg.det(case.unscaled)[:, None, None] * np.linalg.inv(case.unscaled).mT
    error = 16 * n * float(info.eps) * np.linalg.norm(cofactors, 2, axis=(1, 2), keepdims=True)
    scale = exponents.sum(axis=1)[:, None, None] - case.exponents
    assert_within_scaled(gradient_of(route, case.matrices), cofactors, error, scale, "gradient")


@pytest.mark.parametrize(("dtype", "n"), [("float64", 24)])
def test_singular_gradient_within_a_larger_matrix(route, dtype, n):
    rng = generator(dtype, n)
    a = matrices.well_conditioned(rng, dtype, n, count=3)
    # The cofactors of a row do not depend on that row, and all others vanish with it.
    expected = np.linalg.det(a)[:, None, None] * np.linalg.inv(a).mT
    a[1:, 7] = a[2, 11] = 0
    expected[1, np.arange(n) != 7] = expected[2] = 0
    assert_within(gradient_of(route, a), expected, 16 * n * np.finfo(dtype).eps * 8)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 32), ("complex128", 12)])
@pytest.mark.no_kernel
def test_gradient_needs_no_complete_pivoting_where_only_det_leaves_the_range(dtype, n):
    if routes.backend().is_gpu:
        pytest.skip("a GPU always launches that kernel; tests/executor sees it find nothing")
    info = np.finfo(dtype)
    unscaled = matrices.well_conditioned(generator(dtype, n), dtype, n, count=300)
    edges = np.array([info.minexp // n - 1, info.minexp // n - 30, 0, info.maxexp // n + 1])
    case = Scaled(unscaled, dtype, rows=np.resize(edges, 300)[:, None])
    with routes.kernels_called() as calls:
        gradient = np.asarray(_jitted_gradient(case.matrices, "native"))
    assert calls
    assert not calls["det_complete"]
    cofactors = np.linalg.det(case.unscaled)[:, None, None] * np.linalg.inv(case.unscaled).mT
    error = 16 * n * float(info.eps) * np.linalg.norm(cofactors, 2, axis=(1, 2), keepdims=True)
    assert_within_scaled(gradient, cofactors, error, (n - 1) * case.exponents, "gradient")


def _second_derivative(a, u):
    """det is affine in each row, so along one row a difference of cofactors is exact."""

    def cofactors(a):
        others = np.array([np.delete(np.arange(a.shape[-1]), i) for i in range(a.shape[-1])])
        signs = (-1) ** np.indices(a.shape[-2:]).sum(0)
        return signs * np.linalg.det(a[..., others[:, None, :, None], others[None, :, None, :]])

    rows = np.eye(a.shape[-1])[:, :, None]
    return sum(cofactors(a + row * u) - cofactors(a) for row in rows)


def test_second_derivative_where_only_some_matrices_are_near_singular():
    """These are gathered, in several rounds, and each has several directions."""
    n, rng = 5, generator("gathered")
    values = np.ones((60, n))
    values[::2, 0] = np.geomspace(1, 1e-9, 30)
    a = matrices.with_singular_values(rng, "float32", values).astype(np.float32)
    a[7, 2] = a[9, :2] = 0
    u = matrices.well_conditioned(rng, "float32", n, count=3).astype(np.float32)

    def product(a, u):
        return jax.grad(lambda a: jnp.vdot(jax.grad(jrx.det)(a), u))(a)

    by_matrix = jax.vmap(jax.vmap(jax.vmap(product, (0, None)), (0, None)), (None, 0), out_axes=1)
    result = jax.jit(by_matrix)(a.reshape(6, 10, n, n), u).swapaxes(0, 1).reshape(3, 60, n, n)
    expected = _second_derivative(a.astype(np.float64), u.astype(np.float64)[:, None])
    assert_within(result, expected, _tolerance(a, 2))
