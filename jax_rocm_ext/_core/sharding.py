"""How an operation's arrays lie on the devices, and how a kernel is made to follow that.

XLA splits a custom call only along leading axes that all of its arrays share. So a sharded axis is
cut into *pieces*, which become such an axis. Any number of pieces gives the right values, and one
that is a multiple of the number of shards moves no data.
"""

import math
from collections.abc import Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jax_rocm_ext._core import annotations, compat

Shape = tuple[int, ...]


def mesh_of(ctx: mlir.LoweringRuleContext) -> jax.sharding.AbstractMesh:
    avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    meshes = (aval.sharding.mesh for aval in avals if not aval.sharding.mesh.empty)
    return next(meshes, jax.sharding.get_abstract_mesh())


def automatic_devices(ctx: mlir.LoweringRuleContext) -> int:
    """The number of devices over which XLA may split the operation in ways that no type shows."""
    mesh = mesh_of(ctx)
    return max(compat.partitions(ctx) // math.prod(map(mesh.shape.get, mesh.explicit_axes)), 1)


def explicit_axes(aval: Any) -> list[tuple[str, ...]]:
    """For each axis, the mesh axes that the array's type shards it over."""
    return [compat.mesh_axes(aval.sharding.spec, axis) for axis in range(aval.ndim)]


def explicit_shards(aval: Any) -> Shape:
    """The number of shards along each axis that the array's type shows."""
    sizes = aval.sharding.mesh.shape
    return tuple(math.prod(sizes[name] for name in names) for names in explicit_axes(aval))


def known_shards(ctx: mlir.LoweringRuleContext, value: ir.Value, aval: Any) -> Shape | None:
    """The number of equal shards along each axis of an operand, if that is certain."""
    if automatic_devices(ctx) == 1:
        return explicit_shards(aval)
    stated = annotations.of_value(value)
    if stated is None or not stated.is_final:
        return None
    shards = tuple(math.prod(split.values()) for split in stated.splits)
    return None if any(map(int.__mod__, aval.shape, shards)) else shards


def enough_pieces(ctx: mlir.LoweringRuleContext, aval: Any, axis: int) -> int:
    """A multiple of every number of equal shards that the partitioner could give this axis."""
    shards = explicit_shards(aval)[axis]
    return shards * math.gcd(aval.shape[axis] // shards, automatic_devices(ctx))


def sharded_batches(
    ctx: mlir.LoweringRuleContext, sizes: Collection[int], weights: int = 0
) -> dict[int, tuple[str, ...]] | None:
    """Guesses which batches, named by their sizes, are sharded, and over which automatic mesh axes.

    An array's batch is its first run of axes with that many elements, and each sharded axis of the
    run is a batch too. The answer is None if the program shards anything else, such as an array of
    `weights` elements, or shards unevenly.
    """
    found: dict[int, tuple[str, ...]] = {}
    is_automatic = automatic_devices(ctx) > 1
    stated = annotations.of_program(ctx.module_context.module) if is_automatic else []
    if stated is None:
        return None
    for shape, splits in _automatic_shardings(mesh_of(ctx), stated):
        axes = {axis for axis, split in enumerate(splits) if split}
        batches = [size for size in sizes if axes.issubset(_first_run(shape, size))]
        is_even = all(shape[axis] % math.prod(splits[axis].values()) == 0 for axis in axes)
        if not batches or not is_even or math.prod(shape) == weights:
            return None
        parts = [(shape[axis], tuple(splits[axis])) for axis in sorted(axes)]
        together = tuple(name for _, names in parts for name in names)
        for size, names in (*parts, *((size, together) for size in batches)):
            found[size] = max(found.get(size, ()), names, key=len)
    return found


def _automatic_shardings(
    mesh: jax.sharding.AbstractMesh, all_stated: list[annotations.Annotation]
) -> Iterator[tuple[Shape, list[dict[str, int]]]]:
    """Shapes as this operation would see them, within any `shard_map`, with their splits."""
    settled = {*mesh.manual_axes, *mesh.explicit_axes}
    for stated in all_stated:
        splits = [
            {name: size for name, size in split.items() if size > 1 and name not in settled}
            for split in stated.splits
        ]
        manual = (math.prod(s.get(name, 1) for name in mesh.manual_axes) for s in stated.splits)
        if any(splits):
            yield tuple(map(int.__floordiv__, stated.shape, manual)), splits


def _first_run(shape: Shape, size: int) -> range:
    runs = (range(i, j + 1) for i in range(len(shape)) for j in range(i, len(shape)))
    return next((run for run in runs if math.prod(shape[run.start : run.stop]) == size), range(0))


def cut(array: Array, pieces: Shape) -> Array:
    """Gives the array a leading axis for each of its axes that has several pieces."""
    if math.prod(pieces) == 1:
        return array
    shape: list[int] = []
    sources = []
    for size, count in zip(array.shape, pieces, strict=True):
        if count > 1:
            sources.append(len(shape))
            shape.append(count)
        shape.append(size // count)
    return jnp.moveaxis(array.reshape(shape), sources, range(len(sources)))


def join(array: Array, pieces: Shape) -> Array:
    """Undoes `cut`."""
    if math.prod(pieces) == 1:
        return array
    axes = [axis for axis, count in enumerate(pieces) if count > 1]
    targets = [axis + before for before, axis in enumerate(axes)]
    shape = tuple(map(int.__mul__, array.shape[len(axes) :], pieces))
    return jnp.moveaxis(array, range(len(axes)), targets).reshape(shape)
