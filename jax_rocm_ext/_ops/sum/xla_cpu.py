"""How well XLA sums on a CPU.

From jax 0.10, real floats go to a library, which is vectorised along rows or columns and also makes
a matrix product as it sums it. All else is summed in loops, and a long axis in several passes.
`bench --op harm` searches for calls that these bounds misjudge.
"""

import jax

from jax_rocm_ext._core import dtypes
from jax_rocm_ext._ops.sum.call import Call

# A longer axis is summed in windows of this size, and nothing is fused into those.
WINDOW = 32
# With so few terms, and so few results side by side, the library's vectors are nearly empty.
FEW_TERMS, NARROW = 4, 4
# Its threads start late, but from this size they read long rows at full speed, but in 16 bits.
LARGE_BYTES, LONG_ROW = 1 << 21, 1024
# The kernel needs so many bytes in a row to repay adding up its lanes.
LONG_ROW_OF_BYTES = 256
# With more bytes of results side by side, the library of jax 0.10 is ten times slower.
_WIDE_BYTES = 1 << 16
# That of later versions sums so many results side by side as fast as the kernel, even in the cache.
MANY_RESULTS = 1024

_VERSION = jax.__version_info__[:2]


def _is_real(call: Call) -> bool:
    return call.operand_dtype in dtypes.REAL_FLOATS


def _is_widened(call: Call) -> bool:
    return call.is_integer and call.operand_dtype.itemsize < call.dtype.itemsize


def _has_wide_columns(call: Call) -> bool:
    width = call.inner * dtypes.accumulator(call.dtype).itemsize
    return _VERSION == (0, 10) and width > _WIDE_BYTES


def gains_by_slices(call: Call) -> bool:
    """XLA folds a transposition into its sum, and so reads other axes than the call's."""
    if not _is_real(call) or call.producer == "stablehlo.transpose" or call.spans_devices:
        return False
    return call.terms <= FEW_TERMS and (call.inner <= NARROW or _has_wide_columns(call))


def fuses_the_dot(call: Call) -> bool:
    is_dot = call.producer == "stablehlo.dot_general"
    return is_dot and _is_real(call) and not _has_wide_columns(call)


def keeps_up(call: Call) -> bool:
    """With the kernel, on an operand that is in memory."""
    has_short_axes = all(call.shape[axis] <= WINDOW for axis in call.axes)
    if _is_real(call) and _VERSION < (0, 10):
        return has_short_axes or call.inner >= MANY_RESULTS
    if _is_real(call):
        if call.size * call.operand_dtype.itemsize >= LARGE_BYTES:
            has_long_rows = call.inner == 1 and call.terms_in(call.groups[-1]) >= LONG_ROW
            return has_long_rows and call.operand_dtype.itemsize > 2
        return call.inner >= MANY_RESULTS and _VERSION > (0, 10)
    if has_short_axes:
        return True
    if _is_widened(call):
        is_rows = len(call.groups) == call.inner == 1
        return is_rows and call.terms * call.operand_dtype.itemsize < LONG_ROW_OF_BYTES
    return call.is_integer and call.inner > 1


def stores_a_wider_copy(call: Call) -> bool:
    """And so loses more than a kernel does by ending fusion."""
    return _is_widened(call) and not keeps_up(call)
