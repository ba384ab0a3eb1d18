"""Which sums the built GPU modules take by default."""

import jax
import numpy as np
import pytest
import routes
from toolchain import built_module

import jax_rocm_ext as jrx


@pytest.mark.parametrize("platform", ["rocm", "cuda"])
@pytest.mark.parametrize(("asked", "kernel"), [(None, False), ("native", True)], ids=str)
def test_a_sum_that_nobody_has_timed_stays_with_xla(platform, asked, kernel):
    built_module(platform)
    function = jax.jit(lambda a: jrx.sum(a, 1, implementation=asked))
    traced = function.trace(jax.ShapeDtypeStruct((64, 87381, 5), np.float32))
    assert (routes.SUM_TARGET in traced.lower(lowering_platforms=(platform,)).as_text()) == kernel
