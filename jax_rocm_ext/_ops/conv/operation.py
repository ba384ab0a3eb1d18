"""The record of the three convolutions."""

import functools
from typing import Any

from jax_rocm_ext._core.operation import Hook, Operation, part

_OF_RESULT = {"fine": "conv_transpose", "coarse": "conv", "weights": "conv weight gradient"}

_own = functools.partial(part, __package__)


def _label(_: Any, call: Any) -> str:
    return _OF_RESULT[call.result] if call else "conv"


OPERATION = Operation(
    name="conv",
    primitives={"jax_rocm_ext_conv": _label, "conv_general_dilated": _label},
    hooks=(Hook(("conv",), "lowering", _own("hook:install"), _own("hook:STOCK_ROUTES")),),
    routes=_own("routes:ROUTES"),
    candidates=_own("routes:CANDIDATES"),
    classes=_own("routes:CLASSES"),
    samples=_own("samples:SAMPLES"),
    checks=_own("checks:CHECKS"),
    benchmark=_own("benchmark.rows:TABLE"),
    harm=_own("benchmark.harm:SEARCH"),
)
