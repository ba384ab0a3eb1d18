"""One factorisation or solve, as the routes see it."""

import dataclasses
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from jax.interpreters import mlir

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.compat import program

Task = Literal["lu", "cholesky", "solve", "substitute"]

# What a Cholesky factorisation takes for the matrix: a triangle, or the mean of the two.
Reads = Literal["lower", "upper", "both"]

Factors = Literal[
    "lower", "upper", "unit_lower", "unit_upper", "cholesky_lower", "cholesky_upper", "lu"
]

_FACTORING = frozenset({"lu", "jax_rocm_ext_lu", "jax_rocm_ext_solve"})


class System(NamedTuple):
    """Equations whose matrix is given by its factors."""

    factors: Factors
    transposed: bool = False
    conjugated: bool = False
    by_rows: bool = False  # the right-hand sides and the solutions are rows, not columns

    @property
    def has_two_triangles(self) -> bool:
        return self.factors.startswith(("lu", "cholesky"))


def triangular(lower: bool, unit: bool = False) -> Factors:
    if unit:
        return "unit_lower" if lower else "unit_upper"
    return "lower" if lower else "upper"


@dataclasses.dataclass(frozen=True)
class Call:
    platform: str
    task: Task
    operand_shapes: tuple[tuple[int, ...], ...]  # may be symbolic when exporting
    dtype: np.dtype
    export: bool
    devices: int  # over which the batch may be divided
    result_shape: tuple[int, ...]
    system: System | None  # of a substitution
    # What the program does with such matrices, if this is a `solve`:
    in_loop: bool
    factorisations: int

    @classmethod
    def of(
        cls, task: Task, platform: str, ctx: mlir.LoweringRuleContext, system: System | None
    ) -> "Call":
        avals: list[Any] = list(ctx.avals_in)
        result: Any = ctx.avals_out[0]
        export, devices = compat.is_export(ctx), compat.partitions(ctx)
        shapes = tuple(aval.shape for aval in avals)
        matrices = shapes[0], avals[0].dtype
        context = False, 0
        if task == "solve" and not export:
            in_loop = program.has_in_loop("jax_rocm_ext_solve", *matrices)
            context = in_loop, program.count_operations(_FACTORING, *matrices)
        return cls(
            platform, task, shapes, avals[0].dtype, export, devices, result.shape, system, *context
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the matrices."""
        return self.operand_shapes[0]

    @property
    def n(self) -> int:
        return self.shape[-1]

    @property
    def batch(self) -> int:
        return math.prod(self.shape[:-2])

    @property
    def count(self) -> int:
        """Of the right-hand sides for each matrix."""
        return math.prod(self.result_shape) // (self.batch * self.n)
