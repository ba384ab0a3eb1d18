"""The primitive in JAX's own operations, for interpreters that know only those."""

from typing import Any

import numpy as np
from jax import Array, lax

from jax_rocm_ext._core.dtypes import accumulator


def reduce(a: Array, *, axes: tuple[int, ...], dtype: np.dtype, **_: Any) -> Array:
    return _converted(lax.reduce_sum(_converted(a, accumulator(dtype)), axes), dtype)


def _converted(a: Array, dtype: np.dtype) -> Array:
    return a if a.dtype == dtype else a.astype(dtype)  # which would make a weak type strong
