"""The checks of `selftest`: each kernel and each type, at sizes that fill no tile."""

import functools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.checks import Check, excess, in_64_bits, normal

# n and its batch: each kernel, and each way in which a GPU's threads share a matrix.
_SHAPES = (*((n, 37) for n in (2, 3, 4, 7, 13, 29, 53)), (53, 1), (91, 2), (141, 2))


def _determinants(n: int, batch: int, dtype: str) -> float:
    """Every third matrix has rows of unlike size, and so is balanced first."""
    unscaled = normal((batch, n, n), dtype)
    powers = np.random.default_rng(n).integers(-30, 30, (batch, n, 1))
    scale = 2.0 ** np.where(np.arange(batch)[:, None, None] % 3 == 1, powers, 0)
    a = (unscaled * scale).astype(dtype)
    functions = [
        functools.partial(f, implementation="native") for f in (jrx.slogdet_and_inv, jrx.slogdet)
    ]
    (sign, logabsdet, inverse), alone = jax.jit(lambda a: [f(a) for f in functions])(a)

    exact = in_64_bits(unscaled)
    right_sign, right_log = np.linalg.slogdet(exact)
    right_log, right_inverse = right_log + np.log(scale).sum((1, 2)), np.linalg.inv(exact)
    tolerance = 16 * np.sqrt(n) * np.finfo(dtype).eps * np.linalg.cond(exact)
    inverse_tolerance = (tolerance * np.abs(right_inverse).max((1, 2)))[:, None, None]
    return np.max(
        [
            excess([sign, alone.sign], right_sign, tolerance),
            excess([logabsdet, alone.logabsdet], right_log, tolerance * (1 + abs(right_log))),
            excess(in_64_bits(inverse) * scale.swapaxes(1, 2), right_inverse, inverse_tolerance),
        ]
    )


def _ill_conditioned(n: int, batch: int, dtype: str) -> np.ndarray:
    """Kernel, Hilbert, Vandermonde, normal-equation and graded matrices in turn, each with the
    jitter that keeps it just short of singular."""
    index = np.arange(n)
    nodes = 2 * (index + 0.5) / n - 1
    vandermonde = nodes[:, None] ** index
    families = [
        np.exp(-3 * np.subtract.outer(nodes, nodes) ** 2),
        1 / (np.add.outer(index, index) + 1),
        vandermonde,
        vandermonde.T @ vandermonde / n,
        in_64_bits(normal((n, n), dtype)) * np.geomspace(1, np.finfo(dtype).eps, n)[:, None],
    ]
    jitter = 16 * n * np.finfo(dtype).eps * np.eye(n)
    return np.resize(np.stack(families) + jitter, (batch, n, n)).astype(dtype)


def _residuals(n: int, batch: int, dtype: str) -> float:
    """As LAPACK's tests, which hold at any condition. The gradient solves the transposed system."""

    @jax.jit
    def inverse_and_gradient(a: jax.Array) -> tuple[jax.Array, jax.Array]:
        gradient = jax.grad(lambda a: jrx.slogdet(a, implementation="native").logabsdet.sum())
        return jrx.inv(a, implementation="native"), gradient(a)

    def of_residual(a: np.ndarray, x: np.ndarray) -> float:
        sizes = np.linalg.norm(a, axis=(1, 2), keepdims=True) * np.linalg.norm(x, axis=1)[:, None]
        return excess(a @ x, np.eye(n), 8 * np.finfo(dtype).eps * sizes)

    a = _ill_conditioned(n, batch, dtype)
    exact, inverse, gradient = map(in_64_bits, (a, *inverse_and_gradient(a)))
    return np.max([of_residual(exact, inverse), of_residual(exact.mT, gradient)])


def _det_alone(n: int, dtype: str) -> float:
    """Of matrices that follow each other in memory, and of interleaved ones."""
    a = normal((37, n, n), dtype)
    det = functools.partial(jrx.det, implementation="native")
    found = det(a), jax.jit(lambda a: det(a.transpose(2, 0, 1)))(a.transpose(1, 2, 0))
    expected = np.linalg.det(in_64_bits(a))
    tolerance = 16 * np.finfo(dtype).eps * np.linalg.cond(in_64_bits(a)) * abs(expected)
    return excess(found, expected, tolerance)


def _equal_rows(n: int, dtype: str) -> float:
    """They cancel only if matrix cores round each step as the other instructions do."""
    a = normal((2, n, n), dtype)
    a[0, -1], a[1, 1] = a[0, 0], a[1, n // 2]
    return excess(jrx.slogdet(a, implementation="native").sign, np.zeros(2), 0.5)


def _cofactors(n: int, batch: int, dtype: str) -> float:
    """Every second matrix is singular. The cofactors of its row of zeros are as they were."""
    a = (normal((batch, n, n), dtype) * math.sqrt(math.e / n)).astype(dtype)
    exact = in_64_bits(a)
    expected = np.linalg.det(exact)[:, None, None] * np.linalg.inv(exact).mT
    tolerance = 64 * np.finfo(dtype).eps * np.linalg.cond(exact) * np.abs(expected).max((1, 2))
    a[::2, 0] = expected[::2, 1:] = 0

    @jax.jit
    def gradient(a: jax.Array) -> jax.Array:
        det, pull_back = jax.vjp(functools.partial(jrx.det, implementation="native"), a)
        return pull_back(jnp.ones_like(det))[0]

    return excess(gradient(a), expected, tolerance[:, None, None])


def _checks() -> Iterator[Check]:
    for dtype in ("float32", "float64", "complex64", "complex128"):
        for n, batch in _SHAPES:
            title = f"slogdet and inv of {dtype}[{batch}, {n}, {n}]"
            yield Check(title, functools.partial(_determinants, n, batch, dtype))
            title = f"residuals of ill-conditioned {dtype}[{batch}, {n}, {n}]"
            yield Check(title, functools.partial(_residuals, n, batch, dtype))
        yield Check(
            f"equal rows in {dtype}[2, 141, 141]", functools.partial(_equal_rows, 141, dtype)
        )

    # Its first panels take a GPU's two largest blocks.
    title = "slogdet and inv of float64[1, 1029, 1029]"
    yield Check(title, functools.partial(_determinants, 1029, 1, "float64"))
    for dtype, n in (("float32", 3), ("complex128", 2)):
        yield Check(f"det of {dtype}[37, {n}, {n}]", functools.partial(_det_alone, n, dtype))
    for dtype in ("float64", "complex64"):
        for n, batch in (5, 37), (40, 3), (141, 2):
            title = f"gradient of det of {dtype}[{batch}, {n}, {n}]"
            yield Check(title, functools.partial(_cofactors, n, batch, dtype))


CHECKS = tuple(_checks())
