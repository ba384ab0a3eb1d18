"""Stock programs on several devices, under `enable`."""

import collections
import re

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx

from .programs import MARKS, assert_close, matrices, run, targets, upsample, whole_numbers

pytestmark = [*MARKS, pytest.mark.skipif(jax.device_count() < 4, reason="needs four devices")]


def _step(w, x, a, terms):
    gradients = jax.grad(lambda w, x: (upsample(x, w) ** 2).sum(), (0, 1))(w, x)
    return gradients, jnp.linalg.slogdet(a), terms.sum(1)


def _operands(mesh, weights):
    arrays = whole_numbers(3, 4, 4), whole_numbers(8, 5, 4), matrices(8, 4, 4)
    shardings = [NamedSharding(mesh, spec) for spec in (weights, *3 * [P("data")])]
    return jax.device_put([*arrays, whole_numbers(8, 2**14)], shardings)


def _compiled(operands):
    return jax.jit(_step).lower(*operands).compile()


def _collectives(compiled):
    names = r" (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
    return collections.Counter(re.findall(names, compiled.as_text()))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_a_data_parallel_step_runs_kernels_with_one_all_reduce(axis_type):
    mesh = jax.make_mesh((4,), ("data",), (axis_type,))
    operands = _operands(mesh, P())
    expected = jax.jit(_step)(*jax.device_get(operands))
    with jax.set_mesh(mesh), jrx.enabled():
        compiled = _compiled(operands)
        results, kernels = run(compiled, *operands)
        explanation = jrx.explain(_step, *operands)
    assert kernels == {"conv", "det", "sum"}
    assert _collectives(compiled) == {"all-reduce": 1}
    assert sum(row.count for row in explanation if row.is_kernel) == len(
        targets(compiled.as_text())
    )
    assert_close(jax.device_get(results), jax.device_get(expected))


def test_sharded_weights_stay_with_xla():
    operands = _operands(jax.make_mesh((4,), ("data",), (AxisType.Auto,)), P(None, None, "data"))
    stock = _compiled(operands)
    with jrx.enabled():
        compiled = _compiled(operands)
    assert "conv" not in targets(compiled.as_text())
    assert _collectives(compiled) <= _collectives(stock)
    assert_close(jax.device_get(compiled(*operands)), jax.device_get(stock(*operands)))
