"""The record of `sum`."""

import functools
from collections.abc import Mapping
from typing import Any

from jax_rocm_ext._core.operation import Hook, Operation, part

_own = functools.partial(part, __package__)


def _label(params: Mapping[str, Any], _: Any) -> str:
    return f"sum over {sorted(map(int, params['axes']))}"


OPERATION = Operation(
    name="sum",
    primitives={"jax_rocm_ext_sum": _label, "reduce_sum": _label},
    hooks=(Hook(("sum",), "lowering", _own("hook:install")),),
    routes=_own("routes:ROUTES"),
    candidates=_own("routes:CANDIDATES"),
    classes=_own("routes:CLASSES"),
    samples=_own("samples:SAMPLES"),
    checks=_own("checks:CHECKS"),
    benchmark=_own("benchmark.rows:TABLE"),
    harm=_own("benchmark.harm:SEARCH"),
)
