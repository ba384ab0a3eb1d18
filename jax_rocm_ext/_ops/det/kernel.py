"""The call of the native kernel."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from jax_rocm_ext._core import backends, lowering
from jax_rocm_ext._ops.det import cofactors, polynomials
from jax_rocm_ext._ops.det.call import MATRIX_OUTPUTS, Call

TARGET = "jax_rocm_ext_det_v1"


def factor(call: Call, a: Array) -> list[Array]:
    if "cofactors" in call.outputs and call.order_in(1, 2):  # they are entries, and better fused
        (det,) = _call(dataclasses.replace(call, outputs=("det",)), a)
        return [det if name == "det" else polynomials.cofactors(a) for name in call.outputs]
    if backends.routes_as_cpu(call.platform):
        return _call(call, a)
    return cofactors.through_inverse(_call, call, a)  # a GPU's kernels have no cofactors


def _call(call: Call, a: Array) -> list[Array]:
    results = [
        (
            a.shape if name in MATRIX_OUTPUTS else a.shape[:-2],
            jnp.finfo(a.dtype).dtype if name == "logabsdet" else a.dtype,
        )
        for name in call.outputs
    ]
    return lowering.call_kernel(TARGET, [a], results, a.ndim - 2, outputs=",".join(call.outputs))
