"""A call that `tune` times, in float32."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Sample:
    function: Callable[..., Array]  # of an implementation and the operands
    batched: tuple[Shape, ...]  # the operands that have a batch, which come first
    others: tuple[Shape, ...] = ()

    def shapes(self, scale: int) -> list[Shape]:
        return [*((scale * batch, *rest) for batch, *rest in self.batched), *self.others]

    def operands(self, scale: int) -> list[Array]:
        shapes = self.shapes(scale)
        keys = jax.random.split(jax.random.key(0, impl="rbg"), len(shapes))
        return [jax.random.normal(*pair, jnp.float32) for pair in zip(keys, shapes, strict=True)]
