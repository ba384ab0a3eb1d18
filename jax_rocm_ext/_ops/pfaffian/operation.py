"""The record of the Pfaffian family."""

import functools

from jax_rocm_ext._core.operation import Operation, label_by_outputs, part

_FUNCTIONS = {"sign": "slogpf", "logabspf": "slogpf", "inverse": "inv", "log_gradient": "inv"}

_own = functools.partial(part, __package__)


OPERATION = Operation(
    name="pfaffian",
    primitives={
        "jax_rocm_ext_pfaffian": label_by_outputs(_FUNCTIONS),
        "jax_rocm_ext_pfaffian_cofactor_derivative": lambda *_: "derivative of pf's cofactors",
    },
    routes=_own("routes:ROUTES"),
    checks=_own("checks:CHECKS"),
    benchmark=_own("benchmark.rows:TABLE"),
)
