"""Runs every function of the family on a batch, and checks the results against pfapack."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
from det.matrices import ldexp, wide
from det.results import assert_within, assert_within_scaled

import jax_rocm_ext as jrx

from .oracles import by_pfapack


@functools.partial(jax.jit, static_argnums=1)
def _every_function(a, implementation):
    options = {"implementation": implementation}
    sign, logabspf, inverse = jrx.slogpf_and_inv(a, **options)
    pf, pull_back = jax.vjp(functools.partial(jrx.pf, **options), a)
    results = {"sign": sign, "logabspf": logabspf, "inverse": inverse, "pf": pf}
    results["cofactors"] = pull_back(jnp.ones_like(pf))[0]
    results["log_gradient"] = jax.grad(lambda a: jrx.slogpf(a, **options).logabspf.sum())(a)
    if implementation != "xla":  # which has one form for all
        results["sign_alone"], results["logabspf_alone"] = jrx.slogpf(a, **options)
        # Only a value may be taken so.
        results["upper"] = jrx.slogpf(jnp.triu(a), skew_symmetrize=False, **options).logabspf
    return results


def results_of(route, a):
    """Takes any number of matrices, in calls of one shape, so that one compilation serves all."""
    count, n, _ = a.shape
    batch = route.batch(n)
    calls = np.resize(a, (-(-count // batch), batch, n, n))
    parts = [jax.device_get(_every_function(call, route.implementation)) for call in calls]
    found = {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}
    for name in ("sign", "logabspf"):
        np.testing.assert_array_equal(found.pop(f"{name}_alone", found[name]), found[name])
    found.setdefault("upper", found["logabspf"])
    return types.SimpleNamespace(**found)


def check(route, unscaled, dtype, scales=0):
    """The matrices have each row and its column multiplied by 2^scales."""
    scales = np.broadcast_to(scales, unscaled.shape[:-1])
    exponents, total = scales[:, :, None] + scales[:, None, :], scales.sum(-1)
    matrices = ldexp(unscaled, exponents).astype(dtype)
    results = results_of(route, matrices)
    # Scaling back takes in the rounding, which is coarse for subnormal entries.
    a = ldexp(matrices.astype(wide(dtype)), -exponents)

    # As for the determinants: the factors are those of a matrix about n * eps away.
    values, eps = np.linalg.svd(a, compute_uv=False), float(np.finfo(dtype).eps)
    relative = 4 * a.shape[-1] * eps * values[:, 0] / values[:, -1]
    pf = by_pfapack(a)
    log = np.log(abs(pf)) + total * np.log(2)
    assert_within(results.sign, np.sign(pf), relative if np.iscomplexobj(a) else 0, "sign")
    assert_within(results.logabspf, log, relative + 4 * eps * abs(log), "logabspf")
    np.testing.assert_array_equal(results.upper, results.logabspf)
    assert_within_scaled(results.pf, pf, relative * abs(pf), total, "pf")

    inverse, error = np.linalg.inv(a), (relative / values[:, -1])[:, None, None]
    pf, total = pf[:, None, None], total[:, None, None]
    for name, factor, exponent in (
        ("inverse", 1, -exponents),
        ("log_gradient", -0.5, -exponents),
        ("cofactors", -pf / 2, total - exponents),
    ):
        found = getattr(results, name)
        assert_within_scaled(found, factor * inverse, abs(factor) * error, exponent, name)
        np.testing.assert_array_equal(found, -found.mT)
