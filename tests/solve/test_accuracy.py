"""Residuals and pivots, against LAPACK's in the same type."""

import functools
import itertools

import jax
import numpy as np
import pytest
from det import matrices
from det.matrices import generator

import jax_rocm_ext as jrx

from .libraries import LAPACK, adjoint
from .operands import assert_close
from .results import TRIANGLES, Problems, on_shapes, results_of, results_of_lapack

pytestmark = pytest.mark.unoptimised

_DEFINITE = matrices.kernel, matrices.hilbert, matrices.normal_equations


def _family_size(n):
    """Enough that the worst residual of a family is no matter of luck."""
    return 19 if n <= 4 else 6 if n <= 16 else 2


def _extended(x):
    return x.astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble)


def _norm(x):
    return np.linalg.norm(x, axis=(-2, -1))


def _exchanged(a, pivots):
    a, each = a.copy(), np.arange(len(a))
    for row, other in enumerate(pivots.T):
        a[each, row], a[each, other] = a[each, other], a[each, row]
    return a


def _residuals(problems, results):
    """The backward error of each result, by its name."""
    a, h, _, b = map(_extended, problems)
    identity = np.eye(a.shape[-1])

    def of_factors(left, right, matrix):
        return _norm(_extended(left) @ _extended(right) - matrix) / _norm(matrix)

    def of_solutions(name, matrix):
        x = _extended(results[name])
        return _norm(matrix @ x - b[..., : x.shape[-1]]) / (_norm(matrix) * _norm(x))

    systems = dict.fromkeys(("solve", "solve one", "lu_solve"), a)
    systems |= {"lu_solve adjoint": adjoint(a), "cho_solve lower": h, "cho_solve upper": h}
    for trans, lower, unit in TRIANGLES:
        t = _extended(np.nan_to_num(problems.triangle(lower, unit))) + unit * identity
        systems[f"solve_triangular {trans, lower, unit}"] = (t, t.mT, adjoint(t))[trans]

    lu, upper = results["lu"], results["cho_factor upper"]
    return {
        "lu": of_factors(np.tril(lu, -1) + identity, np.triu(lu), _exchanged(a, results["pivots"])),
        "cho_factor upper": of_factors(adjoint(upper), upper, h),
        **{
            name: of_factors(results[name], adjoint(results[name]), h)
            for name in ("cholesky", "cho_factor lower")
        },
        **{name: of_solutions(name, matrix) for name, matrix in systems.items()},
    }


def _worst_of_each_family(problems, results):
    by_family = len(matrices.ILL_CONDITIONED), -1
    return {name: x.reshape(by_family).max(1) for name, x in _residuals(problems, results).items()}


@functools.cache
def _ill_conditioned(dtype, n):
    """Problems up to the edge of singularity, and LAPACK's residuals."""
    rng, families = generator(dtype, n), matrices.ILL_CONDITIONED

    def drawn(families):
        return np.concatenate([each(rng, dtype, n, _family_size(n)) for each in families])

    a = drawn(families).astype(dtype)
    h = drawn(itertools.islice(itertools.cycle(_DEFINITE), len(families)))
    b = matrices.gaussian(rng, dtype, len(a), n, 3).astype(dtype)
    problems = Problems(a, (h + adjoint(h)).astype(dtype), LAPACK.lu_factor(a)[0], b)
    return problems, _worst_of_each_family(problems, results_of_lapack(problems))


@on_shapes
def test_residuals_are_within_five_times_lapacks(route, dtype, n):
    problems, of_lapack = _ill_conditioned(dtype, n)
    for name, worst in _worst_of_each_family(problems, results_of(route, problems)).items():
        assert (worst <= 5 * of_lapack[name]).all(), (name, worst / of_lapack[name])


@functools.cache
def _regular(dtype, n):
    problems = Problems.regular(dtype, n, 5)
    return problems, results_of_lapack(problems)


@on_shapes
def test_every_result_is_lapacks_on_regular_matrices(route, dtype, n):
    problems, expected = _regular(dtype, n)
    assert_close(results_of(route, problems), expected)


def _unimodular(rng, dtype, n, count):
    """Rows of consecutive ones, shuffled and turned. Whatever the pivots, elimination meets only
    zeros and entries of size one: it is exact, and most of its choices are ties."""
    first, last = np.sort(rng.integers(0, n, (2, count, n, 1)), axis=0)
    runs = matrices.shuffled(rng, (first <= np.arange(n)) & (np.arange(n) <= last))
    units = [1, -1, 1j, -1j] if matrices.is_complex(dtype) else [1, -1]
    return (rng.choice(units, (count, n, 1)) * runs * rng.choice(units, (count, 1, n))).astype(
        dtype
    )


def _factors(route, a):
    count, n, _ = a.shape
    results = results_of(route, Problems.regular(a.dtype.name, n, count)._replace(general=a))
    return results["lu"], results["pivots"]


@on_shapes
def test_pivots_are_lapacks_in_ties_and_on_rows_of_any_scale(route, dtype, n):
    rng, count = generator(dtype, n), _family_size(n)
    tied = _unimodular(rng, dtype, n, count)
    scales = rng.integers(-3, 4, (count, n, 1))
    uneven = matrices.ldexp(matrices.gaussian(rng, dtype, count, n, n), scales).astype(dtype)
    a = np.concatenate([tied, uneven])
    (lu, pivots), expected = _factors(route, a), LAPACK.lu_factor(a)
    np.testing.assert_array_equal(pivots, expected[1])
    np.testing.assert_array_equal(lu[:count], expected[0][:count])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_common_component_cancels_before_the_other_terms_round(implementation, dtype):
    """Residuals cannot see this: summed in another order, the error is ten times as large."""
    n, rng = 64, generator(dtype)
    times = np.sort(rng.random((15, n)))
    covariance = 1 + np.minimum(times[:, :, None], times[:, None]) + 1e-3 * np.eye(n)
    factor = np.linalg.cholesky(covariance).astype(dtype)
    b = (1 + 1e-3 * rng.standard_normal((15, n, 8))).astype(dtype)
    exact = _extended(b)
    for i in range(n):
        exact[:, i] -= (factor[:, i, :i, None] * exact[:, :i]).sum(1)
        exact[:, i] /= factor[:, i, i, None]
    x = jrx.solve_triangular(factor, b, lower=True, implementation=implementation)
    stock = jax.scipy.linalg.solve_triangular(factor, b, lower=True)
    assert _norm(np.asarray(x) - exact).mean() <= 3 * _norm(np.asarray(stock) - exact).mean()
