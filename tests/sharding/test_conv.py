"""The transposed convolution and its two gradients on four devices."""

import functools

import jax
import numpy as np
import pytest
from conv import oracle
from conv.checks import assert_same, exact, result_and_gradients
from conv.layers import FIRST, Layer
from jax import lax
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

from .programs import AUTO, EXPLICIT, Program, both_axis_types, compiled, line, mesh, placed

pytestmark = [
    pytest.mark.no_kernel,
    pytest.mark.unoptimised,
    pytest.mark.usefixtures("no_least_convolution"),
]

BOTH = ("x", "y")
LAYER = Layer(size=(12,), taps=(3,), strides=(2,), inputs=6, outputs=10, batch=8)
GROUPED = LAYER.but(groups=2, inputs=3, outputs=2, layout=FIRST, transposed=True)


def _arrays(layer, *leading):
    """The input, the kernel and a cotangent, after any leading axes of each."""
    leading = leading or [()] * 3
    shapes = [(*first, *shape) for first, shape in zip(leading, layer.shapes, strict=True)]
    return [exact(shape, "float32", seed) for seed, shape in enumerate(shapes)]


def _program(function, arrays, on, specs, **options):
    operands = [placed(array, on, spec) for array, spec in zip(arrays, specs, strict=True)]
    return compiled(functools.partial(result_and_gradients, function), *operands, **options)


def _assert_right(results, expected):
    for result, right in zip(results, expected, strict=True):
        assert_same(result, np.float32(right))


def _kernels(arrays, shards):
    """The result and the kernel's gradient read the input, and the other reads the cotangent."""
    x, _, cotangent = arrays
    return sorted([x.size // shards] * 2 + [cotangent.size // shards])


def _stock(layer):
    return functools.partial(lax.conv_transpose, **layer.arguments)


@pytest.mark.parametrize(
    ("layer", "on", "spec", "shards"),
    [
        (LAYER, lambda: line(AUTO), P("x"), 4),
        (LAYER, lambda: mesh(AUTO), P("y"), 2),
        (GROUPED, lambda: mesh(AUTO), P(BOTH), 4),
        (LAYER.but(layout=("*NC", "*IO", "*NC")), lambda: mesh(AUTO), P(None, BOTH), 4),
        (LAYER.but(batch=14), lambda: mesh(AUTO), P("x"), 2),
        (GROUPED, lambda: line(EXPLICIT), P("x"), 4),
        (LAYER, lambda: mesh(EXPLICIT), P("y"), 2),
        (LAYER, lambda: mesh(EXPLICIT, AUTO), P(BOTH), 4),
    ],
    ids=["line", "one-axis", "groups", "inner", "odd", "explicit", "explicit-one-axis", "mixed"],
)
def test_sharded_batch_needs_one_all_reduce(layer, on, spec, shards):
    arrays = _arrays(layer)
    program = _program(layer, arrays, on(), (spec, P(), spec))
    assert program.collectives == [("all-reduce", layer.shapes[1])]
    assert program.kernels == _kernels(arrays, shards)
    results = program.run()
    _assert_right(results, oracle.result_and_gradients(layer, *arrays))
    for result, own in zip(results, (spec, spec, P()), strict=True):
        assert result.sharding.is_equivalent_to(NamedSharding(on(), own), result.ndim)


@both_axis_types
def test_plain_jax_keeps_a_grouped_batch_sharded(axis_type):
    arrays, function = _arrays(GROUPED), functools.partial(GROUPED, implementation="xla")
    program = _program(function, arrays, mesh(axis_type), (P(BOTH), P(), P(BOTH)))
    assert (program.collectives, program.kernels) == ([("all-reduce", GROUPED.shapes[1])], [])
    _assert_right(program.run(), oracle.result_and_gradients(GROUPED, *arrays))


def test_batch_that_only_a_constraint_shards_within_a_loop():
    layer = LAYER.but(strides=(1,), outputs=6)

    def twice(x, w):
        x = lax.with_sharding_constraint(x, NamedSharding(line(), P("x")))
        return lax.fori_loop(0, 2, lambda _, x: jax.jit(layer)(x, w), x)

    x, w, _ = _arrays(layer)
    program = compiled(twice, placed(x, line(), P()), w)
    assert (program.collectives, program.kernels) == ([], [x.size // 4])
    _assert_right([program.run(calls=2)], [oracle.result(layer, oracle.result(layer, x, w), w)])


@pytest.mark.parametrize("manual", [{"x", "y"}, {"x"}], ids=["whole", "partial"])
def test_shard_map(manual):
    spec = P(tuple(sorted(manual)))
    function = jax.shard_map(
        LAYER, mesh=mesh(), in_specs=(spec, P()), out_specs=spec, axis_names=manual
    )
    arrays = _arrays(LAYER)
    program = _program(function, arrays, mesh(), (P(BOTH), P(), P(BOTH)))
    # In part, each of the two kinds of mesh axis has its own.
    assert program.collectives == [("all-reduce", LAYER.shapes[1])] * (3 - len(manual))
    assert program.kernels == _kernels(arrays, 4)
    _assert_right(program.run(), oracle.result_and_gradients(LAYER, *arrays))


def _of_each(layer, x, w, cotangent):
    """With a leading axis on all three."""
    each = map(functools.partial(oracle.result_and_gradients, layer), x, w, cotangent)
    return [np.stack(arrays) for arrays in zip(*each, strict=True)]


def test_pmap():
    arrays = _arrays(LAYER, *[(4,)] * 3)
    function = jax.pmap(functools.partial(result_and_gradients, LAYER), devices=jax.devices("cpu"))
    program = Program(function.lower(*arrays).compile(), arrays)
    assert (program.collectives, program.kernels) == ([], _kernels(arrays, 4))
    _assert_right(program.run(), _of_each(LAYER, *arrays))


@pytest.mark.parametrize(
    ("axis_type", "spec", "copies"),
    [
        (AUTO, P(BOTH), 1),
        (EXPLICIT, P(BOTH), 1),
        (EXPLICIT, P(None, BOTH), 1),
        (EXPLICIT, P("x", "y"), 3),  # two of the mapped gradients, and then their sum
    ],
    ids=["auto", "explicit", "explicit-inner", "explicit-both"],
)
def test_vmap_over_inputs(axis_type, spec, copies):
    x, w, cotangent = arrays = _arrays(LAYER, (4,), (), (4,))
    program = _program(jax.vmap(LAYER, (0, None)), arrays, mesh(axis_type), (spec, P(), spec))
    assert {kind for kind, _ in program.collectives} == {"all-reduce"}
    assert program.traffic == w.nbytes * copies
    assert program.kernels == _kernels(arrays, 4)
    y, of_x, of_w = _of_each(LAYER, x, [w] * 4, cotangent)
    _assert_right(program.run(), (y, of_x, of_w.sum(0)))


@both_axis_types
@pytest.mark.parametrize("chosen", [None, "xla"], ids=["default", "xla"])
def test_vmap_over_kernels(axis_type, chosen):
    """Both an ensemble's members and their batches are sharded."""
    arrays = _arrays(LAYER, *[(4,)] * 3)
    function = jax.vmap(functools.partial(LAYER, implementation=chosen))
    program = _program(function, arrays, mesh(axis_type), (P("y", "x"), P("y"), P("y", "x")))
    assert program.collectives == [("all-reduce", (2, *LAYER.shapes[1]))]
    assert program.kernels == ([] if chosen else _kernels(arrays, 4))
    _assert_right(program.run(), _of_each(LAYER, *arrays))


@pytest.mark.parametrize("chosen", [None, "xla"], ids=["default", "xla"])
def test_gradient_of_each_example(chosen):
    layer = LAYER.but(batch=1)
    x, w, cotangent = arrays = _arrays(layer, (8,), (), (8,))
    function = functools.partial(layer, implementation=chosen)
    each = jax.vmap(functools.partial(result_and_gradients, function), (0, None, 0))
    program = compiled(each, placed(x, line(), P("x")), w, placed(cotangent, line(), P("x")))
    assert (program.collectives, program.kernels) == ([], [] if chosen else _kernels(arrays, 4))
    _assert_right(program.run(), _of_each(layer, x, [w] * 8, cotangent))


@pytest.mark.parametrize(
    ("layer", "axis_type", "specs"),
    [
        (LAYER, AUTO, (P("x"), P(None, "x"), P("x"))),
        (LAYER.but(outputs=8), AUTO, (P("x"), P(None, None, "y"), P("x"))),
        (LAYER, AUTO, (P("x", None, "y"), P(None, "y"), P("x"))),
        (LAYER.but(size=(8,)), AUTO, (P(None, BOTH), P(), P(None, BOTH))),
        (LAYER, EXPLICIT, (P("x", "y"), P(), P("x", "y"))),
    ],
    ids=["fsdp", "outputs-like-the-batch", "channels", "space-like-the-batch", "explicit-space"],
)
def test_other_shardings_cost_what_they_do_in_stock(layer, axis_type, specs):
    arrays, on = _arrays(layer), mesh(axis_type)
    ours, stock = (_program(f, arrays, on, specs) for f in (layer, _stock(layer)))
    assert (ours.collectives, ours.kernels) == (stock.collectives, [])
    _assert_right(ours.run(), oracle.result_and_gradients(layer, *arrays))


def test_batch_that_does_not_divide_costs_what_it_does_in_stock():
    layer = LAYER.but(batch=7)

    def uneven(function, x, w):
        return function(lax.with_sharding_constraint(x, NamedSharding(line(), P("x"))), w)

    arrays = _arrays(layer)
    ours, stock = (
        _program(functools.partial(uneven, f), arrays, line(), [P()] * 3)
        for f in (layer, _stock(layer))
    )
    assert (ours.collectives, ours.kernels) == (stock.collectives, [])
    _assert_right(ours.run(), oracle.result_and_gradients(layer, *arrays))


def test_native_gathers_sharded_weights_and_not_the_batch():
    arrays, function = _arrays(LAYER), functools.partial(LAYER, implementation="native")
    program = _program(function, arrays, mesh(), (P("x"), P(None, "y"), P("x")))
    assert program.kernels == _kernels(arrays, 2)
    assert {shape[-3:] for _, shape in program.collectives} == {LAYER.shapes[1]}
    _assert_right(program.run(), oracle.result_and_gradients(LAYER, *arrays))


def test_explicit_weights_that_stock_refuses():
    arrays, specs = _arrays(LAYER), (P("x", None, None), P(None, "x", "y"), P("x", None, None))
    results = _program(LAYER, arrays, mesh(EXPLICIT), specs).run()
    _assert_right(results, oracle.result_and_gradients(LAYER, *arrays))
    assert [jax.typeof(result).sharding.spec for result in results] == [specs[i] for i in (2, 0, 1)]


@pytest.mark.parametrize("kind", ["reduced", "unreduced"])
def test_partial_sums_are_refused_as_in_stock(kind):
    on = mesh(EXPLICIT)
    x, w = (
        jax.ShapeDtypeStruct(shape, np.float32, sharding=NamedSharding(on, spec))
        for shape, spec in zip(LAYER.shapes, (P("x", **{kind: {"y"}}), P()), strict=False)
    )
    with jax.set_mesh(on), pytest.raises(NotImplementedError, match="reshard first"):
        jax.eval_shape(LAYER, x, w)
