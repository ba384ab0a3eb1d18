"""What `tune` times for each class of shapes."""

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import MATRIX_TYPES, REAL_TYPES, Sample, Shape


def _sums(*shapes: Shape) -> list[Sample]:
    return [Sample(lambda a: jrx.sum(a, 1), (*REAL_TYPES, *MATRIX_TYPES), (s,)) for s in shapes]


SAMPLES = {
    "sum/short": _sums((1 << 18, 4, 4), (1 << 18, 16)),
    "sum/rows": _sums((1 << 14, 250), (16, 1 << 18)),
    "sum/narrow-columns": _sums((16, 87_381, 3), (32, 8191, 16)),
    "sum/wide-columns": _sums((64, 256, 256), (1, 256, 16_384)),
}
