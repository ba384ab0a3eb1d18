"""Seeded families of regular matrices, at every scale that their type can hold."""

import numpy as np
import pytest

from . import matrices
from .matrices import generator, on_shapes, sample_size
from .results import Scaled, results_of


@pytest.mark.full
@on_shapes()
def test_gaussian_matrices(route, dtype, n):
    a = matrices.gaussian(generator(dtype, n), dtype, sample_size(n), n, n)
    Scaled(a, dtype).check_on(route)


@on_shapes(smallest=2)
def test_error_grows_no_faster_than_the_condition_number(route, dtype, n):
    """One large singular value defeats expansion by cofactors; one small one is the usual case."""
    values = np.ones((sample_size(n), n))
    condition = np.finfo(dtype).eps ** -0.4
    values[0::2, 0] = condition
    values[1::2, 0] = 1 / condition
    Scaled(matrices.with_singular_values(generator(dtype, n), dtype, values), dtype).check_on(route)


@on_shapes()
def test_whole_matrix_scaled(route, dtype, n):
    low, high = matrices.exponent_range(dtype)
    # Products of 1, 2, 3 and n entries leave the range near these.
    edges = [end // factors for factors in (1, 2, 3, n) for end in (low, high, -high)]
    exponents = np.unique(edges)[:, None] if n <= 32 else np.array([[low], [high]])
    a = matrices.well_conditioned(generator(dtype, n), dtype, n, len(exponents))
    Scaled(a, dtype, rows=exponents).check_on(route)


@on_shapes(smallest=2)
@pytest.mark.parametrize("axis", ["rows", "columns"])
@pytest.mark.parametrize("family", [matrices.well_conditioned, matrices.sparse])
def test_rows_or_columns_scaled(route, dtype, n, axis, family):
    rng = generator(dtype, n, axis)
    for exponents in (matrices.any_exponents, matrices.extreme_exponents):
        a = family(rng, dtype, n)
        Scaled(a, dtype, **{axis: exponents(rng, dtype, len(a), n)}).check_on(route)


@on_shapes(smallest=2)
def test_tiny_entries_are_not_taken_as_pivots(route, dtype, n):
    Scaled(matrices.sparse(generator(dtype, n), dtype, n), dtype).check_on(route)


@on_shapes(smallest=2)
def test_permutations_are_exact(route, dtype, n):
    a = matrices.shuffled(generator(dtype, n), np.tile(np.eye(n), (sample_size(n), 1, 1)))
    places = a.argmax(axis=2)
    parity = (-1) ** np.triu(places[:, :, None] > places[:, None, :]).sum(axis=(1, 2))
    results = results_of(route, a.astype(dtype))
    assert (results.sign == parity).all()
    assert (results.det == parity).all()
    assert (results.inverse == a.mT).all()
    np.testing.assert_allclose(results.logabsdet, 0, atol=np.finfo(dtype).eps)


@on_shapes(smallest=2)
def test_det_is_the_product_of_the_pivots(route, dtype, n):
    """The product is exact here, though it leaves the range on the way. A logarithm is not."""
    rng = generator(dtype, n)
    odd_factors = np.ones((sample_size(n), n))
    odd_factors[:, :4] = rng.choice([-7, -3, 5, 11], odd_factors[:, :4].shape)
    exponents = np.zeros(n, int)
    exponents[: n // 2] = np.finfo(dtype).maxexp - 8
    exponents[-(n // 2) :] = 8 - np.finfo(dtype).maxexp
    exponents[-1] += 60
    a = np.ldexp(odd_factors, exponents)[:, :, None] * np.eye(n)
    det = results_of(route, a.astype(dtype)).det[0]
    np.testing.assert_array_equal(det, odd_factors.prod(axis=1) * 2.0**60)
