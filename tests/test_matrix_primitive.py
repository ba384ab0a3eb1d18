"""The builder of primitives, on a specimen with two operands and two outputs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from jax_rocm_ext._core import matrix_primitive

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

lowered_outputs = []


def _results(a, b, *, outputs):
    product = a @ b
    return [product if name == "product" else product.sum((-2, -1)) for name in outputs]


def _choose(platform, ctx, a, b, *, outputs):
    lowered_outputs.append(outputs)
    return functools.partial(_results, outputs=outputs)


SIGNATURE = matrix_primitive.Signature(
    ("a", "b"), {"product": matrix_primitive.like_last_operand, "total": matrix_primitive.scalar}
)
specimen_p = matrix_primitive.define("specimen", SIGNATURE, _choose, _results)
both = functools.partial(specimen_p.bind, outputs=("product", "total"))

A, B = np.arange(4 * 9.0).reshape(4, 3, 3), np.arange(4 * 6.0).reshape(4, 3, 2)


@pytest.mark.parametrize("axes", [(0, 0), (None, 0), (0, None), (2, 1)], ids=str)
def test_vmap_copies_no_operand(axes):
    pairs = list(zip((A, B), axes, strict=True))
    operands = [x[0] if axis is None else np.moveaxis(x, 0, axis) for x, axis in pairs]
    product, total = jax.vmap(both, axes)(*operands)
    expected = np.matmul(*(x[0] if axis is None else x for x, axis in pairs))
    np.testing.assert_array_equal(product, expected)
    np.testing.assert_array_equal(total, expected.sum((1, 2)))
    *_, equation = jax.make_jaxpr(jax.vmap(both, axes))(*operands).eqns
    assert [var.aval.size for var in equation.invars] == [x.size for x in operands]


def test_an_output_that_nobody_reads_is_not_computed():
    lowered_outputs.clear()
    jax.jit(lambda a, b: both(a, b)[1]).lower(A, B)
    assert lowered_outputs == [("total",)]


def test_empty_operands_need_no_choice():
    lowered_outputs.clear()
    assert [x.shape for x in both(A[:0], B[:1])] == [(0, 3, 2), (0,)]
    assert not lowered_outputs


def test_results_are_sharded_as_the_operand_that_has_the_batch():
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu"))
    with jax.set_mesh(mesh):
        a, b = jnp.asarray(A[:1]), jax.device_put(B, NamedSharding(mesh, P("x")))
        product, total = jax.jit(both)(a, b)
        assert jax.typeof(product).sharding.spec == P("x", None, None)
        assert jax.typeof(total).sharding.spec == P("x")
        np.testing.assert_array_equal(product, A[:1] @ B)
        with pytest.raises(ValueError, match="last two axes of `b` must not be sharded"):
            both(a, jax.device_put(np.ones((1, 3, 4)), NamedSharding(mesh, P(None, None, "x"))))


def test_operands_of_unlike_rank_are_refused():
    with pytest.raises(ValueError, match="`b` must have the rank of `a`"):
        jax.eval_shape(both, A, B[0])
