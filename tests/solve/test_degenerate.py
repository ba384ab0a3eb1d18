"""Singular, indefinite and non-finite problems give what stock gives, and disturb no other."""

import functools

import numpy as np
import pytest

from .operands import assert_close
from .results import Problems, on_shapes, results_of, results_of_stock

pytestmark = pytest.mark.unoptimised

# Stock's programs are the slowest to compile, so it is asked at an order of each kernel.
_BESIDE_STOCK = [("float32", 3), ("float32", 33), ("float64", 5), ("complex128", 9)]
_FACTORS_OF_DEFINITE = "cholesky", "cho_factor lower", "cho_factor upper"


def _set(place, value):
    """In a matrix and in its mirror image."""

    def spoil(a):
        n = len(a)
        a[place(n)] = a.T[place(n)] = value

    return spoil


_SINGULAR = [
    _set(lambda n: np.s_[:, :], 0),
    _set(lambda n: np.s_[0, :], 0),
    _set(lambda n: np.s_[n // 2, :], 0),
    _set(lambda n: np.s_[-1, :], 0),
]
_INDEFINITE = [_set(lambda n: (0, 0), -3), _set(lambda n: (-1, -1), -3)]
_NOT_A_NUMBER = [_set(lambda n: (0, 0), np.nan), _set(lambda n: (-1, n // 2), np.nan)]
_INFINITE = [
    _set(lambda n: (0, 0), np.inf),
    _set(lambda n: (-1, -1), -np.inf),
    _set(lambda n: (-1, 0), np.inf),
]
_ALL = [*_SINGULAR, *_INDEFINITE, *_NOT_A_NUMBER, *_INFINITE]


def _spoilt(dtype, n):
    """Every second problem is, the last one by its right-hand sides."""
    problems = Problems.regular(dtype, n, 2 * len(_ALL) + 3)
    for index, spoil in enumerate(_ALL):
        for matrices in problems[:3]:
            spoil(matrices[2 * index + 1])
    problems.sides[-2, 0, :2] = np.nan, np.inf
    return problems


def _of(kinds, results):
    indices = [2 * _ALL.index(spoil) + 1 for spoil in kinds]
    return {name: x[indices] for name, x in results.items()}


@on_shapes
def test_neighbours_keep_their_bits(route, dtype, n):
    problems = _spoilt(dtype, n)
    clean = results_of(route, Problems.regular(dtype, n, len(problems.general)))
    for name, x in results_of(route, problems).items():
        assert x[::2].tobytes() == clean[name][::2].tobytes(), name
        if "solve" in name and x.shape[-1] == 3:
            assert x[-2, :, 2].tobytes() == clean[name][-2, :, 2].tobytes(), name


@on_shapes
def test_a_failure_is_never_hidden(route, dtype, n):
    results = results_of(route, _spoilt(dtype, n))
    assert ((results["pivots"] >= np.arange(n)) & (results["pivots"] < n)).all()
    for name in ("solve", "solve one", "lu_solve", "lu_solve adjoint"):
        assert not np.isfinite(_of(_SINGULAR + _NOT_A_NUMBER, results)[name]).all(-2).any(), name
    for name in _FACTORS_OF_DEFINITE:
        factors = _of(_SINGULAR + _INDEFINITE + _NOT_A_NUMBER, results)[name]
        factors = factors.mT if name.endswith("upper") else factors
        is_nan = np.isnan(factors[:, np.tri(n, dtype=bool)])
        assert (is_nan if route.implementation == "native" else is_nan.any(-1)).all(), name
        assert not np.triu(factors, 1).any(), name


@functools.cache
def _of_stock(dtype, n):
    return results_of_stock(_spoilt(dtype, n))


def _finite_part(results):
    return {name: (np.isfinite(x), np.where(np.isfinite(x), x, 0)) for name, x in results.items()}


@pytest.mark.only_routes.with_args(
    lambda route, dtype, n: route.implementation == "native" or n == 3
)
@pytest.mark.parametrize(("dtype", "n"), _BESIDE_STOCK)
def test_results_are_stocks(route, dtype, n):
    ours, stock = results_of(route, _spoilt(dtype, n)), _of_stock(dtype, n)
    finite = _SINGULAR + _INDEFINITE
    assert_close(_finite_part(_of(finite, ours)), _finite_part(_of(finite, stock)))
    # How far a NaN or an infinity spreads differs even between builds of LAPACK.
    for name, x in _of(_NOT_A_NUMBER + _INFINITE, ours).items():
        right = _of(_NOT_A_NUMBER + _INFINITE, stock)[name]
        if name != "pivots":
            is_finite = np.isfinite(right).all((-2, -1))
            np.testing.assert_array_equal(np.isfinite(x).all((-2, -1)), is_finite, name)
            assert_close({name: x[is_finite]}, {name: right[is_finite]})
