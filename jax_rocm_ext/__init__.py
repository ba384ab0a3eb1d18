"""Fast determinants, Pfaffians, solves, sums and transposed convolutions for JAX."""

import importlib as _importlib
import pkgutil as _pkgutil
import typing as _typing

# First, since under the command `run` importing it loads this package's modules.
import jax as _jax  # noqa: F401

from jax_rocm_ext._core import contexts as _contexts  # noqa: F401

# From a checkout's root, this folder hides the installed one, which has the native modules.
__path__ = _pkgutil.extend_path(__path__, __name__)

__all__ = [
    "FallbackWarning",
    "TuningWarning",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "conv_transpose",
    "conv_transpose_like_torch",
    "det",
    "disable",
    "enable",
    "enabled",
    "explain",
    "inv",
    "logsumdet",
    "lu_factor",
    "lu_solve",
    "pf",
    "recording",
    "slogdet",
    "slogdet_and_inv",
    "slogpf",
    "slogpf_and_inv",
    "solve",
    "solve_triangular",
    "sum",
    "tune",
    "unpad_dots",
]

# A name is loaded on first use, so that a program pays only for those that it has.
_MODULES = {
    "_core.backends": ["FallbackWarning"],
    "_core.tuning": ["TuningWarning"],
    "_ops.conv.api": ["conv_transpose"],
    "_ops.conv.like_torch": ["conv_transpose_like_torch"],
    "_ops.det.api": ["det", "inv", "slogdet", "slogdet_and_inv"],
    "_ops.det.logsumdet": ["logsumdet"],
    "_ops.pfaffian.api": ["pf", "slogpf", "slogpf_and_inv"],
    "_ops.solve.api": [
        "cho_factor",
        "cho_solve",
        "cholesky",
        "lu_factor",
        "lu_solve",
        "solve",
        "solve_triangular",
    ],
    "_ops.sum.api": ["sum"],
    "_transforms.enable": ["disable", "enable", "enabled"],
    "_transforms.explain": ["explain", "recording"],
    "_transforms.tune": ["tune"],
    "_transforms.unpad": ["unpad_dots"],
}

if _typing.TYPE_CHECKING:
    from jax_rocm_ext._core.backends import FallbackWarning
    from jax_rocm_ext._core.tuning import TuningWarning
    from jax_rocm_ext._ops.conv.api import conv_transpose
    from jax_rocm_ext._ops.conv.like_torch import conv_transpose_like_torch
    from jax_rocm_ext._ops.det.api import det, inv, slogdet, slogdet_and_inv
    from jax_rocm_ext._ops.det.logsumdet import logsumdet
    from jax_rocm_ext._ops.pfaffian.api import pf, slogpf, slogpf_and_inv
    from jax_rocm_ext._ops.solve.api import (
        cho_factor,
        cho_solve,
        cholesky,
        lu_factor,
        lu_solve,
        solve,
        solve_triangular,
    )
    from jax_rocm_ext._ops.sum.api import sum
    from jax_rocm_ext._transforms.enable import disable, enable, enabled
    from jax_rocm_ext._transforms.explain import explain, recording
    from jax_rocm_ext._transforms.tune import tune
    from jax_rocm_ext._transforms.unpad import unpad_dots
else:

    def _load(module: str, name: str) -> object:
        """The module, or the `fallback` beside it if JAX lacks a private name that it needs."""
        from jax_rocm_ext._core.compat import MovedError

        try:
            return _importlib.import_module(module)
        except MovedError as error:
            from jax_rocm_ext._core import fallback

            fallback.warn(repr(name), error)
            return _importlib.import_module(f"{module.rpartition('.')[0]}.fallback")

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                value = globals()[name] = getattr(_load(f"{__name__}.{module}", name), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
