"""The Pfaffians under folx and lrux, and the manual's way of switching lrux over."""

import os
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fresh_python import output_of

import jax_rocm_ext as jrx

from .programs import MARKS, run

pytestmark = [*MARKS, pytest.mark.no_kernel]

PAGE = Path(__file__).parents[2] / "docs/quantum-monte-carlo.md"


@pytest.mark.parametrize(("dtype", "sparsity"), [("float64", 0), ("complex128", 6)])
def test_folx_laplacian_of_pfaffians(dtype, sparsity, library, caplog):
    folx = library("folx")
    x, w = (np.random.default_rng(0).standard_normal(shape) for shape in (4, (4, 4)))
    w = w + 1j * w**2 if dtype == "complex128" else w

    def amplitudes(pf, slogpf, x):
        a = w * jnp.sin(x[:, None] + 2 * x)
        sign, log = slogpf(a)
        return jnp.stack([pf(a), sign * log])

    def expanded(a):
        a = (a - a.T) / 2
        return a[0, 1] * a[2, 3] - a[0, 2] * a[1, 3] + a[0, 3] * a[1, 2]

    def signed_log(a):
        return expanded(a) / abs(expanded(a)), jnp.log(abs(expanded(a)))

    ours = folx.forward_laplacian(lambda x: amplitudes(jrx.pf, jrx.slogpf, x), sparsity)
    result, kernels = run(ours, x)
    hessian = jax.jit(jax.jacfwd(jax.jacfwd(lambda x: amplitudes(expanded, signed_log, x))))(x)
    np.testing.assert_allclose(result.laplacian, np.trace(hessian, axis1=1, axis2=2))
    assert kernels == {"pf"}
    assert not caplog.records


@pytest.mark.usefixtures("library")
def test_lrux_as_the_manual_switches_it():
    page = PAGE.read_text(encoding="utf-8")
    (switch,) = re.findall(r"<!-- needs lrux -->\n```python\n(.*?)```", page, re.DOTALL)
    code = """
import jax, lrux, numpy as np, routes
from pfaffian.oracles import by_pfapack, gaussian

jax.config.update("jax_enable_x64", True)
a, u = gaussian(1, 8, "float64")[0], np.random.default_rng(0).standard_normal((8, 4))
updated = a - u @ np.asarray(lrux.skew_eye(2, a.dtype)) @ u.T
with routes.kernels_called() as calls:
    ratio, inverse = jax.device_get(lrux.pf_lru(np.linalg.inv(a), u, return_update=True))
before, after = by_pfapack([a, updated])
np.testing.assert_allclose(ratio, after / before)
np.testing.assert_allclose(inverse, np.linalg.inv(updated), atol=1e-9)
print(*calls)
"""
    assert "pf_registers" in output_of(switch + code, PYTHONPATH=os.pathsep.join(sys.path))
