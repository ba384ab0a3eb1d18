"""What else the program that is being lowered does. JAX tells a lowering rule nothing of that.

The jaxpr is found on the stack and read once, however many rules ask. All of it is a hint for
speed: arrays are known by their types alone, and the program may not be found.
"""

import collections
import dataclasses
import inspect
import math
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax.sharding import NamedSharding

from jax_rocm_ext._core import compat, fallback

Shape = tuple[Any, ...]
# Of operations whose first operand is square matrices: by primitive, elements, order and type.
Counts = collections.Counter[tuple[str, Any, Any, np.dtype]]

_LOOPS = frozenset({"scan", "while"})
_INLINED = frozenset({"checkpoint", "cond", "remat2"})  # whose bodies read the operands themselves
_VIEWS = frozenset({"device_put", "reshape", "reshard", "sharding_constraint", "stop_gradient"})
# The parameters that state shardings, and whether they are those of the results.
_STATING = {"sharding": True, "devices": True, "in_shardings": False, "out_shardings": True}


class Use(NamedTuple):
    """An operation that takes matrices and nothing else."""

    primitive: str
    result_ranks: tuple[int, ...]
    in_loop: bool


@dataclasses.dataclass
class Program:
    uses: dict[tuple[Shape, np.dtype], set[Use]]
    # Each distinct sharding that is stated within it, with the shape of its array.
    shardings: dict[tuple[Shape, NamedSharding], None]
    stated_before: dict[int, int]  # how many of those precede an equation, by its `id`
    # The primitives that make the operands of its `shard_map`s. The program's arguments have "".
    mapped: dict[Shape, set[str]]
    operations: Counts = dataclasses.field(default_factory=collections.Counter)
    in_loops: Counts = dataclasses.field(default_factory=collections.Counter)  # some of those


_programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()


def _on_stack(function: str, variable: str) -> Iterator[Any]:
    """Its value in each call that is in progress, the innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == function:
            yield frame.f_locals.get(variable)
        frame = frame.f_back


def current() -> Program | None:
    jaxpr = _opened(next(_on_stack("lower_jaxpr_to_module", "jaxpr"), None))
    if jaxpr is None:
        name = "lower_jaxpr_to_module"
        cause = compat.MovedError(f"there is no jaxpr in a frame of {name}", name=name)
        fallback.warn("calls over automatic mesh axes", cause)
        return None
    if jaxpr not in _programs:
        program = Program(collections.defaultdict(set), {}, {}, collections.defaultdict(set))
        program.operations = _read(jaxpr, program, dict.fromkeys(jaxpr.invars, ""), False, {})
        _programs[jaxpr] = program
    return _programs[jaxpr]


def shardings_so_far(program: Program) -> int:
    """How many of the program's shardings precede the equation that is being lowered."""
    counts = map(program.stated_before.get, map(id, _on_stack("jaxpr_subcomp", "eqn")))
    return next((count for count in counts if count is not None), len(program.shardings))


def is_in_control_flow() -> bool:
    """Whether the equation that is being lowered lies in a loop or a branch."""
    outer = filter(None, _on_stack("jaxpr_subcomp", "eqn"))
    return any(eqn.primitive.name in {*_LOOPS, "cond"} for eqn in outer)


def compiler_options() -> dict[str, Any]:
    """Those that the program's `jit` was given."""
    return dict(next(_on_stack("lower_sharding_computation", "compiler_options_kvs"), None) or ())


def devices() -> Sequence[Any]:
    """Those that the program is lowered for, if it is for any."""
    return next(_on_stack("lower_sharding_computation", "device_assignment"), None) or ()


def bodies_of(eqn: Any) -> Iterator[Any]:
    """The jaxprs among an equation's parameters."""
    opened = (_opened(each) for value in eqn.params.values() for each in _each(value))
    return (body for body in opened if body is not None)


def uses_of(aval: Any) -> set[Use]:
    program = current()
    return program.uses.get((aval.shape, aval.dtype), set()) if program else set()


def count_operations(primitives: Collection[str], shape: Shape, dtype: np.dtype) -> int:
    """How many of the program's operations have one of these names and such matrices first."""
    program = current()
    counts = program.operations if program else collections.Counter()
    return sum(counts[name, math.prod(shape), shape[-1], dtype] for name in primitives)


def has_in_loop(primitive: str, shape: Shape, dtype: np.dtype) -> bool:
    program = current()
    return bool(program and program.in_loops[primitive, math.prod(shape), shape[-1], dtype])


def _opened(value: Any) -> Any:
    """A parameter may be a user's own object, so only its type is asked."""
    is_jaxpr = type(value).__name__ in ("Jaxpr", "ClosedJaxpr")
    return getattr(value, "jaxpr", value) if is_jaxpr else None


def _each(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _read(
    jaxpr: Any, program: Program, makers: dict[Any, str], in_loop: bool, seen: dict[Any, Counts]
) -> Counts:
    counts = seen[jaxpr, in_loop] = collections.Counter()
    for eqn in jaxpr.eqns:
        name = eqn.primitive.name
        if eqn.invars and getattr(aval := eqn.invars[0].aval, "ndim", 0) >= 2:
            if aval.shape[-1] == aval.shape[-2]:
                key = name, aval.size, aval.shape[-1], aval.dtype
                counts[key] += 1
                program.in_loops[key] += in_loop
            if len(eqn.invars) == 1:
                ranks = tuple(getattr(result.aval, "ndim", 0) for result in eqn.outvars)
                program.uses[aval.shape, aval.dtype].add(Use(name, ranks, in_loop))
        program.stated_before.setdefault(id(eqn), len(program.shardings))
        program.shardings.update(dict.fromkeys(_shardings(eqn)))
        for operand in eqn.invars if name == "shard_map" else ():
            program.mapped[getattr(operand.aval, "shape", ())].add(_maker(operand, makers))
        makers.update(_makers_of_results(eqn, makers))

        is_inside = in_loop or name in _LOOPS
        for body in bodies_of(eqn):
            if (body, is_inside) not in seen:
                passed = zip(
                    body.invars[::-1], eqn.invars[::-1] if name in _INLINED else (), strict=False
                )
                _read(body, program, {var: _maker(x, makers) for var, x in passed}, is_inside, seen)
            counts.update(seen[body, is_inside])
    return counts


def _maker(atom: Any, makers: dict[Any, str]) -> str:
    return "literal" if hasattr(atom, "val") else makers.get(atom, "unknown")


def _makers_of_results(eqn: Any, makers: dict[Any, str]) -> dict[Any, str]:
    name = eqn.primitive.name
    if name in _VIEWS:
        return {var: _maker(x, makers) for var, x in zip(eqn.outvars, eqn.invars, strict=False)}
    if name == "dot_general":  # with nothing to contract it is an elementwise product
        (contracted, _), _ = eqn.params["dimension_numbers"]
        name = name if any(eqn.invars[0].aval.shape[axis] != 1 for axis in contracted) else "mul"
    return dict.fromkeys(eqn.outvars, "scatter" if name.startswith("scatter") else name)


def _shardings(eqn: Any) -> Iterator[tuple[Shape, NamedSharding]]:
    stated = [(var, getattr(var.aval, "sharding", None)) for var in eqn.outvars]
    for name in filter(eqn.params.__contains__, _STATING):
        stated += zip(eqn.outvars if _STATING[name] else eqn.invars, _each(eqn.params[name]))  # noqa: B905
    if eqn.primitive.name == "shard_map":
        specs = (NamedSharding(eqn.params["mesh"], spec) for spec in eqn.params["out_specs"])
        stated += zip(eqn.outvars, specs, strict=True)
    for var, sharding in stated:
        if isinstance(sharding, NamedSharding) and any(compat.entries(sharding.spec)):
            yield var.aval.shape, sharding
