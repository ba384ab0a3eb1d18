"""The layers that a CPU leaves to XLA, and their neighbours that keep the kernel."""

import functools

import jax
import pytest
from jax import lax

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.conv.benchmark import rows as conv_rows

from .checks import TARGET, result_and_gradients

pytestmark = pytest.mark.no_kernel


@pytest.fixture(autouse=True)
def _small_layers_stand_for_large_ones():
    """Not here."""


def _layer(x, w, stride=1, padding="SAME", groups=1):
    space = "HWD"[: x.ndim - 2]
    layouts = f"N{space}C", f"{space}IO", f"N{space}C"
    strides = (stride,) * len(space)
    return lax.conv_general_dilated(x, w, strides, padding, None, None, layouts, groups)


def _in_a_loop(x, w):
    return lax.fori_loop(0, 3, lambda _, x: _layer(x, w), x)


def _weights_gradient(x, w, **options):
    return jax.linear_transpose(lambda w: _layer(x, w, **options), w)(x)


def _text(function, *operands):
    return jax.jit(function).trace(*operands).lower(lowering_platforms=("cpu",)).as_text()


_VALID = functools.partial(_layer, padding="VALID")


@pytest.mark.parametrize(
    ("name", "function", "x", "w"),
    [
        ("small", _layer, (1, 8, 8, 4), (3, 3, 4, 4)),
        ("few-positions", _VALID, (1, 7, 7, 256), (7, 7, 256, 512)),
        ("few-positions", _VALID, (1, 200_000, 1), (199_990, 1, 1)),
        ("mostly-padding", _layer, (64, 3, 3, 16), (9, 9, 16, 16)),
        ("pointwise", _layer, (4, 256, 256, 3), (1, 1, 3, 3)),
        ("pointwise", functools.partial(_layer, groups=64), (4, 64, 64, 64), (1, 1, 1, 64)),
        ("few-channels", _in_a_loop, (1, 512, 512, 1), (3, 3, 1, 1)),
        ("few-channels", jax.jit(_layer), (1, 512, 512, 1), (3, 3, 1, 1)),
        ("few-channels", _weights_gradient, (1, 512, 512, 2), (3, 3, 2, 2)),
        ("unstrided", _layer, (1, 512, 512, 1), (3, 3, 1, 1)),
        ("unstrided", _in_a_loop, (1, 512, 512, 1), (7, 7, 1, 1)),
        ("unstrided", _VALID, (64, 7, 7, 256), (7, 7, 256, 512)),
        ("unstrided", _layer, (4, 56, 56, 64), (1, 1, 64, 64)),
        ("kernel", functools.partial(_weights_gradient, groups=64), (1, 8, 64), (5, 1, 64)),
    ],
)
def test_route_of_a_stock_layer(name, function, x, w):
    operands = [jax.ShapeDtypeStruct(shape, "float32") for shape in (x, w)]

    def program(x, w):
        return function(x, w)

    stock = _text(program, *operands)
    with jrx.enabled():
        (row,) = jrx.explain(program, *operands, platform="cpu")
        assert row.route == name
        assert (_text(program, *operands) != stock) == row.is_kernel


@pytest.mark.parametrize(
    ("name", "dtype", "size"),
    [("short-rows", "bfloat16", 4), ("unstrided", "bfloat16", 8), ("unstrided", "float32", 4)],
)
def test_route_with_channels_first(name, dtype, size):
    operands = (jax.ShapeDtypeStruct((64, 64, n, n), dtype) for n in (size, 3))
    with jrx.enabled():
        (row,) = jrx.explain(lambda x, w: lax.conv(x, w, (1, 1), "SAME"), *operands, platform="cpu")
    assert row.route == name


def test_a_small_direct_call_makes_the_convolutions_of_its_twin():
    operands = [jax.ShapeDtypeStruct(s, "float32") for s in ((1, 4, 3), (3, 3, 2), (1, 8, 2))]

    def convolutions(library):
        convolve = functools.partial(library.conv_transpose, strides=(2,), padding="SAME")
        text = _text(functools.partial(result_and_gradients, convolve), *operands)
        return sorted(
            line.partition(")")[2] for line in text.splitlines() if "convolution(" in line
        )

    assert convolutions(jrx) == convolutions(lax)
    assert len(convolutions(jrx)) == 3


def test_layers_of_the_benchmark_keep_the_kernel():
    for name, layer in conv_rows.LAYERS.items():
        row = conv_rows.Row("conv-gradient", "float32", "first", name, layer)
        program = functools.partial(conv_rows._with_jax, conv_rows._ours, row)
        operands = (jax.ShapeDtypeStruct(shape, "float32") for shape in layer.shapes)
        assert _text(program, *operands).count(TARGET) == 3 or name == "tiny", name
