"""The public functions of the determinant family."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.compat import SlogdetResult, ensure_arraylike, promote_dtypes_inexact
from jax_rocm_ext._core.routing import Implementation, check_implementation
from jax_rocm_ext._ops.det import derivatives, stock  # noqa: F401 (register the rules)
from jax_rocm_ext._ops.det.call import Output
from jax_rocm_ext._ops.det.primitive import factor


@functools.partial(jax.jit, static_argnames=("method", "implementation"))
def slogdet(
    a: ArrayLike, *, method: str | None = None, implementation: Implementation | None = None
) -> SlogdetResult:
    """The sign and the logarithm of the absolute value of determinants.

    A drop-in for `jax.numpy.linalg.slogdet`. A singular matrix gives `(0, -inf)`, and a matrix with
    a NaN entry gives NaN. An infinite entry gives an infinite `logabsdet`, or NaN.

    Args:
        a: Matrices of shape `[..., n, n]`.
        method: `"lu"`, the default, or `"qr"`, which has no kernel and takes real matrices only.
        implementation: `None` picks the fastest route. `"native"` runs a kernel or raises
            `NotImplementedError`. `"xla"` uses plain JAX.

    Returns:
        `(sign, logabsdet)`, each of shape `[...]`. The sign of a complex matrix has modulus one.
    """
    if method not in (None, "lu", "qr"):
        raise ValueError(
            f"Unknown slogdet method '{method}'. Supported methods are 'lu' (`None`), and 'qr'."
        )
    results = _factor("slogdet", a, ("sign", "logabsdet"), implementation, method or "lu")
    return SlogdetResult(*results)


# Inlined, so that the lowering sees whether `a` is the result of arithmetic that it can fuse with.
@functools.partial(jax.jit, static_argnames="implementation", inline=compat.INLINE)
def det(a: ArrayLike, *, implementation: Implementation | None = None) -> Array:
    """Determinants of matrices of shape `[..., n, n]`. A drop-in for `jax.numpy.linalg.det`.

    Overflows only if the result does. Derivatives up to the third hold at every rank.
    See `slogdet` for `implementation`.
    """
    return _factor("det", a, ("det",), implementation)[0]


@functools.partial(jax.jit, static_argnames="implementation")
def inv(a: ArrayLike, *, implementation: Implementation | None = None) -> Array:
    """Inverses of matrices of shape `[..., n, n]`. A drop-in for `jax.numpy.linalg.inv`.

    The inverse of a singular matrix is not finite. See `slogdet` for `implementation`.
    """
    return _factor("inv", a, ("inverse",), implementation)[0]


@functools.partial(jax.jit, static_argnames="implementation")
def slogdet_and_inv(
    a: ArrayLike, *, implementation: Implementation | None = None
) -> tuple[Array, Array, Array]:
    """`(sign, logabsdet, inverse)` from one factorisation. See `slogdet` and `inv`."""
    outputs: tuple[Output, ...] = ("sign", "logabsdet", "inverse")
    sign, logabsdet, inverse = _factor("slogdet_and_inv", a, outputs, implementation)
    return sign, logabsdet, inverse


def _factor(
    name: str,
    a: ArrayLike,
    outputs: tuple[Output, ...],
    implementation: Implementation | None,
    method: str = "lu",
) -> list[Array]:
    """Checks and promotes the argument as JAX does, and computes in 32 bits at least."""
    check_implementation(implementation)
    (a,) = promote_dtypes_inexact(ensure_arraylike(name, a))
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"Argument to {name}() must have shape [..., n, n], got {a.shape}")
    if method == "qr" and jnp.iscomplexobj(a):
        raise NotImplementedError("slogdet method='qr' not implemented for complex inputs")
    if a.dtype.itemsize >= 4:
        return factor(a, outputs, method, implementation)
    results = factor(a.astype(jnp.float32), outputs, method, implementation)
    return [result.astype(a.dtype) for result in results]
