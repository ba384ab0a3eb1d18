"""Libraries written in JAX as contenders, where they are installed."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

import jax

from jax_rocm_ext._cli.benchmark.timing import Contender


def say_failed(name: str, when: str, error: Exception) -> None:
    reason = str(error).strip() or type(error).__name__
    print(f"{name} failed {when}: {reason.splitlines()[0]}", file=sys.stderr)


def load(names: Iterable[str]) -> dict[str, ModuleType]:
    """Those that can be imported. One that is not installed goes unmentioned."""
    modules = {}
    for name in names:
        try:
            modules[name] = importlib.import_module(name)
        except Exception as error:  # one written for another JAX can raise anything
            if not (isinstance(error, ModuleNotFoundError) and error.name == name):
                say_failed(name, "to import, and is left out", error)
    return modules


def contender(
    module: ModuleType, function: Callable[..., Any], operands: Sequence[jax.Array]
) -> Contender:
    compiled = jax.jit(functools.partial(function, module)).lower(*operands).compile()
    return Contender(functools.partial(compiled, *operands))
