"""A small program, which can be lowered before its operands exist."""

import dataclasses
import math
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jax_rocm_ext

Shape = tuple[int, ...]
Function = Callable[..., Any]  # of a library and the operands

# The libraries: JAX's functions, under the names that their twins have in this package.
STOCK = types.SimpleNamespace(
    slogdet=lambda a: jnp.linalg.slogdet(a),
    det=lambda a: jnp.linalg.det(a),  # looked up late, as `enable` replaces it
    inv=lambda a: jnp.linalg.inv(a),
    sum=jnp.sum,
    conv_transpose=lax.conv_transpose,
)
DIRECT = jax_rocm_ext


@dataclasses.dataclass(frozen=True)
class Operand:
    """Positive numbers or well-conditioned matrices, so that a result's norm bounds its error."""

    shape: Shape
    dtype: str = "float32"
    matrix_axes: tuple[int, int] | None = None  # counted from the end
    scale: float = 1.0

    @property
    def type(self) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(self.shape, jnp.dtype(self.dtype))

    def stacked(self, count: int) -> "Operand":
        return dataclasses.replace(self, shape=(count, *self.shape))

    def values(self, generator: np.random.Generator) -> np.ndarray:
        dtype = jnp.dtype(self.dtype)
        if not jnp.issubdtype(dtype, jnp.inexact):
            return generator.integers(0, 2, self.shape, np.uint8).astype(dtype)
        values: np.ndarray = generator.random(self.shape, np.float32)
        if dtype.kind == "c":
            values = values + 0.5j * generator.random(self.shape, np.float32)
        if self.matrix_axes:
            n = self.shape[self.matrix_axes[0]]
            # Near a permutation, so that rows are swapped, and with a determinant near 4.
            matrices = np.moveaxis(values, self.matrix_axes, (-2, -1))
            matrices = (matrices - 0.5) * (0.5 / math.sqrt(n)) + np.roll(np.eye(n), 1, 0)
            values = np.moveaxis(matrices * 4 ** (1 / n), (-2, -1), self.matrix_axes)
        return (self.scale * values).astype(dtype, order="C")


def matrices(*shape: int, dtype: str = "float32", scale: float = 1.0) -> Operand:
    return Operand(shape, dtype, (-2, -1), scale)


@dataclasses.dataclass(frozen=True)
class Program:
    kind: str
    description: str
    function: Function
    operands: tuple[Operand, ...]
    is_direct: bool = False  # ours calls this package by name, and not under `enable`
    name: str = ""  # what `--program` takes
    least_speed: float = 0.8  # over stock's

    @property
    def dtype(self) -> str:
        return self.operands[0].dtype

    def __str__(self) -> str:
        call = ", called directly" if self.is_direct else ""
        return f"{self.name}: {self.dtype} {self.description}{call}"
