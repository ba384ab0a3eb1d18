"""The public functions of the Pfaffian family."""

import functools

import jax
from jax import Array
from jax.typing import ArrayLike

from jax_rocm_ext._core.routing import Implementation, check_implementation
from jax_rocm_ext._ops.pfaffian import arguments, derivatives  # noqa: F401 (registers the rules)
from jax_rocm_ext._ops.pfaffian.arguments import SlogpfResult
from jax_rocm_ext._ops.pfaffian.call import Output
from jax_rocm_ext._ops.pfaffian.primitive import factor

_OPTIONS = ("skew_symmetrize", "implementation")


@functools.partial(jax.jit, static_argnames=_OPTIONS)
def slogpf(
    a: ArrayLike, *, skew_symmetrize: bool = True, implementation: Implementation | None = None
) -> SlogpfResult:
    """The sign and the logarithm of the absolute value of Pfaffians.

    An odd order gives `(0, -inf)`. So does a pivot of zero, and the derivatives are then zero. An
    entry off the diagonal that is not finite gives NaN.

    Args:
        a: Matrices of shape `[..., n, n]`. Complex ones are skew without conjugation.
        skew_symmetrize: Read `a` as `(a - a.mT) / 2`. `False` promises that `a` is skew already,
            so that half of it need not be read.
        implementation: `None` picks the fastest route. `"native"` runs a kernel or raises
            `NotImplementedError`. `"xla"` uses plain JAX.

    Returns:
        `(sign, logabspf)`, each of shape `[...]`. The sign of a complex matrix has modulus one.
    """
    return SlogpfResult(
        *_factor("slogpf", a, ("sign", "logabspf"), skew_symmetrize, implementation)
    )


@functools.partial(jax.jit, static_argnames=_OPTIONS)
def pf(
    a: ArrayLike, *, skew_symmetrize: bool = True, implementation: Implementation | None = None
) -> Array:
    """Pfaffians of matrices of shape `[..., n, n]`. See `slogpf` for the arguments.

    Overflows only if the result does. Derivatives up to the third hold at every rank.
    """
    return _factor("pf", a, ("pf",), skew_symmetrize, implementation)[0]


@functools.partial(jax.jit, static_argnames=_OPTIONS)
def slogpf_and_inv(
    a: ArrayLike, *, skew_symmetrize: bool = True, implementation: Implementation | None = None
) -> tuple[Array, Array, Array]:
    """`(sign, logabspf, inverse)` from one factorisation. See `slogpf` for the arguments.

    The inverse is that of the skew part, and is exactly skew. That of a singular matrix is NaN.
    """
    outputs: tuple[Output, ...] = ("sign", "logabspf", "inverse")
    sign, logabspf, inverse = _factor("slogpf_and_inv", a, outputs, skew_symmetrize, implementation)
    return sign, logabspf, inverse


def _factor(
    name: str,
    a: ArrayLike,
    outputs: tuple[Output, ...],
    skew_symmetrize: bool,
    implementation: Implementation | None,
) -> list[Array]:
    check_implementation(implementation)
    return arguments.evaluate(
        name, a, outputs, lambda a: factor(a, outputs, bool(skew_symmetrize), implementation)
    )
