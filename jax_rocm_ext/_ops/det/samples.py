"""What `tune` times for each class of shapes."""

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import MATRIX_TYPES, Sample


def _determinants(*orders: int) -> list[Sample]:
    """A gradient of `slogdet` is the inverse beside it."""
    return [
        Sample(function, MATRIX_TYPES, (((1 << 19) // n**2, n, n),))
        for function in (jrx.slogdet, jrx.slogdet_and_inv)
        for n in orders
    ]


SAMPLES = {
    "det/n1-2": _determinants(2),
    "det/n3-8": _determinants(4, 7),
    "det/n9-32": _determinants(12, 28),
    "det/n33-up": _determinants(48, 96),
    "det/n129-up": _determinants(160, 320),
}
