"""Finds the marked operations of a lowered program that will run."""

import functools
from collections.abc import Iterator
from typing import Any

from jax.interpreters.mlir import ir

from jax_rocm_ext._core.journal import Entry, Journal

# The attribute that names the function which an operation calls.
_CALLEES = {"func.call": "callee", "stablehlo.composite": "decomposition"}


def live_entries(module: Any, journal: Journal) -> list[Entry]:
    """In the program's order, and once for each call of the function that holds one.

    JAX has removed most dead code before lowering, but not that inside a `while`.
    """
    if not journal.entries:
        return []
    functions = {
        ir.StringAttr(function.attributes["sym_name"]).value: function
        for function in module.body
        if function.operation.name == "func.func"
    }

    def blocks_of(operation: Any) -> Iterator[ir.Block]:
        return (block for region in operation.regions for block in region)

    @functools.cache
    def of_function(name: str) -> tuple[list[Entry], bool]:
        return of_block(next(blocks_of(functions[name])), set())

    def of_block(block: ir.Block, needed: set[ir.Value]) -> tuple[list[Entry], bool]:
        """Its entries, and whether it has an effect. Adds the values that it reads to `needed`."""
        backwards: list[Entry] = []
        has_effect = False
        for view in reversed(list(block)):
            operation = view.operation
            read = set(operation.operands)
            if entry := journal.entry_of(operation):
                backwards += [] if needed.isdisjoint(read) else [entry]
                continue
            inner = [of_block(each, read) for each in blocks_of(operation)]
            if callee := _CALLEES.get(operation.name):
                inner = [of_function(ir.FlatSymbolRefAttr(operation.attributes[callee]).value)]
            acts = _has_effect(operation) or any(effect for _, effect in inner)
            if acts or not len(operation.results) or not needed.isdisjoint(operation.results):
                has_effect |= acts
                needed |= read
                backwards += reversed([each for found, _ in inner for each in found])
        return backwards[::-1], has_effect

    return of_function("main")[0]


def _has_effect(operation: ir.Operation) -> bool:
    attributes = operation.attributes
    return "has_side_effect" in attributes and ir.BoolAttr(attributes["has_side_effect"]).value
