"""The record of the factorisations and solves."""

import functools
from collections.abc import Mapping
from typing import Any

from jax_rocm_ext._core.operation import Hook, Label, Operation, part

_own = functools.partial(part, __package__)


def _named(name: str) -> Label:
    return lambda *_: name


def _of_substitution(params: Mapping[str, Any], _: Any) -> str:
    kind = params["system"].factors.partition("_")[0]
    return {"lu": "lu_solve", "cholesky": "cho_solve"}.get(kind, "triangular_solve")


OPERATION = Operation(
    name="solve",
    primitives={
        **{name: _named(name) for name in ("lu", "cholesky", "triangular_solve")},
        **{f"jax_rocm_ext_{name}": _named(name) for name in ("lu", "cholesky", "solve")},
        "jax_rocm_ext_substitute": _of_substitution,
    },
    hooks=(
        Hook(("solve",), "trace", _own("hook:install")),
        Hook(("lu", "cholesky", "triangular_solve"), "lowering", _own("hook:install")),
    ),
    routes=_own("routes:ROUTES"),
    candidates=_own("routes:CANDIDATES"),
    classes=_own("routes:CLASSES"),
    samples=_own("samples:SAMPLES"),
    checks=_own("checks:CHECKS"),
    benchmark=_own("benchmark.rows:TABLE"),
    harm=_own("benchmark.harm:SEARCH"),
)
