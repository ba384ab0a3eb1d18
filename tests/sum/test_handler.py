"""The FFI target called directly. It must answer a bad call with an error, never with a crash."""

import functools

import numpy as np
import pytest
import routes
from direct_calls import call_target, refused
from jax import ShapeDtypeStruct as Type

from .terms import assert_same, exact, total

F32 = np.float32
A = np.ones((2, 3, 4), F32)
RESULT = Type((2, 4), F32)
WORKSPACE = Type((64,), np.uint8)

_call = functools.partial(call_target, routes.SUM_TARGET)


def _axes(*axes):
    return np.array(axes, np.int64)


@pytest.mark.parametrize("size", [0, 25, 4096])
def test_any_workspace_will_do(size):
    a = exact((87_391, 3), F32)
    result, _ = _call([a], [Type((3,), F32), Type((size,), np.uint8)], axes=_axes(0))
    assert_same(result, total(a, 0))


def test_any_rank_will_do():
    a = exact((3, *[1] * 28, 4, 5), F32)
    result, _ = _call([a], [Type((*[1] * 28, 4), F32), WORKSPACE], axes=_axes(0, 30))
    assert_same(result, total(a, (0, 30)))


@pytest.mark.parametrize("dtype", ["int4", "float32"])
def test_the_workspace_holds_bytes(dtype):
    """XLA packs two int4 into a byte, and its header counts a byte for each."""
    with refused("workspace must be uint8"):
        _call([A], [RESULT, Type((64,), dtype)], axes=_axes(1))


def test_result_in_place():
    with refused("result must not share memory with the operand"):
        _call([A], [A, WORKSPACE], aliases={0: 0}, axes=_axes())


def test_operand_as_workspace():
    a = np.ones(64, np.uint8)
    with refused("workspace must not share memory with the operand"):
        _call([a], [Type((), np.uint32), a], aliases={0: 1}, axes=_axes(0))


_BAD_CALLS = {
    "8-bit-float": (A.astype("float8_e5m2"), RESULT, (1,), "operand must hold"),
    "wider-result": (A, Type((2, 4), np.float64), (1,), "operand's type"),
    "real-result": (A.astype(np.complex64), RESULT, (1,), "operand's type"),
    "float-result": (A.astype(np.int32), RESULT, (1,), "operand's type"),
    "byte-result": (A.astype(np.int8), Type((2, 4), np.int8), (1,), "32 or 64 bits"),
    "narrower-result": (A.astype(np.int64), Type((2, 4), np.int32), (1,), "no fewer"),
    "empty": (A[:, :0], RESULT, (1,), "not be empty"),
    "empty-and-huge": (np.empty((0, 2**25, 2**25), F32), RESULT, (0, 2), "not be empty"),
    "negative-axis": (A, RESULT, (-2,), "below the rank"),
    "axis-too-large": (A, RESULT, (1, 3), "below the rank"),
    "repeated-axis": (A, RESULT, (1, 1), "must ascend"),
    "descending-axes": (A, Type((3,), F32), (2, 0), "must ascend"),
    "alternating": (np.ones((2,) * 5, F32), Type((2, 2), F32), (0, 2, 4), "alternate"),
    "short-result": (A, Type((2, 3), F32), (1,), "operand's shape"),
    "flat-result": (A, Type((8,), F32), (1,), "operand's shape"),
}


@pytest.mark.parametrize(
    ("a", "result", "axes", "message"), _BAD_CALLS.values(), ids=list(_BAD_CALLS)
)
def test_bad_call(a, result, axes, message):
    with refused(message):
        _call([a], [result, WORKSPACE], axes=_axes(*axes))


@pytest.mark.parametrize(
    ("operands", "results", "attributes"),
    [
        ([A, A], [RESULT, WORKSPACE], {"axes": _axes(1)}),
        ([A], [RESULT], {"axes": _axes(1)}),
        ([A], [RESULT, WORKSPACE], {}),
        ([A], [RESULT, WORKSPACE], {"axes": np.array([1], np.int32)}),
    ],
    ids=["two-operands", "no-workspace", "no-attribute", "narrow-attribute"],
)
def test_bad_signature(operands, results, attributes):
    with refused("Wrong|decode"):
        _call(operands, results, **attributes)
