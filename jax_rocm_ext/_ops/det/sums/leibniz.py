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


def total(factors: Sequence[Expansion]) -> Scaled:
    return _product(x.values[()] for x in factors).sum()


def gradient(
    factors: Sequence[Expansion], whole: Scaled, own: int, along: Sequence[Sequence[int]]
) -> Array | None:
    """The gradient in factor `own` of the sum's derivative along all directions, over `whole`.

    `along` has the factors that each direction moves. None stands for zero.
    """
    coefficients: dict[Choice, list[Scaled]] = collections.defaultdict(list)
    for takers in itertools.product(*along):
        choices = [tuple(i for i, t in enumerate(takers) if t == f) for f in range(len(factors))]
        # In the order of `total`, so that a regular term is rounded here as it is there.
        numbers = [
            (x.scales if f == own else x.values).get(choice)
            for f, (x, choice) in enumerate(zip(factors, choices, strict=True))
        ]
        if all(numbers):
            coefficients[choices[own]].append(_product(filter(None, numbers)))
    parts = [
        (scaled.total(each) / whole).times(factors[own].cofactors[choice])
        for choice, each in coefficients.items()
    ]
    return functools.reduce(jnp.add, parts) if parts else None


def _product(numbers: Iterable[Scaled]) -> Scaled:
    return functools.reduce(operator.mul, numbers)
