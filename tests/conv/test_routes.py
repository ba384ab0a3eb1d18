"""When the default is a kernel, when it is left to XLA, and what the program then holds."""

import functools
import math
import types

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._core import backends
from jax_rocm_ext._ops.conv import losses

from . import oracle
from .checks import TARGET, assert_same, operands, result_and_gradients
from .layers import FIRST, LAST, Layer

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

WIDE = Layer((28, 28), (3, 3), (2, 2), 64, 32, batch=8)
NARROW = {
    "thin": WIDE.but(outputs=3),
    "grouped": WIDE.but(inputs=4, outputs=4, groups=32),
    "depthwise": WIDE.but(inputs=1, outputs=1, groups=64),
}


def _traced(layer, dtype="float32", **options):
    function = functools.partial(result_and_gradients, functools.partial(layer, **options))
    return jax.jit(function).trace(*(jax.ShapeDtypeStruct(shape, dtype) for shape in layer.shapes))


def _text(layer, platform="cpu", **options):
    return _traced(layer, **options).lower(lowering_platforms=(platform,)).as_text()


def _calls(layer, platform="cpu", **options):
    """Those of a kernel and those of XLA's convolution, for the result and both gradients."""
    text = _text(layer, platform, **options)
    return text.count(TARGET), text.count("stablehlo.convolution")


@pytest.fixture(params=["rocm", "cuda"])
def gpu(request, monkeypatch):
    """A GPU platform. A stand-in serves where its module cannot load."""
    platform, load = request.param, backends.load
    if load(platform).module is None:
        backend = backends.Backend(types.SimpleNamespace(architectures=(), workspace_bytes={}))
        monkeypatch.setattr(backends, "load", lambda p: backend if p == platform else load(p))
    return platform


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cpu_takes_the_kernel(dtype):
    for layer in (WIDE, *NARROW.values()):
        assert _calls(layer, dtype=dtype) == (3, 0), layer


def test_cpu_makes_one_product_of_patches_with_few_outputs():
    layer = Layer((40, 41), (2, 2), (2, 2), inputs=64, outputs=1, batch=10)
    stock = functools.partial(jax.lax.conv_transpose, **layer.arguments)
    x, w, _ = operands(layer, "float32")
    with pytest.MonkeyPatch.context() as patch, jrx.enabled():
        patch.setattr(losses, "LIMITS", losses.Limits())
        for function in (layer, stock):
            lowered = jax.jit(function).trace(x, w).lower(lowering_platforms=("cpu",))
            assert lowered.as_text().count("stablehlo.dot_general") == 1
            assert_same(jax.jit(function)(x, w), oracle.result(layer, x, w).astype("float32"))
        thirds = {"taps": (3, 3), "strides": (3, 3)}
        for change in ({"outputs": 3}, {"layout": FIRST}, {"batch": 9}, thirds):
            assert _calls(layer.but(**change)) == (3, 0), change


def test_gpu_leaves_layers_that_nobody_has_timed_to_the_library(gpu):
    for layer in (WIDE, *NARROW.values()):
        assert _calls(layer, gpu) == (0, 3), layer
        assert _calls(layer, gpu, implementation="native") == (3, 0), layer


def test_gpu_keeps_what_is_too_large_for_32_bit_indices(gpu):
    layer = WIDE.but(size=(32, 32))
    batch = 2**31 // math.prod(layer.but(batch=1).shapes[2])
    assert _calls(layer.but(batch=batch - 1), gpu) == (0, 3)
    assert _calls(layer.but(batch=batch), gpu) == (3, 0)


def test_vmap_over_the_input_is_one_call_with_the_same_weights():
    x, w, _ = (jax.ShapeDtypeStruct(shape, np.float32) for shape in WIDE.shapes)
    traced = jax.jit(jax.vmap(WIDE, (0, None))).trace(x.update(shape=(5, *x.shape)), w)
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    assert text.count(TARGET) == 1
    assert "broadcast" not in text


def test_platform_without_kernels():
    assert _calls(WIDE, "tpu") == (0, 3)
    with pytest.raises(NotImplementedError, match="no kernels for platform 'tpu'"):
        _calls(WIDE, "tpu", implementation="native")


@pytest.mark.parametrize(
    ("layer", "dtype"),
    [(WIDE, "complex64"), (Layer((), (), ()), "float32"), (Layer(*[(2,) * 4] * 3), "float32")],
    ids=["complex", "no-space", "four-axes"],
)
def test_native_says_why_it_cannot(layer, dtype):
    with pytest.raises(NotImplementedError, match="floats of 16 to 64 bits, in 1 to 3 dimensions"):
        _calls(layer, dtype=dtype, implementation="native")


@pytest.mark.parametrize("layout", [LAST, FIRST], ids=["last", "first"])
@pytest.mark.parametrize("transposed", [False, True])
def test_usual_layouts_need_no_copy_and_no_temporary(layout, transposed):
    layer = NARROW["grouped"].but(batch=256, layout=layout, transposed=transposed)
    lowered = _traced(layer, "bfloat16", implementation="native").lower()
    for operation in ("transpose", "reverse", "pad", "convert"):
        assert f"stablehlo.{operation}" not in lowered.as_text()
    # The input has 49 MiB. A GPU copies the kernel, and sums its gradient in parts.
    allowed = 17 * 2**20 if routes.backend().is_gpu else 2**12
    assert lowered.compile().memory_analysis().temp_size_in_bytes < allowed


def test_export_with_a_symbolic_batch():
    layer = Layer((4, 3), (3, 2), (2, 2), groups=2, padding=((1, -1), (2, 0)))
    (batch,) = jax.export.symbolic_shape("b")
    types = [jax.ShapeDtypeStruct(shape, np.float64) for shape in layer.but(batch=batch).shapes]
    function = jax.jit(functools.partial(result_and_gradients, layer))
    exported = jax.export.export(function)(*types)
    assert TARGET not in exported.mlir_module()
    restored = jax.export.deserialize(exported.serialize())
    for sized in (layer.but(batch=1), layer.but(batch=5)):
        arrays = operands(sized)
        expected = oracle.result_and_gradients(sized, *arrays)
        for ours, right in zip(restored.call(*arrays), expected, strict=True):
            assert_same(ours, right)


def test_export_with_a_symbolic_length():
    layer = Layer((7,), (4,), (2,), layout=FIRST, transposed=True)
    x, w, _ = operands(layer)
    function = jax.jit(functools.partial(jrx.conv_transpose_like_torch, stride=2, padding=1))
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3, n"), np.float64)
    assert_same(jax.export.export(function)(operand, w).call(x, w), oracle.result(layer, x, w))


def test_export_takes_no_kernel():
    x, w, _ = (jax.ShapeDtypeStruct(shape, np.float32) for shape in NARROW["thin"].shapes)
    function = jax.jit(lambda x, w: NARROW["thin"](x, w))
    assert TARGET in function.lower(x, w).as_text()
    assert TARGET not in jax.export.export(function)(x, w).mlir_module()
    with pytest.raises(NotImplementedError, match="export"):
        jax.export.export(jax.jit(functools.partial(WIDE.but(outputs=3), implementation="native")))(
            x, w
        )
