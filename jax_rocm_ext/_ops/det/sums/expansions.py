"""One factor of every term, with its derivatives along each choice of some directions.

They come from the inverse. The matrices for which that is not finite, or would cancel or leave the
range, take complete pivoting. Either way the size of the determinant is kept apart.
"""

import dataclasses
import itertools
import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import cofactor_derivatives, floats, repairs
from jax_rocm_ext._core.products import inner
from jax_rocm_ext._ops.det import cofactors, polynomials
from jax_rocm_ext._ops.det.cofactors import Factor
from jax_rocm_ext._ops.det.derivatives import DETERMINANT
from jax_rocm_ext._ops.det.sums import scaled
from jax_rocm_ext._ops.det.sums.scaled import Scaled

Choice = tuple[int, ...]  # the numbers of some directions, in order


@dataclasses.dataclass(frozen=True)
class Expansion:
    value: Scaled
    directions: Mapping[int, Array]
    # The cofactors' derivatives, each a matrix times a number. Those that are zero are left out.
    cofactors: Mapping[Choice, tuple[Array, Scaled]]

    def along(self, choice: Choice) -> Scaled:
        """A derivative of the determinant."""
        if not choice:
            return self.value
        matrix, scale = self.cofactors[choice[:-1]]
        return scaled.of(inner(matrix, self.directions[choice[-1]])) * scale


def of_weights(weights: Array, directions: Mapping[int, Array]) -> Expansion:
    value = scaled.of(weights[..., 0, 0])
    return Expansion(value, directions, _unscaled(jnp.ones_like(weights)))


def _unscaled(x: Array) -> dict[Choice, tuple[Array, Scaled]]:
    one = jnp.ones_like(x[..., 0, 0])
    return {(): (x, Scaled(one, jnp.zeros_like(one.real)))}


def of_block(
    factor: Factor,
    a: Array,
    directions: Mapping[int, Array],
    order: int,
    *,
    is_real: bool,
    may_gather: bool,
) -> Expansion:
    """With the cofactors' derivatives up to `order`, and no cofactors if that is negative."""
    n, given = a.shape[-1], a.real if is_real else a
    # These cofactors are one, or entries that nothing multiplies.
    is_trivial = n == 1 or (n == 2 and not directions)
    if order < 0 or is_trivial:
        sign, log = factor(given, ("sign", "logabsdet"))
        known = _unscaled(polynomials.cofactors(a)) if order >= 0 else {}
        return Expansion(Scaled(sign.astype(a.dtype), log), directions, known)
    if isinstance(n, int):
        order = min(order, n - 1)
    choices = [c for size in range(order + 1) for c in itertools.combinations(directions, size)]
    used = directions if order else {}

    def pivoted(a: Array, *along: Array) -> list[tuple[Array, Array]]:
        by_number = dict(zip(used, along, strict=True))
        return _by_pivoting(factor if order else None, a, by_number, choices)

    sign, log, inverse_t = factor(given, ("sign", "logabsdet", "inverse_t"))
    hard = _is_hard(inverse_t, order) & ~jnp.isnan(log)
    sign, inverse_t = sign.astype(a.dtype), inverse_t.astype(a.dtype)
    quick = []
    for choice in choices:
        along = [directions[i] for i in choice]
        x = cofactor_derivatives.from_inverse(DETERMINANT, jnp.ones_like(sign), inverse_t, along)
        quick.append((x, jnp.broadcast_to(log[..., None, None], (*x.shape[:-2], 1, 1))))
    results = repairs.where(hard, pivoted, (a, *used.values()), quick, may_gather)
    unit = jnp.where(hard, 1, sign)
    derivatives = [(x, Scaled(unit, size[..., 0, 0])) for x, size in results]
    return Expansion(Scaled(sign, log), directions, dict(zip(choices, derivatives, strict=True)))


def _is_hard(inverse: Array, order: int) -> Array:
    if order == 0:
        return ~jnp.isfinite(inverse).all((-2, -1))
    largest = floats.magnitude(inverse).max((-2, -1))
    # A derivative is a sum of products of `order + 1` entries.
    bound = float(jnp.finfo(inverse.dtype).max) ** (0.5 / (order + 1))
    is_in_range = (largest < bound) & (largest > 1 / bound) & jnp.isfinite(inverse).all((-2, -1))
    return ~is_in_range | cofactor_derivatives.cancels(inverse, largest, order)


def _by_pivoting(
    factor: Factor | None, a: Array, directions: Mapping[int, Array], choices: list[Choice]
) -> list[tuple[Array, Array]]:
    """For each choice, a matrix and the logarithm of the number that multiplies it."""

    def expand(a: Array, *along: Array) -> tuple[dict[Choice, Array], tuple[Array, Array]]:
        if not along:
            x, exponent, scales = cofactors.of_balanced(factor, a)
            return {(): x}, (exponent, scales)
        number = list(directions)[len(along) - 1]
        lower, higher, sizes = jax.jvp(
            lambda a: expand(a, *along[:-1]), (a,), along[-1:], has_aux=True
        )
        return lower | {(*choice, number): x for choice, x in higher.items()}, sizes

    def of_matrix(a: Array, *along: Array) -> tuple[Array, ...]:
        balanced, (exponent, scales) = expand(a, *along)
        return tuple(x for c in choices for x in _in_range(balanced[c], exponent, scales))

    # Axis by axis, so that the many directions of one matrix share its pivoting.
    taken, given = ["(n,n)"] * (1 + len(directions)), ["(n,n),(one,one)"] * len(choices)
    signature = f"{','.join(taken)}->{','.join(given)}"
    flat = jnp.vectorize(of_matrix, signature=signature)(a, *directions.values())

    def unrepeated(x: Array, choice: Choice) -> Array:
        shape = jnp.broadcast_shapes(a.shape, *(directions[i].shape for i in choice))
        return lax.slice(x, (0,) * x.ndim, (*shape[:-2], *x.shape[-2:]))

    return [
        (unrepeated(x, choice), unrepeated(log, choice))
        for choice, x, log in zip(choices, flat[::2], flat[1::2], strict=True)
    ]


def _in_range(x: Array, exponent: Array, scales: Array) -> tuple[Array, Array]:
    """`x * 2**(exponent - scales)` as a matrix and a logarithm.

    The matrix is about as large as the inverse of a regular matrix with these scales. So its inner
    product with a direction is in range, whether that is as large as the matrix or near one.
    """
    info, sizes = jnp.finfo(x.dtype), floats.exponent(x)
    top = jnp.max(sizes - scales, (-2, -1), keepdims=True)
    natural = top - jnp.max(sizes, (-2, -1), keepdims=True)
    taken = top - jnp.clip(natural, -info.maxexp // 4, 3 * info.maxexp // 4)
    log = (exponent[..., None, None] + taken).astype(info.dtype) * math.log(2)
    return floats.shift(x, -scales - taken), jnp.where(top < floats.EXPONENT_FLOOR, -jnp.inf, log)
