"""Any outputs of the primitive go together and keep their own derivatives, or are refused."""

import itertools

import jax
import numpy as np
import pytest

from jax_rocm_ext._ops.det import api

from . import matrices

pytestmark = pytest.mark.unoptimised

SCALARS, MATRICES = ("sign", "logabsdet", "det"), ("inverse", "inverse_t", "cofactors")


def _by_numpy(a):
    det, inverse = np.linalg.det(a), np.linalg.inv(a)
    values = det / abs(det), np.log(abs(det)), det, inverse, inverse.T, det * inverse.T
    return dict(zip(SCALARS + MATRICES, values, strict=True))


@pytest.mark.parametrize(
    "outputs",
    [
        *itertools.permutations(SCALARS[1:]),
        ("det", "inverse_t"),
        ("sign", "cofactors", "logabsdet"),
        (*SCALARS, "inverse"),
    ],
    ids="+".join,
)
@pytest.mark.parametrize("n", [2, 4])
def test_each_output_has_its_own_tangent(outputs, n, implementation):
    a, da = matrices.well_conditioned(matrices.generator(), "complex128", n, 2)
    values, tangents = jax.jvp(lambda a: api.factor(a, outputs, "lu", implementation), (a,), (da,))
    step = 1e-6
    here, ahead, behind = (_by_numpy(a + t * da) for t in (0, step, -step))
    for name, value, tangent in zip(outputs, values, tangents, strict=True):
        np.testing.assert_allclose(value, here[name], rtol=1e-12)
        np.testing.assert_allclose(tangent, (ahead[name] - behind[name]) / (2 * step), rtol=1e-6)


@pytest.mark.parametrize("outputs", [(), ("det", "det"), ("trace",), ("inverse", "cofactors")])
def test_other_outputs_are_refused(outputs):
    with pytest.raises(ValueError, match="outputs must be"):
        api.factor(np.eye(3), outputs)
