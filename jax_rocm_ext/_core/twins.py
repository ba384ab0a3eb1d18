"""JAX's own functions in place of ours, for a JAX with which ours cannot be loaded."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jax_rocm_ext._core import routing


def twin(stock: Callable[..., Any]) -> Callable[..., Any]:
    """A function of JAX's, which also takes `implementation`."""

    @functools.wraps(stock)
    def function(*args: Any, implementation: Any = None, **kwargs: Any) -> Any:
        routing.check_implementation(implementation)
        if implementation == "native":
            raise routing.no_kernel(f"jax_rocm_ext needs an upgrade for jax {jax.__version__}")
        return stock(*args, **kwargs)

    return function
