"""Real libraries, unchanged: under `enable` our kernels do all their factoring and solving."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_rocm_ext as jrx

from .programs import MARKS, check, lowered, matrices, targets, whole_numbers

pytestmark = MARKS

# JAX's own forms: the calls of LAPACK or a GPU's solver, and XLA's operations.
_STOCK = re.compile(r"getrf|potrf|trsm|stablehlo\.(?:cholesky|triangular_solve)")


def _check_solves(function, *operands, calls):
    function = jax.jit(function)
    check(function, *operands, kernels={"solve"})
    assert _STOCK.search(lowered(function, *operands))
    with jrx.enabled():
        program = lowered(function, *operands)
    assert set(targets(program)) == calls
    assert not _STOCK.search(program)


def _covariances(*shape):
    a = matrices(*shape) / shape[-1]
    return a @ a.mT


def test_numpyro_mixture_of_normals(library):
    numpyro, distributions = library("numpyro"), library("numpyro.distributions")
    components, n = 20, 3

    def model(data):
        with numpyro.plate("components", components):
            means = numpyro.sample("means", distributions.Normal(jnp.zeros(n), 2).to_event(1))
            scales = numpyro.sample("scales", distributions.LogNormal(jnp.zeros(n)).to_event(1))
        covariances = _covariances(components, n, n) * scales[:, :, None] * scales[:, None]
        mixture = distributions.MixtureSameFamily(
            distributions.Categorical(logits=jnp.zeros(components)),
            distributions.MultivariateNormal(means, covariances),
        )
        numpyro.sample("data", mixture, obs=data)

    def energy(parameters, data):
        return numpyro.infer.util.potential_energy(model, (data,), {}, parameters)

    means = whole_numbers(components, n) / 2
    parameters, data = {"means": means, "scales": means[::-1] / 8}, whole_numbers(50, n) / 2
    _check_solves(jax.value_and_grad(energy), parameters, data, calls={"cholesky", "substitute"})


@pytest.mark.filterwarnings("ignore:invalid escape sequence")  # in its docstrings
def test_dynamax_smoother(library):
    ssm = library("dynamax.linear_gaussian_ssm.inference")

    def smooth(sensor, readings):
        parameters = ssm.make_lgssm_params(
            initial_mean=jnp.zeros(4),
            initial_cov=jnp.eye(4),
            dynamics_weights=matrices(4, 4) / 5,
            dynamics_cov=_covariances(4, 4) / 4,
            emissions_weights=sensor,
            emissions_cov=_covariances(3, 3),
        )
        posterior = ssm.lgssm_smoother(parameters, readings)
        return posterior.marginal_loglik, posterior.smoothed_means, posterior.smoothed_covariances

    operands = whole_numbers(19, 3, 4) / 4, whole_numbers(19, 6, 3) / 2
    _check_solves(jax.vmap(smooth), *operands, calls={"cholesky", "substitute"})


def test_lrux_moves_five_fermions(library):
    lrux = library("lrux")
    a, rows, changes = matrices(19, 12, 12), np.array([0, 3, 4, 7, 9]), whole_numbers(19, 12, 5)

    def move(inverse, change):
        return lrux.det_lru(inverse, change, rows, return_update=True)

    _check_solves(jax.vmap(move), np.linalg.inv(a), changes / 4, calls={"lu", "substitute"})
