"""What `tune` times for each class of shapes. A gradient is made of substitutions."""

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import MATRIX_TYPES, Sample


def _solves(n: int) -> list[Sample]:
    a, b = (((1 << 20) // n**2 + 1, n, columns) for columns in (n, 1))
    return [
        *(Sample(function, MATRIX_TYPES, (a,)) for function in (jrx.lu_factor, jrx.cholesky)),
        *(Sample(function, MATRIX_TYPES, (a, b)) for function in (jrx.solve, jrx.solve_triangular)),
    ]


SAMPLES = {"solve/n1-8": _solves(6), "solve/n9-32": _solves(20), "solve/n33-up": _solves(48)}
