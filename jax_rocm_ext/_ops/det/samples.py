"""What `tune` times for each class of shapes."""

from typing import Any

from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import Sample


def _determinants(*orders: int) -> list[Sample]:
    def logabsdet(implementation: Any, a: Array) -> Array:
        return jrx.slogdet(a, implementation=implementation).logabsdet

    return [Sample(logabsdet, (((1 << 19) // n**2, n, n),)) for n in orders]


SAMPLES = {
    "det/n1-2": _determinants(2),
    "det/n3-8": _determinants(4, 7),
    "det/n9-32": _determinants(12, 28),
    "det/n33-up": _determinants(48, 96),
    "det/n129-up": _determinants(160, 320),
}
