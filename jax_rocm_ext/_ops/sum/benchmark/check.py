"""Compares a sample of a sum's results with float64 NumPy."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jax_rocm_ext._core.harness.rows import WrongResultError

_SAMPLE = 32
# The sample is smaller where it would hold more terms than this.
_SAMPLE_TERMS = 2**21


def check(values: np.ndarray, axes: tuple[int, ...], squared: bool, result: jax.Array) -> None:
    """Raises unless `result` holds the sums of the positive `values`, or of their squares."""
    groups = np.moveaxis(values, axes, tuple(range(-len(axes), 0)))
    shape = groups.shape[: -len(axes)]
    if (result.shape, result.dtype) != (shape, values.dtype):
        raise WrongResultError(f"the result is {result.dtype}{result.shape}")
    terms = math.prod(values.shape[axis] for axis in axes)
    # A square and the result each round by half an eps. In between, float32 errors walk at random.
    tolerance = float(jnp.finfo(values.dtype).eps) + 2**-23 * math.sqrt(terms)

    sums = np.asarray(result)
    count = min(max(_SAMPLE_TERMS // terms, 2), _SAMPLE, sums.size)
    for position in np.linspace(0, sums.size - 1, count).astype(np.int64):
        index = np.unravel_index(position, shape)
        group = groups[index]
        expected = (group * group if squared else group).sum(dtype=np.float64)
        if not abs(float(sums[index]) - expected) <= tolerance * expected:
            raise WrongResultError(f"sum {position} is {sums[index]} instead of {expected:.9g}")
