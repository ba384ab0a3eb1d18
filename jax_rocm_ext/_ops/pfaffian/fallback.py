"""The public functions on a JAX that `api` cannot be loaded with. They take the plain form, and
their derivatives need a regular matrix."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jax_rocm_ext._core.products import inner, matmul
from jax_rocm_ext._core.twins import twin
from jax_rocm_ext._ops.pfaffian import arguments, plain
from jax_rocm_ext._ops.pfaffian.call import Call, Output

_OUTPUTS: tuple[Output, ...] = ("sign", "logabspf", "inverse")


@jax.custom_jvp
def _factor(a: Array) -> list[Array]:
    if a.shape[-1] == 0:
        one = a.prod((-2, -1))
        return [one, jnp.zeros_like(one.real), a]
    return plain.factor(Call("", a.shape[-1], _OUTPUTS, skew_symmetrize=True), a)


@_factor.defjvp
def _jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[list[Array], list[Array]]:
    sign, _, x = results = _factor(*primals)
    minus = (tangents[0].mT - tangents[0]) / 2
    log = inner(x, minus) / 2
    return results, [sign * (log - log.real), log.real, matmul(x, matmul(minus, x))]


def _evaluate(name: str, a: ArrayLike) -> list[Array]:
    return arguments.evaluate(name, a, _OUTPUTS, jax.jit(_factor))


@twin
def slogpf_and_inv(a: ArrayLike, *, skew_symmetrize: bool = True) -> tuple[Array, ...]:
    return tuple(_evaluate("slogpf_and_inv", a))


@twin
def slogpf(a: ArrayLike, *, skew_symmetrize: bool = True) -> arguments.SlogpfResult:
    return arguments.SlogpfResult(*_evaluate("slogpf", a)[:2])


@twin
def pf(a: ArrayLike, *, skew_symmetrize: bool = True) -> Array:
    sign, logabspf, _ = _evaluate("pf", a)
    return sign * jnp.exp(logabspf).astype(sign.dtype)
