"""MIOpen aborts on float64, so no such convolution may reach XLA's on an AMD GPU."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from jax.sharding import NamedSharding, PartitionSpec
from sharding.programs import line

import jax_rocm_ext as jrx
from jax_rocm_ext._core import tuning
from jax_rocm_ext._ops.conv import hook
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._transforms.explain import platforms

from . import oracle
from .checks import TARGET, assert_same, operands, result_and_gradients
from .layers import FIRST, Layer, random_layers

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

WIDE = Layer((28, 28), (3, 3), (2, 2), 64, 32, batch=8)
# In float32, each of these has a product that stays with the library.
LIBRARY_LAYERS = {
    "wide": WIDE,
    "unstrided": WIDE.but(strides=(1, 1), outputs=3),
    "patches": Layer((14, 14), (16, 16), (16, 16), 768, 3, batch=64),
    "long-sums": Layer((16_000,), (4096,), (1,), 1, 1),
}


@pytest.fixture(autouse=True)
def _rocm_kernels():
    with platforms.assumed("rocm"):
        yield


def _stock(layer, x, w):
    return jax.lax.conv_transpose(x, w, layer.strides, layer.padding)


def _calls(convolve, layer, dtype="float64", shardings=(None,) * 3):
    """Those of a kernel and those of XLA's convolution, for the result and both gradients."""
    function = jax.jit(functools.partial(result_and_gradients, convolve))
    pairs = zip(layer.shapes, shardings, strict=True)
    traced = function.trace(*(jax.ShapeDtypeStruct(x, dtype, sharding=on) for x, on in pairs))
    text = traced.lower(lowering_platforms=("rocm",)).as_text()
    return text.count(TARGET), text.count("stablehlo.convolution")


@pytest.mark.parametrize("layer", LIBRARY_LAYERS.values(), ids=list(LIBRARY_LAYERS))
@pytest.mark.parametrize("tuned", [None, "xla"])
def test_it_takes_the_kernel_whatever_tune_found(layer, tuned, monkeypatch):
    monkeypatch.setattr(tuning, "pin", lambda platform, name: tuned)
    assert _calls(layer, layer) == (3, 0)
    with jrx.enabled():
        assert _calls(functools.partial(_stock, layer), layer) == (3, 0)
        assert _calls(functools.partial(_stock, layer), layer, "float32")[1] > 0


def test_it_takes_the_kernel_with_sharded_weights():
    if routes.platform() != "cpu":
        pytest.skip("needs several devices")
    whole, by_outputs = (
        NamedSharding(line(), PartitionSpec(None, None, None, x)) for x in (None, "x")
    )
    assert _calls(WIDE, WIDE, "float32", (whole, by_outputs, whole))[0] == 0
    assert _calls(WIDE, WIDE, "float64", (whole, by_outputs, whole)) == (3, 0)


def test_strides_with_both_dilations(monkeypatch):
    def convolve(x, w):
        numbers = "NWC", "WIO", "NWC"
        return jax.lax.conv_general_dilated(x, w, (2,), [(1, -2)], (3,), (5,), numbers, 2)

    def evaluate():
        return jax.jit(functools.partial(result_and_gradients, convolve))(*arrays)

    shapes = (2, 9, 4), (3, 2, 6), (2, 7, 6)
    arrays = [np.random.default_rng(0).integers(-9, 9, shape).astype("float64") for shape in shapes]
    expected = evaluate()
    with jrx.enabled():
        assert _calls(convolve, types.SimpleNamespace(shapes=shapes)) == (3, 0)
        monkeypatch.setattr(hook, "aborts_library", lambda platform, dtype: True)
        jax.tree.map(np.testing.assert_array_equal, evaluate(), expected)


def test_what_has_no_kernel_has_no_convolution_either():
    assert _calls(functools.partial(WIDE, implementation="xla"), WIDE) == (0, 0)
    assert _calls(WIDE, WIDE, "complex128") == (0, 0)
    with jrx.enabled():
        assert _calls(functools.partial(_stock, WIDE), WIDE, "complex128") == (0, 0)
    x, w, _ = (jax.ShapeDtypeStruct(shape, "float64") for shape in WIDE.shapes)
    exported = jax.export.export(jax.jit(lambda x, w: WIDE(x, w)), platforms=["rocm"])(x, w)
    assert "stablehlo.convolution" not in exported.mlir_module()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_products_for_each_tap_are_right(dtype, monkeypatch):
    monkeypatch.setattr(Call, "aborts_library", True)
    monkeypatch.setattr(routes.backends, "routes_as_cpu", lambda platform: False)
    extremes = (
        Layer((), (), ()),
        Layer((2,) * 4, (2, 1, 1, 2), (2, 1, 2, 1), groups=2),
        Layer((4, 3), (3, 2), (2, 1), padding=((1, 1), (-9, 12)), layout=FIRST),
    )
    for layer in (*extremes, *random_layers(12, seed=0)):
        arrays = operands(layer, dtype)
        convolve = functools.partial(layer, implementation="xla")
        lowered = jax.jit(functools.partial(result_and_gradients, convolve)).lower(*arrays)
        assert "stablehlo.convolution" not in lowered.as_text()
        expected = oracle.result_and_gradients(layer, *arrays)
        for ours, right in zip(lowered.compile()(*arrays), expected, strict=True):
            assert_same(ours, jnp.asarray(right, dtype), layer)
