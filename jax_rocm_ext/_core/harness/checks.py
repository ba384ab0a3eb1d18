"""A check of `selftest`, which compares a kernel's results with float64 NumPy."""

import collections
import dataclasses
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class Check:
    title: str
    run: Callable[[], float]  # gives the largest error over its tolerance, or NaN

    def attempt(self, module: ModuleType) -> tuple[str, float, str]:
        """The kernels that served it, its error over the tolerance, and what went wrong."""
        before = collections.Counter(module.kernel_calls())
        try:
            with jax.enable_x64(True):
                error = self.run()
        except (RuntimeError, ValueError) as failure:  # such as a launch that the driver refused
            return "none", 0, str(failure).partition("\n")[0]
        kernels = ", ".join(sorted(collections.Counter(module.kernel_calls()) - before))
        if not kernels:
            return "none", error, "no kernel ran"
        return kernels, error, "" if error <= 1 else f"the error is {error:.3g} times the tolerance"


def normal(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    values = real + 1j * imaginary if dtype.startswith("complex") else real
    return (40 * values if dtype.startswith("int") else values).astype(jnp.dtype(dtype))


def in_64_bits(array: Any) -> np.ndarray:
    return np.asarray(array).astype(np.complex128 if np.iscomplexobj(array) else np.float64)


def excess(found: Any, expected: np.ndarray, tolerance: Any) -> float:
    return float(np.max(np.abs(in_64_bits(found) - expected) / tolerance))


def rounding(expected: np.ndarray, magnitudes: np.ndarray, dtype: Any) -> np.ndarray:
    """What one rounding of a result and a sum in 32 bits or more may lose."""
    if not jnp.issubdtype(dtype, jnp.inexact):
        return np.array(0.5)
    own, summing = jnp.finfo(dtype), jnp.finfo(jnp.promote_types(dtype, np.float32))
    step = float(own.eps) * (abs(expected) + float(own.tiny))
    return step + 8 * float(summing.eps) * magnitudes
