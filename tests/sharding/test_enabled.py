"""JAX's own functions on four devices, after `enable`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conv import oracle
from conv.checks import assert_same, exact, result_and_gradients
from conv.layers import Layer
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx

from .programs import both_axis_types, compiled, line, mesh, placed

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

LAYER = Layer(size=(12,), taps=(3,), strides=(2,), inputs=6, outputs=10, batch=8)
ARRAYS = [exact(shape, "float32", seed) for seed, shape in enumerate(LAYER.shapes)]


def _layer(*arrays):
    convolve = functools.partial(jax.lax.conv_transpose, **LAYER.arguments)
    return result_and_gradients(convolve, *arrays)


@both_axis_types
@pytest.mark.usefixtures("no_least_convolution")
def test_sharded_batch_takes_the_kernels(axis_type):
    terms = exact((8, 4096, 4), "float32")
    a = np.triu(exact((8, 4, 4), "float32"), 1) + 8 * np.eye(4, dtype=np.float32)
    x, w, cotangent = ARRAYS

    def step(terms, a, *arrays):
        return terms.sum((0, 1)), jnp.linalg.inv(a), *_layer(*arrays)

    operands = [placed(v, line(axis_type), P() if v is w else P("x")) for v in (terms, a, *ARRAYS)]
    with jrx.enabled():
        program = compiled(step, *operands)
    assert program.collectives == [("all-reduce", w.shape), ("all-reduce", (4,))]
    assert program.kernels == sorted(array.size // 4 for array in (terms, a, x, x, cotangent))
    expected = terms.sum((0, 1)), np.linalg.inv(a), *oracle.result_and_gradients(LAYER, *ARRAYS)
    for result, right in zip(program.run(), expected, strict=True):
        assert_same(result, np.float32(right))


def test_sharded_weights_stay_stock():
    operands = list(map(placed, ARRAYS, [mesh()] * 3, (P("x"), P(None, "x", "y"), P("x"))))
    stock = compiled(_layer, *operands)
    with jrx.enabled():
        ours = compiled(_layer, *operands)
    assert (ours.collectives, ours.kernels) == (stock.collectives, [])


@both_axis_types
def test_small_direct_call_needs_one_all_reduce_too(axis_type):
    operands = map(placed, ARRAYS, [line(axis_type)] * 3, (P("x"), P(), P("x")))
    program = compiled(functools.partial(result_and_gradients, LAYER), *operands)
    assert (program.kernels, program.collectives) == ([], [("all-reduce", ARRAYS[1].shape)])
    expected = oracle.result_and_gradients(LAYER, *ARRAYS)
    for result, right in zip(program.run(), expected, strict=True):
        assert_same(result, np.float32(right))
