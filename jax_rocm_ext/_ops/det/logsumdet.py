"""The public function for sums of determinants."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jax_rocm_ext._core.compat import SlogdetResult
from jax_rocm_ext._core.routing import Implementation, check_implementation
from jax_rocm_ext._ops.det.sums import arguments, interpreters, primitive  # noqa: F401 (register the rules)


@functools.partial(jax.jit, static_argnames="implementation")
def logsumdet(
    *blocks: ArrayLike,
    weights: ArrayLike | None = None,
    implementation: Implementation | None = None,
) -> SlogdetResult:
    """The sign and the logarithm of `|sum_k weights[k] * prod_b det(blocks[b][k])|`.

    It never overflows. Derivatives up to the third, in the blocks and in the weights, hold wherever
    the sum is not zero, however many terms are singular. A sum of zero gives `(0, -inf)`, and a NaN
    in any term gives NaN.

    Args:
        *blocks: Matrices of shape `[..., K, n, n]`, such as one array for each spin. Each has its
            own n, which may be zero. The axes `[..., K]` broadcast.
        weights: Of shape `[..., K]`, which broadcasts too. By default they are one.
        implementation: For the determinants, as in `slogdet`.

    Returns:
        `(sign, logabsdet)`, each of shape `[...]`. A complex sign has modulus one.
    """
    check_implementation(implementation)
    factors, dtype = arguments.factors_of(blocks, weights)
    results = primitive.bind(
        [x.astype(factors[0].dtype) for x in factors],
        outputs=("sign", "logabsdet"),
        real=tuple(not jnp.iscomplexobj(x) for x in factors),
        implementation=implementation,
    )
    return SlogdetResult(*arguments.narrowed(results, dtype))
