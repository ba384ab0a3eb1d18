"""Scaling by powers of two before a factorisation. csrc/numeric/balance.h explains the method."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core import floats
from jax_rocm_ext._ops.det import polynomials

# As in csrc/numeric/range.h.
_COLUMNS_MARGIN = 4
_SHORT_LINE = 5

_MATRIX = (-2, -1)


def safe_exponent(dtype: np.dtype) -> int:
    """Lines within this many bits of one need no scaling to stay in range."""
    return jnp.finfo(dtype).maxexp // 4


def total(exponents: Array) -> Array:
    """What scaling the rows, or the columns, takes out of the determinant."""
    return jnp.sum(exponents, axis=_MATRIX, dtype=np.int32)


def exponents(a: Array, keep: int = 0) -> tuple[Array, Array]:
    """The exponent to take out of each entry, and what that takes out of the determinant.

    With `keep`, rows and columns stay graded as they were, over that many bits at most.
    """
    rows, columns, _ = _by_lines(floats.exponent(a))
    if keep:
        short_rows, short_columns = _top(rows, -2) - rows, _top(columns, -1) - columns
        spread = jnp.maximum(_top(short_rows, -2) + _top(short_columns, -1), keep)
        rows += short_rows * keep // spread
        columns += short_columns * keep // spread
    return rows + columns, total(rows) + total(columns)


def approved_exponents(a: Array) -> tuple[Array, Array]:
    """Those of the rows and of the columns. They are zero for a matrix that they might harm."""
    e, info = floats.exponent(a), jnp.finfo(a.dtype)
    rows, columns, following = _by_lines(e)
    balanced, nonzero = e - rows - columns, e > floats.EXPONENT_FLOOR
    diagonal = polynomials.index(e, -1) - polynomials.index(e, -2)

    def anywhere(condition: Array) -> Array:
        return condition.any(_MATRIX, keepdims=True)

    is_evened = ~anywhere(following < -_SHORT_LINE)
    is_dense = (balanced < -2 * _SHORT_LINE).astype(np.float32).mean(_MATRIX, keepdims=True) <= 0.25
    given = jnp.concatenate([_top(e, -1), _top(e, -2).mT], axis=-1)
    is_extreme = anywhere((given < info.minexp + info.nmant) | (given > info.maxexp - 4))
    is_triangle = ~(anywhere(nonzero & (diagonal < 0)) & anywhere(nonzero & (diagonal > 0)))
    loses_pivot = anywhere(nonzero & (diagonal == 0) & (balanced < -2 * safe_exponent(a.dtype)))
    by_lines = (is_evened | is_dense | is_extreme) & ~(is_triangle & loses_pivot)

    roots = jnp.max(jnp.where(diagonal == 0, e, floats.EXPONENT_FLOOR), -1, keepdims=True) >> 1
    by_diagonal = ~is_evened & ~anywhere(e - roots - roots.mT > 1)
    finite = ~anywhere(~jnp.isfinite(a))

    def chosen(of_diagonal: Array, of_lines: Array) -> Array:
        return jnp.where(
            finite & by_diagonal, of_diagonal, jnp.where(finite & by_lines, of_lines, 0)
        )

    return chosen(roots, rows), chosen(roots.mT, columns)


def _top(e: Array, axis: int) -> Array:
    largest = jnp.max(e, axis=axis, keepdims=True)
    return jnp.where(largest < floats.EXPONENT_FLOOR, 0, largest)  # zeros stay as they are


def _by_lines(e: Array) -> tuple[Array, Array, Array]:
    """The exponents of the rows, of the columns, and of whichever of the two is scaled last."""
    rows = _top(e, -1)
    weights = jnp.where(e > floats.EXPONENT_FLOOR, np.float32(2), np.float32(1))
    excess = jnp.sum(weights * (rows - _top(e, -2)).astype(np.float32), _MATRIX, keepdims=True)
    rows_first = excess <= -2 * _COLUMNS_MARGIN * jnp.asarray(e.shape[-1]).astype(np.float32)
    columns = _top(e - jnp.where(rows_first, rows, 0), -2)
    rows = _top(e - columns, -1)
    return rows, columns, jnp.where(rows_first, columns.mT, rows)
