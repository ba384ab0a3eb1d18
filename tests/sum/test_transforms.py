"""sum under JAX's transformations, and over several devices. All the arithmetic here is exact."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx

from .terms import assert_same, exact, total

pytestmark = pytest.mark.unoptimised

A = exact((4, 6, 5))


@pytest.fixture
def add(implementation):
    return functools.partial(jrx.sum, implementation=implementation)


def _mesh(axis_type=AxisType.Auto):
    return Mesh(jax.devices()[:2], ("x",), axis_types=(axis_type,))


@pytest.mark.parametrize(("outer", "inner"), [(0, 0), (4, 1), (1, 3)])
def test_nested_vmap_on_any_axis(add, outer, inner):
    a = exact((2, 3, *A.shape))
    stored = np.moveaxis(np.moveaxis(a, 1, inner + 1), 0, outer)
    function = jax.vmap(jax.vmap(lambda a: add(a, (0, 2)), inner), outer)
    assert_same(jax.jit(function)(stored), a.sum((2, 4)))


def test_transposed_operand_and_result(add):
    """XLA would like to give the call another layout here."""
    assert_same(jax.jit(lambda a: add(a.T, 1).T)(A), A.sum(1))


def test_with_jit_disabled(add):
    with jax.disable_jit():
        assert_same(add(A, 1), A.sum(1))


def test_jvp(add):
    tangent = exact(A.shape, seed=1)
    value, slope = jax.jvp(lambda a: add(a, 1, initial=2.0), (A,), (tangent,))
    assert_same(value, A.sum(1) + 2)
    assert_same(slope, tangent.sum(1))


@pytest.mark.parametrize("dtype", ["bfloat16", "float64", "complex64"])
def test_transpose_broadcasts_and_transposes_back(add, dtype):
    a, cotangent = exact(A.shape, dtype), exact((6,), dtype)
    transposed = jax.linear_transpose(lambda a: add(a, (0, 2)), a)
    assert_same(transposed(cotangent)[0], np.broadcast_to(cotangent[:, None], a.shape))
    assert_same(jax.linear_transpose(transposed, cotangent)((a,))[0], total(a, (0, 2)))
    assert_same(add(a, (0, 2)), total(a, (0, 2)))


def test_gradient_with_a_mask_and_a_wider_result(add):
    a, mask = A.astype("bfloat16"), A > 0
    function = jax.value_and_grad(lambda a: add(a, where=mask, dtype="float32"))
    value, gradient = jax.jit(function)(a)
    assert_same(value, np.float32(A[mask].sum()))
    assert_same(gradient, mask.astype("bfloat16"))


def test_remat(add):
    gradient = jax.jit(jax.grad(jax.checkpoint(lambda a: add(add(a, 1) ** 2))))(A)
    assert_same(gradient, np.broadcast_to(2 * A.sum(1, keepdims=True), A.shape))


def test_second_derivative_through_scan(add):
    def squares(t):
        return jax.lax.scan(lambda carry, a: (carry + add(t * a) ** 2, None), 0.0, A)[0]

    constant = (A.sum((1, 2)) ** 2).sum()
    assert jax.jit(jax.value_and_grad(jax.grad(squares)))(3.0) == (6 * constant, 2 * constant)


def test_pmap(add):
    a = exact((jax.local_device_count(), 6, 5))
    assert_same(jax.pmap(lambda a: add(a, 0))(a), a.sum(1))


def test_shard_map(add):
    @jax.jit
    @jax.shard_map(mesh=_mesh(), in_specs=P("x"), out_specs=(P(), P("x")))
    def whole_and_rows(a):
        return jax.lax.psum(add(a), "x"), add(a, 1)

    (whole, rows), gradient = jax.value_and_grad(whole_and_rows, has_aux=True)(A)
    assert_same(whole, A.sum())
    assert_same(rows, A.sum(1))
    assert_same(gradient, np.ones_like(A))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
class TestShardedJit:
    def test_over_the_sharded_axis_and_another(self, add, axis_type):
        operand = jax.device_put(A, NamedSharding(_mesh(axis_type), P("x")))
        for axis, result in enumerate(jax.jit(lambda a: (add(a, 0), add(a, 1)))(operand)):
            assert_same(result, A.sum(axis))


@pytest.mark.no_kernel
def test_python_scalar_as_cotangent():
    assert_same(jax.vjp(jrx.sum, np.ones((4, 6)))[1](1.0)[0], np.ones((4, 6)))
