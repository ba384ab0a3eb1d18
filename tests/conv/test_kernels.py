"""Every class of channels, in both layouts, and the kernel that serves it."""

import functools

import jax
import pytest
import routes

from .checks import FLOATS, check, operands
from .layers import FIRST, LAST, Layer

pytestmark = pytest.mark.unoptimised

# The channels of the input and of the result in one group, and the number of groups.
CHANNELS = {
    # One to five vectors of each width, whole and ragged. Past 256, summed channels come in blocks.
    "conv_wide": (
        *((5, 17, 1), (16, 16, 1), (20, 33, 1), (3, 48, 2), (9, 70, 1), (261, 24, 1)),
        *((1, 32, 1), (2, 130, 1), (2, 300, 1), (7, 40, 3), (4, 64, 1), (18, 80, 1)),
    ),
    "conv_thin": (
        *((32, 1, 1), (37, 3, 1), (50, 2, 3), (64, 4, 1)),
        *((33, 1, 2), (48, 3, 1), (131, 2, 1), (270, 4, 1)),
    ),
    "conv_grouped": (
        *((4, 4, 16), (2, 2, 21), (3, 3, 13), (1, 2, 24), (2, 1, 19), (8, 8, 9)),
        *((1, 4, 17), (4, 1, 32), (2, 4, 10), (8, 2, 11), (5, 3, 12), (7, 2, 8)),
    ),
    "conv_depthwise": tuple((1, 1, groups) for groups in (3, 16, 37, 200, 8, 17, 64, 131)),
}

# Each is taken in turn. Rows end in a partial register tile, and both ends meet the padding.
_GEOMETRIES = (
    Layer((2, 7), (2, 4), (2, 2), batch=1),
    Layer((13,), (5,), (2,), padding=((3, 1),), transposed=True),
    Layer((2, 2, 3), (2, 1, 3), (2, 1, 2), batch=1, padding="VALID"),
    Layer((3, 5), (3, 2), (1, 3), batch=1, dilation=(1, 2), transposed=True),
    Layer((9,), (3,), (1,), batch=3),
)

_LAYOUTS = (LAST, FIRST, ("NC*", "IO*", "N*C"), ("N*C", "*OI", "NC*"))

# Enough work for several tiles and threads, in sizes that no tile divides.
LARGE = {
    "conv_wide": (
        Layer((23, 29), (3, 3), (2, 2), 19, 70, batch=3),
        Layer((1531,), (6,), (4,), 17, 20, groups=2, layout=FIRST, transposed=True),
        Layer((4, 3), (3, 4), (2, 2), 270, 150, batch=1, padding="VALID"),
        Layer((7, 9, 11), (2, 3, 2), (2, 2, 2), 24, 33, layout=FIRST),
        Layer((3,), (2,), (3,), 9, 17, batch=1201, padding="VALID"),
    ),
    "conv_thin": (
        Layer((37, 41), (4, 4), (2, 2), 45, 3),
        Layer((3001,), (7,), (3,), 33, 1, groups=2, layout=FIRST),
    ),
    "conv_grouped": (
        Layer((21, 27), (3, 3), (2, 2), 4, 4, groups=27),
        Layer((6, 7, 19), (2, 3, 3), (2, 1, 2), 1, 2, groups=31, layout=FIRST),
    ),
    "conv_depthwise": (
        Layer((31, 45), (4, 4), (2, 2), 1, 1, groups=70),
        Layer((33, 29), (3, 5), (2, 1), 1, 1, groups=41, layout=FIRST, dilation=(3, 2)),
        Layer((5003,), (9,), (4,), 1, 1, groups=19, batch=1),
    ),
}


def _layers(kernel, turn=0):
    """Another turn gives each entry another geometry, and the other layout of its input."""
    return tuple(
        _GEOMETRIES[(i + turn) % len(_GEOMETRIES)].but(
            inputs=inputs, outputs=outputs, groups=groups, layout=_LAYOUTS[(i % 4) ^ (turn % 2)]
        )
        for i, (inputs, outputs, groups) in enumerate(CHANNELS[kernel])
    )


@functools.cache
def _results_alone(layers):
    def of_each(arrays):
        return [layer(x, w, "native") for layer, (x, w, _) in zip(layers, arrays, strict=True)]

    return jax.jit(of_each)


def _has_two_lanes(dtype):
    return dtype == "float64" and "avx" not in routes.backend().module.instruction_set()


def _assert_served_by(kernel, layers, dtype):
    """The gradients sum over other channels than the result does, and may take other kernels."""
    with routes.kernels_called() as calls:
        jax.block_until_ready(_results_alone(layers)([operands(each, dtype) for each in layers]))
    if routes.backend().is_gpu:
        assert calls["conv_tiled" if kernel == "conv_wide" else "conv_direct"] > 0, calls
    elif kernel in ("conv_wide", "conv_depthwise"):
        assert calls == {kernel: len(layers)}
    elif kernel == "conv_grouped" and _has_two_lanes(dtype):  # which hold no two such groups
        assert calls["conv_wide"] > 0, calls
    else:  # the narrower the vectors, the more of these layers count as wide
        assert calls[kernel] > 0, calls


@pytest.mark.kernels_only
@pytest.mark.parametrize("kernel", CHANNELS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_each_class(route, dtype, kernel):
    layers = _layers(kernel, turn=FLOATS.index(dtype))
    if routes.backend().is_gpu and dtype != "float32":
        layers = layers[: len(layers) // 2]
    elif not routes.backend().is_gpu and dtype == "float32":
        layers += _layers(kernel, turn=1)
    check(layers, route, dtype)
    _assert_served_by(kernel, layers, dtype)


@pytest.mark.no_kernel  # too large for the executor
@pytest.mark.kernels_only
@pytest.mark.parametrize("kernel", LARGE)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_many_tiles(route, dtype, kernel):
    with route.selected():
        check(LARGE[kernel], route, dtype)
        _assert_served_by(kernel, LARGE[kernel], dtype)
