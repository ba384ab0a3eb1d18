"""What only the executor can see of the determinant kernels: launches, traffic and thread order."""

import re

import jax
import numpy as np
import pytest
import routes
import scipy.linalg
from direct_calls import call_target
from jax import ShapeDtypeStruct as Type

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
    with routes.kernels_called() as calls:
        results, counters = run(function, a)
    needed = a.nbytes + sum(result.nbytes for result in results)
    if calls["det_tiles"] and function is jrx.slogdet_and_inv:
        needed += a.nbytes  # a block reads back the factors that it has just written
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
    # The setting also moves a workspace, which needs 8 bytes.
    results, _ = run(jrx.slogdet_and_inv, a, misalignment=8 if n > 128 else a.real.itemsize)
    assert_identical(results, run(jrx.slogdet_and_inv, a)[0])


def test_the_shapes_reach_every_kernel():
    with routes.kernels_called() as calls:
        for n, batch in SHAPES:
            run(jrx.slogdet_and_inv, matrices(batch, n, "float32"))
    assert calls == {"det_registers": 1, "det_tiles": 2, "det_blocked": 1}


def blocked(a, **settings):
    """In a program of its own, since the workspace's size is settled when that is lowered."""
    function = jax.jit(lambda a, **_: jrx.slogdet_and_inv(a, implementation="native"))
    with routes.kernels_called() as calls:
        results, _ = run(lambda a, **_: function(a), a, **{"blocked_rows": 1} | settings)
    assert calls == {"det_blocked": 1}
    return results


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_matrix_core_and_panel_rounds_as_a_tile_does(dtype):
    """That makes equal rows cancel. The inverse's sums come in another order."""
    a = matrices(2, 71, dtype)
    (*scalars, inverse), _ = run(jrx.slogdet_and_inv, a)
    expected = blocked(a, cores="plain")
    assert_identical(expected[:2], scalars)
    np.testing.assert_allclose(expected[2], inverse, atol=16 * np.finfo(dtype).eps)
    for settings in {"cores": "cdna", "wave": 64}, {"cores": "nvidia", "wave": 32}:
        assert_identical(blocked(a, **settings), expected)
    for rows in 1024, 4096:
        assert_identical(blocked(a, blocked_rows=rows), expected)


@pytest.mark.parametrize(
    ("dtype", "n"), [("float32", 10), ("float32", 67), ("float64", 13), ("float64", 129)]
)
def test_a_border_does_not_spread_an_infinite_first_pivot(dtype, n):
    a = np.eye(n) + np.random.default_rng(n).normal(size=(n, n)) / (4 * n)
    expected = np.pad(np.linalg.inv(a[1:, 1:]), (1, 0))
    a[0, 0] = np.inf
    inverse = jrx.inv(a.astype(dtype), implementation="native")
    gradient = jax.grad(lambda a: jrx.slogdet(a, implementation="native")[1])(a.astype(dtype))
    np.testing.assert_allclose([inverse, gradient.T], [expected] * 2, atol=16 * np.finfo(dtype).eps)


def test_panels_taller_than_a_wave_holds():
    a = matrices(1, 291, "float32")
    (sign, logabsdet), _ = run(jrx.slogdet, a)
    np.testing.assert_allclose([sign, logabsdet], np.linalg.slogdet(a.astype(float)), atol=1e-4)
    assert_identical(run(jrx.slogdet, a, blocked_rows=4096)[0], [sign, logabsdet])


def test_the_core_leaves_lapacks_factors_and_pivots():
    """The factors start the workspace, in the rows where the matrix had them. The order of the rows
    follows, after the determinant and the scale."""
    n = 130
    a = np.random.default_rng(0).normal(size=(n, n))
    results = [Type((), a.dtype), Type((2 * a.nbytes,), np.uint8)]
    _, workspace = call_target(routes.TARGET, [a], results, outputs="det,workspace")
    places, lower, upper = scipy.linalg.lu(a, p_indices=True)
    factors = workspace[: a.nbytes].view(a.dtype).reshape(n, n)
    np.testing.assert_allclose(factors, (lower - np.eye(n) + upper)[places], atol=1e-11)
    order = np.argsort(places).astype(np.int32)
    assert order.tobytes() in workspace[a.nbytes : a.nbytes + order.nbytes + 64].tobytes()


def gradient_of_det(a, implementation):
    return jax.vmap(jax.grad(lambda a: jrx.det(a, implementation=implementation).real))(a)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 40, 129, 1000])
def test_the_workspace_is_little_more_than_the_operand(dtype, n):
    a = Type((2, n, n), dtype)
    program = jax.jit(gradient_of_det, static_argnums=1).lower(a, "native").as_text()
    (size,) = set(re.findall(r"tensor<2x(\d+)xui8>", program))
    assert int(size) <= 1.25 * n * n * np.dtype(dtype).itemsize


@pytest.mark.parametrize(("n", "batch"), [(5, 70), (24, 9), (130, 3)])
def test_only_a_singular_matrix_pays_for_complete_pivoting(n, batch):
    """The others' determinants underflow, but their cofactors do not."""
    a = matrices(batch, n, "float32")
    exact = a.astype(float)
    a[:, 0] *= 2.0**-100
    a[:, 1] *= 2.0**-60
    expected = np.linalg.det(exact)[:, None] * np.linalg.inv(exact)[:, :, 0] * 2.0**-60
    (regular,), without = run(gradient_of_det, a)
    a[1, 0] = 0
    (singular,), with_one = run(gradient_of_det, a)
    for gradient in regular, singular:
        np.testing.assert_allclose(gradient[:, 0], expected, atol=2.0**-60 * 1e-4)
    assert not singular[1, 1:].any()
    assert_identical([singular[2:]], [regular[2:]])
    assert 0 < with_one.bytes_written - without.bytes_written <= 2 * (a[0].nbytes + 256)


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
