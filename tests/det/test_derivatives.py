"""Derivatives of regular matrices, against mpmath and against finite differences."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import jax_rocm_ext as jrx

from . import exact, matrices
from .matrices import generator
from .results import assert_within

pytestmark = pytest.mark.unoptimised


def _everything(a, implementation):
    sign, logabsdet, inverse = jrx.slogdet_and_inv(a, implementation=implementation)
    return {
        "together": {"sign": sign, "logabsdet": logabsdet, "inverse": inverse},
        "apart": jrx.slogdet(a, implementation=implementation)._asdict()
        | {"inverse": jrx.inv(a, implementation=implementation)},
    }


def along(function, direction):
    """The derivative of `function` along `direction`, as a function."""
    return lambda a: jax.jvp(function, (a,), (direction,))[1]


def _point_and_directions(dtype, n):
    rng = generator(dtype, n)
    return matrices.well_conditioned(rng, dtype, n, count=4).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "n"),
    [("float64", 1), ("float32", 2), ("float64", 5), ("complex128", 3)],
)
def test_forward_mode_to_third_order(implementation, dtype, n):
    """For complex matrices this includes the phase."""
    a, *directions = _point_and_directions(dtype, n)

    @jax.jit
    def derivatives(a, directions):
        function = functools.partial(_everything, implementation=implementation)
        return [(function := along(function, direction))(a) for direction in directions]

    for order, groups in enumerate(derivatives(a, directions), start=1):
        # Up to order! terms, each a trace of order + 1 inverses of norm below 1.5 and directions.
        tolerance = 4 * n * np.finfo(dtype).eps * 6 * n * 2**order
        for name in ("sign", "logabsdet", "inverse"):
            expected = exact.derivative(name, a, *directions[:order])
            for group in groups.values():
                assert_within(group[name], expected, tolerance, f"derivative {order} of {name}")


@pytest.mark.parametrize(("dtype", "n"), [("float64", 4), ("complex128", 2)])
def test_both_modes_agree_with_finite_differences(dtype, n):
    @jax.jit
    def function(a):
        return jrx.slogdet_and_inv(a), jrx.det(a)

    a = _point_and_directions(dtype, n)[:2]
    # A step of 1e-6 leaves 1e-10 of rounding, and 1e-12 times the third derivative.
    check_grads(function, (a,), order=1, eps=1e-6, atol=1e-8, rtol=1e-8)


@pytest.mark.parametrize("name", ["slogdet", "inv", "det"])
def test_reverse_over_reverse_agrees_with_finite_differences(name):
    a, weights, _, _ = _point_and_directions("float64", 3)

    def scalar(a):
        result = getattr(jrx, name)(a)
        return jnp.sum(weights * jax.tree.leaves(result)[-1])

    check_grads(jax.jit(jax.grad(scalar)), (a,), 1, ["rev"], eps=1e-6, atol=1e-8, rtol=1e-8)


def test_gradient_of_the_phase(implementation):
    a = _point_and_directions("complex128", 3)
    phase = jax.grad(lambda a: jnp.angle(jrx.slogdet(a, implementation=implementation)[0]).sum())
    # The phase is the imaginary part of log det, and JAX's gradient is d/dx - i d/dy.
    assert_within(jax.jit(phase)(a), -1j * np.linalg.inv(a).mT, 1e-14)


def test_holomorphic_gradient_of_det(implementation):
    a = _point_and_directions("complex128", 3)[0]
    gradient = jax.grad(functools.partial(jrx.det, implementation=implementation), holomorphic=True)
    assert_within(jax.jit(gradient)(a), exact.value("cofactors", a), 1e-14)


def test_hessian_of_slogdet(implementation):
    a = _point_and_directions("float64", 3)[0]
    hessian = jax.hessian(lambda a: jrx.slogdet(a, implementation=implementation).logabsdet)
    inverse = exact.value("inverse", a)
    assert_within(jax.jit(hessian)(a), -np.einsum("jk,li->ijkl", inverse, inverse), 2e-14)


@pytest.mark.no_kernel
def test_gradient_with_qr():
    a = _point_and_directions("float64", 3)
    slogdet = functools.partial(jrx.slogdet, method="qr")
    gradient = jax.jit(jax.grad(lambda a: slogdet(a).logabsdet.sum()))
    assert_within(gradient(a), np.linalg.inv(a).mT, 1e-14)


@pytest.mark.parametrize("dtype", ["bfloat16"])
def test_gradient_in_half_precision(implementation, dtype):
    a = jnp.asarray(_point_and_directions("float32", 3), dtype)
    gradient = jax.jit(jax.grad(lambda a: jrx.slogdet(a, implementation=implementation)[1].sum()))(
        a
    )
    assert gradient.dtype == dtype
    expected = np.linalg.inv(np.asarray(a, np.float64)).mT
    assert_within(np.asarray(gradient, np.float64), expected, float(jnp.finfo(dtype).eps))
