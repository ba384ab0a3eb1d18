"""The FFI target called directly. It must answer a bad call with an error, never with a crash."""

import functools

import numpy as np
import pytest
import routes
from direct_calls import call_target, refused
from jax import ShapeDtypeStruct as Type

F32, F64, C64 = np.float32, np.float64, np.complex64
MATRICES = np.tile(np.array([[2, 1], [0, 4]], F32), (3, 1, 1))
SCALARS = Type((3,), F32)

_call = functools.partial(call_target, routes.TARGET)


def test_results_come_in_the_order_named():
    results = [Type(MATRICES.shape, F32), SCALARS, SCALARS]
    inverse_t, det, sign = _call([MATRICES], results, outputs="inverse_t,det,sign")
    np.testing.assert_array_equal(inverse_t, np.linalg.inv(MATRICES).mT)
    np.testing.assert_array_equal(det, 8)
    np.testing.assert_array_equal(sign, 1)


def test_a_gpu_needs_a_workspace_for_cofactors():
    def cofactors(size):
        results = [MATRICES, Type((size,), np.uint8)]
        return _call([MATRICES], results, outputs="cofactors,workspace")[0]

    np.testing.assert_array_equal(cofactors(72), np.tile([[4, 0], [-1, 2]], (3, 1, 1)))
    if routes.backend().is_gpu:
        with refused("a workspace of 72 bytes"):
            cofactors(71)


@pytest.mark.parametrize("batch", [(0,), (0, 2**25, 2**25)])
def test_empty_batch(batch):
    (det,) = _call([np.empty((*batch, 2, 2), F32)], [Type(batch, F32)], outputs="det")
    assert det.shape == batch


def test_inverse_in_place():
    with refused("inverse must not share memory with the operand"):
        _call([MATRICES], [MATRICES], aliases={0: 0}, outputs="inverse")


_BAD_CALLS = {
    "integers": (MATRICES.astype(np.int32), [SCALARS], "det", "must be float32"),
    "half": (MATRICES.astype(np.float16), [SCALARS], "det", "must be float32"),
    "scalar": (F32(1), [SCALARS], "det", "must have shape"),
    "vector": (np.ones(3, F32), [SCALARS], "det", "must have shape"),
    "oblong": (np.ones((3, 2, 4), F32), [SCALARS], "det", "must have shape"),
    "order-zero": (np.ones((3, 0, 0), F32), [SCALARS], "det", "n from 1"),
    "largest-order": (np.ones((0, 2**15, 2**15), F32), [SCALARS], "det", "operand's shape"),
    "order-too-large": (np.ones((0, 2**15 + 1, 2**15 + 1), F32), [SCALARS], "det", "n from 1"),
    "unknown-name": (MATRICES, [SCALARS], "trace", "unknown or repeated"),
    "no-name": (MATRICES, [SCALARS], "", "unknown or repeated"),
    "repeated-name": (MATRICES, [SCALARS] * 2, "det,det", "unknown or repeated"),
    "two-inverses": (MATRICES, [Type((3, 2, 2), F32)] * 2, "inverse,inverse_t", "repeated"),
    "too-few-names": (MATRICES, [SCALARS] * 2, "det", "each result once"),
    "too-many-names": (MATRICES, [SCALARS], "det,sign", "each result once"),
    "short-result": (MATRICES, [Type((2,), F32)], "det", "operand's shape"),
    "short-inverse": (MATRICES, [SCALARS], "inverse", "operand's shape"),
    "workspace-of-floats": (MATRICES, [SCALARS] * 2, "det,workspace", "must be uint8"),
    "other-type": (MATRICES, [Type((3,), F64)], "det", "operand's type"),
    "complex-logarithm": (MATRICES.astype(C64), [Type((3,), C64)], "logabsdet", "real type"),
}


@pytest.mark.parametrize(
    ("a", "results", "outputs", "message"), _BAD_CALLS.values(), ids=list(_BAD_CALLS)
)
def test_bad_call(a, results, outputs, message):
    with refused(message):
        _call([a], results, outputs=outputs)


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("shape", "dtype", "result", "message"),
    [
        ((1, 2, 2, 5), np.int32, Type((1, 5), np.int32), "must be float32"),
        ((2, 2, 5), F32, Type((5,), F32), "must have shape"),
        ((1, 2, 3, 5), F32, Type((1, 5), F32), "must have shape"),
        ((1, 4, 4, 5), F32, Type((1, 5), F32), "n = 2 or 3"),
        ((1, 2, 2, 5), F32, Type((1, 4), F32), "the result must"),
        ((1, 2, 2, 5), F32, Type((1, 5), F64), "the result must"),
    ],
)
def test_bad_call_for_interleaved_matrices(shape, dtype, result, message):
    if routes.backend().is_gpu:
        pytest.skip("only a CPU reads interleaved matrices")
    with refused(message):
        call_target("jax_rocm_ext_interleaved_det_v1", [np.ones(shape, dtype)], [result])


@pytest.mark.parametrize(
    ("operands", "attributes"),
    [([MATRICES] * 2, {"outputs": "det"}), ([MATRICES], {}), ([MATRICES], {"outputs": 1})],
    ids=["two-operands", "no-attribute", "numeric-attribute"],
)
def test_bad_signature(operands, attributes):
    with refused("Wrong|decode"):
        _call(operands, [SCALARS], **attributes)
