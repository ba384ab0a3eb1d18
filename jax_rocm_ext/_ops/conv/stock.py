"""The primitive in JAX's own operations, for interpreters that know only those."""

from typing import Any

import numpy as np
from jax import Array

from jax_rocm_ext._ops.conv import plain
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import Geometry, Role, Shape, operand_roles


def convolve(
    first: Array,
    second: Array,
    *,
    result: Role,
    shape: Shape,
    dtype: np.dtype,
    geometry: Geometry,
    precision: Any,
    **_: Any,
) -> Array:
    leading = first.ndim - len(shape)
    shapes = first.shape[leading:], second.shape[leading:], shape
    call = Call(
        platform="unknown",
        geometry=geometry,
        result=result,
        instances=first.shape[:leading],
        shapes=dict(zip((*operand_roles(result), result), shapes, strict=True)),
        operand_dtype=first.dtype,
        dtype=dtype,
        precision=precision,
        export=False,
        pieces=1,
        partitioned=True,
        is_nested=False,
    )
    return plain.like_stock(call, first, second)[0]
