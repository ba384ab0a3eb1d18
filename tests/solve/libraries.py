"""The seven functions as this package has them, as JAX does, and as LAPACK does."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg

import jax_rocm_ext as jrx


class Library(NamedTuple):
    solve: Callable
    cholesky: Callable
    solve_triangular: Callable
    cho_factor: Callable
    cho_solve: Callable
    lu_factor: Callable
    lu_solve: Callable


@functools.cache
def ours(implementation=None):
    functions = (getattr(jrx, name) for name in Library._fields)
    return Library(*(functools.partial(f, implementation=implementation) for f in functions))


STOCK = Library(
    jnp.linalg.solve,
    jnp.linalg.cholesky,
    *(getattr(jax.scipy.linalg, name) for name in Library._fields[2:]),
)


def adjoint(x):
    return x.mT.conj()


def _over_batch(function, *operands, results="(i,j)"):
    """The last operand may be one vector."""
    cores = [f"(i{k},j{k})" for k in range(len(operands) - 1)]
    signature = f"{','.join([*cores, '(i,j)'])}->{results}"
    each = np.vectorize(function, signature=signature)
    if operands[-1].ndim == 1:
        return each(*operands[:-1], operands[-1][:, None])[..., 0]
    return each(*operands)


def _cho_factor(a, lower=False):
    factor = functools.partial(scipy.linalg.cholesky, lower=lower, check_finite=False)
    return _over_batch(factor, a), lower


def _cholesky(a, upper=False, symmetrize_input=True):
    factor, _ = _cho_factor((a + adjoint(a)) / 2 if symmetrize_input else a, lower=True)
    return adjoint(factor) if upper else factor


def _cho_solve(c_and_lower, b):
    c, lower = c_and_lower
    return _over_batch(lambda c, b: scipy.linalg.cho_solve((c, lower), b, check_finite=False), c, b)


def _solve_triangular(a, b, *args, **kwargs):
    def of_one(a, b):
        return scipy.linalg.solve_triangular(a, b, *args, **kwargs, check_finite=False)

    return _over_batch(of_one, a, b)


def _lu_factor(a):
    """Unlike `scipy.linalg.lu_factor`, getrf does not warn of a singular matrix."""
    getrf = scipy.linalg.get_lapack_funcs("getrf", dtype=a.dtype)
    return _over_batch(lambda a: getrf(a)[:2], a, results="(i,j),(k)")


def _lu_solve(lu_and_piv, b, trans=0):
    def of_one(lu, pivots, b):
        return scipy.linalg.lu_solve((lu, pivots[0].copy()), b, trans)

    lu, pivots = lu_and_piv
    return _over_batch(of_one, lu, pivots[..., None, :], b)


def _solve(a, b):
    return _lu_solve(_lu_factor(a), b)


# SciPy's, which compute in the operands' own type, with batches that broadcast.
LAPACK = Library(
    _solve, _cholesky, _solve_triangular, _cho_factor, _cho_solve, _lu_factor, _lu_solve
)
