"""The public functions on a JAX that `api` cannot be loaded with."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jax_rocm_ext._core.twins import twin
from jax_rocm_ext._ops.det.sums import arguments, textbook

slogdet = twin(jnp.linalg.slogdet)
det = twin(jnp.linalg.det)
inv = twin(jnp.linalg.inv)
slogdet_and_inv = twin(lambda a: (*jnp.linalg.slogdet(a), jnp.linalg.inv(a)))


@twin
def logsumdet(*blocks: ArrayLike, weights: ArrayLike | None = None) -> Any:
    """Its derivatives are NaN if a term is singular."""
    factors, dtype = arguments.factors_of(blocks, weights)
    pair = jax.eval_shape(jnp.linalg.slogdet, jax.ShapeDtypeStruct((1, 1), "float32"))
    return pair._make(arguments.narrowed(textbook.logsumdet(*factors), dtype))
