"""What NUTS evaluates at each leapfrog step: the gradient of a mixture of multivariate normals."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions

from benchmarks.programs import Program
from jax_rocm_ext._cli.benchmark.harm.search import widen_thread_pool

_COMPONENTS, _DIMENSIONS, _POINTS = 20, 6, 2000


def _model(data: jax.Array) -> None:
    zeros = jnp.zeros(_DIMENSIONS)
    weights = numpyro.sample("weights", distributions.Dirichlet(jnp.ones(_COMPONENTS)))
    with numpyro.plate("components", _COMPONENTS):
        means = numpyro.sample("means", distributions.Normal(zeros, 2).to_event(1))
        scales = numpyro.sample("scales", distributions.LogNormal(zeros).to_event(1))
        correlations = numpyro.sample("correlations", distributions.LKJ(_DIMENSIONS))
    covariances = correlations * scales[:, :, None] * scales[:, None]
    mixture = distributions.MixtureSameFamily(
        distributions.Categorical(weights), distributions.MultivariateNormal(means, covariances)
    )
    numpyro.sample("data", mixture, obs=data)


def build() -> Program:
    widen_thread_pool()
    data = jnp.asarray(np.random.default_rng(0).standard_normal((_POINTS, _DIMENSIONS), np.float32))
    start = numpyro.infer.init_to_uniform(radius=0.3)
    found = numpyro.infer.util.initialize_model(
        jax.random.key(0), _model, model_args=(data,), init_strategy=start
    )
    return Program(
        functools.partial(jax.jit(jax.value_and_grad(found.potential_fn)), found.param_info.z)
    )
