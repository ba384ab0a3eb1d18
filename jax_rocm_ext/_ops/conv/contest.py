"""A convolution as it is timed."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

from jax import Array

from jax_rocm_ext._core.autotune import contest
from jax_rocm_ext._core.routing import Route
from jax_rocm_ext._ops.conv import losses, native
from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import ROLES, Role, Shape, arrange, operand_roles
from jax_rocm_ext._ops.conv.routes import CANDIDATES


@dataclasses.dataclass(frozen=True)
class Contest(contest.Contest):
    call: Call

    def _sizes(self, role: Role) -> Shape:
        first, *others = self.call.sizes(role)
        return (first if role == "weights" else first // self.call.pieces, *others)

    @property
    def name(self) -> str:
        call, g = self.call, self.call.geometry
        arrays = (
            f"{role} {list(self._sizes(role))} on axes {list(g.axes(role))}" for role in ROLES
        )
        return (
            f"{call.dtype} {call.result} of {call.operand_dtype} {', '.join(arrays)}, "
            f"instances {list(call.instances)}, strides {list(g.strides)}, "
            f"dilations {list(g.dilations)}, padding {list(g.padding)}, groups {g.groups}, "
            f"flipped {g.flipped}, precision {call.precision}{', TF32' * native.allows_tf32(call)}"
        )

    @property
    def kind(self) -> str:
        return self.call.operand_dtype.name

    @property
    def candidates(self) -> Sequence[Route[Call]]:
        if self.call.platform == "cpu" and self.call.in_control_flow:
            return []  # XLA compiles it otherwise there than by itself, as it would be timed
        return [each for each in CANDIDATES if each.matches(self.call)]

    @property
    def work(self) -> int:
        batch, _, *space = self._sizes("coarse")
        return math.prod((*self.call.instances, batch, *space, *self.call.shapes["weights"]))

    @property
    def cpu_slowdown(self) -> float:
        return losses.worst_slowdown(self.call)

    @property
    def nbytes(self) -> int:
        elements = sum(math.prod(self._sizes(role)) for role in ROLES)
        return math.prod(self.call.instances) * elements * self.call.dtype.itemsize

    def part(self, share: float) -> Self:
        """Once one sample is left, it is made smaller, but not until it is mostly edge."""
        call, g = self.call, self.call.geometry
        whole, space = self._sizes("coarse")[0], call.space("coarse")
        (batch,) = contest.shrink((whole,), share)
        coarse = contest.shrink(space, share * whole) if batch == 1 else space
        axes = zip(space, coarse, call.space("fine"), call.taps_and_strides, strict=True)
        cuts = [
            max(min(old - new, (fine - 2 * taps) // stride), 0)
            for old, new, fine, (taps, stride) in axes
        ]
        shapes = dict(call.shapes)
        for role, steps in zip(ROLES[:2], ((1,) * g.rank, g.strides), strict=True):
            left = (size - cut * step for size, cut, step in zip(call.space(role), cuts, steps))  # noqa: B905
            shapes[role] = arrange((batch, call.sizes(role)[1], *left), g.axes(role))
        return dataclasses.replace(self, call=dataclasses.replace(call, shapes=shapes, pieces=1))

    def operands(self) -> list[Array]:
        shapes = map(self.shape_of, self.roles)
        return [contest.small_integers(x, self.call.operand_dtype, i) for i, x in enumerate(shapes)]

    @property
    def roles(self) -> Sequence[Role]:
        return operand_roles(self.call.result)

    def shape_of(self, role: Role) -> Shape:
        return self.call.instances + self.call.shapes[role]

    def compute(self, candidate: Route[Call], *operands: Array) -> Sequence[Array]:
        return (candidate.form or native.convolve)(self.call, *operands)
