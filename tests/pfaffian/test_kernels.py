"""Which kernel serves a call, and the target called directly."""

import functools

import numpy as np
import pytest
import routes
from direct_calls import call_target, refused
from jax import ShapeDtypeStruct as Type

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.pfaffian.primitive import TARGET

from .oracles import gaussian
from .results import check

on_a_cpu = pytest.mark.skipif("routes.backend().is_gpu", reason="of the CPU's kernels")

MATRICES = np.tile(np.array([[0, 3], [1, 0]], np.float32), (3, 1, 1))
SCALARS = Type((3,), np.float32)

_call = functools.partial(call_target, TARGET, skew_symmetrize=True)


@on_a_cpu
@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("batch", "n", "kernel"),
    [(1, 4, "pf_registers"), (37, 20, "pf_lanes"), (1, 20, "pf_blocked"), (37, 66, "pf_blocked")],
)
def test_kernel_by_shape(batch, n, kernel):
    with routes.kernels_called() as calls:
        jrx.slogpf(gaussian(batch, n, "float64")).sign.block_until_ready()
    assert calls == {kernel: 1}


@pytest.mark.only_routes(lambda route, dtype, n: route.alone)
@pytest.mark.parametrize(("dtype", "n"), [("float64", 298)])
def test_deep_panels(route, dtype, n):
    check(route, gaussian(1, n, dtype), dtype)


@on_a_cpu
@pytest.mark.no_kernel
def test_threads_share_a_large_matrix():
    a = gaussian(1, 1030, "float64")[0]
    with routes.proof_of("native"):
        _, logabspf, inverse = map(np.asarray, jrx.slogpf_and_inv(a))
    np.testing.assert_allclose(2 * logabspf, np.linalg.slogdet(a).logabsdet, atol=1e-9)
    np.testing.assert_allclose(a @ inverse, np.eye(len(a)), atol=1e-9)


def test_results_come_in_the_order_named():
    gradient, pf = _call([MATRICES], [MATRICES, SCALARS], outputs="log_gradient,pf")
    np.testing.assert_array_equal(gradient, np.tile([[0, 0.5], [-0.5, 0]], (3, 1, 1)))
    np.testing.assert_array_equal(pf, 1)


@pytest.mark.parametrize(
    ("operand", "outputs", "message"),
    [
        (np.ones((3, 3, 3), np.float32), "pf", "order must be even"),
        (MATRICES, "det", "use sign, logabspf, pf"),
        (MATRICES, "cofactors", "must have the operand's shape"),
        (MATRICES.astype(np.int32), "pf", "must be float32"),
    ],
    ids=["odd", "name", "shape", "type"],
)
def test_bad_call(operand, outputs, message):
    with refused(message):
        _call([operand], [SCALARS], outputs=outputs)
