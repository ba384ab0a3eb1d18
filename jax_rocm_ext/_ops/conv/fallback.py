"""The public functions on a JAX that `api` cannot be loaded with."""

from typing import Any, NoReturn

import jax
from jax import Array, lax

from jax_rocm_ext._core.twins import twin


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"JAX has no {what}, and ours does not load with jax {jax.__version__}; "
        "upgrade jax_rocm_ext"
    )


@twin
def conv_transpose(*args: Any, feature_group_count: int = 1, **kwargs: Any) -> Array:
    if feature_group_count != 1:
        _refuse("conv_transpose with a feature_group_count")
    return lax.conv_transpose(*args, **kwargs)


def conv_transpose_like_torch(*args: Any, **kwargs: Any) -> Array:
    _refuse("conv_transpose_like_torch")
