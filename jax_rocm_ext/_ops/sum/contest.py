"""A sum as it is timed."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from jax import Array

from jax_rocm_ext._core.autotune import contest
from jax_rocm_ext._core.routing import Route
from jax_rocm_ext._ops.sum import native
from jax_rocm_ext._ops.sum.call import Call
from jax_rocm_ext._ops.sum.routes import CANDIDATES


@dataclasses.dataclass(frozen=True)
class Contest(contest.Contest):
    call: Call

    @property
    def name(self) -> str:
        call = self.call
        return f"sum of {self.kind}{list(call.shape)} over {list(call.axes)} in {call.dtype}"

    @property
    def kind(self) -> str:
        return self.call.operand_dtype.name

    @property
    def candidates(self) -> Sequence[Route[Call]]:
        return [each for each in CANDIDATES if each.matches(self.call)]

    @property
    def work(self) -> int:
        return self.call.size

    @property
    def cpu_slowdown(self) -> float:
        return 512

    @property
    def nbytes(self) -> int:
        call = self.call
        return (
            call.size * call.operand_dtype.itemsize + call.size // call.terms * call.dtype.itemsize
        )

    def part(self, share: float) -> Self:
        shape = contest.shrink(self.call.shape, share)
        alone = dataclasses.replace(self.call, shape=shape, pieces=(1,) * len(shape))
        return dataclasses.replace(self, call=alone)

    def operands(self) -> list[Array]:
        return [contest.small_integers(self.call.shape, self.call.operand_dtype)]

    def compute(self, candidate: Route[Call], *operands: Array) -> Sequence[Array]:
        return (candidate.form or native.reduce)(self.call, *operands)
