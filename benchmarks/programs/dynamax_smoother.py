"""A Kalman smoother over 1,000 series of 100 steps, each with its own sensor."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.linear_gaussian_ssm import inference

from benchmarks.programs import Program
from jax_rocm_ext._cli.benchmark.harm.search import widen_thread_pool

_SERIES, _STEPS, _STATES, _READINGS = 1000, 100, 6, 3


def _smooth(sensor: jax.Array, readings: jax.Array) -> Any:
    parameters = inference.make_lgssm_params(
        initial_mean=jnp.zeros(_STATES),
        initial_cov=jnp.eye(_STATES),
        dynamics_weights=0.9 * jnp.eye(_STATES) + 0.1 * jnp.eye(_STATES, k=_READINGS),
        dynamics_cov=0.1 * jnp.eye(_STATES),
        emissions_weights=sensor,
        emissions_cov=jnp.eye(_READINGS),
    )
    posterior = inference.lgssm_smoother(parameters, readings)
    return posterior.marginal_loglik, posterior.smoothed_means, posterior.smoothed_covariances


def build() -> Program:
    widen_thread_pool()
    random = np.random.default_rng(0)
    shapes = (_SERIES, _READINGS, _STATES), (_SERIES, _STEPS, _READINGS)
    operands = (jnp.asarray(random.standard_normal(shape, np.float32)) for shape in shapes)
    return Program(functools.partial(jax.jit(jax.vmap(_smooth)), *operands))
