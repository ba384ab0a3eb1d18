"""What a program gives and calls, found without running it."""

import re
import warnings
from collections import Counter

import jax

_TASKS = {"getrf": "lu", "potrf": "cholesky", "trsm": "substitute"}


def lowered(function, *operands, platform=None):
    """A new function each time, so that no lowering is cached for it."""
    traced = jax.jit(lambda *xs: function(*xs)).trace(*operands)
    return traced.lower(lowering_platforms=platform and (platform,))


def calls_in(program):
    """Counts the calls of each of our targets, and those of LAPACK's as "stock lu" and so on."""
    text = program if isinstance(program, str) else program.as_text()
    targets = " ".join(re.findall(r'(?:custom_call @|custom_call_target=")(\w+)', text))
    stock = (f"stock {_TASKS[name]}" for name in re.findall("|".join(_TASKS), targets))
    return Counter([*re.findall(r"jax_rocm_ext_(\w+)_v\d", targets), *stock])


def compiled(function, *operands):
    return lowered(function, *operands).compile()


def factorisations_in(program):
    return {name: count for name, count in calls_in(program).items() if "substitute" not in name}


def struct(*shape, dtype="float32", weak_type=False):
    return jax.ShapeDtypeStruct(shape, dtype, weak_type=weak_type)


def outcome(function, *operands):
    """The types of the results and the warnings, or the error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            types = jax.make_jaxpr(lambda *xs: function(*xs))(*operands).out_avals
        except Exception as error:
            return type(error), str(error)
    return types, [(each.category, str(each.message)) for each in caught]
