"""The FFI target called directly. It must answer a bad call with an error, never with a crash."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from direct_calls import call_target, refused
from jax import ShapeDtypeStruct as Type

from jax_rocm_ext._ops.conv import native
from jax_rocm_ext._transforms.explain.api import survey_of

from . import oracle
from .checks import TARGET, assert_same, exact, operands
from .layers import Layer

pytestmark = pytest.mark.unoptimised

F32 = np.float32
LAYER = Layer((150,), (3,), (2,), groups=2, padding=((2, 2),))
X, W, Y = operands(LAYER, F32)
WORKSPACE = Type((64,), np.uint8)


def _numbers(*values):
    return np.array(values, np.int64)


ATTRIBUTES = {
    "result": "fine",
    "strides": _numbers(2),
    "dilations": _numbers(1),
    "padding": _numbers(0),
    "groups": np.int64(2),
    "flipped": True,
    "coarse_channels_first": False,
    "fine_channels_first": False,
    "coarse_axis": np.int64(1),
    "fine_axis": np.int64(2),
}


def _call(arrays, results, attributes):
    return call_target(TARGET, arrays, results, **attributes)[0]


def test_each_role():
    calls = (("fine", [X, W], Y), ("coarse", [Y, W], X), ("weights", [X, Y], W))
    expected = oracle.result_and_gradients(LAYER, X, W, Y)
    for (role, arrays, result), right in zip(calls, expected, strict=True):
        found = _call(arrays, [result, WORKSPACE], ATTRIBUTES | {"result": role})
        assert_same(found, right.astype(F32), role)


@pytest.mark.parametrize("attributes", [{}, {"allows_tf32": False}], ids=["left-out", "false"])
def test_float32_keeps_its_bits_unless_tf32_is_allowed(attributes):
    layer = LAYER.but(size=(5,), inputs=16, outputs=16)
    x, w, y = operands(layer, F32)
    x *= F32(1 + 2**-12)
    found = _call([x, w], [y, WORKSPACE], ATTRIBUTES | attributes)
    assert_same(found, oracle.result(layer, x, w).astype(F32))


@pytest.mark.parametrize(
    ("platform", "dtype", "precision", "default", "allowed"),
    [
        ("cuda", F32, None, None, True),
        ("cuda", F32, "high", "highest", True),
        ("cuda", F32, None, "tensorfloat32", True),
        ("cuda", F32, "TF32_TF32_F32", None, True),
        ("cuda", F32, None, "highest", False),
        ("cuda", F32, ("default", "highest"), None, False),
        ("cuda", F32, "TF32_TF32_F32_X3", None, False),
        ("cuda", F32, None, "F32_F32_F32", False),
        ("cuda", np.float16, None, None, False),
        ("rocm", F32, None, None, False),
        ("cpu", F32, None, None, False),
    ],
)
def test_which_calls_allow_tf32(platform, dtype, precision, default, allowed, monkeypatch):
    with jax.default_matmul_precision(default):
        layer = functools.partial(LAYER, precision=precision)
        verdict = survey_of(layer, (X, W), {}, "cpu").entries[0].verdicts[0]
        call = dataclasses.replace(verdict.call, platform=platform, operand_dtype=np.dtype(dtype))
        monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
        assert native.allows_tf32(call) == allowed
        monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
        assert not native.allows_tf32(call)


@pytest.mark.parametrize("size", [0, 25, 2 * W.nbytes + 1, 2**16])
def test_any_workspace_will_do(size):
    found = _call([X, Y], [W, Type((size,), np.uint8)], ATTRIBUTES | {"result": "weights"})
    assert_same(found, oracle.kernel_gradient(LAYER, X, Y).astype(F32))


@pytest.mark.parametrize("length", [1, 77, 400])
def test_any_length_of_the_fine_array_will_do(length):
    layer = LAYER.but(padding=((2, length - 299),))
    y = operands(layer, F32)[2]
    assert_same(_call([X, W], [y, WORKSPACE], ATTRIBUTES), oracle.result(layer, X, W).astype(F32))
    found = _call([y, W], [X, WORKSPACE], ATTRIBUTES | {"result": "coarse"})
    assert_same(found, oracle.input_gradient(layer, W, y).astype(F32))


@pytest.mark.parametrize("padding", [-(2**59), 2**59])
def test_the_largest_attributes_overflow_nothing(padding):
    """No tap lands on the fine array."""
    limits = {"strides": 2**59 // 150, "dilations": 2**59 // 3, "padding": padding}
    attributes = ATTRIBUTES | {name: _numbers(value) for name, value in limits.items()}
    for role, arrays, result in (
        ("fine", [X, W], Y),
        ("coarse", [Y, W], X),
        ("weights", [X, Y], W),
    ):
        found = _call(arrays, [result, WORKSPACE], attributes | {"result": role})
        assert_same(found, np.zeros_like(result))


@pytest.mark.parametrize("step", [2**31 - 1, 2**32, 2**59 // 3])
def test_huge_steps_that_cancel(step):
    """Only element i and tap 2 - i meet, and all three pairs on the one fine element."""
    x, w, y = (
        exact(shape, F32, seed) for seed, shape in enumerate([(2, 3, 4), (3, 4, 5), (2, 1, 5)])
    )
    steps = {"strides": _numbers(step), "dilations": _numbers(step), "padding": _numbers(2 * step)}
    attributes = ATTRIBUTES | steps | {"groups": np.int64(1)}  # `flipped` stores that tap at i
    for role, arrays, formula in (
        ("fine", [x, w], "nic,icf->nf"),
        ("coarse", [y, w], "nof,icf->nic"),
        ("weights", [x, y], "nic,nof->icf"),
    ):
        right = np.einsum(formula, *arrays)
        right = right[:, None] if role == "fine" else right
        assert_same(_call(arrays, [right, WORKSPACE], attributes | {"result": role}), right, role)


def test_one_array_as_both_operands():
    x = exact((1, 9, 2), F32)
    attributes = ATTRIBUTES | {"result": "weights", "strides": _numbers(1), "groups": np.int64(1)}
    right = np.einsum("nic,nif->cf", x, x)[None]
    assert_same(_call([jnp.asarray(x)] * 2, [right, WORKSPACE], attributes), right)


def test_result_in_place():
    with refused("result must not share memory with the first operand"):
        _call([X, np.ones((3, 3, 6), F32)], [X, WORKSPACE], ATTRIBUTES | {"aliases": {0: 0}})


def test_the_workspace_holds_bytes():
    with refused("workspace must be uint8"):
        _call([X, W], [Y, Type((64,), "int4")], ATTRIBUTES)


def _every(change):
    return dict(zip("xwy", map(change, (X, W, Y)), strict=True))


_FOUR = _numbers(1, 1, 1, 1)
_BAD_CALLS = {
    "role": ({"result": "input"}, "result must be"),
    "integers": (_every(lambda a: a.astype(np.int32)), "must both be"),
    "complex": (_every(lambda a: a.astype(np.complex64)), "must both be"),
    "mixed-operands": ({"w": W.astype(np.float16)}, "must both be"),
    "wider-result": ({"y": Y.astype(np.float64)}, "operands' type"),
    "narrower-result": ({"y": Y.astype(np.float16)}, "operands' type"),
    "from-float64": ({"x": X.astype(float), "w": W.astype(float)}, "operands' type"),
    "no-strides": (dict.fromkeys(("strides", "dilations", "padding"), _numbers()), "1 to 3"),
    "four-strides": (dict.fromkeys(("strides", "dilations", "padding"), _FOUR), "1 to 3"),
    "more-dilations": ({"dilations": _numbers(1, 1)}, "all as many"),
    "less-padding": ({"padding": _numbers()}, "all as many"),
    "matrices": (_every(lambda a: a[0]), "one rank"),
    "scalar": ({"x": X[0, 0, 0]}, "one rank"),
    "unlike-ranks": ({"w": W[None]}, "one rank"),
    "leading-axes": (_every(lambda a: a[None]) | {"w": np.stack([W, W])}, "same leading axes"),
    "empty": ({"x": X[:, :0]}, "may be empty"),
    "empty-and-huge": ({"x": np.empty((0, 2**25, 2**25), F32)}, "may be empty"),
    "batches": ({"y": Y[:1]}, "batches must be equal"),
    "no-groups": ({"groups": np.int64(0)}, "groups must divide"),
    "negative-groups": ({"groups": np.int64(-2)}, "groups must divide"),
    "too-many-groups": ({"groups": np.int64(2**62)}, "groups must divide"),
    "groups-of-one-array": ({"groups": np.int64(3)}, "groups must divide"),
    "channels-first": ({"coarse_channels_first": True}, "weights must have"),
    "few-weights": ({"w": W[:, :, :2]}, "weights must have"),
    "one-axis-twice": ({"coarse_axis": np.int64(2)}, "coarse_axis and fine_axis"),
    "negative-axis": ({"coarse_axis": np.int64(-1)}, "coarse_axis and fine_axis"),
    "axis-too-large": ({"fine_axis": np.int64(3)}, "coarse_axis and fine_axis"),
    "zero-stride": ({"strides": _numbers(0)}, "must be positive"),
    "negative-dilation": ({"dilations": _numbers(-1)}, "must be positive"),
    "huge-stride": ({"strides": _numbers(2**59 // 150 + 1)}, r"within 2\^59"),
    "huge-dilation": ({"dilations": _numbers(2**63 - 1)}, r"within 2\^59"),
    "huge-padding": ({"padding": _numbers(-(2**63))}, r"within 2\^59"),
}


@pytest.mark.parametrize(("changes", "message"), _BAD_CALLS.values(), ids=list(_BAD_CALLS))
def test_bad_call(changes, message):
    attributes = {"x": X, "w": W, "y": Y} | ATTRIBUTES | changes
    x, w, y = map(attributes.pop, "xwy")
    with refused(message):
        _call([x, w], [y, WORKSPACE], attributes)


@pytest.mark.parametrize(
    ("arrays", "results", "attributes"),
    [
        ([X], [Y, WORKSPACE], ATTRIBUTES),
        ([X, W], [Y], ATTRIBUTES),
        ([X, W], [Y, WORKSPACE], {"result": "fine"}),
        ([X, W], [Y, WORKSPACE], ATTRIBUTES | {"strides": np.array([2], np.int32)}),
        ([X, W], [Y, WORKSPACE], ATTRIBUTES | {"allows_tf32": np.int64(1)}),
        ([X, W], [Y, WORKSPACE], ATTRIBUTES | {"allows_tf16": True}),
    ],
    ids=[
        "one-operand",
        "no-workspace",
        "missing-attributes",
        "narrow-attribute",
        "optional-attribute",
        "unknown-attribute",
    ],
)
def test_bad_signature(arrays, results, attributes):
    with refused("Wrong|decode"):
        _call(arrays, results, attributes)
