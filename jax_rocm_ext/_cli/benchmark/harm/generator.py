"""Draws a program: an operation, what makes its operand, and the transformations around both."""

import dataclasses
import functools
from collections.abc import Callable
from random import Random

import jax.numpy as jnp

from jax_rocm_ext._cli.benchmark.harm import contexts
from jax_rocm_ext._core.harness.programs import Program, log_uniform, weighted
from jax_rocm_ext._ops import operations

# In multiply-adds: of a whole program, of a loop's body, and what a loop has steps enough for.
_MOST_WORK, _MOST_IN_A_STEP, _WORK_OF_A_LOOP = 6e7, 2e6, 1e6

SEARCHES = [operation.harm() for operation in operations() if operation.harm]
KINDS = {kind: how for search in SEARCHES for kind, how in search.kinds.items()}


def _with_producer(random: Random, drawn: Program, is_float: bool) -> Program:
    after_dot = functools.partial(contexts.after_dot, depth=log_uniform(random, 1, 64))
    producers: list[Callable[[Program], Program]] = [
        contexts.after_square,
        contexts.after_index,
        contexts.after_moveaxis,
    ]
    if is_float:
        producers += [contexts.after_tanh, after_dot]
    return random.choice(producers)(drawn)


def program(seed: int, number: int) -> Program:
    """Depends on no other number, so that any one can be run again."""
    random = Random(f"{seed}/{number}")
    is_looped = random.random() < 0.3
    size = log_uniform(random, 1, 256) if random.random() < 0.2 else None
    if is_looped:
        work = log_uniform(random, 1, _MOST_IN_A_STEP)
    else:  # where a small program is all dispatch
        work = max(log_uniform(random, 1, _MOST_WORK) for _ in range(3))

    kind = weighted(random, {kind: weight for kind, (_, weight) in KINDS.items()})
    drawn = KINDS[kind][0](kind, random, max(work // (size or 1), 1))
    is_float = jnp.issubdtype(drawn.dtype, jnp.inexact)
    if random.random() < 0.5:
        drawn = _with_producer(random, drawn, is_float)
    derivatives = {None: 13, contexts.gradient: 5, contexts.second_derivative: 2}
    if is_float and (derivative := weighted(random, derivatives)):
        drawn = derivative(drawn)
    if size:
        drawn = contexts.mapped(drawn, size, len(drawn.operands) > 1 and random.random() < 0.3)
    if is_looped:
        drawn = contexts.looped(drawn, min(max(round(_WORK_OF_A_LOOP / work), 4), 300))
    return dataclasses.replace(drawn, name=str(number))
