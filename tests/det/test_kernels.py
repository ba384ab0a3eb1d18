"""Every size of every kernel, partial vectors and blocks, and work that is split over threads."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from . import matrices
from .matrices import DTYPES, generator
from .results import Scaled, assert_all_nan, assert_singular, results_of, results_of_one_call


def _is_native(route, dtype, n):
    return route.implementation == "native"


def _is_native_batch(route, dtype, n):
    return _is_native(route, dtype, n) and not route.alone


def _is_cpu_batch(route, dtype, n):
    return _is_native_batch(route, dtype, n) and not routes.backend().is_gpu


@functools.lru_cache(maxsize=1)
def _batch(dtype, n, batch):
    """The last matrix needs the careful path."""
    rng = generator(dtype, n, batch)
    exponents = np.zeros((batch, n), int)
    exponents[-1] = matrices.any_exponents(rng, dtype, 1, n)
    return Scaled(matrices.well_conditioned(rng, dtype, n, batch), dtype, rows=exponents)


def _check_one_call(dtype, n, batch):
    case = _batch(dtype, n, batch)
    results = results_of_one_call(case.matrices, "native")
    case.check(results)
    return case, results


@pytest.mark.only_routes.with_args(_is_native)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [*range(1, 10), 12, 16, 17, 24, 25, 32, 33, 49, 64, 65, 97, 129])
def test_every_order(route, dtype, n):
    rng = generator(dtype, n)
    rows, columns = np.zeros((2, 3, n), int)
    rows[1], columns[2] = (matrices.any_exponents(rng, dtype, 1, n) for _ in range(2))
    regular = Scaled(matrices.well_conditioned(rng, dtype, n, 3), dtype, rows, columns)
    singular, poisoned = regular.matrices[[0, 0]]
    singular[:, n // 2] = 0
    poisoned[-1, n // 2] = np.nan

    results = results_of(route, np.stack([*regular.matrices, singular, poisoned]))
    regular.check(results[:3])
    assert_singular(results[3])
    assert_all_nan(results[4])


@pytest.mark.only_routes.with_args(_is_native_batch)
@pytest.mark.parametrize(
    ("dtype", "n", "batch"),
    [
        *(("float32", 3, batch) for batch in (1, 2, 15, 16, 17, 63, 257, 1025)),
        *(("float32", 9, batch) for batch in (1, 3, 8, 16, 31, 33)),
        *(("float64", 2, batch) for batch in (1, 7, 513)),
        *(("complex64", 5, batch) for batch in (4, 65)),
        *(("complex128", 1, batch) for batch in (1, 259)),
    ],
)
def test_batches_that_end_within_a_vector_or_a_block(route, dtype, n, batch):
    _check_one_call(dtype, n, batch)


@pytest.mark.only_routes.with_args(_is_cpu_batch)
@pytest.mark.parametrize(
    ("dtype", "n", "batch"),
    [
        ("float32", 2, 30_011),
        ("float32", 4, 10_007),
        ("complex64", 12, 1001),
        ("float64", 101, 11),
        ("complex128", 130, 3),
        ("float32", 400, 1),
        ("complex128", 385, 1),
    ],
)
def test_work_split_over_threads_is_right_and_repeatable(route, dtype, n, batch):
    case, results = _check_one_call(dtype, n, batch)
    assert results_of_one_call(case.matrices, "native").bits() == results.bits()


@pytest.mark.only_routes.with_args(_is_cpu_batch)
@pytest.mark.parametrize(("dtype", "n"), [("float32", 400)])
def test_one_large_matrix(route, dtype, n):
    regular = Scaled(matrices.well_conditioned(generator(n), dtype, n, 1), dtype)
    regular.check(results_of_one_call(regular.matrices, "native"))
    a = regular.matrices.copy()
    a[0, -3] = a[0, 5]
    assert_singular(results_of_one_call(a, "native"))
    a[0, 0, -1] = np.nan
    assert_all_nan(results_of_one_call(a, "native"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_large_order(dtype):
    with routes.proof_of("native"):
        _check_one_call(dtype, 257, batch=2)


@pytest.mark.parametrize("n", [3, 12, 40])
def test_operand_is_left_intact_and_no_temporary_is_needed(n):
    a = matrices.well_conditioned(generator(n), "float64", n, 3)
    operand = jnp.array(a)
    function = jax.jit(lambda a: jrx.slogdet_and_inv(a, implementation="native"))
    compiled = function.lower(operand).compile()
    jax.block_until_ready(compiled(operand))
    np.testing.assert_array_equal(operand, a)
    assert compiled.memory_analysis().temp_size_in_bytes < a.nbytes


@pytest.mark.parametrize("n", [3, 12, 40])
def test_donated_operand(n):
    a = matrices.well_conditioned(generator(n), "float64", n, 3)
    invert = jax.jit(lambda a: jrx.inv(a, implementation="native"), donate_argnums=0)
    np.testing.assert_allclose(invert(jnp.array(a)), np.linalg.inv(a), atol=16 * n * 2e-16)
