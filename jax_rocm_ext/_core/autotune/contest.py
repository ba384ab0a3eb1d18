"""A call whose candidates can be timed, and the pieces from which operations make one."""

import abc
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

if TYPE_CHECKING:
    from jax_rocm_ext._core.routing import Route

Shape = tuple[int, ...]

# Less work takes a GPU about as long as a launch does, whichever candidate does it.
MIN_WORK = 1 << 20
# Kernels vectorise by the low bits of a size, so a part keeps those.
_ALIGNMENT = 16
# What LAPACK and XLA spend on a matrix of any size, in a CPU's multiply-adds.
_WORK_A_MATRIX = 1 << 16


class Contest(abc.ABC):
    """All sizes are those of one device's share of the call."""

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """States all that the candidates' speed depends on. Saved timings are found by it."""

    @property
    @abc.abstractmethod
    def kind(self) -> str:
        """The type and the outputs, which the command `tune` tells apart within a class."""

    @property
    @abc.abstractmethod
    def candidates(self) -> Sequence["Route[Any]"]:
        """Each must beat those before it. So stock's lowering is first, and the kernel last."""

    @property
    @abc.abstractmethod
    def work(self) -> int:
        """Multiply-adds, or the terms of a sum."""

    @property
    @abc.abstractmethod
    def cpu_slowdown(self) -> float:
        """A bound on the slowest candidate's time, over that of a matrix product of this work."""

    @property
    @abc.abstractmethod
    def nbytes(self) -> int:
        """Of the operands and the results."""

    @abc.abstractmethod
    def part(self, share: float) -> Self:
        """A call like it that stands alone on one device, cut to this share as far as it can be."""

    @abc.abstractmethod
    def operands(self) -> list[Array]:
        """Values on which all candidates must agree closely. It is traced."""

    @abc.abstractmethod
    def compute(self, candidate: "Route[Any]", *operands: Array) -> Sequence[Array]: ...

    @property
    def matters(self) -> bool:
        return self.work >= MIN_WORK and len(self.candidates) > 1


def on_one_device(batch: Shape, devices: int) -> Shape:
    """The share of a batch that is divided as far as its axes allow."""
    sizes = []
    for size in batch:
        shards = math.gcd(size, devices)
        sizes.append(size // shards)
        devices //= shards
    return tuple(sizes)


def shrink(shape: Shape, share: float) -> Shape:
    """Shortens the longest axes until at most this share of the elements is left, or one."""
    sizes, most = list(shape), max(math.prod(shape) * share, 1)
    while (excess := math.prod(sizes) / most) > 1:
        longest = sizes.index(size := max(sizes))
        shorter = int(size / min(excess, 2))
        sizes[longest] = shorter - (shorter - size) % _ALIGNMENT * (shorter >= 2 * _ALIGNMENT)
    return tuple(sizes)


def small_integers(shape: Shape, dtype: np.dtype, seed: int = 0) -> Array:
    """From -3 to 3 with a mean of zero, so that their sums are exact in any order and precision."""
    bits = jax.random.bits(jax.random.key(seed, impl="rbg"), shape, np.uint8)
    values = (bits & 3).astype(np.int8) - (bits >> 6).astype(np.int8)
    if dtype.kind == "c":
        return values.astype(dtype) + 1j * small_integers(shape, np.dtype("i1"), ~seed)
    return values.astype(dtype)


def near_identity(shape: Shape, dtype: np.dtype) -> Array:
    """Positive definite matrices whose condition is about 2, as is that of each triangle."""
    n = shape[-1]
    noise = small_integers(shape, dtype) / (32 * math.sqrt(n))
    return jnp.eye(n, dtype=dtype) + noise + noise.mT.conj()


def with_rows_out_of_order(a: Array) -> Array:
    """So that an elimination has rows to exchange."""
    return jnp.roll(a, a.shape[-1] // 2, -2)


def slowdown_of_matrices(work_a_matrix: int, dtype: np.dtype) -> float:
    return 4 * dtype.itemsize + _WORK_A_MATRIX / work_a_matrix
