"""What else the program that is being lowered does. JAX tells a lowering rule nothing of that."""

import inspect
import weakref
from typing import Any, NamedTuple

import numpy as np
from jax._src import core

_LOOPS = frozenset({"scan", "while"})


class _Use(NamedTuple):
    primitive: str
    shape: tuple[Any, ...]  # of the only operand
    dtype: np.dtype
    in_loop: bool


_uses_by_jaxpr: weakref.WeakKeyDictionary[Any, frozenset[_Use]] = weakref.WeakKeyDictionary()


def applies(primitive: str, aval: Any, in_loop: bool = False) -> bool:
    """Whether the program applies a primitive to an array of this type, anywhere or in a loop.

    A hint for speed only: the array may be another, and the answer is no if it cannot be found.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "lower_jaxpr_to_module":
        frame = frame.f_back
    program = frame.f_locals.get("jaxpr") if frame else None
    jaxpr = getattr(program, "jaxpr", program)
    if not isinstance(jaxpr, core.Jaxpr):
        return False
    wanted = {_Use(primitive, aval.shape, aval.dtype, where) for where in (True, in_loop)}
    return not wanted.isdisjoint(_uses(jaxpr))


def _uses(jaxpr: Any) -> frozenset[_Use]:
    """Of the primitives that take matrices and nothing else."""
    if jaxpr not in _uses_by_jaxpr:
        uses = set()
        for eqn in jaxpr.eqns:
            name = eqn.primitive.name
            if len(eqn.invars) == 1 and getattr(aval := eqn.invars[0].aval, "ndim", 0) >= 2:
                uses.add(_Use(name, aval.shape, aval.dtype, in_loop=False))
            for body in core.jaxprs_in_params(eqn.params):
                inner = _uses(body)
                uses.update(use._replace(in_loop=True) if name in _LOOPS else use for use in inner)
        _uses_by_jaxpr[jaxpr] = frozenset(uses)
    return _uses_by_jaxpr[jaxpr]
