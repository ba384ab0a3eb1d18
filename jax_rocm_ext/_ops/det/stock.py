"""The primitive in JAX's own functions, for interpreters that know only those."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core.cofactor_derivatives import differentiated, from_inverse
from jax_rocm_ext._core.compat import interpreters
from jax_rocm_ext._ops.det.call import Output
from jax_rocm_ext._ops.det.derivatives import DETERMINANT, derivative_p
from jax_rocm_ext._ops.det.primitive import factor_p

Forms = dict[Output, Callable[[Array], Array]]


def _det(a: Array) -> Array:
    """Up to n = 3 by Leibniz's formula, as `jet` and `sparsify` have no rule for LU."""
    if a.shape[-1] not in (1, 2, 3):
        return jnp.linalg.det(a)

    def term(columns: tuple[int, ...]) -> Array:
        product = functools.reduce(operator.mul, (a[..., i, j] for i, j in enumerate(columns)))
        inversions = sum(left > right for left, right in itertools.combinations(columns, 2))
        return -product if inversions % 2 else product

    return functools.reduce(operator.add, map(term, itertools.permutations(range(a.shape[-1]))))


def _gradient(function: Callable[[Array], Array], a: Array) -> Array:
    value, pull_back = jax.vjp(function, a)
    return pull_back(jnp.ones_like(value))[0]


@jax.jit
def det(a: Array) -> Array:
    """Has the name that folx looks for. Under `enable`, JAX's own is inlined and so has none."""
    return jnp.linalg.det(a)


# A gradient is taken as such: for the smallest matrices it is then a formula without LU.
_FORMS: Forms = {
    "det": _det,
    "inverse": jnp.linalg.inv,
    "inverse_t": functools.partial(_gradient, lambda a: jnp.linalg.slogdet(a).logabsdet),
    "cofactors": functools.partial(_gradient, _det),
}

# folx has rules for the `jit`s named slogdet, det and inv, and none for their gradients.
_FORMS_FOR_FOLX: Forms = _FORMS | {
    "det": det,
    "inverse_t": lambda a: jnp.linalg.inv(a).mT,
    "cofactors": lambda a: det(a)[..., None, None] * jnp.linalg.inv(a).mT,
}


def _factor(
    forms: Forms, a: Array, *, outputs: tuple[Output, ...], method: str, **_: Any
) -> list[Array]:
    slogdet = jnp.linalg.slogdet(a, method=method) if set(outputs) - set(forms) else None
    return [forms[name](a) if name in forms else getattr(slogdet, name) for name in outputs]


def _cofactor_derivative(a: Array, *directions: Array, **_: Any) -> list[Array]:
    if a.shape[-1] in (1, 2, 3):
        return [differentiated(DETERMINANT.expanded, a, *directions)]
    return [from_inverse(DETERMINANT, det(a), jnp.linalg.inv(a).mT, directions)]


interpreters.register(derivative_p, _cofactor_derivative)
interpreters.register(
    factor_p,
    functools.partial(_factor, _FORMS),
    for_folx=functools.partial(_factor, _FORMS_FOR_FOLX),
)
