"""Compares a sample of a row's results with float64 NumPy.

Each reference gives the value, and then each operand's cotangent in JAX's convention. The value's
own cotangent is the conjugate of the last operand, cut to the value's shape.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jax_rocm_ext._core.harness.checks import in_64_bits
from jax_rocm_ext._core.harness.rows import WrongResultError

Reference = Callable[..., list[np.ndarray]]

_SAMPLE = 8


def of_solve(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    x, of_b = np.linalg.solve(a, b), np.linalg.solve(a.mT, b.conj())
    return [x, -of_b @ x.mT, of_b]


def of_triangular_solve(a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    x, of_a, of_b = of_solve(np.tril(a), b)
    return [x, np.tril(of_a), of_b]


def of_cholesky(a: np.ndarray) -> list[np.ndarray]:
    factor = np.linalg.cholesky(a)
    inverse, n = np.linalg.inv(factor), a.shape[-1]
    middle = (factor.mT @ a.conj()) * (np.tri(n) - np.eye(n) / 2)
    return [factor, inverse.mT @ middle @ inverse.conj()]


def of_logpdf(covariance: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    inverse = np.linalg.inv(covariance)
    y, weight = inverse @ x, x[:, :1]
    constant = np.linalg.slogdet(2 * np.pi * covariance).logabsdet[:, None, None]
    return [-(x.mT @ y + constant) / 2, weight * (y @ y.mT - inverse) / 2, -weight * y]


def _sample(arrays: Sequence[jax.Array]) -> list[np.ndarray]:
    """Matrices from the first to the last. Vectors that share a matrix become its columns."""
    a = arrays[0]
    if a.ndim == 2:
        return [x[None] if x.ndim == 2 else x.T for x in map(in_64_bits, arrays)]
    chosen = np.linspace(0, len(a) - 1, _SAMPLE).astype(np.int32)
    return list(map(in_64_bits, jax.jit(lambda arrays: [x[chosen] for x in arrays])(arrays)))


def check(
    reference: Reference, is_hermitian: bool, operands: Sequence[jax.Array], results: Any
) -> None:
    """Raises unless the value is right, and the cotangents if the results have them.

    Only the Hermitian part of a Hermitian matrix's cotangent has a meaning.
    """
    sample = _sample([*operands, *jax.tree.leaves(results)])
    given, found = sample[: len(operands)], sample[len(operands) :]
    terms = max(given[-1].shape[1:])  # of the longest sum
    tolerance = 16 * np.sqrt(terms) * np.finfo(operands[0].dtype).eps * np.linalg.cond(given[0])
    names = "the value", "the matrix's cotangent", "the right-hand side's cotangent"
    for name, result, expected in zip(names, found, reference(*given), strict=False):
        error = result - expected
        if is_hermitian and name == names[1]:
            error = (error + error.mT.conj()) / 2
        excess = np.max(np.abs(error).max((1, 2)) / np.abs(expected).max((1, 2)) / tolerance)
        if not excess <= 1:
            raise WrongResultError(f"the error of {name} is {excess:.3g} times the tolerance")
