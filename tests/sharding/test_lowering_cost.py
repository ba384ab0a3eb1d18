"""Lowering reads a sharded program once, however many of its operations ask about it."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx
from jax_rocm_ext._core import annotations
from jax_rocm_ext._core.compat import program

pytestmark = pytest.mark.no_kernel


def _counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(None) or function(*args))
    return calls


def test_each_equation_is_read_once(monkeypatch):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu"))
    by_batch = NamedSharding(mesh, P("x"))

    def layers(x, w):
        for _ in range(40):
            x = jrx.conv_transpose(jax.lax.with_sharding_constraint(x, by_batch), w, (1,), "SAME")
            y = jax.shard_map(
                lambda x: jrx.sum(x, 1), mesh=mesh, in_specs=P("x"), out_specs=P("x")
            )(x)
            x += y[:, None]
        return x

    x = jax.ShapeDtypeStruct((8, 4096, 32), np.float32, sharding=by_batch)
    traced = jax.jit(layers).trace(x, jax.ShapeDtypeStruct((3, 32, 32), np.float32))
    equations = _counted(monkeypatch, program, "_shardings")
    signatures = _counted(monkeypatch, annotations, "_of_signature")
    assert traced.lower().as_text().count("@jax_rocm_ext_conv") == 40
    assert len(signatures) == 1
    assert len(traced.jaxpr.eqns) <= len(equations) < 2 * len(traced.jaxpr.eqns)


@pytest.mark.parametrize(("depth", "is_stored"), [(8, True), (1, False)])
def test_a_mapped_operand_is_known_by_what_makes_it(depth, is_stored):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu"))
    total = jax.shard_map(
        lambda v: jrx.sum(v, 0), mesh=mesh, in_specs=P(None, "x"), out_specs=P("x")
    )
    factors = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((512, depth), (depth, 512)))
    traced = jax.jit(lambda x, w: total(x @ w)).trace(*factors)
    assert ("@jax_rocm_ext_sum" in traced.lower(lowering_platforms=("cpu",)).as_text()) == is_stored
