"""A result of more than 2^31 elements, and the two gradients that read it, checked in patches."""

import jax
import numpy as np
import pytest
import routes

from . import oracle
from .checks import assert_same, exact
from .layers import Layer

LAYER = Layer((2111, 2053), (5, 4), (4, 4), 2, 32, batch=1, padding="VALID", transposed=True)
PATCH = LAYER.but(size=(4, 4))
# Corners of patches of the input: at its ends, and where the result passes 2^31 bytes and elements.
CORNERS = ((0, 0), (1019, 1200), (2041, 0), (2041, 2049), (2080, 1001), (2107, 2049))


def _of_input(row, column):
    return np.s_[:, row : row + 4, column : column + 4]


def _of_result(row, column):
    return np.s_[:, 4 * row : 4 * row + 17, 4 * column : 4 * column + 16]


@pytest.mark.full
@pytest.mark.no_kernel  # too large for the executor, which has a test of its own
@pytest.mark.parametrize("dtype", ["bfloat16"])
def test_more_than_2_to_the_31_elements(dtype):
    x, w = exact(LAYER.shapes[0], dtype), exact(LAYER.shapes[1], dtype, seed=1)
    # With an input that is zero outside the patches, the kernel's gradient is exact too.
    sparse = np.zeros_like(x)
    for corner in CORNERS:
        sparse[_of_input(*corner)] = x[_of_input(*corner)]

    def outputs(x, w, sparse):
        y = LAYER(x, w, "native")
        return y, *jax.vjp(lambda x, w: LAYER(x, w, "native"), sparse, w)[1](y)

    compiled = jax.jit(outputs).lower(x, w, sparse).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2**25
    with routes.kernels_called() as calls:
        y, dx, dw = map(np.asarray, compiled(x, w, sparse))
    assert calls.total() == 3
    assert y.size > 2**31

    right_dw = 0
    for corner in CORNERS:
        x_patch, y_patch = x[_of_input(*corner)], y[_of_result(*corner)]
        right_y, right_dx, share = oracle.result_and_gradients(PATCH, x_patch, w, y_patch)
        # The first and last rows have terms from outside the patch.
        assert_same(y_patch[:, 1:-1], right_y[:, 1:-1].astype(dtype), corner)
        assert_same(dx[_of_input(*corner)], right_dx.astype(dtype), corner)
        right_dw += share
    assert_same(dw, right_dw.astype(dtype))
