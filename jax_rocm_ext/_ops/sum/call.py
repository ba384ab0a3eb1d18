"""One sum, as the routes see it."""

import dataclasses
import math

import numpy as np


@dataclasses.dataclass(frozen=True)
class Call:
    platform: str
    shape: tuple[int, ...]  # of one piece; may be symbolic when exporting
    axes: tuple[int, ...]
    operand_dtype: np.dtype
    dtype: np.dtype
    export: bool
    pieces: tuple[int, ...]  # along each axis, so that no piece lies on two devices
    partitioned: bool  # XLA may split the operand in a way that the pieces do not follow
    in_memory: bool  # the operand is stored whether or not a kernel reads it
    producer: str  # the operation that makes the operand, such as "stablehlo.transpose"

    @property
    def is_integer(self) -> bool:
        return self.operand_dtype.kind in "biu"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def terms(self) -> int:
        """The number of terms in each result."""
        return self.terms_in(self.axes)

    def terms_in(self, axes: tuple[int, ...]) -> int:
        return math.prod(self.shape[axis] for axis in axes)

    def kept(self, entries: tuple[int, ...]) -> tuple[int, ...]:
        """Of an entry for each axis, those of the axes that are not summed."""
        return tuple(entry for axis, entry in enumerate(entries) if axis not in self.axes)

    @property
    def spans_devices(self) -> bool:
        """Whether the terms of one result may lie on several devices."""
        return self.partitioned or any(self.pieces[axis] > 1 for axis in self.axes)

    @property
    def groups(self) -> list[tuple[int, ...]]:
        """The runs of summed axes that are neighbours in memory, first to last."""
        groups: list[tuple[int, ...]] = [()]
        for axis, size in enumerate(self.shape):
            if axis in self.axes:
                if size > 1:
                    groups[-1] += (axis,)
            elif size > 1:
                groups.append(())
        return [group for group in groups if group]

    @property
    def inner(self) -> int:
        """The number of results that lie side by side after the last summed axis."""
        return math.prod(self.shape[self.groups[-1][-1] + 1 :]) if self.groups else self.size

    @property
    def fits_one_call(self) -> bool:
        return len(self.groups) <= 1 or (len(self.groups) == 2 and self.inner == 1)

    @property
    def longest_group(self) -> tuple[int, ...]:
        return max(self.groups, key=self.terms_in)
