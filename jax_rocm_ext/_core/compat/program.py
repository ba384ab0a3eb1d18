"""What else the program that is being lowered does. JAX tells a lowering rule nothing of that."""

import inspect
import weakref
from typing import Any, NamedTuple

import numpy as np
from jax._src import core

_LOOPS = frozenset({"scan", "while"})


class Use(NamedTuple):
    """An operation that takes matrices and nothing else."""

    primitive: str
    shape: tuple[Any, ...]
    dtype: np.dtype
    result_ranks: tuple[int, ...]
    in_loop: bool = False


_uses_by_jaxpr: weakref.WeakKeyDictionary[Any, frozenset[Use]] = weakref.WeakKeyDictionary()


def uses_of(aval: Any) -> list[Use]:
    """What the program does with arrays of this type.

    Only a hint: they may be different arrays, and the program may not be found.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "lower_jaxpr_to_module":
        frame = frame.f_back
    program = frame.f_locals.get("jaxpr") if frame else None
    jaxpr = getattr(program, "jaxpr", program)
    uses = _uses(jaxpr) if isinstance(jaxpr, core.Jaxpr) else ()
    return [use for use in uses if (use.shape, use.dtype) == (aval.shape, aval.dtype)]


def _uses(jaxpr: Any) -> frozenset[Use]:
    if jaxpr not in _uses_by_jaxpr:
        uses = set()
        for eqn in jaxpr.eqns:
            name = eqn.primitive.name
            if len(eqn.invars) == 1 and getattr(aval := eqn.invars[0].aval, "ndim", 0) >= 2:
                ranks = tuple(getattr(result.aval, "ndim", 0) for result in eqn.outvars)
                uses.add(Use(name, aval.shape, aval.dtype, ranks))
            for body in core.jaxprs_in_params(eqn.params):
                inner = _uses(body)
                uses.update(use._replace(in_loop=True) if name in _LOOPS else use for use in inner)
        _uses_by_jaxpr[jaxpr] = frozenset(uses)
    return _uses_by_jaxpr[jaxpr]
