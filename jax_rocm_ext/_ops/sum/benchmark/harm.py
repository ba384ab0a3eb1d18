"""This operation's programs in the search for harm."""

from collections.abc import Iterator
from random import Random

import jax.numpy as jnp
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.programs import Operand, Program, Search, factors, named, weighted
from jax_rocm_ext._core.harness.rows import LEVEL

_TYPES = {"float32": 8, "bfloat16": 3, "float64": 2, "complex64": 1, "int32": 1, "bool": 1}


def _reduction(kind: str, random: Random, work: int) -> Program:
    shape = factors(random, work / 8, weighted(random, {1: 1, 2: 4, 3: 4, 4: 2}))
    count = weighted(random, {1: 3, random.randint(1, len(shape)): 2})
    axes = tuple(sorted(random.sample(range(len(shape)), count)))

    def function(direct: bool, x: Array) -> Array:
        return (jrx if direct else jnp).sum(x, axes) if kind == "sum" else jnp.mean(x, axes)

    x = Operand(shape, weighted(random, _TYPES))
    is_direct = kind == "sum" and random.random() < 0.25
    return Program(kind, f"{kind} of {shape} over {axes}", function, (x,), is_direct)


def _named() -> Iterator[Program]:
    yield named(
        "sum-of-dot",
        "sum",
        "(a @ b).sum(1) of 4096 x 8 and 8 x 512",
        lambda a, b: (a @ b).sum(1),
        Operand((4096, 8)),
        Operand((8, 512)),
    )
    yield Program(
        "sum",
        "sum(x * x, 1) of (700001, 3, 7)",
        lambda direct, x: (jrx if direct else jnp).sum(x * x, 1),
        (Operand((700_001, 3, 7), "bfloat16"),),
        is_direct=True,
        name="sum-of-squares",
        least_speed=LEVEL,
    )


SEARCH = Search(
    {
        "sum": (_reduction, 26),
        "mean": (_reduction, 9),
    },
    _named,
)
