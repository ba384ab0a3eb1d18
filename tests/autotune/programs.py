"""Runs a function through a new `jit`, and tells what became of its operations."""

import jax
import numpy as np
import routes

import jax_rocm_ext as jrx

TERMS = np.arange(3 << 15, dtype=np.float32).reshape(-1, 3) % 7


def run(function, *operands, **options):
    """Its results, its rows, and whether the program itself called a kernel."""
    with jrx.recording() as rows:
        compiled = jax.jit(lambda *xs: function(*xs), **options).lower(*operands).compile()
    with routes.kernels_called() as calls:
        results = jax.device_get(compiled(*operands))
    return results, rows, bool(calls)


def column_sums(a):
    return jrx.sum(a, 0)


def row_of_sum(**options):
    total, (row,), called = run(column_sums, TERMS, **options)
    np.testing.assert_array_equal(total, TERMS.sum(0))
    assert called == row.is_kernel
    return row
