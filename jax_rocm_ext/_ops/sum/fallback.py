"""The public function on a JAX that `api` cannot be loaded with."""

import jax.numpy as jnp

from jax_rocm_ext._core.fallback import twin

sum = twin(jnp.sum)
