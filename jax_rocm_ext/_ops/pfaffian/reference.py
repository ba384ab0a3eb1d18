"""Pfaffians in float64 NumPy, by which `selftest` and the benchmark judge results."""

import numpy as np

from jax_rocm_ext._core.harness.checks import excess, in_64_bits


def slogpf(skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of regular matrices. Householder's reflections, each of which changes the sign, clear one
    row at a time, so this shares no step with the kernels."""
    a = in_64_bits(skew)
    sign, log = np.ones(len(a), a.dtype), np.zeros(len(a))
    while a.shape[-1]:
        row = a[:, 0, 1:]
        size, phase = np.linalg.norm(row, axis=-1), np.exp(1j * np.angle(row[:, 0]))
        phase = phase if np.iscomplexobj(a) else phase.real
        sign, log = sign * phase, log + np.log(size)
        w = row + (phase * size)[:, None] * np.eye(row.shape[-1])[0]
        w /= np.linalg.norm(w, axis=-1, keepdims=True)
        outer = w[:, :, None] * 2 * (a[:, 1:, 1:] @ w.conj()[..., None]).mT
        a = (a[:, 1:, 1:] + outer - outer.mT)[:, 1:, 1:]
    return sign, log


def largest_excess(skew: np.ndarray, scales: np.ndarray, results: dict[str, np.ndarray]) -> float:
    """The largest error over its tolerance. The results are those of the matrices with each row and
    its column multiplied by its scale, and are named as the primitive's outputs."""
    exact, of_entries = in_64_bits(skew), scales[:, :, None] * scales[:, None, :]
    sign, log = slogpf(exact)
    log, inverse = log + np.log(scales).sum(-1), np.linalg.inv(exact)
    tolerance = 16 * np.sqrt(skew.shape[-1]) * np.finfo(skew.dtype).eps * np.linalg.cond(exact)
    of_inverse = (tolerance * abs(inverse).max((1, 2)))[:, None, None] / of_entries

    def of(name: str, found: np.ndarray) -> float:
        match name:
            case "sign":
                return excess(found, sign, tolerance)
            case "logabspf":
                return excess(found, log, tolerance * (1 + abs(log)))
        factor = 1 if name == "inverse" else -0.5
        if name == "cofactors":
            found = found / (sign * np.exp(log))[:, None, None]
        return excess(found, factor * inverse / of_entries, of_inverse)

    return float(np.max([of(name, found) for name, found in results.items()]))
