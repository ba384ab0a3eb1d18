"""What lowering learns from the whole program, which it reads once for all operations."""

import jax
import numpy as np
import pytest
from jax.experimental.custom_partitioning import custom_partitioning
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
@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["plain", "checkpoint"])
def test_a_mapped_operand_is_known_by_what_makes_it(depth, is_stored, wrap):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu"))
    total = jax.shard_map(
        lambda v: jrx.sum(v, 0), mesh=mesh, in_specs=P(None, "x"), out_specs=P("x")
    )
    factors = (jax.ShapeDtypeStruct(shape, np.float32) for shape in ((512, depth), (depth, 512)))
    traced = jax.jit(lambda x, w: wrap(total)(jax.lax.stop_gradient(x @ w))).trace(*factors)
    assert ("@jax_rocm_ext_sum" in traced.lower(lowering_platforms=("cpu",)).as_text()) == is_stored


@pytest.mark.parametrize("is_before", [False, True])
def test_only_shardings_before_a_call_count(is_before):
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Auto,), devices=jax.devices("cpu"))

    def function(x, w, other):
        steps = [
            lambda: jax.jit(lambda x, w: jrx.conv_transpose(x, w, (2,), "SAME"))(x, w),
            lambda: jax.lax.with_sharding_constraint(other, NamedSharding(mesh, P(None, "x"))),
        ]
        return [step() for step in (steps[::-1] if is_before else steps)]

    x = jax.ShapeDtypeStruct((8, 4096, 32), np.float32, sharding=NamedSharding(mesh, P("x")))
    traced = jax.jit(function).trace(x, np.ones((3, 32, 32), np.float32), np.ones((3, 12)))
    assert ("@jax_rocm_ext_conv" in traced.lower().as_text()) != is_before


def test_a_parameter_of_a_users_own_type_is_left_alone():
    class Settings(dict):
        __getattr__ = dict.__getitem__
        __hash__ = object.__hash__

    scaled = custom_partitioning(lambda x, settings: x * settings.scale, static_argnums=(1,))
    scaled.def_partition(partition=None, sharding_rule="i j -> i j")
    assert jax.jit(lambda a: jrx.det(scaled(a, Settings(scale=2))))(np.eye(4)) == 16
