"""The ways in which the CPU's kernels read their operands, each with layers that take it."""

import jax
import numpy as np
import pytest

from .checks import check, operands, program
from .layers import Layer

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
