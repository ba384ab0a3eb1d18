"""A call of the determinant family as it is timed."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

from jax import Array

from jax_rocm_ext._core.autotune import contest
from jax_rocm_ext._core.routing import Route
from jax_rocm_ext._ops.det import native
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call
from jax_rocm_ext._ops.det.routes import CANDIDATES


@dataclasses.dataclass(frozen=True)
class Contest(contest.Contest):
    call: Call

    @property
    def _count(self) -> int:
        return math.prod(contest.on_one_device(self.call.shape[:-2], self.call.devices))

    @property
    def _n(self) -> int:
        return self.call.shape[-1]

    @property
    def _has_inverse(self) -> bool:
        return not MATRIX_OUTPUTS.isdisjoint(self.call.outputs)

    @property
    def name(self) -> str:
        outputs = " + ".join(sorted(self.call.outputs))
        return f"{outputs} of {self.call.dtype}{[self._count, self._n, self._n]}"

    @property
    def kind(self) -> str:
        return f"{self.call.dtype}{' gradient' * self._has_inverse}"

    @property
    def candidates(self) -> Sequence[Route[Call]]:
        return [each for each in CANDIDATES if each.matches(self.call)]

    @property
    def work(self) -> int:
        return self._count * self._n**3

    @property
    def cpu_slowdown(self) -> float:
        return contest.slowdown_of_matrices(self._n**3, self.call.dtype) * (1 + self._has_inverse)

    @property
    def nbytes(self) -> int:
        return self._count * self._n**2 * self.call.dtype.itemsize * (1 + self._has_inverse)

    def part(self, share: float) -> Self:
        shape = (*contest.shrink((self._count,), share), self._n, self._n)
        alone = dataclasses.replace(self.call, shape=shape, devices=1, stored_axes=())
        return dataclasses.replace(self, call=alone)

    def operands(self) -> list[Array]:
        a = contest.near_identity(self.call.shape, self.call.dtype)
        return [contest.with_rows_out_of_order(a)]

    def compute(self, candidate: Route[Call], *operands: Array) -> Sequence[Array]:
        return (candidate.form or native.factor)(self.call, *operands)
