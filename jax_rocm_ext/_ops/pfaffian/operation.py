"""The record of the Pfaffian family."""

import functools
from collections.abc import Mapping
from typing import Any

from jax_rocm_ext._core.operation import Operation, part

_FUNCTIONS = {"sign": "slogpf", "logabspf": "slogpf", "inverse": "inv", "log_gradient": "inv"}

_own = functools.partial(part, __package__)


def _label(params: Mapping[str, Any], _: Any) -> str:
    return " + ".join(dict.fromkeys(_FUNCTIONS.get(name, name) for name in params["outputs"]))


OPERATION = Operation(
    name="pfaffian",
    primitives={
        "jax_rocm_ext_pfaffian": _label,
        "jax_rocm_ext_pfaffian_cofactor_derivative": lambda *_: "derivative of pf's cofactors",
    },
    routes=_own("routes:ROUTES"),
    checks=_own("checks:CHECKS"),
    benchmark=_own("benchmark.rows:TABLE"),
)
