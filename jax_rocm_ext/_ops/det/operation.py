"""The record of the determinant family."""

import functools

from jax_rocm_ext._core.operation import Hook, Operation, label_by_outputs, part

_FUNCTIONS = {"sign": "slogdet", "logabsdet": "slogdet", "inverse": "inv", "inverse_t": "inv"}

_own = functools.partial(part, __package__)


OPERATION = Operation(
    name="det",
    primitives={
        "jax_rocm_ext_det": label_by_outputs(_FUNCTIONS),
        "jax_rocm_ext_cofactor_derivative": lambda *_: "derivative of cofactors",
        "jax_rocm_ext_logsumdet": lambda params, _: (
            "derivative of " * bool(params["along"]) + "logsumdet"
        ),
    },
    hooks=(Hook(("slogdet", "det", "inv"), "trace", _own("hook:install")),),
    routes=_own("routes:ROUTES"),
    candidates=_own("routes:CANDIDATES"),
    classes=_own("routes:CLASSES"),
    samples=_own("samples:SAMPLES"),
    checks=_own("checks:CHECKS"),
    benchmark=_own("benchmark.rows:TABLE"),
    harm=_own("benchmark.harm:SEARCH"),
)
