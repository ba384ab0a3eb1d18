"""A sharded batch is computed where it lies. A CPU has four devices here; one GPU will do too."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from det.results import assert_within
from det.test_transforms import (
    TOLERANCE,
    assert_slogdet_and_inv,
    regular,
    total_det,
    total_logabsdet,
)
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx
from jax_rocm_ext._core import backends

from .programs import AUTO, EXPLICIT, both_axis_types, compiled, line, mesh, placed

pytestmark = pytest.mark.unoptimised

_MOVES_DATA = ("all-gather", "all-to-all", "collective-permute")


def _mesh(axis_type=AxisType.Auto):
    devices = jax.devices()
    shape = (2, 2) if len(devices) >= 4 else (2, 1) if len(devices) >= 2 else (1, 1)
    grid = np.array(devices[: np.prod(shape)]).reshape(shape)
    return Mesh(grid, ("x", "y"), axis_types=(axis_type, axis_type))


def _run_in_place(function, a, sharding):
    """Fails if data moves between devices, or if a result's batch is sharded differently."""
    operand = jax.device_put(a, sharding)
    compiled = jax.jit(function).lower(operand).compile()
    assert not [name for name in _MOVES_DATA if name in compiled.as_text()]
    results = jax.block_until_ready(compiled(operand))  # or a replica may count for the next test
    for result in jax.tree.leaves(results):
        assert result.sharding.is_equivalent_to(sharding, result.ndim)
    return results


@pytest.mark.parametrize(
    ("axis_type", "spec"),
    [
        (AxisType.Auto, P("x", "y")),
        (AxisType.Auto, P(None, ("x", "y"))),
        (AxisType.Explicit, P("x", "y")),
    ],
    ids=["two-axes", "inner-axis", "explicit"],
)
def test_batch_stays_sharded(implementation, axis_type, spec):
    a = regular(2, 8)
    function = functools.partial(jrx.slogdet_and_inv, implementation=implementation)
    assert_slogdet_and_inv(_run_in_place(function, a, NamedSharding(_mesh(axis_type), spec)), a)


@both_axis_types
def test_gradient_of_slogdet_stays_sharded(implementation, axis_type):
    a, gradient = regular(8), jax.grad(total_logabsdet(implementation))
    found = _run_in_place(gradient, a, NamedSharding(_mesh(axis_type), P("x")))
    assert_within(found, np.linalg.inv(a).mT, TOLERANCE)


@pytest.mark.no_kernel
def test_plain_jax_reduces_one_bool():
    slogdet = functools.partial(jrx.slogdet, implementation="xla")
    program = compiled(slogdet, placed(np.tile(np.eye(5), (8, 1, 1)), mesh(AUTO), P("x")))
    assert program.collectives == [("all-reduce", ())]


@both_axis_types
def test_gradient_of_det_needs_no_collective(axis_type):
    a = regular(8)
    program = compiled(jax.grad(total_det(None)), placed(a, mesh(axis_type), P("x")))
    assert (program.collectives, program.kernels) == ([], [a.size // 2])
    cofactors = np.linalg.det(a)[:, None, None] * np.linalg.inv(a).mT
    calls = 2 if backends.load("cpu").is_gpu else 1  # det_complete follows a GPU's kernel
    assert_within(program.run(calls), cofactors, 2 * TOLERANCE)


def test_vmapped_axis_stays_sharded(implementation):
    a = regular(8)
    function = jax.vmap(functools.partial(jrx.slogdet_and_inv, implementation=implementation))
    sharding = NamedSharding(_mesh(AxisType.Explicit), P("x"))
    assert_slogdet_and_inv(_run_in_place(function, a, sharding), a)


def test_sharded_matrix_axes_are_gathered(implementation):
    a = regular(2, n=4)
    operand = jax.device_put(a, NamedSharding(_mesh(), P(None, "x", "y")))
    results = jrx.slogdet_and_inv(operand, implementation=implementation)
    assert_slogdet_and_inv(jax.block_until_ready(results), a)


def test_shard_map(implementation):
    @jax.jit
    @jax.shard_map(mesh=_mesh(), in_specs=P("x"), out_specs=(P(), P("x")))
    def total_and_gradient(a):
        total = jax.lax.psum(total_logabsdet(implementation)(a), "x")
        return total, jax.grad(total_det(implementation))(a)

    a = regular(4)
    (total, of_det), of_total = jax.value_and_grad(total_and_gradient, has_aux=True)(a)
    inverse_t = np.linalg.inv(a).mT
    assert_within(total, np.linalg.slogdet(a).logabsdet.sum(), len(a) * TOLERANCE)
    assert_within(of_total, inverse_t, TOLERANCE)
    assert_within(of_det, np.linalg.det(a)[:, None, None] * inverse_t, 2 * TOLERANCE)


def test_pmap(implementation):
    a = regular(jax.local_device_count(), 2)
    function = jax.pmap(functools.partial(jrx.slogdet_and_inv, implementation=implementation))
    assert_slogdet_and_inv(function(a), a)


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("on", "spec", "shards"),
    [(lambda: line(AUTO), P("x"), 4), (mesh, P("y"), 2), (lambda: mesh(EXPLICIT), P("y"), 2)],
    ids=["line", "one-axis", "explicit-one-axis"],
)
def test_default_runs_the_kernel_on_each_shard(on, spec, shards):
    def family(a):
        return jrx.det(a), jrx.inv(a), jax.grad(total_logabsdet(None))(a)

    a = regular(8)
    program = compiled(family, placed(a, on(), spec))
    assert (program.collectives, program.kernels) == ([], [a.size // shards] * 3)
    expected = np.linalg.det(a), np.linalg.inv(a), np.linalg.inv(a).mT
    for result, right in zip(program.run(), expected, strict=True):
        assert_within(result, right, TOLERANCE)


@pytest.mark.no_kernel
@pytest.mark.parametrize("n", [2, 4])
def test_sharded_rows_cost_no_more_than_in_stock(n):
    a = regular(8, n=n)
    operand = placed(a, mesh(), P("x", "y"))
    ours, stock = (compiled(f, operand) for f in (jrx.slogdet, jnp.linalg.slogdet))
    assert ours.traffic <= stock.traffic
    assert ours.kernels == [a.size // 2]
    assert_within(ours.run().logabsdet, np.linalg.slogdet(a).logabsdet, TOLERANCE)


@pytest.mark.no_kernel
def test_reduced_axes_pass_through_and_unreduced_ones_are_refused():
    a, on = regular(8, n=2), mesh(EXPLICIT)
    with jax.set_mesh(on):
        det = compiled(jrx.det, placed(a, on, P("x", reduced={"y"}))).run()
        assert jax.typeof(det).sharding.spec == P("x", reduced={"y"})
        partial = NamedSharding(on, P("x", unreduced={"y"}))
        with pytest.raises(ValueError, match="must not be unreduced"):
            jax.eval_shape(jrx.det, jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=partial))
    assert_within(det, np.linalg.det(a), TOLERANCE)
