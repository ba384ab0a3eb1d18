"""Runs every function on a batch of problems, in programs that all tests of a shape share."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest
import routes

from .libraries import LAPACK, STOCK, ours
from .operands import definite, dominant, general, sides

MAX_GPU_ORDER = 64

# Each type meets each kernel.
_ORDERS = {
    "float32": (1, 2, 3, 4, 7, 16, 33, 70),
    "float64": (3, 5, 24),
    "complex64": (2, 12),
    "complex128": (3, 9, 40),
}
# Only these are compiled for plain JAX and for the default route.
_SAMPLES = {("float32", 3), ("complex128", 9)}

# The arguments `trans`, `lower` and `unit_diagonal` of the triangular solves.
TRIANGLES = [
    (0, False, False),
    (2, False, False),
    (0, True, True),
    (1, True, False),
    (2, False, True),
]


def _is_worth_compiling(route, dtype, n):
    if route.implementation != "native":
        return (dtype, n) in _SAMPLES
    return n <= MAX_GPU_ORDER or not routes.backend().is_gpu


def on_shapes(test):
    """Parametrises a test by `dtype` and `n`."""
    shapes = [(dtype, n) for dtype, orders in _ORDERS.items() for n in orders]
    select = pytest.mark.only_routes.with_args(_is_worth_compiling)
    return select(pytest.mark.parametrize(("dtype", "n"), shapes)(test))


class Problems(NamedTuple):
    general: np.ndarray
    definite: np.ndarray
    triangles: np.ndarray  # its upper one has a diagonal, and its lower one has ones
    sides: np.ndarray

    @classmethod
    def regular(cls, dtype, n, count):
        matrices = (make(count, n, n, dtype=dtype) for make in (general, definite, dominant))
        return cls(*matrices, sides(count, n, 3, dtype=dtype))

    def triangle(self, lower, unit):
        """A matrix that holds NaN wherever it must not be read."""
        return only_triangle(self.triangles if lower == unit else self.triangles.mT, lower, unit)


def only_triangle(a, lower, unit=False):
    read = np.tri(a.shape[-1], k=-unit, dtype=bool)
    return np.where(read if lower else read.T, a, np.nan)


def _operands(problems):
    halves = [only_triangle(problems.definite, lower) for lower in (False, True)]
    triangles = [problems.triangle(lower, unit) for _, lower, unit in TRIANGLES]
    return problems, problems.sides[..., :1], halves, triangles


def _with_factors(library, problems, column, halves, triangles):
    lu = library.lu_factor(problems.general)
    upper, lower = library.cho_factor(halves[0]), library.cho_factor(halves[1], lower=True)
    return {
        "lu": lu[0],
        "pivots": lu[1],
        "lu_solve": library.lu_solve(lu, column),
        "lu_solve adjoint": library.lu_solve(lu, problems.sides, 2),
        "cholesky": library.cholesky(problems.definite),
        "cho_factor upper": upper[0],
        "cho_factor lower": lower[0],
        "cho_solve upper": library.cho_solve(upper, problems.sides),
        "cho_solve lower": library.cho_solve(lower, column),
        **{
            f"solve_triangular {options}": library.solve_triangular(a, problems.sides, *options)
            for a, options in zip(triangles, TRIANGLES, strict=True)
        },
    }


_compiled = jax.jit(_with_factors, static_argnums=0)


def _results(library, problems):
    """Each `solve` is a program of its own, or it would store its factors for the others."""
    operands = _operands(problems)
    results = (_with_factors if library is LAPACK else _compiled)(library, *operands)
    results["solve one"] = library.solve(problems.general, operands[1])
    results["solve"] = library.solve(problems.general, problems.sides)
    return jax.device_get(results)


results_of_lapack = functools.partial(_results, LAPACK)


def results_of_stock(problems):
    with jax.default_device(jax.devices("cpu")[0]):
        return _results(STOCK, problems)


def results_of(route, problems):
    """Takes any number of problems, in calls of one shape, so that one compilation serves all."""
    count, n, _ = problems.general.shape
    batch = route.batch(n)
    calls = (np.resize(x, (-(-count // batch), batch, *x.shape[1:])) for x in problems)
    parts = [_results(ours(route.implementation), Problems(*x)) for x in zip(*calls, strict=True)]
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}
