"""Calls that reach every CPU kernel, each just large enough to be shared among threads."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx

KERNELS = {
    *(f"{x}_{form}" for x in ("det", "pf", "solve") for form in ("registers", "lanes", "blocked")),
    "sum",
    *(f"conv_{form}" for form in ("wide", "thin", "grouped", "depthwise")),
}


@dataclasses.dataclass(frozen=True)
class Workload:
    function: Callable
    operands: tuple

    def __call__(self):
        return jax.block_until_ready(self.function(*self.operands))


def digest(results):
    """Stands for all their bits."""
    leaves = jax.tree.leaves(results)
    return hashlib.sha1(b"".join(np.asarray(leaf).tobytes() for leaf in leaves)).hexdigest()


def _normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _workload(function, *operands):
    return Workload(jax.jit(function), jax.device_put(operands))


def _of_matrices(function, batch, n):
    a = _normal(batch, n, n)
    a[::7, 0] *= 1e-39  # a subnormal row, for which the kernels switch the floating-point mode
    return _workload(functools.partial(function, implementation="native"), a)


def _of_solve(batch, n, count):
    solve = functools.partial(jrx.solve, implementation="native")
    return _workload(solve, _normal(batch, n, n), _normal(batch, n, count))


def _of_factors(batch, n):
    def by_both(a, b):
        native = {"implementation": "native"}
        by_lu, by_cholesky = jrx.lu_factor(a, **native), jrx.cho_factor(a, **native)
        return jrx.lu_solve(by_lu, b, **native), jrx.cho_solve(by_cholesky, b, **native)

    a = _normal(batch, n, n) + n * np.eye(n, dtype=np.float32)
    return _workload(by_both, a, _normal(batch, n, 3))


def _of_sum(shape, axis):
    return _workload(lambda a: jrx.sum(a, axis, implementation="native"), _normal(*shape))


def _of_layer(size, inputs, outputs, groups, dtype=np.float32, has_gradients=False):
    def convolve(x, w):
        options = {"feature_group_count": groups, "implementation": "native"}
        return jrx.conv_transpose(x, w, (2, 2), "SAME", **options)

    def with_gradients(x, w):
        y, pull_back = jax.vjp(convolve, x, w)
        return y, pull_back(y)

    x, w = _normal(2, size, size, groups * inputs), _normal(3, 3, inputs, groups * outputs)
    function = with_gradients if has_gradients else convolve
    return _workload(function, x.astype(dtype), w.astype(dtype))


@functools.cache
def workloads():
    return {
        "registers": _of_matrices(jrx.slogdet, 10_003, 4),
        "lanes": _of_matrices(jrx.slogdet_and_inv, 603, 12),
        "blocked": _of_matrices(jrx.slogdet, 5, 100),
        "shared-matrix": _of_matrices(jrx.slogdet_and_inv, 1, 400),
        "pf-registers": _of_matrices(jrx.slogpf, 10_003, 4),
        "pf-lanes": _of_matrices(jrx.slogpf_and_inv, 603, 12),
        "pf-blocked": _of_matrices(jrx.slogpf_and_inv, 5, 100),
        "solve-registers": _of_solve(10_003, 4, 1),
        "solve-shared-sides": _of_solve(1, 70, 900),
        "factors-lanes": _of_factors(1003, 12),
        "factors-blocked": _of_factors(19, 70),
        "split-sum": _of_sum((100_003, 3), 0),
        "wide": _of_layer(20, 32, 32, groups=1, has_gradients=True),
        "thin": _of_layer(40, 64, 1, groups=1),
        "grouped": _of_layer(32, 2, 2, groups=24),
        "depthwise": _of_layer(32, 1, 1, groups=48, dtype=jnp.bfloat16),
    }


def digests():
    return {name: digest(workload()) for name, workload in workloads().items()}
