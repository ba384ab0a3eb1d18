"""The ways in which the CPU's kernels read their operands, each with layers that take it."""

import jax
import numpy as np
import pytest
import routes

from .checks import check, operands, program
from .layers import FIRST, Layer

pytestmark = [pytest.mark.unoptimised, pytest.mark.kernels_only, pytest.mark.no_kernel]

# Channels come last, fill whole vectors of any width, and meet the padding at enough positions.
IN_PLACE = (
    Layer((19, 21), (3, 3), (1, 1), 48, 16),
    Layer((19, 21), (3, 3), (1, 1), 16, 48, dilation=(5, 4)),
    Layer((301,), (8,), (4,), 48, 1),
    Layer((301,), (12,), (2,), 1, 1, groups=48),
    Layer((19, 21), (3, 3), (1, 1), 2, 2, groups=24),
    Layer((19, 21), (3, 3), (1, 1), 4, 4, groups=12),
    Layer((7, 8, 9), (3, 3, 3), (1, 1, 1), 1, 1, groups=16),
)

# The stride divides the taps, so the phases of the last axis become channels. The padding cuts
# into the first and the last set of them, and strips end within a phase.
FOLDED = (
    Layer((5, 9), (4, 4), (2, 2), 3, 3),
    Layer((4, 7), (1, 6), (2, 3), 2, 1, padding=((0, 1), (1, 7)), transposed=True),
    Layer((11,), (16,), (8,), 3, 9, padding=((12, 9),), layout=FIRST),
    Layer((6,), (64,), (32,), 5, 1, padding=((40, 70),)),
)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_phases_that_are_folded_into_channels(route, dtype):
    with route.selected():
        check(FOLDED, route, dtype)


@pytest.mark.parametrize("dtype", ["float32"])
def test_folding_widens_a_layer_with_one_channel(route, dtype):
    """With a tap more it cannot be folded, and is thin."""
    for taps, kernel in ((64, "conv_wide"), (65, "conv_thin")):
        layer = Layer((6,), (taps,), (32,), 64, 1)
        with route.selected(), routes.kernels_called() as calls:
            jax.block_until_ready(layer(*operands(layer, dtype)[:2], "native"))
        assert calls == {kernel: 1} or routes.backend().is_gpu


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sources_that_are_read_in_place(route, dtype):
    with route.selected():
        check(IN_PLACE, route, dtype)


@pytest.mark.parametrize("dtype", ["float32"])
def test_reading_in_place_multiplies_no_padding(route, dtype):
    """A window's zeros would turn these infinite weights into NaN at the edges."""
    arrays = [[abs(array) for array in operands(layer, dtype)] for layer in IN_PLACE]
    for _, w, _ in arrays:
        w.flat[0] = np.inf
    with route.selected(), jax.default_device(jax.devices("cpu")[0]):
        outputs = jax.device_get(program(IN_PLACE, "native")(arrays))
    for layer, (result, _, _) in zip(IN_PLACE, outputs, strict=True):
        assert np.isinf(result).any(), layer
        assert not np.isnan(result).any(), layer
