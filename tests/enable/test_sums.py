"""`jnp.sum` and `x.sum()` under `enable`."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.sum import xla_cpu

from .programs import MARKS, assert_left_stock, lowered, run, targets, whole_numbers

pytestmark = MARKS

SHAPE = (64, 8, 64)

on_a_cpu = pytest.mark.skipif(routes.backend().is_gpu, reason="a GPU fuses such an operand")


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("float32", {"axis": 0}),
        ("float32", {"axis": (2, 0), "keepdims": True, "initial": 3}),
        ("complex128", {}),
        ("bfloat16", {"axis": 1}),
        ("float16", {"axis": 1, "dtype": "float16"}),
        ("int8", {"axis": (1, -1)}),
        ("uint8", {"dtype": "int32"}),
        ("bool", {"axis": 0}),
    ],
    ids=str,
)
def test_kernel_reads_the_operand_as_it_is_stored(dtype, options, monkeypatch):
    monkeypatch.setattr(xla_cpu, "_VERSION", (0, 10))  # 0.9 leaves short axes to XLA
    x = jnp.asarray(whole_numbers(*SHAPE, dtype="int64").astype(dtype))

    def function(x):
        return jnp.sum(x, **options)

    stock = jax.eval_shape(function, x)
    with jrx.enabled():
        result, kernels = run(jax.jit(function), x)
        (call,) = (line for line in lowered(function, x).splitlines() if targets(line))
    assert kernels == {"sum"}
    assert "(%arg0)" in call
    wide = np.asarray(x).astype(np.complex128 if dtype == "complex128" else np.float64)
    expected = np.sum(wide, **(options | {"dtype": None})).astype(stock.dtype)
    np.testing.assert_array_equal(result, expected, strict=True)


@on_a_cpu
@pytest.mark.parametrize(("dtype", "through"), [("int32", "int8"), ("int8", "uint16")])
def test_a_conversion_that_changes_values_is_kept(dtype, through):
    x = (whole_numbers(*SHAPE, dtype="int64") * 100).astype(dtype)
    with jrx.enabled():
        result, kernels = run(jax.jit(lambda x: x.astype(through).sum(0)), x)
    assert kernels == {"sum"}
    np.testing.assert_array_equal(result, x.astype(through).sum(0))


@on_a_cpu
def test_a_few_terms_of_a_product_are_added_as_slices():
    x = whole_numbers(2**14, 3)
    function = jax.jit(lambda x: jnp.sum(x * x, 1))
    with jrx.enabled():
        assert "reduce" not in lowered(function, x)
        np.testing.assert_array_equal(function(x), (x * x).sum(1))


def _normalised(x):
    return (jax.nn.softmax(jax.nn.standardize(x * 2)) ** 2).mean()


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: jnp.sum(x * x, 0), id="fused"),
        pytest.param(lambda x: jnp.sum(x, 0, where=x > 0), id="masked"),
        pytest.param(lambda x: x[0].sum(), id="small"),
        pytest.param(lambda x: x[:0].sum(), id="empty"),
        pytest.param(lambda x: (x * x).astype("bfloat16").sum(0), id="widened"),
        pytest.param(lambda x: x.sum(0, "int8"), id="narrow"),
        pytest.param(jax.grad(_normalised), id="gradient"),
    ],
)
def test_other_sums_lower_just_as_stock_does(function):
    assert_left_stock(function, jax.ShapeDtypeStruct(SHAPE, "float32"))


@pytest.mark.parametrize("platform", ["rocm", "cuda", "tpu"])
def test_other_platforms_keep_their_own_routes(platform, monkeypatch):
    monkeypatch.undo()  # the default routes
    assert_left_stock(jnp.sum, jax.ShapeDtypeStruct(SHAPE, "float32"), platform=platform)


@pytest.mark.skipif(
    "reduction_order" not in inspect.signature(jnp.sum).parameters,
    reason="this JAX has no reduction_order",
)
def test_a_sum_in_a_given_order_is_left_to_jax():
    """JAX may refuse an order, as 0.12.2 does on a CPU, and no kernel may hide that."""

    def outcome():
        function = functools.partial(jnp.sum, axis=0, reduction_order="linear")
        try:
            return lowered(function, jax.ShapeDtypeStruct(SHAPE, "float32"))
        except NotImplementedError as error:
            return str(error)

    stock = outcome()
    with jrx.enabled():
        assert outcome() == stock


def test_implementation_xla_is_not_taken_over():
    with jrx.enabled():
        assert not targets(lowered(lambda x: jrx.sum(x, implementation="xla"), np.ones(SHAPE)))
