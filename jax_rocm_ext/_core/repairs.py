"""A costly method for the few matrices of a batch that need it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Results = TypeVar("Results")  # a tree of batches of matrices

# A round takes this share of the batch, and enough entries to repay its fixed cost.
_SHARE = 1 / 64
_MIN_ENTRIES = 256


def where(
    needed: Array,
    function: Callable[..., Results],
    operands: Sequence[Array],
    otherwise: Results,
    may_gather: bool,
) -> Results:
    """`jnp.where(needed[..., None, None], function(*operands), otherwise)`, for matrices.

    All have as many batch axes, and broadcast. With `may_gather`, the function sees little more
    than the matrices that need it. Without, it sees all of them unless none does.
    """
    leaves = jax.tree.leaves(otherwise)
    if may_gather and all(isinstance(size, int) for x in leaves for size in x.shape):
        entries = max(x.size for x in leaves)
        at_once = max(int(_SHARE * needed.size), _MIN_ENTRIES * needed.size // entries, 1)
        if at_once < needed.size:
            return _in_rounds(needed, function, operands, otherwise, at_once)

    def chosen(repaired: Array, kept: Array) -> Array:
        return jnp.where(needed[..., None, None], repaired, kept)

    return lax.cond(
        needed.any(),
        lambda: jax.tree.map(chosen, function(*operands), otherwise),
        lambda: otherwise,
    )


def _in_rounds(
    needed: Array,
    function: Callable[..., Results],
    operands: Sequence[Array],
    results: Results,
    at_once: int,
) -> Results:
    count = needed.sum(dtype=np.int32)
    # For the smallest matrices, forming the queue takes as long as factoring them.
    queue = lax.cond(
        count > 0,
        lambda: jnp.nonzero(needed.ravel(), size=needed.size)[0],
        lambda: jnp.zeros(needed.size, int),
    )

    def one_round(state: tuple[Array, Results]) -> tuple[Array, Results]:
        start, results = state
        turns = jnp.minimum(start + lax.iota(np.int32, at_once), count - 1)  # the last may repeat
        places = zip(jnp.unravel_index(queue[turns], needed.shape), needed.shape, strict=True)
        index = tuple(place if size > 1 else slice(None) for place, size in places)
        repaired = function(*(x.at[index].get(mode="clip") for x in operands))
        return start + at_once, jax.tree.map(lambda x, new: x.at[index].set(new), results, repaired)

    start = jnp.zeros_like(count)
    return lax.while_loop(lambda state: state[0] < count, one_round, (start, results))[1]
