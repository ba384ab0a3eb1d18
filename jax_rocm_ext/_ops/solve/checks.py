"""The checks of `selftest`: each task on each kernel and type, judged by residuals as LAPACK is."""

import functools

import jax
import numpy as np
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.checks import Check, excess, in_64_bits, normal

# n and its batch: each kernel, and each size of a GPU's team. None fills a tile.
_SHAPES = ((3, 37), (7, 37), (13, 19), (29, 19), (53, 1))
_SIDES = 3


def _of_product(left: np.ndarray, right: np.ndarray, product: np.ndarray, dtype: str) -> float:
    """A stable algorithm meets this bound at any condition."""
    sizes = np.linalg.norm(left, axis=(1, 2))[:, None] * np.linalg.norm(right, axis=1)
    return excess(left @ right, product, 8 * np.finfo(dtype).eps * sizes[:, None])


def _exchanged(a: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    a = a.copy()
    for matrix, partners in zip(a, pivots, strict=True):
        for row, partner in enumerate(partners):
            matrix[[row, partner]] = matrix[[partner, row]]
    return a


def _by_lu(n: int, batch: int, dtype: str) -> float:
    @jax.jit
    def kernels(a: Array, b: Array) -> tuple[Array, ...]:
        factors = jrx.lu_factor(a, implementation="native")
        solve = functools.partial(jrx.lu_solve, factors, implementation="native")
        return *factors, solve(b), solve(b[..., :1], 2)

    operands = normal((batch, n, n), dtype), normal((batch, n, _SIDES), dtype)
    lu, pivots, *solutions = kernels(*operands)
    a, b, lu, x, of_adjoint = map(in_64_bits, (*operands, lu, *solutions))
    lower = np.tril(lu, -1) + np.eye(n)
    return np.max(
        [
            _of_product(lower, np.triu(lu), _exchanged(a, np.asarray(pivots)), dtype),
            0 if np.abs(lower).max() < 1.5 else np.inf,  # pivoting keeps it to the root of 2
            _of_product(a, x, b, dtype),
            _of_product(a.mT.conj(), of_adjoint, b[..., :1], dtype),
        ]
    )


def _by_solve_and_cholesky(n: int, batch: int, dtype: str) -> float:
    """Apart from `_by_lu`, whose factors `solve` would share. The unread triangle holds NaN."""

    @jax.jit
    def kernels(a: Array, upper_half: Array, b: Array) -> tuple[Array, ...]:
        factor = jrx.cho_factor(upper_half, implementation="native")
        return (
            jrx.solve(a, b[..., :1], implementation="native"),
            jrx.cho_solve(factor, b, implementation="native"),
            jrx.solve_triangular(upper_half, b, implementation="native"),
            factor[0],
        )

    a, b = normal((batch, n, n), dtype), normal((batch, n, _SIDES), dtype)
    gram = a @ a.mT.conj()
    definite = gram + gram.mT.conj() + np.eye(n, dtype=dtype)
    results = kernels(a, np.where(np.tri(n, k=-1, dtype=bool), np.nan, definite), b)
    a, b, definite, *solutions, upper = map(in_64_bits, (a, b, definite, *results))
    systems = zip((a, definite, np.triu(definite)), solutions, strict=True)
    errors = [_of_product(matrix, x, b[..., : x.shape[-1]], dtype) for matrix, x in systems]
    return np.max([*errors, _of_product(upper.mT.conj(), upper, definite, dtype)])


CHECKS = tuple(
    Check(f"{title} of {dtype}[{batch}, {n}, {n}]", functools.partial(run, n, batch, dtype))
    for dtype in ("float32", "float64", "complex64", "complex128")
    for n, batch in _SHAPES
    for title, run in (("LU factors", _by_lu), ("solves and Cholesky", _by_solve_and_cholesky))
)
