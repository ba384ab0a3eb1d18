"""What only the executor can see of the determinant kernels: launches, traffic and thread order."""

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from executor import configured, counting

DTYPES = ["float32", "float64", "complex64", "complex128"]

# One n for each kernel, and a batch that fills several of its blocks and part of another.
SHAPES = [(3, 1300), (13, 100), (33, 13), (130, 3)]


def matrices(batch, n, dtype):
    """Well conditioned, with the pivots in a different order in each."""
    generator = np.random.default_rng(n)
    real, imaginary = generator.uniform(-0.25, 0.25, (2, batch, n, n)) / n**0.5
    noise = real + 1j * imaginary if np.dtype(dtype).kind == "c" else real
    rows = generator.permuted(np.tile(np.arange(n), (batch, 1)), axis=1)
    return (np.eye(n)[rows] + noise).astype(dtype)


def run(function, a, **settings):
    with configured(**settings), counting() as counters:
        results = jax.device_get(jax.tree.leaves(function(a, implementation="native")))
    return results, counters


def assert_identical(results, expected):
    for result, reference in zip(results, expected, strict=True):
        assert np.isfinite(result).all()
        np.testing.assert_array_equal(result, reference)


@pytest.mark.parametrize("function", [jrx.slogdet, jrx.slogdet_and_inv])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("n", "batch"), [(1, 1024), (3, 1024), (4, 1024), (8, 256), (13, 64), (32, 16), (33, 4)]
)
def test_one_launch_touches_little_more_than_its_buffers(function, dtype, n, batch):
    a = matrices(batch, n, dtype)
    results, counters = run(function, a)
    needed = a.nbytes + sum(result.nbytes for result in results)
    assert counters.launches == 1
    assert needed <= counters.bytes_read + counters.bytes_written <= 1.1 * needed


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "batch"), SHAPES)
def test_a_batch_past_the_grid_limit_gives_the_same_bits(dtype, n, batch):
    a = matrices(batch, n, dtype)
    expected, roomy = run(jrx.slogdet_and_inv, a)
    results, cramped = run(jrx.slogdet_and_inv, a, max_blocks=2)
    assert roomy.blocks > 2
    assert cramped.launches > roomy.launches
    assert cramped.blocks == roomy.blocks
    assert_identical(results, expected)
    np.testing.assert_allclose(results[-1], np.linalg.inv(a), atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("n", "batch"), SHAPES)
def test_neither_thread_order_nor_wave_width_changes_a_bit(n, batch):
    a = matrices(batch, n, "float32")
    expected, _ = run(jrx.slogdet_and_inv, a)
    for seed, wave in enumerate([32, 64, 32, 64], start=1):
        assert_identical(run(jrx.slogdet_and_inv, a, seed=seed, wave=wave)[0], expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "batch"), SHAPES)
def test_buffers_need_only_the_alignment_of_their_real_type(dtype, n, batch):
    a = matrices(batch, n, dtype)
    results, _ = run(jrx.slogdet_and_inv, a, misalignment=a.real.itemsize)
    assert_identical(results, run(jrx.slogdet_and_inv, a)[0])


def test_the_shapes_reach_every_kernel():
    with routes.kernels_called() as calls:
        for n, batch in SHAPES:
            run(jrx.slogdet_and_inv, matrices(batch, n, "float32"))
    assert calls == {"det_registers": 1, "det_tiles": 2, "det_blocked": 1}


def test_subnormal_numbers_are_kept_as_on_a_gpu():
    a = np.diag(np.float32([2.0**-70, 2.0**-70]))
    (det,), _ = run(jrx.det, a)
    assert det == np.float32(2.0**-140)


def test_a_fault_reaches_python_as_an_error():
    # A jit of its own: JAX raises another type from a program that some test has run before.
    slogdet = jax.jit(
        lambda a, implementation: jrx.slogdet(a, implementation=implementation),
        static_argnames="implementation",
    )
    with pytest.raises(jax.errors.JaxRuntimeError, match="LDS"):
        run(slogdet, matrices(1, 33, "float32"), lds_bytes=64)
