"""The convolutions in which the CPU kernel loses to XLA.

The kernel pays for a call, for each weight that it packs, and for each position that it visits.
XLA has two ways. Usually it gathers patches for a matrix product. In float64, and for most layouts
in a loop's body, it emits plain loops instead, which are vectorised along space and so suit few
channels. `bench --op harm` searches for calls that these bounds misjudge.
"""

import dataclasses
import math

import numpy as np

from jax_rocm_ext._ops.conv.call import Call
from jax_rocm_ext._ops.conv.geometry import dilated, operand_roles


@dataclasses.dataclass(frozen=True)
class Limits:
    """The least that repays the kernel."""

    work: int = 1 << 20  # XLA's multiply-adds at its full speed, against the call
    positions: int = 16  # uses of a weight, against packing it
    products: int = 41  # at a position, against visiting it
    channels: int = 16  # to fill vectors
    overlap: float = 0.25  # the source's size over the taps, against multiplying its padding
    row: int = 8  # elements of 16 bits, to widen and transpose them in vectors
    outputs: int = 3  # where the taps are the stride, against one product for all phases


LIMITS = Limits()
NO_LIMITS = Limits(0, 0, 0, 0, 0, 0, 0)  # for tests, whose layers are small

# With few channels, XLA's product is fastest for sums this long, and a tap needs more uses.
_MANY_TAPS, _POSITIONS_A_TAP = 256, 4
# With fewer channels than this, XLA is at least so many times slower.
_XLA_LANES, _SLOWDOWN = 8, 8
# Without patches to gather, it gets through so many times as much work.
_PATCH_COST = 4
# Of the zeros that a longer stride stands for, XLA skips many.
_MOST_WASTE = 4
# From so many inputs, it makes the phases of a stride of 2 as one product faster than the kernel.
PRODUCT_INPUTS = 1 << 20
# Up to so many groups, each one more slows it further.
_MOST_WASTEFUL_GROUPS = 32


def _taps(call: Call) -> int:
    return math.prod(call.space("weights"))


def _positions(call: Call) -> int:
    """Of the coarse array, in one instance and one piece of the batch."""
    return call.sizes("coarse")[0] // call.pieces * math.prod(call.space("coarse"))


def _waste(call: Call) -> int:
    """XLA's multiply-adds over the kernel's. It multiplies zeros between strides and groups."""
    strides, groups = math.prod(call.geometry.strides), call.geometry.groups
    return {"coarse": 1, "fine": strides, "weights": strides * groups}[call.result]


def _is_one_group(call: Call) -> bool:
    """To XLA, instances are groups too."""
    return call.geometry.groups == 1 and not call.instances


def _is_nearly_one_group(call: Call) -> bool:
    """XLA wastes little between the few instances of a weight gradient that `vmap` makes."""
    most = _MOST_WASTE if call.result == "weights" else 1
    return call.geometry.groups == 1 and math.prod(call.instances) <= most


def _pairs(call: Call) -> int:
    """Of channels, in all groups."""
    return math.prod(call.sizes("weights")[:2])


def _may_be_plain_loops(call: Call) -> bool:
    return call.is_nested or call.dtype == np.float64


def _suits_xla(call: Call) -> bool:
    """Whether it runs at full speed, in a matrix product or in plain loops."""
    is_wide = min(call.channels("coarse"), call.channels("fine")) >= _XLA_LANES
    is_product = is_wide and call.geometry.rank < 3
    return _is_one_group(call) and (is_product or call.dtype == np.float64)


def _sums_many_channels(call: Call) -> bool:
    """XLA's product then fills its vectors, however few channels the result has."""
    source, _ = operand_roles(call.result)
    is_product = _is_one_group(call) and call.geometry.rank < 3 and call.result != "weights"
    return is_product and call.channels(source) >= LIMITS.channels


def is_small(call: Call) -> bool:
    work = math.prod(call.instances) * _positions(call) * math.prod(call.shapes["weights"])
    slowdown = 1 if _suits_xla(call) or _sums_many_channels(call) else _SLOWDOWN
    gathers_nothing = _is_one_group(call) and _taps(call) == _waste(call) == 1
    return work * _waste(call) * slowdown < LIMITS.work * (_PATCH_COST if gathers_nothing else 1)


def has_few_positions(call: Call) -> bool:
    is_long = _pairs(call) < LIMITS.channels and _taps(call) >= _MANY_TAPS
    if is_long and _positions(call) < _POSITIONS_A_TAP * _taps(call):
        return True
    uses = _positions(call) * min(_waste(call), _MOST_WASTE)
    return _is_nearly_one_group(call) and uses < LIMITS.positions


def is_mostly_padding(call: Call) -> bool:
    """XLA's plain loops skip it, and with one group the source and the weights change places."""
    if call.result == "weights" or not (_is_one_group(call) or _may_be_plain_loops(call)):
        return False
    spread = map(dilated, call.space("coarse"), call.geometry.strides)
    source = spread if call.result == "fine" else call.space("fine")
    return math.prod(source) < LIMITS.overlap * _taps(call)


def has_short_rows(call: Call) -> bool:
    is_planar = call.geometry.fine[1] == 1 and call.space("fine")[-1] < LIMITS.row
    return is_planar and call.operand_dtype.itemsize == 2 and _waste(call) == 1 and _suits_xla(call)


def is_thin_product(call: Call) -> bool:
    """With one tap, XLA makes a matrix product of one group, and scales channels elementwise."""
    narrow, wide = sorted((call.channels("coarse"), call.channels("fine")))
    is_simplified = _is_one_group(call) or wide == 1
    return _taps(call) == _waste(call) == 1 and is_simplified and narrow < LIMITS.channels


def is_one_product(call: Call) -> bool:
    """Its patches do not overlap. XLA interleaves the phases of a longer stride too slowly."""
    g, inputs = call.geometry, call.channels("coarse")
    if call.result != "fine" or call.operand_dtype != np.float32 or not _is_one_group(call):
        return False
    is_tiling = {*call.space("weights"), *g.strides} == {2} and math.prod(g.dilations) == 1
    is_thin = call.channels("fine") < LIMITS.outputs and inputs >= LIMITS.channels
    has_channels_last = g.coarse[1] == g.fine[1] == g.rank + 1
    return (
        is_tiling and is_thin and has_channels_last and _positions(call) * inputs >= PRODUCT_INPUTS
    )


def has_idle_lanes(call: Call) -> bool:
    if call.result == "weights":
        pairs = _pairs(call) * min(_waste(call), _MOST_WASTE)
        return _is_nearly_one_group(call) and pairs < LIMITS.channels
    products = math.prod(call.shapes["weights"]) * _waste(call)
    return _may_be_plain_loops(call) and products < LIMITS.products


def worst_slowdown(call: Call) -> int:
    """A bound on XLA's time over that of a matrix product with the kernel's multiply-adds."""
    zeros = 1 if call.result == "coarse" else math.prod(call.geometry.strides)
    groups = min(call.geometry.groups * math.prod(call.instances), _MOST_WASTEFUL_GROUPS)
    is_product = _suits_xla(call) and call.dtype != np.float64 and call.result != "weights"
    return zeros * groups * (2 if is_product else 2 * _SLOWDOWN ** (1 + (call.geometry.rank == 3)))
