"""The benchmark of whole programs switches only our turns on, and notices a wrong result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

from benchmarks.programs import Program, timing
from jax_rocm_ext._core.harness.rows import WrongResultError

pytestmark = pytest.mark.no_kernel

MATRICES = np.random.default_rng(0).standard_normal((40, 5, 5))


def test_only_our_turns_run_a_kernel():
    function, served = jax.jit(jnp.linalg.slogdet), []

    def step():
        with routes.kernels_called() as calls:
            results = jax.block_until_ready(function(MATRICES))
        served.append(bool(calls))
        return results

    seconds = timing.measure(Program(step, {"NumPy": lambda: np.linalg.slogdet(MATRICES)}), 1)
    assert list(seconds) == ["ours", "stock", "NumPy"]
    assert served == [True] * 3 + [False] * 3


def test_a_rival_that_disagrees():
    with pytest.raises(WrongResultError, match="differs from other's"):
        timing.measure(Program(lambda: MATRICES, {"other": lambda: 1.01 * MATRICES}), 1)
