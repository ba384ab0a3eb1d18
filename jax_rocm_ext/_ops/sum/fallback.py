"""The public function on a JAX that `api` cannot be loaded with."""

import jax.numpy as jnp

from jax_rocm_ext._core.twins import twin

sum = twin(jnp.sum)
