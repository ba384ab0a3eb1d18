"""The plain JAX forms for n up to 3: under export, and in a loop, where they replace the kernel."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from . import exact, matrices
from .matrices import generator
from .results import assert_within, assert_within_scaled

_COUNT = 64

pytestmark = [
    pytest.mark.no_kernel,
    pytest.mark.parametrize(
        ("way", "dtype", "n"),
        [
            *(("loop", "float32", n) for n in (1, 2, 3)),
            *(("loop", "float64", n) for n in (2, 3)),
            ("loop", "complex64", 2),
            ("loop of pairs", "complex64", 3),
            ("export", "float32", 3),
            ("export", "float64", 2),
            ("export", "complex128", 1),
        ],
    ),
]


def _results(a, polynomials_only=False):
    det, pull_back = jax.vjp(jrx.det, a)
    results = {"det": det, "cofactors": pull_back(jnp.ones_like(det))[0]}
    if not polynomials_only:
        results |= dict(zip(("sign", "logabsdet", "inverse"), jrx.slogdet_and_inv(a), strict=True))
    return results


@functools.cache
def _compiled(way, dtype, n):
    if way == "export":
        operand = jax.ShapeDtypeStruct((_COUNT, n, n), dtype)
        return jax.jit(jax.export.export(jax.jit(_results))(operand).call)
    step = functools.partial(_results, polynomials_only=n == 3)
    return jax.jit(functools.partial(jax.lax.map, step, batch_size=2 if "pairs" in way else None))


def results_of(way, a):
    if way != "export" and routes.backend().is_gpu:
        pytest.skip("only a CPU compiles a loop whole")
    count, n, _ = a.shape
    with routes.proof_of("xla"):
        results = jax.device_get(_compiled(way, a.dtype.name, n)(np.resize(a, (_COUNT, n, n))))
    return {name: result[:count] for name, result in results.items()}


def _assert_singular(results, which=...):
    np.testing.assert_array_equal(results["det"][which], 0)
    if "inverse" in results:
        np.testing.assert_array_equal(results["sign"][which], 0)
        np.testing.assert_array_equal(results["logabsdet"][which], -np.inf)
        assert not np.isfinite(results["inverse"][which]).all(axis=(1, 2)).any()


def test_small_integers_are_exact(way, dtype, n):
    a = matrices.small_integers(generator(dtype, n), dtype, _COUNT, n, n)
    a[0] = np.arange(1, 10).reshape(3, 3) if n == 3 else 0
    det = np.round(np.linalg.det(a))
    results = results_of(way, a.astype(dtype))
    np.testing.assert_array_equal(results["det"], det)
    _assert_singular(results, det == 0)


def test_integers_are_exact_where_their_products_are_not(way, dtype, n):
    a = np.array([[[-56, 299, 373], [-288, 50, 209], [-193, -182, -207]]])[:, :n, :n]
    np.testing.assert_array_equal(results_of(way, a.astype(dtype))["det"], np.linalg.det(a).round())


def test_equal_rows_are_singular(way, dtype, n):
    for pair in itertools.combinations(range(n), 2):
        a = matrices.gaussian(generator(dtype, n), dtype, _COUNT, n, n).astype(dtype)
        a[::2] *= np.finfo(dtype).max ** 0.8
        a[:, pair[0]] = a[:, pair[1]]
        _assert_singular(results_of(way, a))


def test_little_is_lost_to_cancellation(way, dtype, n):
    """Matrices of rank one and a little more, on which the textbook formulas fail."""
    eps = np.finfo(dtype).eps
    values = np.ones((16, n))
    values[:, 1:] = eps ** np.linspace(0, 0.8, 16)[:, None]
    a = matrices.with_singular_values(generator(dtype, n), dtype, values).astype(dtype)
    results = results_of(way, a)
    # At n = 3 the textbook formula serves only where the top row's rounding would do as much.
    det, cofactors = (np.stack([exact.value(name, x) for x in a]) for name in ("det", "cofactors"))
    size = abs(a * cofactors)[:, 0].sum(-1) if (way, n) == ("loop", 3) else abs(det)
    assert_within(results["det"], det, 8 * eps * size, "det")
    if "inverse" in results:
        inverse = cofactors.mT / det[:, None, None]
        assert_within(results["inverse"], inverse, 8 * eps * abs(inverse), "inverse")


@pytest.mark.parametrize("axis", [1, 2])
def test_lines_of_any_scale(way, dtype, n, axis):
    rng = generator(dtype, n, axis)
    draws = (matrices.any_exponents, matrices.extreme_exponents)
    lines = np.concatenate([draw(rng, dtype, _COUNT // 2, n) for draw in draws])
    exponents, total = np.expand_dims(lines, axis), lines.sum(axis=1)
    a = matrices.ldexp(matrices.well_conditioned(rng, dtype, n, _COUNT), exponents).astype(dtype)
    unscaled = matrices.ldexp(a.astype(matrices.wide(dtype)), -exponents)
    det, inverse, eps = np.linalg.det(unscaled), np.linalg.inv(unscaled), np.finfo(dtype).eps
    error = np.float64(16 * eps)

    results = results_of(way, a)
    assert_within_scaled(results["det"], det, error, total, "det")
    cofactors, scale = det[:, None, None] * inverse.mT, total[:, None, None] - exponents
    assert_within_scaled(results["cofactors"], cofactors, error, scale, "cofactors")
    if "inverse" in results:
        log = np.log(abs(det)) + total * np.log(2)
        assert_within(results["sign"], det / abs(det), error, "sign")
        assert_within(results["logabsdet"], log, error + 4 * eps * abs(log), "logabsdet")
        assert_within_scaled(results["inverse"], inverse, error, -exponents.mT, "inverse")


def test_infinite_entry_gives_the_limit(way, dtype, n):
    places = np.eye(n * n, dtype=bool).reshape(-1, n, n)
    dense, diagonal = generator(n).standard_normal((n, n)), np.diag(np.arange(2.0, n + 2))
    near = np.concatenate(
        [np.where(places, 1e25, dense), np.where(places, 1e25, diagonal)[:: n + 1]]
    )
    results = results_of(way, np.where(near == 1e25, np.inf, near).astype(dtype))
    signs = np.sign([exact.value("det", x).real for x in near])
    if matrices.is_complex(dtype):  # inf * (x + 0j) has a NaN
        assert not np.isfinite(results["det"]).any()
    else:
        np.testing.assert_array_equal(results["det"], signs * np.inf)
    if "inverse" in results:
        inverse = np.stack([exact.value("inverse", x) for x in near])
        np.testing.assert_array_equal(results["sign"], signs)
        np.testing.assert_array_equal(results["logabsdet"], np.inf)
        assert_within(results["inverse"], inverse, 16 * np.finfo(dtype).eps * abs(inverse) + 1e-20)


def test_nan_reaches_every_result(way, dtype, n):
    places = np.eye(n * n, dtype=bool).reshape(-1, n, n)
    others = (np.zeros((n, n)), np.eye(n), np.diag(np.full(n, np.inf)))
    a = np.concatenate([np.where(places, np.nan, other) for other in others])
    results = results_of(way, a.astype(dtype))
    assert np.isnan(results.pop("cofactors")).any(axis=(1, 2)).all()
    for name, result in results.items():
        assert np.isnan(result).all(), name
