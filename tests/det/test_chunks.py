"""AMD's libraries get no batch beyond 65,535 matrices."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P
from sharding.programs import both_axis_types, line, placed

import jax_rocm_ext as jrx
from jax_rocm_ext._core import chunks
from jax_rocm_ext._ops.det import primitive
from jax_rocm_ext._ops.det.call import Call

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

FUNCTIONS = {
    "inv": functools.partial(jrx.inv, implementation="xla"),
    "qr": jax.grad(lambda a: jrx.slogdet(a, method="qr")[1].sum()),
    "det": jax.grad(lambda a: jrx.det(a, implementation="xla").sum()),
    "vmap": lambda a: jax.vmap(functools.partial(jrx.inv, implementation="xla"))(a),
}


def _lowered(function, batch, platform):
    traced = jax.jit(function).trace(jax.ShapeDtypeStruct((*batch, 5, 5), "float32"))
    return traced.lower(lowering_platforms=(platform,)).as_text()


def _solved_batches(function, batch, platform):
    text = _lowered(function, batch, platform)
    shapes = re.findall(r"triangular_solve.*-> tensor<([\dx]*)x5x5xf32>", text)
    return {math.prod(map(int, shape.split("x"))) for shape in shapes}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=list(FUNCTIONS))
def test_a_large_batch_is_split_on_rocm_alone(function):
    assert _solved_batches(function, (65_535,), "rocm") == {65_535}
    assert _solved_batches(function, (256, 256), "rocm") == {32_768}
    assert _solved_batches(function, (131_071,), "rocm") == {43_691}
    assert _solved_batches(function, (256, 256), "cuda") == {65_536}


def test_a_value_alone_needs_no_solve_and_is_not_split():
    slogdet = functools.partial(jrx.slogdet, implementation="xla")
    assert "32768" not in _lowered(slogdet, (65_536,), "rocm")


@pytest.mark.parametrize(
    ("batch", "devices"), [((4,), 1), ((13,), 1), ((3, 7), 1), ((10, 4), 2), ((2, 2, 2), 2)]
)
def test_each_matrix_keeps_its_place(batch, devices):
    a = np.arange(math.prod(batch) * 4.0).reshape(*batch, 2, 2)

    def function(chunk):
        assert math.prod(chunk.shape[:-2]) <= 3
        return [chunk[..., 0, 1], chunk.mT]

    entries, transposed = chunks.map_over(function, a, limit=3, devices=devices)
    np.testing.assert_array_equal(entries, a[..., 0, 1], strict=True)
    np.testing.assert_array_equal(transposed, a.mT, strict=True)


@both_axis_types
@pytest.mark.parametrize(
    ("batch", "spec"), [((44,), P("x")), ((3, 12), P(None, "x")), ((4, 9), P("x"))]
)
def test_no_matrix_leaves_its_device(batch, spec, axis_type, monkeypatch):
    monkeypatch.setattr(chunks, "ROCM_BATCH_LIMIT", 16)
    monkeypatch.setattr(primitive, "Call", lambda _, *rest, **more: Call("rocm", *rest, **more))
    a = np.random.default_rng(0).standard_normal((*batch, 5, 5))
    sharded = placed(a, line(axis_type), spec)
    lowered = jax.jit(lambda a: jrx.inv(a, implementation="xla")).lower(sharded)
    assert "stablehlo.while" in lowered.as_text()
    compiled = lowered.compile()
    assert not re.search("all-gather|all-to-all|collective-permute", compiled.as_text())
    assert compiled.output_shardings.is_equivalent_to(sharded.sharding, a.ndim)
    np.testing.assert_allclose(compiled(sharded), np.linalg.inv(a), rtol=1e-9)
