"""The record of an operation: all that the transforms, the commands and the manual know of it."""

import contextlib
import dataclasses
import functools
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from jax_rocm_ext._core.harness.checks import Check
    from jax_rocm_ext._core.harness.programs import Search
    from jax_rocm_ext._core.harness.rows import Table
    from jax_rocm_ext._core.harness.samples import Sample
    from jax_rocm_ext._core.routing import Route, ShapeClass

# What `explain` calls an equation, given its parameters, and the call if a table of routes saw one.
Label = Callable[[Mapping[str, Any], Any], str]


def label_by_outputs(functions: Mapping[str, str]) -> Label:
    """Names the functions that an equation's outputs come from. By default an output is its own."""
    return lambda params, _: " + ".join(
        dict.fromkeys(functions.get(x, x) for x in params["outputs"])
    )


def part(folder: str, name: str) -> Callable[[], Any]:
    """Gives "module:attribute" of the folder, which is loaded only when it is first asked for."""
    return functools.partial(pkgutil.resolve_name, f"{folder}.{name}")


@dataclasses.dataclass(frozen=True)
class Hook:
    """How `enable` reaches JAX's own form of the operation."""

    names: Sequence[str]  # as `enable(ops=...)` has them
    stage: Literal["trace", "lowering"]
    # Of a name. Within the block, the hook is in JAX.
    install: Callable[[], Callable[[str], contextlib.AbstractContextManager[None]]]
    # Rows for the calls that only a stock program has.
    routes: Callable[[], Sequence["Route[Any]"]] = tuple


@dataclasses.dataclass(frozen=True)
class Operation:
    """The callable fields are `part`s, so a record loads nothing and cannot fail."""

    name: str
    primitives: Mapping[str, Label]  # by name: its own, and those of JAX that its hook lowers
    routes: Callable[[], Sequence["Route[Any]"]]
    checks: Callable[[], Iterable["Check"]]  # of `selftest`
    benchmark: Callable[[], "Table"]
    candidates: Callable[[], Sequence["Route[Any]"]] = tuple  # of its measured routes
    classes: Callable[[], Sequence["ShapeClass[Any]"]] = tuple  # that `tune` decides
    samples: Callable[[], Mapping[str, Sequence["Sample"]]] = dict  # that it times, by class
    # An operation that JAX does not have has neither of these.
    hooks: Sequence[Hook] = ()
    harm: Callable[[], "Search"] | None = None  # its share of `bench --op harm`
