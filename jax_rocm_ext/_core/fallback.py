"""What becomes of a feature when JAX has moved something that it needs: it is left to stock JAX."""

import warnings

import jax

from jax_rocm_ext._core import backends, compat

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
