"""A CPU's kernel for `det` alone at n = 2 and 3, of consecutive and of interleaved matrices."""

import itertools

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from . import exact, matrices
from .matrices import DTYPES, generator
from .results import assert_within, assert_within_scaled


def _is_cpu_kernel(route, dtype, n):
    return route.implementation == "native" and not routes.backend().is_gpu


def every_type_and_order(test):
    for mark in (
        pytest.mark.only_routes.with_args(_is_cpu_kernel),
        pytest.mark.parametrize("dtype", DTYPES),
        pytest.mark.parametrize("n", [2, 3]),
    ):
        test = mark(test)
    return test


@jax.jit
def _both_layouts(a, interleaved):
    return [jrx.det(x, implementation="native") for x in (a, interleaved.transpose(2, 0, 1))]


def det_of(a):
    """The batch is repeated, so that it ends within a vector and all tests share one program."""
    padded = np.resize(a, (1003, *a.shape[1:]))
    with routes.kernels_called() as calls:
        det, of_interleaved = jax.device_get(_both_layouts(padded, padded.transpose(1, 2, 0)))
    assert calls == {"det_formula": 2}
    np.testing.assert_array_equal(det, of_interleaved)
    np.testing.assert_array_equal(det, np.resize(det[: len(a)], len(det)))
    return det[: len(a)]


@every_type_and_order
def test_backward_stable_at_any_condition(route, dtype, n):
    eps = np.finfo(dtype).eps
    values = np.ones((48, n))
    values[:24, -1] = values[24:, 1:].T[:] = eps ** np.linspace(0, 0.9, 24)
    a = matrices.with_singular_values(generator(dtype, n), dtype, values).astype(dtype)
    det, cofactors = (np.stack([exact.value(name, x) for x in a]) for name in ("det", "cofactors"))
    size = abs(det) if n == 2 else abs(a * cofactors).sum((1, 2))
    assert_within(det_of(a), det, 4 * eps * size, "det")


@every_type_and_order
def test_small_integers_are_exact(route, dtype, n):
    """Products of the largest ones are rounded, and their sum is not."""
    rng = generator(dtype, n)
    a = rng.integers(-9, 10, (200, n, n))
    a[100:] += rng.integers(-2000, 2000, (100, 1, n))
    expected = [int(exact.value("det", x.astype(float)).real) for x in a]
    np.testing.assert_array_equal(det_of(a.astype(dtype)), expected)


@every_type_and_order
def test_singular_matrices_among_regular_ones(route, dtype, n):
    a = generator(dtype, n).standard_normal((59, n, n)).astype(dtype)
    regular = det_of(a)
    for first, second in itertools.combinations(range(n), 2):
        for which in (slice(None), slice(3, None, 7)):
            singular, expected = a.copy(), regular.copy()
            singular[which, first], expected[which] = a[which, second], 0
            np.testing.assert_array_equal(det_of(singular), expected)


@every_type_and_order
@pytest.mark.parametrize("axis", [1, 2])
def test_lines_of_any_scale(route, dtype, n, axis):
    rng = generator(dtype, n, axis)
    draws = (matrices.any_exponents, matrices.extreme_exponents)
    lines = np.concatenate([draw(rng, dtype, 200, n) for draw in draws])
    exponents = np.expand_dims(lines, axis)
    a = matrices.ldexp(matrices.well_conditioned(rng, dtype, n, 400), exponents).astype(dtype)
    det = np.linalg.det(matrices.ldexp(a.astype(matrices.wide(dtype)), -exponents))
    error = np.float64(16 * np.finfo(dtype).eps)
    assert_within_scaled(det_of(a), det, error, lines.sum(axis=1), "det")


@every_type_and_order
def test_nan_entry_gives_nan(route, dtype, n):
    a = np.where(np.eye(n * n).reshape(-1, n, n), np.nan, np.eye(n))
    assert np.isnan(det_of(a.astype(dtype))).all()


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("stored", "axes", "is_read_in_place"),
    [
        ((3, 3, 50_001), (2, 0, 1), True),
        ((5, 2, 2, 17), (0, 3, 1, 2), True),
        ((3, 2, 3, 3, 4, 5), (4, 1, 5, 0, 2, 3), True),
        ((3, 3, 15), (2, 0, 1), False),
        ((3, 3, 40), (2, 1, 0), False),
        ((3, 40, 3), (1, 0, 2), False),
        ((40, 3, 3), (0, 2, 1), False),
    ],
)
def test_transpositions(stored, axes, is_read_in_place):
    if routes.backend().is_gpu:
        pytest.skip("only a CPU reads interleaved matrices")
    a = generator(*stored).integers(-9, 10, stored).astype(np.float32)
    compiled = jax.jit(lambda a: jrx.det(a.transpose(axes))).lower(a).compile()
    with routes.proof_of("native" if is_read_in_place else "xla"):
        det = compiled(a).block_until_ready()
    np.testing.assert_array_equal(det, np.linalg.det(a.transpose(axes).astype(float)).round())
    assert compiled.memory_analysis().temp_size_in_bytes < a.nbytes / 2


@every_type_and_order
def test_sparse_matrices_with_entries_of_unrelated_scales(route, dtype, n):
    """Elimination may lose all their digits."""
    rng, info = generator(dtype, n), np.finfo(dtype)
    exponents = rng.integers(-info.maxexp // 2, info.maxexp // 2, (300, n, n))
    a = matrices.ldexp(matrices.gaussian(rng, dtype, 300, n, n), exponents)
    a = (a * (rng.random(a.shape) < 0.7)).astype(dtype)
    rows = a.astype(np.clongdouble)
    det = rows[:, 0, 0] * rows[:, 1, 1] - rows[:, 0, 1] * rows[:, 1, 0]
    if n == 3:
        det = (rows[:, 0] * np.cross(rows[:, 1], rows[:, 2])).sum(1)
    in_range = (abs(det) > info.tiny / info.eps) & (abs(det) < info.max)
    assert in_range.sum() > 100
    assert (abs(det_of(a) - det) <= 64 * info.eps * abs(det))[in_range].all()


@every_type_and_order
def test_infinite_entries_give_what_the_formula_does(route, dtype, n):
    a = [[1, -2], [np.inf, np.inf]] if n == 2 else [[2, 2, -1], [3, np.inf, 1], [1, -2, 1]]
    (det,) = det_of(np.array([a], dtype))
    assert not np.isfinite(det) if matrices.is_complex(dtype) else det == np.inf
