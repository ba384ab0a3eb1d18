"""A factorisation or a solve as it is timed."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._core.autotune import contest
from jax_rocm_ext._core.autotune.contest import Shape
from jax_rocm_ext._core.routing import Route
from jax_rocm_ext._ops.solve import native
from jax_rocm_ext._ops.solve.call import Call
from jax_rocm_ext._ops.solve.routes import CANDIDATES


@dataclasses.dataclass(frozen=True)
class Contest(contest.Contest):
    call: Call
    params: Mapping[str, Any]  # of the task's forms
    used: tuple[int, ...] = ()  # which of their results, unless all

    @property
    def _batch(self) -> Shape:
        whole = np.broadcast_shapes(*(shape[:-2] for shape in self.call.operand_shapes))
        return contest.on_one_device(whole, self.call.devices)

    def _shapes(self, batch: Shape) -> list[Shape]:
        """The operands' in such a batch. One that is shared along an axis stays so."""
        return [(*map(min, shape[:-2], batch), *shape[-2:]) for shape in self.call.operand_shapes]

    @property
    def _sides_axis(self) -> int:
        return -2 if self.call.system and self.call.system.by_rows else -1

    @property
    def name(self) -> str:
        shapes = " ".join(str(list(shape)) for shape in self._shapes(self._batch))
        options = [f"{key}={value}" for key, value in sorted(self.params.items())]
        options += [f"results {list(self.used)}"] if self.used else []
        options += (
            ["one pass"] if self.call.task == "solve" and native.is_one_pass(self.call) else []
        )
        return ", ".join([f"{self.call.task} of {self.call.dtype}{shapes}", *options])

    @property
    def kind(self) -> str:
        return f"{self.call.dtype} {self.call.task}"

    @property
    def candidates(self) -> Sequence[Route[Call]]:
        return [each for each in CANDIDATES if each.matches(self.call)]

    @property
    def work(self) -> int:
        a, *others = self._shapes(self._batch)
        factoring = 0 if self.call.system else math.prod(a) * self.call.n
        if not others:
            return factoring
        return factoring + math.prod(self._batch) * math.prod(others[-1][-2:]) * self.call.n

    @property
    def cpu_slowdown(self) -> float:
        return contest.slowdown_of_matrices(self.work // math.prod(self._batch), self.call.dtype)

    @property
    def nbytes(self) -> int:
        shapes = self._shapes(self._batch)
        result = math.prod(self._batch) * math.prod(shapes[-1][-2:])
        return (sum(map(math.prod, shapes)) + result) * self.call.dtype.itemsize

    def part(self, share: float) -> Self:
        """Once one system is left, its right-hand sides are cut."""
        batch = contest.shrink(self._batch, share)
        *others, last = self._shapes(batch)
        matrix = list(last[-2:])
        if others and math.prod(batch) == 1:
            sides = (matrix[self._sides_axis],)
            (matrix[self._sides_axis],) = contest.shrink(sides, share * math.prod(self._batch))
        shapes = (*others, (*last[:-2], *matrix))
        alone = dataclasses.replace(
            self.call, operand_shapes=shapes, result_shape=(*batch, *matrix), devices=1
        )
        return dataclasses.replace(self, call=alone)

    def operands(self) -> list[Array]:
        call = self.call
        a = contest.near_identity(call.shape, call.dtype)
        if call.task in ("lu", "solve"):
            a = contest.with_rows_out_of_order(a)
        if len(call.operand_shapes) == 1:
            return [a]
        _, *pivots, b = call.operand_shapes
        last_rows = (jnp.full(shape, call.n - 1, np.int32) for shape in pivots)
        return [a, *last_rows, contest.small_integers(b, call.dtype, seed=1)]

    def compute(self, candidate: Route[Call], *operands: Array) -> Sequence[Array]:
        form = candidate.form or getattr(native, self.call.task)
        results = form(self.call, *operands, **self.params)
        return [results[index] for index in self.used] or results
