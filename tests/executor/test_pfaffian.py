"""What only the executor can see of the Pfaffian's kernels: each one's edges, and its traffic."""

import numpy as np
import pytest
import routes
from det.matrices import ldexp
from direct_calls import call_target, refused
from jax import ShapeDtypeStruct as Type
from pfaffian.oracles import by_pfapack, gaussian

from executor import configured, counting
from jax_rocm_ext._ops.pfaffian.primitive import TARGET
from jax_rocm_ext._ops.pfaffian.routes import MAX_GPU_ORDER

DTYPES = ["float32", "float64", "complex64", "complex128"]

# The first and the last order of each kernel, and a batch that goes past its first block.
EDGES = {2: 259, 4: 131, 6: 67, 8: 67, 10: 11, 16: 11, 18: 9, 32: 9, 34: 3, 64: 3}


def run(a, matrix=None, skew_symmetrize=True, **settings):
    """The sign, the logarithm and the matrix result, if one is named."""
    types = [Type(a.shape[:1], a.dtype), Type(a.shape[:1], a.real.dtype), Type(a.shape, a.dtype)]
    names = ["sign", "logabspf", *filter(None, [matrix])]
    attributes = {"outputs": ",".join(names), "skew_symmetrize": skew_symmetrize}
    with configured(**settings), counting() as counters:
        results = call_target(TARGET, [a], types[: len(names)], **attributes)
    return results, counters


def assert_identical(results, expected):
    for result, reference in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, reference)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("n", "batch"), EDGES.items())
def test_edges(dtype, n, batch):
    """The second matrix needs balancing. The second run changes all that must not matter."""
    a, scales = gaussian(batch, n, dtype), np.zeros((batch, n), int)
    scales[1] = np.random.default_rng(n).permutation(np.arange(n) % 2 * 2 - 1) * 20
    exponents = scales[:, :, None] + scales[:, None, :]
    given = ldexp(a, exponents).astype(dtype)
    matrix = "cofactors" if n % 4 else "inverse"
    with routes.kernels_called() as calls:
        results, roomy = run(given, matrix, wave=64)
    in_registers = n <= (8 if dtype == "float32" else 4)
    assert calls == {"pf_registers" if in_registers else "pf_tiles": 1}

    pf, inverse = by_pfapack(a), np.linalg.inv(a)
    relative = 4 * n * np.finfo(dtype).eps * np.linalg.cond(a)
    assert (abs(results[0] * np.exp(results[1]) / pf - 1) <= 2 * relative).all()
    expected = inverse * (-pf / 2)[:, None, None] if matrix == "cofactors" else inverse
    error = abs(ldexp(results[2].astype(a.dtype), exponents) - expected).max((1, 2))
    assert (error <= relative * np.linalg.norm(expected, 2, (1, 2))).all()
    np.testing.assert_array_equal(results[2], -results[2].mT)

    upper = np.where(np.tri(n, dtype=bool), np.nan, given)[::-1]
    settings = {"wave": 32, "seed": 1, "max_blocks": 1, "misalignment": given.real.itemsize}
    reversed_results, cramped = run(upper, matrix, skew_symmetrize=False, **settings)
    assert_identical([result[::-1] for result in reversed_results], results)
    assert roomy.launches == 1 < cramped.launches == cramped.blocks == roomy.blocks


@pytest.mark.parametrize("matrix", [None, "log_gradient"])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("n", "batch"), [(4, 256), (14, 32), (34, 2)])
def test_a_launch_touches_little_more_than_its_buffers(matrix, dtype, n, batch):
    a = gaussian(batch, n, dtype).astype(dtype)
    results, counters = run(a, matrix)
    needed = a.nbytes + sum(result.nbytes for result in results)
    # A tile reads back the factors that it has just written.
    most = 1.1 * (needed + a.nbytes * (n > 4 and matrix is not None))
    assert needed <= counters.bytes_read + counters.bytes_written <= most


def test_the_routes_know_the_largest_order():
    with refused(f"past a GPU's limit of {MAX_GPU_ORDER}; use implementation='xla'"):
        run(np.zeros((1, MAX_GPU_ORDER + 2, MAX_GPU_ORDER + 2), np.float32))
