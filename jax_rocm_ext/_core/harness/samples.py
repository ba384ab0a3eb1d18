"""A call that the command `tune` times for its class."""

import dataclasses
from collections.abc import Callable
from typing import Any

Shape = tuple[int, ...]

MATRIX_TYPES = ("float32", "float64", "complex64", "complex128")
REAL_TYPES = ("bfloat16", "float16", "float32", "float64")


@dataclasses.dataclass(frozen=True)
class Sample:
    function: Callable[..., Any]  # makes one call of the operation, and is only traced
    dtypes: tuple[str, ...]
    batched: tuple[Shape, ...]  # the operands that have a batch, which come first
    others: tuple[Shape, ...] = ()

    def shapes(self, scale: int) -> list[Shape]:
        return [*((scale * batch, *rest) for batch, *rest in self.batched), *self.others]
