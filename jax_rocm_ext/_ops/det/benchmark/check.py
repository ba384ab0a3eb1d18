"""Compares a sample of a row's results with float64 NumPy."""

from typing import Any

import jax
import numpy as np

from jax_rocm_ext._core.harness.rows import WrongResultError

_SAMPLE = 16
# The sample is smaller where it would hold more entries than this.
_SAMPLE_ENTRIES = 2**19


def _sample(arrays: dict[str, jax.Array]) -> dict[str, np.ndarray]:
    """Matrices from the first to the last, with their results, gathered on the device."""
    a = arrays["operand"]
    if a.ndim == 2:
        return {name: np.asarray(array)[None] for name, array in arrays.items()}
    count = np.clip(_SAMPLE_ENTRIES // a.shape[-1] ** 2, 2, _SAMPLE)
    chosen = np.linspace(0, len(a) - 1, count).astype(np.int32)
    gather = jax.jit(lambda arrays: {name: array[chosen] for name, array in arrays.items()})
    return jax.device_get(gather(arrays))


def _relative_error(name: str, result: np.ndarray, a: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """The error of one result of the matrices `a * scale`, for each matrix."""
    if name == "cofactors":
        det = np.linalg.det(a * scale)
        return _relative_error("inverse_t", result / det[:, None, None], a, scale)
    if name in ("inverse", "inverse_t"):
        expected = np.linalg.inv(a)
        inverse = (result if name == "inverse" else result.swapaxes(1, 2)) * scale.swapaxes(1, 2)
        return np.abs(inverse - expected).max((1, 2)) / np.abs(expected).max((1, 2))
    sign, logabsdet = np.linalg.slogdet(a)
    logabsdet += np.log(scale).sum((1, 2))
    if name == "sign":
        return np.abs(result - sign)
    if name == "logabsdet":
        return np.abs(result - logabsdet) / np.maximum(1, np.abs(logabsdet))
    return np.abs(result / (sign * np.exp(logabsdet)) - 1)


def check(operand: jax.Array, shift: float, names: tuple[str | None, ...], results: Any) -> None:
    """Raises unless the named results are right for `operand + shift * I`."""
    named = zip(names, jax.tree.leaves(results), strict=True)
    sample = _sample({"operand": operand} | {name: result for name, result in named if name})
    n = operand.shape[-1]
    # The shift is rounded as the contenders round it.
    a = sample.pop("operand") + shift * np.eye(n, dtype=operand.dtype)
    a = a.astype(np.result_type(a, np.float64))
    # The scale of a row does not make a matrix harder, so it must not widen the tolerance.
    scale = np.abs(a).max(axis=2, keepdims=True)
    a /= scale
    tolerance = 8 * np.sqrt(n) * np.finfo(operand.dtype).eps * np.linalg.cond(a)
    for name, result in sample.items():
        excess = np.max(_relative_error(name, result, a, scale) / tolerance)
        if not excess <= 1:
            raise WrongResultError(f"the error of {name} is {excess:.3g} times the tolerance")


def check_sums(operand: jax.Array, gradient: jax.Array) -> None:
    """Raises unless this is the gradient of `logsumdet(operand)`, in the first and last sums."""
    a, found = (np.stack([x[0], x[-1]]) for x in (operand, gradient))
    a = a.astype(np.result_type(a, np.float64))
    sign, log = np.linalg.slogdet(a)
    terms = sign * np.exp(log - log.max(1, keepdims=True))
    shares = terms / terms.sum(1, keepdims=True)
    expected = shares[..., None, None] * np.linalg.inv(a).swapaxes(-1, -2)
    # The error of each term spreads to all through the sum.
    of_terms = np.finfo(operand.dtype).eps * (np.sqrt(a.shape[-1]) * np.linalg.cond(a) + abs(log))
    tolerance = 8 * (of_terms + (of_terms * abs(shares)).sum(1, keepdims=True))
    error = abs(found - expected).max((-2, -1)) / abs(expected).max((-2, -1))
    if not (excess := np.max(error / tolerance)) <= 1:
        raise WrongResultError(f"the error of the gradient is {excess:.3g} times the tolerance")
