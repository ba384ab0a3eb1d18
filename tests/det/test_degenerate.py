"""Singular and non-finite matrices, and their effect on the rest of a batch."""

import numpy as np
import pytest

from . import matrices
from .matrices import generator, on_shapes
from .results import Scaled, assert_all_nan, assert_singular, assert_within, results_of


def _plain_and_scaled(rng, dtype, n):
    """Regular matrices, every other one with columns of wildly different sizes."""
    a = matrices.well_conditioned(rng, dtype, n)
    exponents = matrices.any_exponents(rng, dtype, len(a), n)
    exponents[::2] = 0
    return Scaled(a, dtype, columns=exponents).matrices


def _spread(count, n):
    """An index for each matrix, from the first to the last."""
    return np.linspace(0, n - 1, count).round().astype(int)


@on_shapes()
@pytest.mark.parametrize("line", ["row", "column"])
def test_zero_line(route, dtype, n, line):
    a = _plain_and_scaled(generator(dtype, n), dtype, n)
    lines = a if line == "row" else a.mT
    lines[np.arange(len(a)), _spread(len(a), n)] = 0
    assert_singular(results_of(route, a))


@on_shapes()
def test_zero_matrix(route, dtype, n):
    zero = np.zeros((n, n), dtype)
    assert_singular(results_of(route, np.stack([zero, -zero])))


def _is_our_own_arithmetic(route, dtype, n):
    return n == 2 or route.implementation != "xla"


@on_shapes(smallest=2, real=True)
@pytest.mark.only_routes.with_args(_is_our_own_arithmetic)
def test_equal_rows(route, dtype, n):
    rng = generator(dtype, n)
    a = np.concatenate([_plain_and_scaled(rng, dtype, n) for _ in range(2)])
    pairs = [(0, n - 1), (0, 1), (n - 2, n - 1)]
    pairs += [rng.choice(n, 2, replace=False) for _ in a[3:]]
    for matrix, (source, copy) in zip(a, pairs, strict=True):
        matrix[copy] = matrix[source]
    assert_singular(results_of(route, a))


@on_shapes()
def test_nan_entry(route, dtype, n):
    rng = generator(dtype, n)
    poisons = [np.nan, complex(1, np.nan)] if matrices.is_complex(dtype) else [np.nan]
    count = max(matrices.sample_size(n), len(poisons))
    a = matrices.well_conditioned(rng, dtype, n, count).astype(dtype)
    a[np.arange(count), _spread(count, n), rng.integers(n, size=count)] = np.resize(poisons, count)
    assert_all_nan(results_of(route, a))


@on_shapes()
def test_infinite_entry_gives_no_finite_determinant(route, dtype, n):
    rng = generator(dtype, n)
    a = matrices.well_conditioned(rng, dtype, n).astype(dtype)
    count = len(a)
    a[np.arange(count), _spread(count, n), rng.integers(n, size=count)] = np.inf
    results = results_of(route, a)
    assert not np.isfinite(results.det).any()
    assert not (results.logabsdet < np.inf).any()


@on_shapes(real=True)
def test_infinite_variance_drops_its_variable(route, dtype, n):
    rng = generator(dtype, n)
    count = matrices.sample_size(n)
    a = matrices.gaussian(rng, dtype, count, n, n) / (4 * n) + np.eye(n)
    place = np.arange(count), _spread(count, n), _spread(count, n)
    signs = np.resize([1, -1], count)
    a[place] = signs * np.inf
    results = results_of(route, a.astype(dtype))
    assert (results.sign == signs).all()
    assert (results.logabsdet == np.inf).all()
    assert (results.det == signs * np.inf).all()
    a[place] = 1e100
    assert_within(results.inverse, np.linalg.inv(a), 4 * n * np.finfo(dtype).eps)


@on_shapes(smallest=2)
def test_zeros_hide_no_nan(route, dtype, n):
    """Elimination may never read the corner of a triangle, and may stop at a zero pivot."""
    a = np.stack([np.eye(n), np.eye(n), np.zeros((n, n)), np.eye(n)]).astype(dtype)
    a[0, 0, -1] = a[1, -1, 0] = a[2, -1, -1] = np.nan
    a[3, 0, 0], a[3, -1, -1] = 0, np.nan
    assert_all_nan(results_of(route, a))


@on_shapes(smallest=2)
def test_zero_times_infinity_has_no_logarithm_and_no_inverse(route, dtype, n):
    a = np.eye(n, dtype=dtype)
    a[0, 0], a[-1, -1] = 0, np.inf
    results = results_of(route, a[None])
    assert np.isnan(results.logabsdet).all()
    assert np.isnan(results.inverse).all()
    assert not (abs(results.det) > 0).any()


@on_shapes()
def test_bad_matrices_do_not_disturb_their_neighbours(route, dtype, n):
    rng = generator(dtype, n)
    a = matrices.well_conditioned(rng, dtype, n, count=max(8, route.batch(n)))
    good, bad = slice(0, None, 2), slice(1, None, 2)
    clean = a.astype(dtype)
    mixed = clean.copy()
    # The first rows become NaN, zero, subnormal and huge in turn.
    factors = [np.nan, 0, *np.exp2(matrices.exponent_range(dtype))]
    mixed[bad, 0] = a[bad, 0] * np.resize(factors, (len(a[bad]), 1))

    results = results_of(route, mixed)[good]
    Scaled(a[good], dtype).check(results)
    if route.implementation == "native":
        assert results.bits() == results_of(route, clean)[good].bits()
