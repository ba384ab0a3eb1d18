"""The sum and its derivatives, from the expansions of its factors by the product rule."""

import collections
import functools
import itertools
import operator
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._ops.det.sums import scaled
from jax_rocm_ext._ops.det.sums.expansions import Choice, Expansion
from jax_rocm_ext._ops.det.sums.scaled import Scaled

Along = tuple[tuple[int, ...], ...]  # for each direction, the factors that it moves


def ratio(factors: Sequence[Expansion], whole: Scaled, along: Along) -> Array | None:
    """The sum's derivative along all directions, over `whole`. None stands for zero."""
    terms = _coefficients(factors, None, along).get(())
    if terms is None:
        return None
    one = jnp.ones_like(whole.mantissa[..., None, None])
    return (terms.sum() / whole).times(one)[..., 0, 0, 0]


def gradient(factors: Sequence[Expansion], whole: Scaled, own: int, along: Along) -> Array | None:
    """The gradient of that derivative in factor `own`, over `whole`."""
    parts = [
        (coefficient / whole).times(factors[own].cofactors[choice])
        for choice, coefficient in _coefficients(factors, own, along).items()
    ]
    return functools.reduce(jnp.add, parts) if parts else None


def _coefficients(
    factors: Sequence[Expansion], own: int | None, along: Along
) -> dict[Choice, Scaled]:
    """What multiplies each derivative of the cofactors of `own`, in each term."""
    products: dict[Choice, list[Scaled]] = collections.defaultdict(list)
    for takers in itertools.product(*along):
        choices = [tuple(i for i, t in enumerate(takers) if t == f) for f in range(len(factors))]
        # In the order of the factors, so that a regular term is rounded here as in the sum.
        numbers = [
            (x.scales if f == own else x.values).get(choice)
            for f, (x, choice) in enumerate(zip(factors, choices, strict=True))
        ]
        if all(numbers):
            products[() if own is None else choices[own]].append(product(filter(None, numbers)))
    return {choice: scaled.total(each) for choice, each in products.items()}


def product(numbers: Iterable[Scaled]) -> Scaled:
    return functools.reduce(operator.mul, numbers)
