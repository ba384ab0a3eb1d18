"""What becomes of a feature when JAX has moved something that it needs: it is left to stock JAX."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax

from jax_rocm_ext._core import backends, compat, routing

_reported: set[str] = set()


def warn(features: str, cause: Exception | str) -> None:
    """A private name that is gone is reported once, whatever else turns out to need it."""
    if isinstance(cause, compat.MovedError):
        if cause.name in _reported:
            return
        _reported.add(str(cause.name))
        features += ", and all else that needs the name below,"
    detail = cause if isinstance(cause, str) else f"{type(cause).__name__}: {cause}"
    warnings.warn(
        f"jax_rocm_ext leaves {features} stock, as the internals of jax {jax.__version__} are not "
        f"those that it knows ({detail}); upgrade jax_rocm_ext",
        backends.FallbackWarning,
        stacklevel=3,
    )


def twin(stock: Callable[..., Any]) -> Callable[..., Any]:
    """A function of JAX's, which also takes `implementation`."""

    @functools.wraps(stock)
    def function(*args: Any, implementation: Any = None, **kwargs: Any) -> Any:
        routing.check_implementation(implementation)
        if implementation == "native":
            raise routing.no_kernel(f"jax_rocm_ext needs an upgrade for jax {jax.__version__}")
        return stock(*args, **kwargs)

    return function
