"""What only hardware can show."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from det import matrices
from det.matrices import generator
from det.results import Scaled, results_of_one_call

import jax_rocm_ext as jrx

_PERIOD = 7


def test_batches_past_2_to_the_31_elements():
    """One test for all kernels, so that parallel workers never hold 17 GiB each."""
    for n in (2, 3, 16, 40):
        case = Scaled(matrices.well_conditioned(generator(n), "float32", n, _PERIOD), "float32")
        period = results_of_one_call(case.matrices, "native")
        case.check(period)
        expected = (period.sign[1], period.logabsdet[1], period.inverse[1])
        repeats = 2**31 // case.matrices.size + 1000

        @jax.jit
        def all_repeat(a, expected, repeats=repeats):
            batch = jnp.broadcast_to(a, (repeats, *a.shape))
            results = jrx.slogdet_and_inv(batch, implementation="native")
            return [(abs(x - y) < 1e-4).all() for x, y in zip(results, expected, strict=True)]

        with routes.proof_of("native"):
            assert all(all_repeat(case.matrices, expected)), n


@pytest.mark.parametrize("n", [3, 16, 40, 130])
def test_command_buffer_captures_and_replays_the_kernel(n):
    def function(a):
        return jrx.inv(2 * jrx.inv(a, implementation="native"), implementation="native")

    options = {
        "xla_gpu_enable_command_buffer": "FUSION,CUSTOM_CALL",
        "xla_gpu_graph_min_graph_size": 1,
    }
    captured = jax.jit(function, compiler_options=options)
    rng = generator(n)
    runs = 20
    with routes.kernels_called() as calls:
        for _ in range(runs):
            a = matrices.well_conditioned(rng, "float64", n, count=65)
            np.testing.assert_allclose(captured(a), a / 2, atol=32 * n * np.finfo(a.dtype).eps)
    # A replay does not enter the handler.
    assert 0 < calls.total() < 2 * runs
