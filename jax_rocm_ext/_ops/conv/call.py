"""One convolution, as the routes see it."""

import dataclasses
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from jax_rocm_ext._ops.conv.geometry import ROLES, Geometry, Role, Shape


def aborts_library(platform: str, dtype: np.dtype) -> bool:
    """MIOpen has no float64, of which XLA makes complex128 too, and ends the process."""
    return platform == "rocm" and dtype in (np.float64, np.complex128)


@dataclasses.dataclass(frozen=True)
class Call:
    platform: str
    geometry: Geometry
    result: Role
    instances: Shape  # the leading axes of all three arrays, each index a problem of its own
    shapes: Mapping[Role, Shape]  # without those; may be symbolic when exporting
    operand_dtype: np.dtype
    dtype: np.dtype
    precision: Any
    export: bool
    pieces: int  # of the batch, so that no piece lies on two devices
    partitioned: bool  # XLA may split more than the batch and the instances
    is_nested: bool  # in a loop or a branch, or in an inner `jit`, which either may call
    in_control_flow: bool = False  # it is known to be in a loop or a branch

    def sizes(self, role: Role) -> Shape:
        return self.geometry.sizes(role, self.shapes[role])

    def space(self, role: Role) -> Shape:
        return self.sizes(role)[2:]

    def channels(self, role: Role) -> int:
        """In one group of the coarse or the fine array."""
        return self.sizes(role)[1] // self.geometry.groups

    @property
    def taps_and_strides(self) -> list[tuple[int, int]]:
        return list(zip(self.space("weights"), self.geometry.strides, strict=True))

    @property
    def aborts_library(self) -> bool:
        return aborts_library(self.platform, self.dtype)

    @property
    def reach(self) -> int:
        """The largest of size * stride, taps * dilation and the padding, over all axes."""
        g = self.geometry
        sizes, steps = self.space("coarse") + self.space("weights"), g.strides + g.dilations
        return max([*map(operator.mul, sizes, steps), *map(abs, g.padding)])

    @property
    def largest_array(self) -> int:
        """The most elements that an array has for one piece of the batch."""
        coarse, fine, weights = (math.prod(self.shapes[role]) for role in ROLES)
        return math.prod(self.instances) * max(max(coarse, fine) // self.pieces, weights)
