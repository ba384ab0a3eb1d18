"""The transforms on a JAX that they cannot be loaded with."""

from collections.abc import Callable
from typing import Any


def unpad_dots(fun: Callable[..., Any]) -> Callable[..., Any]:
    return fun
