"""The FFI targets called directly. A bad call must get an error, and never crash."""

import numpy as np
import pytest
from direct_calls import call_target, refused

from jax_rocm_ext._ops.solve import native

from .libraries import LAPACK
from .operands import assert_close, dominant, sides

pytestmark = pytest.mark.unoptimised

A, B = dominant(3, 2, 2, dtype="float32"), sides(3, 2, 4, dtype="float32")
PIVOTS = np.ones((3, 2), np.int32)

_SYSTEM = {"factors": "lower", "transposed": False, "conjugated": False, "by_rows": False}
# A good call of each target: its name, operands, results and attributes.
_GOOD = {
    "lu": (native.LU_TARGET, [A], [A, PIVOTS, PIVOTS], {}),
    "cholesky": (native.CHOLESKY_TARGET, [A], [A], {"reads": "both", "upper": False}),
    "solve": (native.SOLVE_TARGET, [A, B], [B], {}),
    "substitute": (native.SUBSTITUTE_TARGET, [A, B], [B], _SYSTEM),
}


def _call(task, operands=None, results=None, aliases=None, **attributes):
    target, good_operands, good_results, good_attributes = _GOOD[task]
    operands, results = operands or good_operands, results or good_results
    return call_target(target, operands, results, aliases, **good_attributes | attributes)


def test_the_calls_that_the_others_spoil_are_good():
    lu, pivots = LAPACK.lu_factor(A)
    assert_close(_call("lu"), [lu, pivots, np.tile(np.int32([0, 1]), (3, 1))])
    assert_close(_call("cholesky"), [LAPACK.cholesky(A)])
    assert_close(_call("solve"), [LAPACK.solve(A, B)])
    assert_close(_call("substitute"), [LAPACK.solve_triangular(A, B, lower=True)])


@pytest.mark.parametrize(("batch", "n"), [(19, 3), (19, 6), (1, 20)])
def test_a_pivot_out_of_range_exchanges_nothing(batch, n):
    lu, b = dominant(batch, n, n), sides(batch, n, 2)
    pivots = np.resize(np.int32([n, -1, 2**31 - 1, -(2**31), n - 1]), (batch, n))
    valid = np.where(pivots == n - 1, pivots, np.arange(n))
    found = _call("substitute", [lu, b, pivots], [b], factors="lu")
    assert_close(found, [LAPACK.lu_solve((lu, valid), b)])


@pytest.mark.parametrize(("batch", "count"), [((0, 2**25, 2**25), 4), ((3,), 0)])
def test_an_empty_call(batch, count):
    a, b = (np.ones((*batch, 2, columns), np.float32) for columns in (2, count))
    assert _call("solve", [a, b], [b])[0].shape == b.shape


def _ones(*shape):
    return np.ones(shape, np.float32)


_LIKE, _SIDES = "must have the shape and the type of", "right-hand sides must have shape"
_BAD_CALLS = {
    "integers": ("lu", {"operands": [A.astype(np.int32)]}, "must be float32"),
    "half": ("cholesky", {"operands": [A.astype(np.float16)]}, "must be float32"),
    "vector": ("solve", {"operands": [_ones(2), B]}, "must have shape"),
    "oblong": ("substitute", {"operands": [B, B]}, "must have shape"),
    "order-zero": ("lu", {"operands": [_ones(3, 0, 0)]}, "n from 1"),
    "order-too-large": ("cholesky", {"operands": [_ones(0, 2**15 + 1, 2**15 + 1)]}, "n from 1"),
    "short-factors": ("lu", {"results": [A[:2], PIVOTS, PIVOTS]}, f"factors {_LIKE}"),
    "short-pivots": ("lu", {"results": [A, PIVOTS[:2], PIVOTS]}, "pivots must be int32"),
    "narrow-permutation": ("lu", {"results": [A, PIVOTS, np.int8(PIVOTS)]}, "permutation must"),
    "wide-factors": ("cholesky", {"results": [np.float64(A)]}, f"factors {_LIKE}"),
    "unknown-triangle": ("cholesky", {"reads": "left"}, "lower, upper or both, got 'left'"),
    "numeric-triangle": ("cholesky", {"reads": 1}, "Wrong|decode"),
    "sides-of-lower-rank": ("solve", {"operands": [A, B[0]]}, _SIDES),
    "sides-of-another-batch": ("solve", {"operands": [A, B[:1]]}, _SIDES),
    "sides-of-another-type": ("solve", {"operands": [A, np.float64(B)]}, _SIDES),
    "sides-as-rows": ("solve", {"operands": [A, B.mT]}, _SIDES),
    "sides-as-columns": ("substitute", {"by_rows": True}, r"\[\.\.\., count, n\]"),
    "short-solutions": ("solve", {"results": [A]}, f"solutions {_LIKE}"),
    "unknown-factors": ("substitute", {"factors": "qr"}, "got 'qr'"),
    "no-pivots": ("substitute", {"factors": "lu"}, "pass the pivots"),
    "needless-pivots": ("substitute", {"operands": [A, B, PIVOTS]}, "pass the pivots"),
    "too-few-pivots": (
        "substitute",
        {"operands": [A, B, PIVOTS[:, :1]], "factors": "lu"},
        "pivots must be int32",
    ),
    "factors-in-place": ("cholesky", {"aliases": {0: 0}}, "must not share memory"),
    "solutions-in-place": ("substitute", {"aliases": {1: 0}}, "must not share memory"),
}


@pytest.mark.parametrize(("task", "changes", "message"), _BAD_CALLS.values(), ids=list(_BAD_CALLS))
def test_bad_call(task, changes, message):
    with refused(message):
        _call(task, **changes)
