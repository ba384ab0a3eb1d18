"""One call of the determinant family, as the routes see it."""

import dataclasses
import math
from typing import Literal

import numpy as np

# `inverse_t` is the transposed inverse, which is the gradient of `logabsdet`. `cofactors` is the
# gradient of `det`. A call asks for at most one of the three matrices.
Output = Literal["sign", "logabsdet", "det", "inverse", "inverse_t", "cofactors"]

MATRIX_OUTPUTS = frozenset({"inverse", "inverse_t", "cofactors"})


@dataclasses.dataclass(frozen=True)
class Call:
    platform: str
    shape: tuple[int, ...]  # may be symbolic when exporting
    dtype: np.dtype
    outputs: tuple[Output, ...]
    method: str
    export: bool
    computed: bool  # the operand is the result of elementwise arithmetic
    stored_axes: tuple[int, ...]  # if it is a transposition, its axes as they lie in memory
    devices: int  # over which the batch may be divided
    # What the program does with matrices of this type:
    in_loop: bool
    beside_lu: bool  # JAX's own LU, as for `solve`
    beside_other_call: bool  # a call with other outputs, such as `inv` beside `slogdet`

    @property
    def is_single(self) -> bool:
        return math.prod(self.shape[:-2]) == 1

    @property
    def is_polynomial(self) -> bool:
        """Whether the results are polynomials in the entries."""
        return {"det", "cofactors"}.issuperset(self.outputs)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def order_in(self, *orders: int) -> bool:
        return isinstance(self.shape[-1], int) and self.shape[-1] in orders
