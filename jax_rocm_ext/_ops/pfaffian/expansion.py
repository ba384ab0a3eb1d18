"""The smallest Pfaffians as sums over pairings. JAX can differentiate them."""

import functools
import operator
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_rocm_ext._ops.pfaffian.call import Call

Pair = tuple[int, int]


def skew_part(a: Array) -> Array:
    """Whatever is on the diagonal."""
    return jnp.where(jnp.eye(a.shape[-1], dtype=bool), 0, a / 2 - a.mT / 2)


def _pairings(indices: tuple[int, ...]) -> Iterator[tuple[int, tuple[Pair, ...]]]:
    """Each with its sign."""
    if not indices:
        yield 1, ()
    for k in range(1, len(indices)):
        for sign, pairs in _pairings(indices[1:k] + indices[k + 1 :]):
            yield (sign if k % 2 else -sign), ((indices[0], indices[k]), *pairs)


def value(skew: Array) -> Array:
    terms = (
        sign * functools.reduce(operator.mul, (skew[..., i, j] for i, j in pairs))
        for sign, pairs in _pairings(tuple(range(skew.shape[-1])))
    )
    return functools.reduce(operator.add, terms)


@functools.cache
def _minors(n: int) -> tuple[np.ndarray, np.ndarray]:
    """For each term of each cofactor, its coefficient and the flat places of its factors."""
    of_pair: dict[Pair, list[tuple[int, list[int]]]] = {}
    for sign, pairs in _pairings(tuple(range(n))):
        for pair in pairs:
            others = [i * n + j for i, j in pairs if (i, j) != pair]
            of_pair.setdefault(pair, []).append((sign, others))
    count = len(of_pair[0, 1])
    coefficients, places = np.zeros((count, n, n)), np.zeros((count, n // 2 - 1, n, n), np.int32)
    for (i, j), terms in of_pair.items():
        for k, (sign, others) in enumerate(terms):
            coefficients[k, i, j], coefficients[k, j, i] = sign / 2, -sign / 2
            places[k, :, i, j] = places[k, :, j, i] = others
    return coefficients, places


def cofactors(skew: Array) -> Array:
    """The gradient of the Pfaffian of the skew part."""
    n = skew.shape[-1]
    flat, (coefficients, places) = skew.reshape(*skew.shape[:-2], n * n), _minors(n)
    terms = (
        functools.reduce(
            operator.mul,
            (flat.at[..., place].get(mode="promise_in_bounds") for place in factors),
            jnp.broadcast_to(coefficient.astype(skew.dtype), skew.shape),
        )
        for coefficient, factors in zip(coefficients, places, strict=True)
    )
    return functools.reduce(operator.add, terms)


def of_order_two(call: Call, a: Array) -> list[Array]:
    upper, lower = a[..., 0, 1], a[..., 1, 0]
    # Arithmetic would flush a subnormal entry.
    pf = jnp.where(upper == -lower, upper, upper / 2 - lower / 2) if call.skew_symmetrize else upper
    return [pf if name == "pf" else cofactors(a) for name in call.outputs]
