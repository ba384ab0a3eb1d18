"""The small programs of `bench --op harm`, which can be lowered before their operands exist."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_rocm_ext._core.harness.rows import LEVEL

Shape = tuple[int, ...]
# Of `direct` and the operands. With `direct` it calls this package by name, and otherwise JAX,
# whose functions it looks up at each call, as `enable` replaces some.
Function = Callable[..., Any]

_STEPS = 2000


@dataclasses.dataclass(frozen=True)
class Operand:
    """Positive numbers or well-conditioned matrices, so that a result's norm bounds its error."""

    shape: Shape
    dtype: str = "float32"
    matrix_axes: tuple[int, int] | None = None  # counted from the end
    scale: float = 1.0
    is_definite: bool = False  # the matrices are Hermitian, and near the identity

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
            noise = (np.moveaxis(values, self.matrix_axes, (-2, -1)) - 0.5) * (0.5 / math.sqrt(n))
            if self.is_definite:
                matrices = (noise + noise.mT.conj()) / 2 + np.eye(n)
            else:  # near a permutation, so that rows are swapped
                matrices = noise + np.roll(np.eye(n), 1, 0)
            # Which brings the determinant near 4.
            values = np.moveaxis(matrices * 4 ** (1 / n), (-2, -1), self.matrix_axes)
        return (self.scale * values).astype(dtype, order="C")


def matrices(*shape: int, dtype: str = "float32", scale: float = 1.0) -> Operand:
    return Operand(shape, dtype, (-2, -1), scale)


def definite(*shape: int, dtype: str = "float32") -> Operand:
    return Operand(shape, dtype, (-2, -1), is_definite=True)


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


@dataclasses.dataclass(frozen=True)
class Search:
    """An operation's share of the search."""

    # By kind: `draw(kind, random, work)`, which gives the bare operation on stored operands with
    # about `work` multiply-adds, and the kind's weight among those of all operations.
    kinds: Mapping[str, tuple[Callable[[str, Random, int], Program], int]]
    named: Callable[[], Iterable[Program]]  # in which a kernel easily loses to stock JAX


def named(
    name: str, kind: str, description: str, function: Callable[..., Any], *operands: Operand
) -> Program:
    """A program of JAX's own functions, which is held to stock's speed."""
    return Program(kind, description, lambda _, *xs: function(*xs), operands, False, name, LEVEL)


def iterated(step: Callable[..., Array]) -> Callable[..., Array]:
    """Each step makes the next one's first operand."""
    return lambda x, *others: lax.fori_loop(0, _STEPS, lambda _, x: step(x, *others), x)


def weighted(random: Random, weights: dict[Any, int]) -> Any:
    return random.choices(list(weights), list(weights.values()))[0]


def log_uniform(random: Random, least: float, most: float) -> int:
    return round(least * (max(most, least) / least) ** random.random())


def factors(random: Random, product: float, count: int) -> Shape:
    """Short axes are as common as long ones."""
    shares = [random.expovariate(1) for _ in range(count)]
    return tuple(round(max(product, 1) ** (share / sum(shares))) for share in shares)
