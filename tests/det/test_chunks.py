"""AMD's libraries get no batch beyond 65,535 matrices."""

import functools
import math
import re

import jax
import numpy as np
import pytest

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.det import chunks

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

FUNCTIONS = {
    "inv": functools.partial(jrx.inv, implementation="xla"),
    "qr": jax.grad(lambda a: jrx.slogdet(a, method="qr")[1].sum()),
    "det": jax.grad(lambda a: jrx.det(a, implementation="xla").sum()),
    "vmap": lambda a: jax.vmap(functools.partial(jrx.inv, implementation="xla"))(a),
}


def _solved_batches(function, batch, platform):
    traced = jax.jit(function).trace(jax.ShapeDtypeStruct((*batch, 5, 5), "float32"))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    shapes = re.findall(r"triangular_solve.*-> tensor<([\dx]*)x5x5xf32>", text)
    return {math.prod(map(int, shape.split("x"))) for shape in shapes}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=list(FUNCTIONS))
def test_a_large_batch_is_split_on_rocm_alone(function):
    assert _solved_batches(function, (65_535,), "rocm") == {65_535}
    assert _solved_batches(function, (256, 256), "rocm") == {32_768}
    assert _solved_batches(function, (131_071,), "rocm") == {32_768}
    assert _solved_batches(function, (256, 256), "cuda") == {65_536}


@pytest.mark.parametrize("batch", [(4,), (8,), (13,), (3, 7)])
def test_each_matrix_keeps_its_place(batch):
    a = np.random.default_rng(0).standard_normal((*batch, 5, 5))

    def function(chunk):
        assert math.prod(chunk.shape[:-2]) <= 3
        return list(jrx.slogdet_and_inv(chunk, implementation="xla"))

    expected = *np.linalg.slogdet(a), np.linalg.inv(a)
    for ours, right in zip(chunks.map_over(function, a, 3), expected, strict=True):
        np.testing.assert_allclose(ours, right, rtol=1e-9, strict=True)
