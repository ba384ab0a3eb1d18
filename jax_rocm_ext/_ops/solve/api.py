"""The public factorisations and solves."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jax import Array
from jax.typing import ArrayLike

from jax_rocm_ext._core.compat import ensure_arraylike
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.solve import arguments, derivatives, primitives  # noqa: F401 (has the rules)
from jax_rocm_ext._ops.solve.call import Reads, System, triangular

# Whether the matrix is transposed, and whether it is conjugated.
_TRANS = {0: (False, False), 1: (True, False), 2: (True, True)}
_LETTERS: dict[int | str, int] = {"N": 0, "T": 1, "C": 2}


@functools.partial(jax.jit, static_argnames="implementation")
def solve(a: ArrayLike, b: ArrayLike, *, implementation: Implementation | None = None) -> Array:
    """The solutions of `a @ x = b`. A drop-in for `jax.numpy.linalg.solve`.

    A singular matrix gives solutions that are not finite, or huge, and disturbs no other. A matrix
    that a batch of right-hand sides shares is factored once.

    Args:
        a: Matrices of shape `[..., n, n]`.
        b: One vector of shape `[n]`, or matrices of shape `[..., n, k]`. Batch axes broadcast.
        implementation: `None` picks the fastest route. `"native"` runs a kernel or raises
            `NotImplementedError`. `"xla"` uses plain JAX.
    """
    a, b = ensure_arraylike("jnp.linalg.solve", a, b)
    ours = functools.partial(primitives.solve, implementation=implementation)
    return arguments.serve(ours, jnp.linalg.solve, (a, b), implementation, is_vector=b.ndim == 1)


@functools.partial(jax.jit, static_argnames=("upper", "symmetrize_input", "implementation"))
def cholesky(
    a: ArrayLike,
    *,
    upper: bool = False,
    symmetrize_input: bool = True,
    implementation: Implementation | None = None,
) -> Array:
    """The factors L of `a = L @ L.mT.conj()`. A drop-in for `jax.numpy.linalg.cholesky`.

    The factor of a matrix that is not positive definite is NaN throughout its triangle.

    Args:
        a: Hermitian matrices of shape `[..., n, n]`.
        upper: Returns the adjoint of L.
        symmetrize_input: Factors the mean of `a` and its adjoint. Otherwise only the lower
            triangle is read, and the other may hold anything.
        implementation: See `solve`.
    """
    reads: Reads = "both" if symmetrize_input else "lower"
    return arguments.serve(
        lambda a: primitives.cholesky(a, reads, bool(upper), implementation),
        functools.partial(jnp.linalg.cholesky, upper=upper, symmetrize_input=symmetrize_input),
        (ensure_arraylike("jnp.linalg.cholesky", a),),
        implementation,
    )


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: Any = None,
    check_finite: bool = True,
    *,
    implementation: Implementation | None = None,
) -> Array:
    """Solves `a @ x = b` for triangular `a`. A drop-in for `jax.scipy.linalg.solve_triangular`.

    Args:
        a: Matrices of shape `[..., n, n]`, of which one triangle is read.
        b: One vector of shape `[n]`, or matrices of shape `[..., n, k]`. Batch axes broadcast.
        trans: 1 or `"T"` solves with the transpose of `a`, and 2 or `"C"` with its adjoint.
        lower: Reads the lower triangle, and not the upper one.
        unit_diagonal: Takes the diagonal for ones, and does not read it.
        overwrite_b: Unused, as in JAX.
        debug: Unused.
        check_finite: Unused.
        implementation: See `solve`.
    """
    return _solve_triangular(a, b, trans, lower, unit_diagonal, implementation)


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str,
    lower: bool,
    unit: bool,
    implementation: Implementation | None,
) -> Array:
    if (modes := _TRANS.get(_LETTERS.get(trans, trans))) is None:  # type: ignore[arg-type]
        raise ValueError(f"Invalid 'trans' value {trans}; use 0 or 'N', 1 or 'T', or 2 or 'C'")
    system = System(triangular(lower, unit), *modes)
    return arguments.serve_factors(
        functools.partial(primitives.substitute, system=system, implementation=implementation),
        lambda a, b: jax.scipy.linalg.solve_triangular(a, b, trans, lower, unit),
        a,
        b,
        implementation,
    )


def cho_factor(
    a: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation | None = None,
) -> tuple[Array, bool]:
    """`(factor, lower)` for `cho_solve`. A drop-in for `jax.scipy.linalg.cho_factor`.

    Reads the upper triangle of `a` and gives the upper factor, or with `lower` the lower ones.
    `overwrite_a` and `check_finite` are unused, as in JAX. See `cholesky` and `solve`.
    """
    return _cho_factor(a, lower, implementation), lower


@functools.partial(jax.jit, static_argnums=(1, 2))
def _cho_factor(a: ArrayLike, lower: bool, implementation: Implementation | None) -> Array:
    return arguments.serve(
        lambda a: primitives.cholesky(a, "lower" if lower else "upper", not lower, implementation),
        lambda a: jax.scipy.linalg.cho_factor(a, lower)[0],
        (jnp.asarray(a),),
        implementation,
    )


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation | None = None,
) -> Array:
    """Solves with what `cho_factor` gave. A drop-in for `jax.scipy.linalg.cho_solve`.

    See `solve_triangular` for the other arguments.
    """
    c, lower = c_and_lower
    return _cho_solve(c, b, lower, implementation)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _cho_solve(
    c: ArrayLike, b: ArrayLike, lower: bool, implementation: Implementation | None
) -> Array:
    system = System("cholesky_lower" if lower else "cholesky_upper")
    return arguments.serve_factors(
        functools.partial(primitives.substitute, system=system, implementation=implementation),
        lambda c, b: jax.scipy.linalg.cho_solve((c, lower), b),
        c,
        b,
        implementation,
    )


@functools.partial(jax.jit, static_argnames=("overwrite_a", "check_finite", "implementation"))
def lu_factor(
    a: ArrayLike,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation | None = None,
) -> tuple[Array, Array]:
    """`(lu, pivots)` for `lu_solve`. A drop-in for `jax.scipy.linalg.lu_factor`.

    `lu` holds U, and L under its diagonal. Row `i` changed places with row `pivots[i]`, by
    LAPACK's rule. A matrix that is not square has no kernel. `overwrite_a` and `check_finite` are
    unused, as in JAX. See `solve` for `implementation`.
    """
    return arguments.serve(
        lambda a: tuple(primitives.lu(a, implementation)[:2]),
        jax.scipy.linalg.lu_factor,
        (jnp.asarray(a),),
        implementation,
    )


@functools.partial(
    jax.jit, static_argnames=("trans", "overwrite_b", "check_finite", "implementation")
)
def lu_solve(
    lu_and_piv: tuple[Array, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    implementation: Implementation | None = None,
) -> Array:
    """Solves with what `lu_factor` gave. A drop-in for `jax.scipy.linalg.lu_solve`.

    `trans` is 0, 1 or 2. See `solve_triangular` for that and the other arguments.
    """
    if trans not in _TRANS:
        raise ValueError(f"'trans' value must be 0, 1, or 2, got {trans}")
    lu, pivots = jnp.asarray(lu_and_piv[0]), jnp.asarray(lu_and_piv[1], jnp.int32)

    def twin(lu: Array, b: ArrayLike) -> Array:
        return jax.scipy.linalg.lu_solve((lu, pivots), b, trans)

    def ours(lu: Array, b: Array) -> Array:
        system = System("lu", *_TRANS[trans])
        return primitives.substitute(
            lu, pivots[..., None, :], b, system=system, implementation=implementation
        )

    if pivots.shape[-1:] != lu.shape[-1:]:
        return arguments.leave_to(twin, (lu, b), implementation, "there is not one pivot a row")
    return arguments.serve_factors(ours, twin, lu, b, implementation)
