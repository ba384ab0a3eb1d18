"""A costly method for the few matrices of a batch that need it."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

# A round takes this share of the batch, and enough entries to repay its fixed cost.
_SHARE = 1 / 64
_MIN_ENTRIES = 256


def where(
    needed: Array,
    function: Callable[..., Array],
    operands: Sequence[Array],
    otherwise: Array,
    may_gather: bool,
) -> Array:
    """`jnp.where(needed[..., None, None], function(*operands), otherwise)`, for matrices.

    All have as many batch axes, and broadcast. With `may_gather`, the function sees little more
    than the matrices that need it. Without, it sees all of them unless none does.
    """
    if may_gather and all(isinstance(size, int) for size in otherwise.shape):
        at_once = max(int(_SHARE * needed.size), _MIN_ENTRIES * needed.size // otherwise.size, 1)
        if at_once < needed.size:
            return _in_rounds(needed, function, operands, otherwise, at_once)
    return lax.cond(
        needed.any(),
        lambda: jnp.where(needed[..., None, None], function(*operands), otherwise),
        lambda: otherwise,
    )


def _in_rounds(
    needed: Array,
    function: Callable[..., Array],
    operands: Sequence[Array],
    results: Array,
    at_once: int,
) -> Array:
    count = needed.sum(dtype=np.int32)
    (queue,) = jnp.nonzero(needed.ravel(), size=needed.size)

    def one_round(state: tuple[Array, Array]) -> tuple[Array, Array]:
        start, results = state
        turns = jnp.minimum(start + lax.iota(np.int32, at_once), count - 1)  # the last may repeat
        places = zip(jnp.unravel_index(queue[turns], needed.shape), needed.shape, strict=True)
        index = tuple(place if size > 1 else slice(None) for place, size in places)
        repaired = function(*(x.at[index].get(mode="clip") for x in operands))
        return start + at_once, results.at[index].set(repaired)

    start = jnp.zeros_like(count)
    return lax.while_loop(lambda state: state[0] < count, one_round, (start, results))[1]
