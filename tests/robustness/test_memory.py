"""Calls leave no memory behind."""

import ctypes
import gc
import resource
from pathlib import Path

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

# Large enough for a helper thread, and for each kind of workspace.
MATRICES = np.tile(np.eye(12, dtype=np.float32), (499, 1, 1))
TERMS = np.ones(1 << 18, np.float32)
X, W = np.ones((1, 600, 32), np.float32), np.ones((4, 32, 32), np.float32)


def _kernel_gradient(x, w):
    def convolve(w):
        return jrx.conv_transpose(x, w, (2,), "SAME", implementation="native")

    y, pull_back = jax.vjp(convolve, w)
    return pull_back(y)


# A function, its operands, and the kernels that it calls.
CALLS = {
    "det": (lambda a: jrx.slogdet(a, implementation="native"), [MATRICES], 1),
    "solve": (lambda a: jrx.solve(a, a, implementation="native"), [MATRICES], 1),
    "sum": (lambda a: jrx.sum(a, implementation="native"), [TERMS], 1),
    "conv": (_kernel_gradient, [X, W], 2),
}


class _Heap(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = tuple((f"field_{index}", ctypes.c_size_t) for index in range(10))


def _allocated_bytes():
    if not hasattr(libc := ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("counting the heap takes glibc 2.33")
    gc.collect()
    libc.mallinfo2.restype = _Heap
    heap = libc.mallinfo2()
    return heap.field_4 + heap.field_7  # in mappings of their own, and in the arenas


def _resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.full
@pytest.mark.parametrize(("function", "operands", "kernels"), CALLS.values(), ids=list(CALLS))
def test_memory_stays_flat(function, operands, kernels, thorough):
    """A leak shows in every stretch of calls. A cache that fills, or another thread, does not."""
    function, operands = jax.jit(function), jax.device_put(operands)
    stretches, length = (10, 10_000) if thorough else (3, 1000)

    def growth():
        before = np.array([_allocated_bytes(), _resident_bytes()])
        for _ in range(length):
            jax.block_until_ready(function(*operands))
        return [_allocated_bytes(), _resident_bytes()] - before

    with routes.kernels_called() as calls:
        allocated, resident = np.transpose([growth() for _ in range(stretches)])
    assert calls.total() == kernels * stretches * length
    assert allocated.min() < 16 * length  # half of the smallest allocation, for each call
    if thorough:  # all caches are full after a stretch this long
        assert allocated[1:].sum() < 2**19
        assert resident[1:].sum() < 2**23
