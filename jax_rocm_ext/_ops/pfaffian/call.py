"""One call of the Pfaffian family, as the routes see it."""

import dataclasses
from typing import Literal

# `log_gradient` is the gradient of `logabspf`, which is half of the transposed inverse. `cofactors`
# is the gradient of `pf`. A call asks for at most one of the three matrices.
Output = Literal["sign", "logabspf", "pf", "inverse", "log_gradient", "cofactors"]

MATRIX_OUTPUTS = frozenset({"inverse", "log_gradient", "cofactors"})


@dataclasses.dataclass(frozen=True)
class Call:
    platform: str
    n: int  # even, and may be symbolic when exporting
    outputs: tuple[Output, ...]
    skew_symmetrize: bool
    export: bool = False
    bytes_in_loop: int | None = None  # of the operand, if the call is a step of a CPU's loop

    def order_is(self, n: int) -> bool:
        return isinstance(self.n, int) and self.n == n
