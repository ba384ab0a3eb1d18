"""Reads a `conv_general_dilated` as one of the three convolutions of a `Geometry`.

Along each axis it joins element `i` of `lhs` and `k` of `rhs` with element `j` of `out`, where

    i * lhs_dilation = j * stride + k * rhs_dilation - low.

An array whose index has the factor one can be the fine array. The other two are then the coarse
array and the weights, in one order or the other.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from jax_rocm_ext._ops.conv.geometry import Geometry, Role, Shape


@dataclasses.dataclass(frozen=True)
class Equation:
    """The first three fields are of lhs, rhs and out."""

    shapes: Sequence[Shape]
    layouts: Sequence[Shape]  # as in `ConvDimensionNumbers`
    factors: Sequence[Shape]  # of their indices above
    low: Shape
    feature_groups: int
    batch_groups: int


@dataclasses.dataclass(frozen=True)
class Reading:
    roles: tuple[Role, Role, Role]  # of lhs, rhs and out
    geometry: Geometry
    # Groups that divide the batch and not the channels are problems of their own. `vmap` makes
    # them of a weight gradient.
    instances: int


def _swapped(axes: Shape) -> Shape:
    return (axes[1], axes[0], *axes[2:])


def _readings(equation: Equation) -> Iterator[Reading]:
    shapes, low = equation.shapes, equation.low
    feature_groups, batch_groups = equation.feature_groups, equation.batch_groups
    lhs, rhs, out = equation.layouts
    of_lhs, of_rhs, of_out = equation.factors

    def reversed_padding(shape: Shape, axes: Shape, dilations: Shape) -> Shape:
        """Where the taps' term has the wrong sign, they count from the other end."""
        ends = zip(axes[2:], dilations, low, strict=True)
        return tuple((shape[axis] - 1) * dilation - first for axis, dilation, first in ends)

    if set(of_lhs) <= {1}:
        # An ordinary convolution, or the input gradient of a transposed one.
        geometry = Geometry(of_out, of_rhs, low, False, feature_groups, out, lhs, rhs)
        yield Reading(("fine", "weights", "coarse"), geometry, batch_groups)
        # The weight gradient of an ordinary convolution.
        axes = _swapped(rhs), _swapped(lhs), _swapped(out)
        geometry = Geometry(of_rhs, of_out, low, False, batch_groups, *axes)
        yield Reading(("fine", "coarse", "weights"), geometry, feature_groups)
    if set(of_out) <= {1}:
        # A transposed convolution, or the input gradient of an ordinary one.
        padding = reversed_padding(shapes[1], rhs, of_rhs)
        geometry = Geometry(of_lhs, of_rhs, padding, True, feature_groups, lhs, out, _swapped(rhs))
        yield Reading(("coarse", "weights", "fine"), geometry, batch_groups)
    if set(of_rhs) <= {1}:
        # The weight gradient of a transposed convolution.
        padding, axes = (
            reversed_padding(shapes[2], out, of_out),
            (_swapped(lhs), _swapped(rhs), out),
        )
        geometry = Geometry(of_lhs, of_out, padding, True, batch_groups, *axes)
        yield Reading(("coarse", "fine", "weights"), geometry, feature_groups)


def _has_usual_layouts(geometry: Geometry) -> bool:
    rank = geometry.rank
    usual = tuple(range(rank + 2)), (0, rank + 1, *range(1, rank + 1))
    return geometry.coarse in usual and geometry.fine in usual


def best(equation: Equation) -> Reading | None:
    """The reading that the kernels serve best.

    All readings are right. A weight gradient has its batch and channels swapped, so the reading
    that finds the activations in a usual layout is the one that was meant, and moves none of them.
    """

    def cost(reading: Reading) -> tuple[bool, int]:
        weights = equation.shapes[reading.roles.index("weights")]
        taps = math.prod(reading.geometry.sizes("weights", weights)[2:])
        return not _has_usual_layouts(reading.geometry), taps

    return min(_readings(equation), key=cost, default=None)
