"""Sums on four devices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conv.checks import assert_same, exact
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.sum import xla_cpu

from .programs import AUTO, EXPLICIT, Program, both_axis_types, compiled, line, mesh, placed

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

BOTH = ("x", "y")
# A quarter of it is large enough for the kernel, and each of the sums has a shape of its own.
A = exact((16, 96, 128), "float32")
AXES = (0, 1, (0, 2), (0, 1, 2))


@pytest.fixture(autouse=True)
def _columns_of_any_width_take_the_kernel(monkeypatch):
    monkeypatch.setattr(xla_cpu, "_VERSION", (0, 11))
    monkeypatch.setattr(xla_cpu, "MANY_RESULTS", A.size)


def _sums(library, a):
    return [library.sum(a, axes) for axes in AXES]


def _assert_right(results, a):
    for result, right in zip(results, _sums(np, a), strict=True):
        assert_same(result, right)


def _ours_and_stock(function, *operands):
    return (compiled(functools.partial(function, library), *operands) for library in (jrx, jnp))


@pytest.mark.parametrize(
    ("on", "spec", "shards", "reduced"),
    [
        (lambda: line(AUTO), P("x"), 4, [(), (96,), (96, 128)]),
        (lambda: mesh(AUTO), P(None, "y"), 2, [(), (16, 128)]),
        (lambda: mesh(AUTO), P("x", None, "y"), 4, [(), (96,), (96, 64)]),
        (lambda: line(EXPLICIT), P("x"), 4, [(), (96,), (96, 128)]),
        (lambda: mesh(EXPLICIT), P(None, "y"), 2, [(), (16, 128)]),
        (lambda: mesh(EXPLICIT, AUTO), P("x", None, "y"), 4, [(), (96,), (96, 64)]),
    ],
    ids=["line", "inner-axis", "two-axes", "explicit", "explicit-inner-axis", "mixed"],
)
def test_sharded_axis_needs_one_all_reduce(on, spec, shards, reduced):
    program = compiled(functools.partial(_sums, jrx), placed(A, on(), spec))
    assert program.collectives == [("all-reduce", shape) for shape in reduced]
    assert program.kernels == [A.size // shards] * len(AXES)
    _assert_right(program.run(), A)


@both_axis_types
def test_gradient_stays_sharded(axis_type):
    operand = placed(A, mesh(axis_type), P("x", "y"))
    program = compiled(jax.grad(lambda a: (jrx.sum(a, 1) ** 2).sum()), operand)
    assert (program.collectives, program.kernels) == ([("all-reduce", (8, 128))], [A.size // 4])
    gradient = program.run()
    assert_same(gradient, np.broadcast_to(2 * A.sum(1, keepdims=True), A.shape))
    assert gradient.sharding.spec[0] == "x"


@pytest.mark.parametrize(
    ("axis_type", "specs", "shards"),
    [
        (AUTO, (P("y"), P()), 2),
        (AUTO, (P(None, BOTH), P()), None),
        (AUTO, (P("x"), P(None, "y")), None),
        (EXPLICIT, (P("x"), P(None, "y")), 4),
    ],
    ids=["batch", "not-the-batch", "weights", "explicit"],
)
def test_stored_result_of_a_dot_costs_what_it_does_in_stock(axis_type, specs, shards):
    x, w = A[..., :4], A[0, :4]
    operands = (placed(a, mesh(axis_type), spec) for a, spec in zip((x, w), specs, strict=True))

    def sums(library, x, w):
        return _sums(library, jax.lax.optimization_barrier(x @ w))

    ours, stock = _ours_and_stock(sums, *operands)
    assert set(ours.collectives) == set(stock.collectives)
    assert ours.traffic <= stock.traffic
    assert ours.kernels == ([A.size // shards] * len(AXES) if shards else [])
    _assert_right(ours.run(), x @ w)


def test_axis_that_does_not_divide_costs_what_it_does_in_stock():
    def uneven(library, a):
        return _sums(library, jax.lax.with_sharding_constraint(a, NamedSharding(line(), P("x"))))

    ours, stock = _ours_and_stock(uneven, placed(A[:15], line(), P()))
    assert (ours.collectives, ours.kernels) == (stock.collectives, [])
    _assert_right(ours.run(), A[:15])


@both_axis_types
def test_few_sharded_terms_are_not_sliced(axis_type):
    a = A.reshape(-1, 4)
    program = compiled(lambda a: jrx.sum(a * a, 1), placed(a, mesh(axis_type), P(None, "x")))
    assert program.collectives == [("all-reduce", a.shape[:1])]
    assert_same(program.run(), (a * a).sum(1))


def test_narrow_floats_are_rounded_once_after_alternating_axes():
    a = np.abs(A).reshape(16, 3, 32, 2, 8, 8).astype(jnp.bfloat16)
    function = functools.partial(jrx.sum, axis=(0, 2, 4), implementation="native")
    program = compiled(function, placed(a, mesh(), P("x", None, None, "y")))
    assert program.collectives == [("all-reduce", (3, 8))]
    assert program.kernels == [a.size // 4 // (32 * 8), a.size // 4]
    assert_same(program.run(), np.float32(a).sum((0, 2, 4)).astype(a.dtype))


def test_shards_longer_than_32_bits_compile():
    a = jax.ShapeDtypeStruct((2**34,), np.int8, sharding=NamedSharding(line(), P("x")))
    program = compiled(jrx.sum, a)
    assert (program.collectives, program.kernels) == ([("all-reduce", ())], [2**32])


def test_shard_map_takes_the_kernel_unless_its_operand_can_be_fused():
    @jax.shard_map(mesh=line(), in_specs=P("x"), out_specs=P())
    def columns(a):
        return jax.lax.psum(jrx.sum(a, 0), "x")

    operand = placed(A, line(), P("x"))
    program = compiled(columns, operand)
    assert (program.collectives, program.kernels) == ([("all-reduce", (96, 128))], [A.size // 4])
    assert_same(program.run(), A.sum(0))
    assert "jax_rocm_ext" not in jax.jit(lambda a: columns(a * a)).lower(operand).as_text()


def test_pmap_takes_the_kernel():
    a = A.reshape(4, -1, 128)
    function = jax.pmap(lambda a: jrx.sum(a, 0), devices=jax.devices("cpu"))
    program = Program(function.lower(a).compile(), [a])
    assert (program.collectives, program.kernels) == ([], [a.size // 4])
    assert_same(program.run(), a.sum(1))
