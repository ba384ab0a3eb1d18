"""The derivative and transpose rules. A value and its derivatives share one factorisation."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.solve import plain, primitives
from jax_rocm_ext._ops.solve.call import Reads, System
from jax_rocm_ext._ops.solve.plain import adjoint
from jax_rocm_ext._ops.solve.products import matmul, product_p

Results = tuple[list[Array], list[Any]]


def _triangular_solve(implementation: Implementation | None) -> plain.TriangularSolve:
    return lambda a, b, system: primitives.substitute(
        a, b, system=system, implementation=implementation
    )


def _jvp_of(form: Callable[..., Array], primals: Sequence[Array], tangents: Any) -> Results:
    """Differentiates only by the operands that vary."""
    varying = {i: each for i, each in enumerate(tangents) if type(each) is not ad.Zero}

    def of_varying(values: dict[int, Array]) -> list[Array]:
        return [form(*(values.get(i, x) for i, x in enumerate(primals)))]

    return jax.jvp(of_varying, ({i: primals[i] for i in varying},), (varying,))


def _lu_jvp(
    primals: tuple[Array],
    tangents: tuple[Array],
    *,
    outputs: tuple[str, ...],
    implementation: Implementation | None,
) -> Results:
    """With M = L^-1 P dA U^-1, dL is L times M's strict lower part, and dU the rest times U."""
    (a,), (da,), solve = primals, tangents, _triangular_solve(implementation)
    factors, pivots, permutation = primitives.lu(a, implementation)
    m = solve(factors, plain.permuted(da, permutation, -2), System("unit_lower"))
    m = solve(factors, m, System("upper", transposed=True, by_rows=True))
    below = jnp.tril(m, -1)
    change = below + matmul(jnp.tril(factors, -1), below) + matmul(jnp.triu(m), jnp.triu(factors))
    constant = ad.Zero(jax.typeof(pivots).to_tangent_aval())
    pairs = {
        "factors": (factors, change),
        "pivots": (pivots, constant),
        "permutation": (permutation, constant),
    }
    return [pairs[name][0] for name in outputs], [pairs[name][1] for name in outputs]


def _cholesky_jvp(
    primals: tuple[Array],
    tangents: tuple[Array],
    *,
    reads: Reads,
    upper: bool,
    implementation: Implementation | None,
    **_: Any,
) -> Results:
    """With M = L^-1 dA L^-H, dL is L times M's lower part, whose diagonal is halved."""
    (a,), (da,), solve = primals, tangents, _triangular_solve(implementation)
    factor = primitives.cholesky(a, reads, upper, implementation)
    half = 0.5 * da if reads == "both" else _half(da, upper=reads == "upper")
    kind = System("upper", transposed=True) if upper else System("lower")
    m = solve(factor, half + adjoint(half), kind._replace(conjugated=upper))
    m = _half(solve(factor, m, kind._replace(conjugated=not upper, by_rows=True)), upper)
    # The zeros are constants, whose cotangents may be anything: those of a logarithm are NaN.
    return [factor], [jnp.triu(matmul(m, factor)) if upper else jnp.tril(matmul(factor, m))]


def _half(x: Array, upper: bool) -> Array:
    """One triangle, with half of the diagonal."""
    triangle = jnp.triu if upper else jnp.tril
    return 0.5 * triangle(x) + 0.5 * triangle(x, 1 if upper else -1)


def _substitute_jvp(
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    system: System,
    implementation: Implementation | None,
    **_: Any,
) -> Results:
    (*factors, b), da, db = primals, tangents[0], tangents[-1]
    solve = functools.partial(
        primitives.substitute, *factors, system=system, implementation=implementation
    )
    if type(da) is ad.Zero:
        return [solve(b)], [solve(db)]
    if system.has_two_triangles:
        each = _triangular_solve(implementation)
        return _jvp_of(
            functools.partial(plain.by_triangles, each, system=system), primals, tangents
        )

    x, offset = solve(b), int(system.factors.startswith("unit"))
    da = jnp.tril(da, -offset) if system.factors.endswith("lower") else jnp.triu(da, offset)
    da = da.conj() if system.conjugated else da
    da = da.mT if system.transposed != system.by_rows else da
    change = matmul(x, da) if system.by_rows else matmul(da, x)
    return [x], [solve(-change if type(db) is ad.Zero else db - change)]


def _solve_jvp(
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    implementation: Implementation | None,
    **_: Any,
) -> Results:
    """The factors are constants of an implicit function, so no order differentiates them."""

    def implicit(a: Array, b: Array) -> Array:
        (x,) = primitives.SOLUTIONS.result_types(jax.typeof(a), jax.typeof(b), outputs=("x",))
        a, b = _placed_beside(a, x), _placed_beside(b, x)
        b = jnp.broadcast_to(b, x.shape, out_sharding=None if x.sharding.mesh.empty else x.sharding)
        solve = _solver(lax.stop_gradient(a), implementation)
        return lax.custom_linear_solve(
            functools.partial(matmul, a),
            b,
            solve=lambda _, y: solve(y, system=System("lu")),
            transpose_solve=lambda _, y: solve(y, system=System("lu", transposed=True)),
        )

    return _jvp_of(implicit, primals, tangents)


def _solver(a: Array, implementation: Implementation | None) -> Callable[..., Array]:
    factors, pivots, _ = primitives.lu(a, implementation)
    return functools.partial(
        primitives.substitute, factors, pivots[..., None, :], implementation=implementation
    )


def _solve_transpose(
    cotangents: list[Any], a: Array, b: Any, *, implementation: Implementation | None, **_: Any
) -> list[Any]:
    solve = functools.partial(_solver(a, implementation), system=System("lu", transposed=True))
    return [None, _cotangent_of(b, solve, cotangents[0])]


def _substitute_transpose(
    cotangents: list[Any],
    *operands: Any,
    system: System,
    implementation: Implementation | None,
    **_: Any,
) -> list[Any]:
    *factors, b = operands
    system = system._replace(transposed=not system.transposed)
    solve = functools.partial(
        primitives.substitute, *factors, system=system, implementation=implementation
    )
    return [*(None for _ in factors), _cotangent_of(b, solve, cotangents[0])]


def _product_jvp(primals: Sequence[Array], tangents: Sequence[Any], **_: Any) -> Results:
    (a, b), (da, db) = primals, tangents
    terms = [matmul(x, y) for x, y in ((da, b), (a, db)) if ad.Zero not in (type(x), type(y))]
    return [matmul(a, b)], [functools.reduce(operator.add, terms)]


def _product_transpose(cotangents: list[Any], a: Any, b: Any, **_: Any) -> list[Any]:
    if ad.is_undefined_primal(a):
        return [_cotangent_of(a, lambda y: matmul(y, b.mT), cotangents[0]), None]
    return [None, _cotangent_of(b, functools.partial(matmul, a.mT), cotangents[0])]


def _cotangent_of(b: Any, transpose: Callable[[Array], Array], cotangent: Any) -> Any:
    """Summed over the axes along which the operand was shared."""
    if type(cotangent) is ad.Zero:
        return ad.Zero(b.aval)
    x = transpose(cotangent)
    shared = tuple(axis for axis in range(x.ndim - 2) if b.aval.shape[axis] != x.shape[axis])
    return _placed(x.sum(shared, keepdims=True) if shared else x, b.aval.sharding)


def _placed_beside(operand: Array, solutions: Any) -> Array:
    """Sharded as the solutions are, along the batch axes that it has."""
    spec = solutions.sharding.spec
    axes = zip(operand.shape, compat.entries(spec), strict=True)
    own = spec.update(partitions=[None if size == 1 else axis for size, axis in axes])
    return _placed(operand, solutions.sharding.update(spec=own))


def _placed(x: Array, wanted: Any) -> Array:
    """With that sharding over explicit axes."""
    own = jax.typeof(x).sharding
    if own.spec == wanted.spec:
        return x
    return jax.sharding.reshard(x, own.update(spec=wanted.spec) if wanted.mesh.empty else wanted)


ad.primitive_jvps[primitives.lu_p] = _lu_jvp
ad.primitive_jvps[primitives.cholesky_p] = _cholesky_jvp
ad.primitive_jvps[primitives.solve_p] = _solve_jvp
ad.primitive_jvps[primitives.substitute_p] = _substitute_jvp
ad.primitive_jvps[product_p] = _product_jvp
ad.primitive_transposes[product_p] = _product_transpose
ad.primitive_transposes[primitives.solve_p] = _solve_transpose
ad.primitive_transposes[primitives.substitute_p] = _substitute_transpose
