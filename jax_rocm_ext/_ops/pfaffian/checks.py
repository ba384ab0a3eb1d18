"""The checks of `selftest`: each kernel and each type, at sizes that fill no tile."""

import functools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.checks import Check, excess, in_64_bits, normal
from jax_rocm_ext._ops.pfaffian import reference

# n and its batch.
_SHAPES = (*((n, 37) for n in (4, 6, 14, 26)), (54, 1))


def _skew(batch: int, n: int, dtype: str) -> np.ndarray:
    upper = np.triu(normal((batch, n, n), dtype), 1)
    return upper - upper.mT


def _pfaffians(n: int, batch: int, dtype: str) -> float:
    """Every third matrix has lines of unlike size, and so is balanced first."""
    skew, powers = _skew(batch, n, dtype), np.random.default_rng(n).integers(-20, 20, (batch, n))
    scales = 2.0 ** np.where(np.arange(batch)[:, None] % 3 == 1, powers, 0)
    a = (skew * scales[:, :, None] * scales[:, None, :]).astype(dtype)

    @jax.jit
    def both(a: jax.Array) -> tuple[tuple[jax.Array, ...], ...]:
        alone = jrx.slogpf(a, skew_symmetrize=False, implementation="native")
        return jrx.slogpf_and_inv(a, implementation="native"), alone

    names = "sign", "logabspf", "inverse"
    named = (dict(zip(names, map(np.asarray, results), strict=False)) for results in both(a))
    return np.max([reference.largest_excess(skew, scales, results) for results in named])


def _cofactors(n: int, dtype: str) -> float:
    """Every second matrix is singular. The cofactors of its line of zeros are as they were."""
    a = (_skew(5, n, dtype) * math.sqrt(math.e / n)).astype(dtype)
    exact = in_64_bits(a)
    sign, log = reference.slogpf(exact)
    expected = (sign * np.exp(log))[:, None, None] * np.linalg.inv(exact).mT / 2
    tolerance = 64 * np.finfo(dtype).eps * np.linalg.cond(exact) * abs(expected).max((1, 2))
    a[::2, 0] = a[::2, :, 0] = expected[::2, 1:, 1:] = 0

    @jax.jit
    def gradient(a: jax.Array) -> jax.Array:
        pf, pull_back = jax.vjp(functools.partial(jrx.pf, implementation="native"), a)
        return pull_back(jnp.ones_like(pf))[0]

    return excess(gradient(a), expected, tolerance[:, None, None])


def _checks() -> Iterator[Check]:
    for dtype in ("float32", "float64", "complex64", "complex128"):
        for n, batch in _SHAPES:
            title = f"slogpf and inv of {dtype}[{batch}, {n}, {n}]"
            yield Check(title, functools.partial(_pfaffians, n, batch, dtype))
    for n, dtype in (6, "float64"), (22, "complex64"):
        title = f"gradient of pf of {dtype}[5, {n}, {n}]"
        yield Check(title, functools.partial(_cofactors, n, dtype))


CHECKS = tuple(_checks())
