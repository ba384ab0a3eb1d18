"""One factor of every term, with its derivatives along each choice of some directions.

They come from the inverse. The matrices for which that is not finite, or would cancel or leave the
range, take complete pivoting. Either way the size of the determinant is kept apart.
"""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import cofactor_derivatives, floats, repairs
from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._ops.det import cofactors, polynomials
from jax_rocm_ext._ops.det.call import Output
from jax_rocm_ext._ops.det.cofactors import Factor
from jax_rocm_ext._ops.det.derivatives import DETERMINANT
from jax_rocm_ext._ops.det.sums import scaled
from jax_rocm_ext._ops.det.sums.scaled import Scaled

Choice = tuple[int, ...]  # the numbers of some directions, in order
# Matrices, or numbers as 1 x 1 matrices, each with the logarithm of a number that multiplies it.
_Parts = dict[Choice, tuple[Array, Array]]


@dataclasses.dataclass(frozen=True)
class Expansion:
    """Derivatives that are zero for any matrix are left out."""

    values: Mapping[Choice, Scaled]  # of the determinant
    cofactors: Mapping[Choice, Array]
    scales: Mapping[Choice, Scaled]  # the numbers that multiply those


def of_weights(weights: Array, directions: Mapping[int, Array]) -> Expansion:
    return _of_entries(scaled.of(weights[..., 0, 0]), jnp.ones_like(weights), directions)


def _of_entries(value: Scaled, cofactors: Array, directions: Mapping[int, Array]) -> Expansion:
    """For cofactors that need no scale. Only 1 x 1 matrices may have directions."""
    one = jnp.ones_like(value.mantissa)
    values: dict[Choice, Scaled] = {(i,): scaled.of(v[..., 0, 0]) for i, v in directions.items()}
    unit = Scaled(one, jnp.zeros_like(one.real))
    return Expansion({(): value, **values}, {(): cofactors}, {(): unit})


class Factored(NamedTuple):
    """A block's determinants, and their inverses if its expansion needs them."""

    sign: Array
    log: Array
    inverse_t: Array | None = None


def factored(
    factor: Factor, a: Array, *, is_real: bool, moves: bool, has_cofactors: bool
) -> Factored:
    n = a.shape[-1]
    inverts = n != 1 and (moves or (n != 2 and has_cofactors))
    outputs: tuple[Output, ...] = ("sign", "logabsdet", "inverse_t")
    sign, log, *inverse_t = factor(a.real if is_real else a, outputs[: 2 + inverts])
    return Factored(sign.astype(a.dtype), log, *(x.astype(a.dtype) for x in inverse_t))


def of_block(
    factor: Factor,
    a: Array,
    own: Factored,
    directions: Mapping[int, Array],
    *,
    shares: Array | None,
    has_cofactors: bool,
    may_gather: bool,
) -> Expansion:
    """`shares` has the size of each term over that of the sum, for a second derivative of it."""
    n, (sign, log, inverse_t) = a.shape[-1], own
    if inverse_t is None:
        det = Scaled(sign, log)
        if has_cofactors or directions:
            return _of_entries(det, polynomials.cofactors(a), directions)
        return Expansion({(): det}, {}, {})

    degree = n if isinstance(n, int) else math.inf
    choices = [c for k in range(len(directions) + 1) for c in itertools.combinations(directions, k)]
    of_values = [c for c in choices if 0 < len(c) <= degree]
    of_cofactors = [c for c in choices if has_cofactors and len(c) < degree]
    order = max(map(len, [*of_cofactors, *(c[:-1] for c in of_values)]))

    hard = _is_hard(inverse_t, order, list(directions.values()), shares) & ~jnp.isnan(log)

    @functools.cache
    def from_inverse(choice: Choice) -> Array:
        along = [directions[i] for i in choice]
        return cofactor_derivatives.from_inverse(DETERMINANT, jnp.ones_like(sign), inverse_t, along)

    def value(choice: Choice) -> Array:
        if len(choice) != 2 or has_cofactors:
            return _inner(from_inverse(choice[:-1]), directions[choice[-1]])
        # One product, where the two directions are the same, and not two.
        x, y = (matmul(directions[i], inverse_t.mT) for i in choice)
        return value(choice[:1]) * value(choice[1:]) - _inner(x, y.mT)

    def with_log(x: Array) -> tuple[Array, Array]:
        return x, jnp.broadcast_to(log[..., None, None], (*x.shape[:-2], 1, 1))

    quick = (
        {c: with_log(value(c)) for c in of_values},
        {c: with_log(from_inverse(c)) for c in of_cofactors},
    )

    def pivoted(a: Array, *along: Array) -> tuple[_Parts, _Parts]:
        numbered = dict(zip(directions, along, strict=True))
        return _by_pivoting(factor if order else None, a, numbered, of_values, of_cofactors)

    values, matrices = repairs.where(hard, pivoted, (a, *directions.values()), quick, may_gather)

    def scale(size: Array) -> Scaled:
        return Scaled(jnp.where(hard, 1, sign), size[..., 0, 0])

    derivatives = {c: scaled.of(x[..., 0, 0]) * scale(size) for c, (x, size) in values.items()}
    return Expansion(
        {(): Scaled(sign, log), **derivatives},
        {c: x for c, (x, _) in matrices.items()},
        {c: scale(size) for c, (_, size) in matrices.items()},
    )


def _inner(a: Array, b: Array) -> Array:
    return inner(a, b)[..., None, None]


def _is_hard(
    inverse: Array, order: int, directions: Sequence[Array], shares: Array | None
) -> Array:
    """For the derivatives of the cofactors up to `order`."""
    hard = ~jnp.isfinite(inverse).all((-2, -1))
    if not directions:
        return hard
    largest = floats.magnitude(inverse).max((-2, -1))
    # A derivative is a sum of products of `order + 1` entries.
    bound = float(jnp.finfo(inverse.dtype).max) ** (0.5 / (order + 1))
    hard |= (largest > bound) | (largest < 1 / bound)
    if not order:
        return hard
    cancels = cofactor_derivatives.cancels(inverse, largest, order)
    if shares is None:
        return hard | cancels
    steep = functools.reduce(operator.or_, (_is_steep(inverse, v, shares) for v in directions))
    return hard | (cancels & steep)


def _is_steep(inverse_t: Array, direction: Array, shares: Array) -> Array:
    """Whether the direction changes a term, for its size, far more than it changes the sum.

    If not, what cancels in the term is no larger than the product of two slopes, which the second
    derivative of the logarithm has anyway. So a row that is merely small needs no repair.
    """
    slopes = inner(floats.magnitude(inverse_t), floats.magnitude(direction))
    of_terms = shares * slopes
    of_sum = jnp.where(jnp.isfinite(of_terms), of_terms, 0).max(-1, keepdims=True)
    steep = slopes > cofactor_derivatives.most_cancellation(inverse_t.shape[-1], 1) * of_sum
    repeats = [i for i, size in enumerate(steep.shape) if size != inverse_t.shape[i]]
    return steep.any(repeats, keepdims=True)


def _by_pivoting(
    factor: Factor | None,
    a: Array,
    directions: Mapping[int, Array],
    of_values: Sequence[Choice],
    of_cofactors: Sequence[Choice],
) -> tuple[_Parts, _Parts]:
    """All the work is on balanced matrices, with their scales as whole exponents."""
    info = jnp.finfo(a.dtype)
    scales, exponent = cofactors.scaling(a)
    steps, taken = {}, {}
    for i, v in directions.items():
        top = _top(floats.exponent(v) - scales)
        taken[i] = top - jnp.clip(top, 0, info.maxexp // (2 * len(directions)))
        steps[i] = floats.shift(v, -scales - taken[i])
    balanced, rest = _derivatives(factor, floats.shift(a, -scales), steps if factor else {})

    def log_of(choice: Choice, own: Array | int) -> Array:
        total = (exponent + rest)[..., None, None] + sum(taken[i] for i in choice) + own
        return total.astype(info.dtype) * math.log(2)

    def value(choice: Choice) -> tuple[Array, Array]:
        return _inner(balanced[choice[:-1]], steps[choice[-1]]), log_of(choice, 0)

    def matrix(choice: Choice) -> tuple[Array, Array]:
        """Its largest entry is near one, unless its smallest need more room than that leaves."""
        sizes = floats.exponent(balanced[choice]) - scales
        top = _top(sizes)
        spread = _top(jnp.where(sizes < floats.EXPONENT_FLOOR, 0, top - sizes))
        own = top - jnp.clip(spread - info.maxexp // 2, 0, 7 * info.maxexp // 8)
        log = jnp.where(top < floats.EXPONENT_FLOOR, -jnp.inf, log_of(choice, own))
        return floats.shift(balanced[choice], -scales - own), log

    return {c: value(c) for c in of_values}, {c: matrix(c) for c in of_cofactors}


def _top(exponents: Array) -> Array:
    return exponents.max((-2, -1), keepdims=True)


def _derivatives(
    factor: Factor | None, a: Array, directions: Mapping[int, Array]
) -> tuple[dict[Choice, Array], Array]:
    """Those of `cofactors.of_balanced` along each choice, and the exponent that they share."""
    # The directions take half of the range already.
    least = 2.0 ** (-3 * jnp.finfo(a.dtype).maxexp // 8) if factor else 0

    def expand(a: Array, *along: Array) -> tuple[dict[Choice, Array], Array]:
        if not along:
            x, exponent = cofactors.of_balanced(factor, a, least)
            return {(): x}, exponent
        number = list(directions)[len(along) - 1]
        lower, higher, exponent = jax.jvp(
            lambda a: expand(a, *along[:-1]), (a,), along[-1:], has_aux=True
        )
        return lower | {(*choice, number): x for choice, x in higher.items()}, exponent

    # Axis by axis, so that the many directions of one matrix share its pivoting.
    def mapped(*operands: Array) -> tuple[dict[Choice, Array], Array]:
        if operands[0].ndim == 2:
            return expand(*operands)
        axes = [None if x.shape[0] == 1 else 0 for x in operands]
        kept = [x[0] if axis is None else x for x, axis in zip(operands, axes, strict=True)]
        return jax.vmap(mapped, axes, axis_size=None if 0 in axes else 1)(*kept)

    def unrepeated(x: Array, *like: Array) -> Array:
        batch = jnp.broadcast_shapes(*(y.shape[:-2] for y in like))
        return lax.slice(x, (0,) * x.ndim, batch + x.shape[len(batch) :])

    results, exponent = mapped(a, *directions.values())
    own = {c: unrepeated(x, a, *(directions[i] for i in c)) for c, x in results.items()}
    return own, unrepeated(exponent, a)
