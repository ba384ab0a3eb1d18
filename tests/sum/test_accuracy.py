"""Rounding, special values, repeatability, and sums that stock JAX gets wrong."""

import functools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from fresh_python import output_of

import jax_rocm_ext as jrx

from .terms import assert_same, exact, total


@functools.cache
def _program(implementation, dtype=None):
    """Sums the rows of `a` and the columns of `b`."""
    function = functools.partial(jrx.sum, dtype=dtype, implementation=implementation)
    return jax.jit(lambda a, b: (function(a, 1), function(b, 0)))


def _in_both_layouts(rows, route, dtype=None):
    return jax.device_get(_program(route.implementation, dtype)(rows, rows.T.copy()))


@pytest.fixture(scope="module", params=["random", "constant"])
def ten_million(request):
    """Positive terms. Equal ones are the harder case: all their rounding errors lean one way."""
    if request.param == "constant":
        values = np.full(10**7, 0.1, np.float32)
    else:
        values = np.random.default_rng(0).random(10**7, np.float32)
    columns = np.array([values[first::2].sum(dtype=np.float64) for first in (0, 1)])
    return jnp.asarray(values[None]), jnp.asarray(values.reshape(-1, 2)), columns


@pytest.mark.no_kernel
def test_ten_million_terms_are_right_to_a_millionth(route, ten_million):
    row, pairs, expected = ten_million
    with route.selected(), routes.proof_of(route.implementation):
        whole, columns = jax.device_get(_program(route.implementation)(row, pairs))
    np.testing.assert_allclose(whole, expected.sum(), rtol=1e-6)
    if route.implementation == "xla" and jax.__version_info__ < (0, 10):
        np.testing.assert_array_equal(columns, pairs.sum(0))  # that XLA's own sum is off by 1e-5
    else:
        np.testing.assert_allclose(columns, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_accumulate_in_float32(route, dtype):
    rows = np.full((2, 6144), 0.3, dtype)
    expected = total(rows, 1)
    assert expected[0] == {"float16": 1844, "bfloat16": 1848}[dtype]
    for result in _in_both_layouts(rows, route, dtype):
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_round_once_and_to_even(route, dtype):
    """Pairs of near magnitude from the whole range, rich in ties, overflows, NaN and subnormals."""
    first = np.arange(0, 2**16, 7)
    second = first + np.random.default_rng(0).integers(-2048, 2048, first.shape)
    rows = np.stack([first, second], axis=1).astype(np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        # A CPU flushes float32's subnormals, which bfloat16 shares. Those of float16 stay.
        rows[np.abs(rows.astype(np.float32)) < 2.0**-110] = 0
        expected = rows.astype(np.float32).sum(1).astype(dtype)
    for result in _in_both_layouts(rows, route):
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["float16"])
def test_float16_subnormals_count_and_partial_sums_do_not_overflow(route, dtype):
    rows = np.array([np.full(6144, 2.0**-24), np.repeat([2.0**15, -(2.0**15)], 3072)], dtype)
    for result in _in_both_layouts(rows, route, dtype):
        assert_same(result, np.array([6144 * 2.0**-24, 0], dtype))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_infinity_and_nan_reach_their_own_sum_only(route, dtype):
    rows = exact((7, 1031), dtype)
    rows[1, 0], rows[2, -1], rows[4, 500], rows[5, [3, -2]] = np.inf, -np.inf, np.nan, np.inf
    rows[5, 700] = -np.inf
    with np.errstate(invalid="ignore"):
        expected = total(rows, 1)
    for result in _in_both_layouts(rows, route):
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["float32"])
def test_every_run_gives_the_same_bits(route, dtype):
    shape = (3, 20_011 if routes.backend().is_gpu else 200_003)
    rows = np.random.default_rng(0).standard_normal(shape, dtype)
    first = _in_both_layouts(rows, route)
    for _ in range(2):
        np.testing.assert_array_equal(_in_both_layouts(rows, route), first)


_ON_SOME_CORES = """
    import hashlib, os
    os.sched_setaffinity(0, {cores})
    import jax, numpy as np, jax_rocm_ext as jrx

    a = np.random.default_rng(0).standard_normal((67, 5, 6151), np.float32)
    function = lambda a: [
        jrx.sum(a, axes, implementation="native") for axes in (None, 0, 2, (0, 1), (0, 2))
    ]
    short = lambda a: [  # tiles that are read in streams, or alone at the end of a range
        jrx.sum(jax.numpy.resize(a, shape), 1, implementation="native")
        for shape in [(150_001, 11), (6007, 301), (1511, 70, 17)]
    ]
    results = jax.jit(lambda a: function(a) + short(a))(a)
    print(*(hashlib.sha256(np.asarray(result)).hexdigest() for result in results))
"""


@pytest.mark.no_kernel
def test_the_number_of_threads_changes_no_bit():
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == 1:
        pytest.skip("needs two cores")
    # Fewer devices than the suite has: XLA starts at least one thread for each.
    alone, together = (
        output_of(_ON_SOME_CORES.format(cores=some), JAX_NUM_CPU_DEVICES="1").split()
        for some in (cores[:1], cores)
    )
    assert [a == b for a, b in zip(alone, together, strict=True)] == [True] * 8


@pytest.mark.full
@pytest.mark.no_kernel
def test_more_than_2_to_the_31_bytes_need_no_large_temporary():
    size = 2**31 + 1024
    ones = jnp.ones(size, np.uint8)
    compiled = jax.jit(jrx.sum).lower(ones).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < size // 100
    assert int(compiled(ones)) == size
    assert int(jrx.sum(ones, implementation="native")) == size
