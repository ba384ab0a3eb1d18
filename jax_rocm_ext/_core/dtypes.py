"""The floating-point types of the kernels that add: sums and convolutions."""

import jax
import jax.numpy as jnp
import numpy as np

NARROW_FLOATS = (np.dtype(jnp.bfloat16), np.dtype(np.float16))
REAL_FLOATS = (*NARROW_FLOATS, np.dtype(np.float32), np.dtype(np.float64))
FLOATS = (*REAL_FLOATS, np.dtype(np.complex64), np.dtype(np.complex128))


def accumulator(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32) if dtype.itemsize < 4 else dtype


def holds_sums(result: np.dtype, terms: np.dtype) -> bool:
    """Whether a kernel can store a sum of floats so: as they are, or 16-bit ones in float32."""
    return result == terms or (terms in NARROW_FLOATS and result == np.float32)


def is_kept_float(dtype: np.dtype) -> bool:
    """Whether JAX's operations return this float as it is. Without x64 they narrow a 64-bit one."""
    return dtype in FLOATS and dtype == jax.dtypes.canonicalize_dtype(dtype)
