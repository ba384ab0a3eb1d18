"""The shardings that a program states, as far as it has been lowered.

Over automatic mesh axes an array's type has no sharding. The partitioner derives one later from
these: the shardings of the program's arguments and results, and the constraints within it.
"""

import dataclasses
import itertools
import weakref
from collections.abc import Iterator
from typing import Any

from jax.interpreters.mlir import ir

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.compat import program, sdy

_NAME = "sdy.sharding"


@dataclasses.dataclass(frozen=True)
class Annotation:
    shape: tuple[int, ...]
    # For each axis, the mesh axes that it is split over, and their sizes.
    splits: tuple[dict[str, int], ...]
    is_final: bool  # the partitioner may not split the array further


def of_value(value: ir.Value) -> Annotation | None:
    """That of an argument of the program, or of the result of a constraint."""
    owner: Any = value.owner
    if not isinstance(owner, ir.Block):
        is_constraint = owner.operation.name == "sdy.sharding_constraint"
        return _read(value.type, owner.attributes["sharding"]) if is_constraint else None
    function: Any = owner.owner
    if is_main(function) and "arg_attrs" in function.attributes:
        attributes = function.attributes["arg_attrs"][ir.BlockArgument(value).arg_number]
        return _read(value.type, attributes[_NAME]) if _NAME in attributes else None
    return None


# For each module, those within the program and those of its arguments and results.
_known: weakref.WeakKeyDictionary[ir.Module, tuple[list[Annotation], list[Annotation]]]
_known = weakref.WeakKeyDictionary()


def of_program(module: ir.Module) -> list[Annotation] | None:
    """Each distinct one so far, in a fixed order. None if they cannot be found."""
    if (found := program.current()) is None:
        return None
    if module not in _known:
        within = list(itertools.starmap(_of_sharding, found.shardings))
        _known[module] = within, [each for each in _of_signature(module) if any(each.splits)]
    within, signature = _known[module]
    return within[: program.shardings_so_far(found)] + signature


def _of_signature(module: ir.Module) -> Iterator[Annotation]:
    found: list[tuple[ir.Type, ir.Attribute]] = []
    main: Any = next(filter(is_main, module.body))
    for name, types in (("arg_attrs", main.type.inputs), ("res_attrs", main.type.results)):
        if name in main.attributes:
            pairs = zip(types, main.attributes[name], strict=True)
            found.extend((of, each[_NAME]) for of, each in pairs if _NAME in each)
    distinct = dict.fromkeys(found)
    return (_read(*pair) for pair in distinct if isinstance(pair[0], ir.RankedTensorType))


def _of_sharding(shape: tuple[int, ...], sharding: Any) -> Annotation:
    sizes = sharding.mesh.shape
    names = (compat.mesh_axes(sharding.spec, axis) for axis in range(len(shape)))
    splits = tuple({name: sizes[name] for name in each if name in sizes} for each in names)
    return Annotation(shape, splits, is_final=False)


def is_main(function: Any) -> bool:
    return function.operation.name == "func.func" and function.sym_name.value == "main"


def _read(of_type: ir.Type, attribute: ir.Attribute) -> Annotation:
    sharding = sdy.TensorShardingAttr(attribute)
    mesh = map(sdy.MeshAxisAttr, sdy.MeshAttr(sharding.mesh_or_ref).axes)
    sizes = {axis.name: axis.size for axis in mesh}

    def size_of(axis: sdy.AxisRefAttr) -> int:
        part = axis.sub_axis_info
        return sizes[axis.name] if part is None else sdy.SubAxisInfoAttr(part).size

    axes = list(map(sdy.DimensionShardingAttr, sharding.dimension_shardings))
    return Annotation(
        tuple(ir.RankedTensorType(of_type).shape),
        tuple({a.name: size_of(a) for a in map(sdy.AxisRefAttr, axis.axes)} for axis in axes),
        all(axis.is_closed for axis in axes),
    )
