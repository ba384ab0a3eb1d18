"""The public functions on a JAX that `api` cannot be loaded with."""

import jax.numpy as jnp
from jax.scipy import linalg

from jax_rocm_ext._core.twins import twin

solve = twin(jnp.linalg.solve)
cholesky = twin(jnp.linalg.cholesky)
solve_triangular = twin(linalg.solve_triangular)
cho_factor = twin(linalg.cho_factor)
cho_solve = twin(linalg.cho_solve)
lu_factor = twin(linalg.lu_factor)
lu_solve = twin(linalg.lu_solve)
