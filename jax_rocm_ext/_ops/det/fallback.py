"""The public functions on a JAX that `api` cannot be loaded with."""

import jax.numpy as jnp

from jax_rocm_ext._core.twins import twin

slogdet = twin(jnp.linalg.slogdet)
det = twin(jnp.linalg.det)
inv = twin(jnp.linalg.inv)
slogdet_and_inv = twin(lambda a: (*jnp.linalg.slogdet(a), jnp.linalg.inv(a)))
