"""Each task in JAX's own operations. The derivatives use the same steps with our primitives."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._ops.solve.call import Reads, System

TriangularSolve = Callable[[Array, Array, System], Array]


def adjoint(x: Array) -> Array:
    return x.mT.conj()


def without_unit_axes(factor: Callable[[Array], Sequence[Array]], a: Array) -> list[Array]:
    """Then a matrix looks the same to XLA in each call that factors it, and the calls merge."""
    ones = [axis for axis, size in enumerate(a.shape[:-2]) if size == 1]
    return [lax.expand_dims(x, ones) for x in factor(lax.squeeze(a, ones))]


def lu(a: Array) -> list[Array]:
    return without_unit_axes(lax.linalg.lu, a)


def cholesky(a: Array, *, reads: Reads, upper: bool) -> list[Array]:
    a = adjoint(a) if reads == "upper" else a
    factor = lax.linalg.cholesky(a, symmetrize_input=reads == "both")
    return [adjoint(factor) if upper else factor]


def solve(a: Array, b: Array) -> list[Array]:
    factors, _, permutation = lu(a)
    return [_with_lu(_triangular_solve, factors, permutation, b, System("lu"))]


def substitute(*operands: Array, system: System) -> list[Array]:
    return [by_triangles(_triangular_solve, *operands, system=system)]


def by_triangles(each: TriangularSolve, a: Array, *others: Array, system: System) -> Array:
    """A substitution, as one or two triangular solves."""
    *pivots, b = others
    if not system.has_two_triangles:
        return each(a, b, system)
    if system.factors == "lu":
        permutation = lax.linalg.lu_pivots_to_permutation(pivots[0][..., 0, :], a.shape[-1])
        return _with_lu(each, a, permutation, b, system)
    is_lower = system.factors == "cholesky_lower"
    conjugated = system.conjugated != system.transposed  # the matrix is Hermitian
    for is_adjoint in (not is_lower, is_lower):
        kind = System("lower" if is_lower else "upper", is_adjoint, is_adjoint != conjugated)
        b = each(a, b, kind._replace(by_rows=system.by_rows))
    return b


def _with_lu(
    each: TriangularSolve, a: Array, permutation: Array, b: Array, system: System
) -> Array:
    lower, upper = system._replace(factors="unit_lower"), system._replace(factors="upper")
    axis = -1 if system.by_rows else -2
    if system.transposed:
        return permuted(each(a, each(a, b, upper), lower), jnp.argsort(permutation), axis)
    return each(a, each(a, permuted(b, permutation, axis), lower), upper)


def permuted(x: Array, permutation: Array, axis: int) -> Array:
    """With the rows of each matrix, or its columns if `axis` is -1, in the given order."""
    take = jnp.vectorize(lambda x, order: x[order], signature="(n,k),(n)->(n,k)")
    return take(x.mT, permutation).mT if axis == -1 else take(x, permutation)


def _triangular_solve(a: Array, b: Array, system: System) -> Array:
    def of_one(a: Array, b: Array) -> Array:
        return lax.linalg.triangular_solve(
            a,
            b,
            left_side=not system.by_rows,
            lower=system.factors.endswith("lower"),
            transpose_a=system.transposed != system.by_rows,
            conjugate_a=system.conjugated,
            unit_diagonal=system.factors.startswith("unit"),
        )

    if a.shape[:-2] == b.shape[:-2]:
        return of_one(a, b)
    return jnp.vectorize(of_one, signature="(n,n),(i,j)->(i,j)")(a, b)
