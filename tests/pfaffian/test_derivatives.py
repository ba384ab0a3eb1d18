"""Derivatives of every order, against the expansion in integers."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from det.results import assert_within
from jax.experimental.jet import jet
from jax.test_util import check_grads

import jax_rocm_ext as jrx

from .oracles import exact, exact_gradient, gaussian, integers, skew

pytestmark = [pytest.mark.unoptimised, pytest.mark.no_kernel]


@pytest.fixture(autouse=True)
def _kernels_serve():
    with routes.proof_of("native"):
        yield


def _directions(count, n):
    """Not skew, but twice their skew part is whole."""
    return np.random.default_rng(n).integers(-2, 3, (count, n, n))


def _along(function, a, *directions):
    if not directions:
        return function(a)
    return jax.jvp(lambda a: _along(function, a, *directions[1:]), (a,), directions[:1])[1]


def _regular(n):
    return skew(np.random.default_rng(1).integers(-3, 4, (n, n)))


@pytest.mark.parametrize(
    ("n", "order", "scale"),
    [(4, 2, 1.0), (6, 3, 1.0), (10, 2, 1 + 0.5j), pytest.param(10, 3, 1.0, marks=pytest.mark.full)],
)
def test_derivatives_of_pf_at_every_rank(n, order, scale):
    a = np.stack([*(integers(n, rank) for rank in range(0, n, 2)), _regular(n)])
    directions = _directions(order - 1, n)

    def derivatives(a):
        gradient = jax.grad(jrx.pf, holomorphic=jnp.iscomplexobj(a))
        return gradient(a), _along(gradient, a, *2 * directions.astype(a.dtype))

    first, higher = jax.jit(jax.vmap(derivatives))(a * scale)
    for found, along in (first, []), (higher, directions - directions.mT):
        expected = np.array([exact_gradient(x, *along) for x in a])
        expected = expected * scale ** (n // 2 - 1 - len(along))
        assert_within(found, expected, 1e-12 * abs(expected).max())


@pytest.mark.parametrize("dtype", ["float32"])
def test_second_derivative_does_not_cancel_near_a_singular_matrix(dtype):
    n, scale = 8, 2**16
    nearly = scale * integers(n, n - 2, 1) + _regular(n)
    small_line = np.where(np.arange(n) == 3, 2.0**-30, 1)
    a = np.stack([nearly / scale, _regular(n) * small_line * small_line[:, None]])
    (direction,) = _directions(1, n)
    # Reverse over reverse, whose cotangent is not skew.
    function = jax.grad(lambda a: jnp.vdot(jax.grad(jrx.pf)(a), 2 * direction))
    found = jax.jit(jax.vmap(function))(a.astype(dtype))
    for x, whole, result in zip(a, (scale, 2**30), found, strict=True):
        expected = exact_gradient(x * whole, direction - direction.T) / whole**2
        assert_within(result, expected, 1e-5 * abs(expected).max())


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32"])
def test_third_derivative_vanishes_with_many_equal_lines(dtype):
    """Their pivots are rounding errors of rounding errors, down to the end of the range."""
    lines = [np.arange(64) % count for count in (8, 12, 16, 20)]
    a = np.stack([gaussian(1, 64, dtype)[0][np.ix_(each, each)] for each in lines]).astype(dtype)
    directions = _directions(2, 64).astype(dtype)
    found = jax.jit(jax.vmap(lambda a: _along(jax.grad(jrx.pf), a, *directions)))(a)
    assert_within(found, 0, 1e-30)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_against_finite_differences(dtype):
    def functions(a):
        return jrx.slogpf(a), jrx.slogpf_and_inv(a), jrx.pf(a[:6, :6])

    a = 2 * np.triu(gaussian(1, 8, dtype)[0]) + 1
    check_grads(jax.jit(functions), (a,), order=2, eps=1e-6)


def test_a_value_with_its_gradient_takes_one_factorisation():
    for function in jrx.pf, lambda a: jrx.slogpf(a)[1], lambda a: jrx.slogpf_and_inv(a)[2][0, 1]:
        with routes.kernels_called() as calls:
            jax.block_until_ready(jax.jit(jax.value_and_grad(function))(_regular(8) * 1.0))
        assert calls.total() == 1


def test_derivatives_of_slogpf_are_zero_at_a_singular_matrix():
    gradient = jax.grad(lambda a: jrx.slogpf(a).logabspf)
    a = np.pad(_regular(6), (0, 2)) * 1.0
    for found in jax.jit(lambda a: (gradient(a), jax.jacrev(gradient)(a)))(a):
        np.testing.assert_array_equal(found, 0)


def test_jet():
    a, (v, w) = _regular(6), skew(_directions(2, 6))
    value, terms = jax.jit(functools.partial(jet, jrx.pf))((a * 1.0,), ([v * 1.0, w * 1.0],))
    np.testing.assert_allclose(
        [value, *terms], [exact(a), exact(a, v), exact(a, v, v) + exact(a, w)]
    )
