"""When the default is a kernel, and when it leaves the sum to XLA."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from .terms import assert_same, exact, total

pytestmark = pytest.mark.no_kernel

LARGE = jax.ShapeDtypeStruct((8, 2**14, 3), np.float32)


def _lowered(function, *operands, platform="cpu"):
    return jax.jit(function).trace(*operands).lower(lowering_platforms=(platform,)).as_text()


def test_large_argument_takes_the_kernel():
    assert _lowered(lambda a: jrx.sum(a, 1), LARGE).count(routes.SUM_TARGET) == 1


def _by_jax(on_0_9, on_0_10, later):
    return {(0, 9): on_0_9, (0, 10): on_0_10}.get(jax.__version_info__[:2], later)


@pytest.mark.parametrize(
    ("name", "make", "shape", "dtype", "axis"),
    [
        ("kernel", jax.lax.sort, (8, 2**14, 3), "float32", 1),
        ("dot", lambda a: a @ a[0, :3], (8, 2**14, 3), "float32", 1),
        (_by_jax("dot", "kernel", "dot"), lambda a: a[:, :8] @ a, (8, 2**15), "float32", 0),
        ("slices", jnp.square, (2**14, 3, 4), "bfloat16", 1),
        ("fused", jnp.square, (2**14, 3, 7), "bfloat16", 1),
        (_by_jax("fused", "slices", "fused"), jnp.square, (3, 2**15), "float32", 0),
        ("fused", jnp.transpose, (3, 2**15), "float32", 1),
        ("fused", jnp.square, (2**15, 3), "int32", 1),
        ("fused", jnp.square, (2**8, 2**10), "int32", 1),
        ("kernel", lambda a: a > 0, (2**8, 2**10), "float32", 1),
        ("kernel", jnp.asarray, (2**8, 2**10), "float32", 1),
        (_by_jax("kernel", "xla-cpu", "xla-cpu"), jnp.asarray, (2**10, 2**10), "float32", 1),
        (_by_jax("xla-cpu", "kernel", "kernel"), jnp.asarray, (2**17, 8), "float32", 1),
        (_by_jax("xla-cpu", "kernel", "xla-cpu"), jnp.asarray, (40, 2**11), "float32", 0),
        ("xla-cpu", jnp.asarray, (2**17, 8), "complex64", 1),
        ("kernel", jnp.asarray, (2**10, 2**10), "complex64", 1),
        ("xla-cpu", jnp.asarray, (2**10, 2**10), "int32", 0),
        ("kernel", jnp.asarray, (2**10, 2**10), "int8", 0),
        ("xla-cpu", jnp.asarray, (2**14, 50), "int8", 1),
        ("fused", lambda a: a > 0, (2**14, 50), "float32", 1),
    ],
)
def test_route_on_a_cpu(name, make, shape, dtype, axis):
    operand = jax.ShapeDtypeStruct(shape, dtype)
    (row,) = jrx.explain(lambda a: jrx.sum(make(a), axis), operand, platform="cpu")
    assert row.route == name


def test_dot_that_contracts_nothing_stays_fused():
    vector = jax.ShapeDtypeStruct((2048,), np.float32)
    outer = _lowered(lambda u, v: jrx.sum(u[:, None] @ v[None], 1), vector, vector)
    assert routes.SUM_TARGET not in outer


def test_integers_over_short_axes_stay_fused():
    x = jax.ShapeDtypeStruct((16, 16, 1024, 16), np.int32)
    assert routes.SUM_TARGET not in _lowered(lambda x, y: jrx.sum(x * y, (0, 1)), x, x)


def test_short_alternating_axes_take_plain_jax():
    x = jax.ShapeDtypeStruct((2, 64, 2, 64, 2, 64), np.float32)
    assert routes.SUM_TARGET not in _lowered(lambda x: jrx.sum(x, (0, 2, 4)), x)


def test_large_eager_sum_takes_the_kernel():
    if routes.platform() != "cpu":
        pytest.skip("a GPU has routes of its own")
    a = exact(LARGE.shape, "float32")
    with routes.kernels_called() as calls:
        assert_same(jrx.sum(a, 1), total(a, 1))
    assert calls == {"sum": 1}


def test_small_array_takes_plain_jax():
    small = jax.ShapeDtypeStruct((2**15 - 1,), np.float32)
    assert "custom_call" not in _lowered(jrx.sum, small)


def test_alternating_axes_need_one_call_and_no_transpose():
    program = _lowered(lambda a: jrx.sum(a, (0, 2), implementation="native"), LARGE)
    assert program.count(routes.SUM_TARGET) == 1
    assert "transpose" not in program


_PRODUCERS = {
    "product": lambda library, x, y, axis: library.sum(x * y, axis),
    "where": lambda library, x, y, axis: library.sum(x, axis, where=y > 0),
    "inner-jit": lambda library, x, y, axis: jax.jit(lambda a: library.sum(a, axis))(x * y),
}


@pytest.mark.parametrize(
    ("producer", "axis", "dtype"),
    [
        *(("product", axis, "float32") for axis in (None, 1, 2)),
        ("product", 1, "bfloat16"),
        ("where", 1, "float32"),
        ("inner-jit", 1, "float32"),
    ],
)
def test_producer_stays_fused(producer, axis, dtype):
    x = jax.ShapeDtypeStruct(LARGE.shape, dtype)
    ours, stock = (
        jax.jit(functools.partial(_PRODUCERS[producer], library, axis=axis)).lower(x, x)
        for library in (jrx, jnp)
    )
    assert "custom_call" not in ours.as_text()
    ours, stock = (f.compile().memory_analysis().temp_size_in_bytes for f in (ours, stock))
    assert ours <= stock


def test_platform_without_kernels():
    assert "custom_call" not in _lowered(lambda a: jrx.sum(a, 1), LARGE, platform="tpu")
    with pytest.raises(NotImplementedError, match="no kernels for platform 'tpu'"):
        _lowered(lambda a: jrx.sum(a, 1, implementation="native"), LARGE, platform="tpu")


def test_export_with_a_symbolic_batch():
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 700, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda a: (jrx.sum(a, 0), jrx.sum(a, 1))))(operand)
    assert routes.SUM_TARGET not in exported.mlir_module()
    restored = jax.export.deserialize(exported.serialize())
    for batch in (1, 50):
        a = exact((batch, 700, 3), "float32")
        for axis, result in enumerate(restored.call(a)):
            assert_same(result, total(a, axis))


def test_export_takes_no_kernel():
    function = jax.jit(lambda a: jrx.sum(a, 1))
    assert routes.SUM_TARGET in _lowered(function.__wrapped__, LARGE)
    assert routes.SUM_TARGET not in jax.export.export(function)(LARGE).mlir_module()
    with pytest.raises(NotImplementedError, match="export"):
        jax.export.export(jax.jit(lambda a: jrx.sum(a, implementation="native")))(LARGE)
