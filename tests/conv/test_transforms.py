"""JAX's transformations, and several devices. All the arithmetic here is exact.

Derivatives come before the choice of a route, so most of them are tested on the kernels alone.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from . import oracle
from .checks import TARGET, assert_same, exact, operands, result_and_gradients
from .layers import Layer

pytestmark = pytest.mark.unoptimised

LAYER = Layer((5,), (3,), (2,), groups=2, padding=((1, 3),), layout=("N*C", "*IO", "NC*"))
X, W, COTANGENT = operands(LAYER)
DX, DW = exact(X.shape, seed=3), exact(W.shape, seed=4)

right = functools.partial(oracle.result, LAYER)
right_dx = functools.partial(oracle.input_gradient, LAYER)
right_dw = functools.partial(oracle.kernel_gradient, LAYER)
right_outputs = functools.partial(oracle.result_and_gradients, LAYER)


@pytest.fixture
def convolve(implementation):
    return functools.partial(LAYER, implementation=implementation)


@pytest.fixture
def outputs(convolve):
    return functools.partial(result_and_gradients, convolve)


@pytest.fixture
def run(implementation):
    """Compiles and calls a function, all of whose convolutions must take the route asked for."""

    def run(function, *arguments):
        lowered = jax.jit(function).lower(*arguments)
        assert ("convolution" if implementation == "native" else TARGET) not in lowered.as_text()
        return lowered.compile()(*arguments)

    return run


def _assert_all_same(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert_same(ours, theirs)


def _mesh(axis_type=AxisType.Auto):
    return Mesh(jax.devices()[:2], ("x",), axis_types=(axis_type,))


@pytest.mark.kernels_only
def test_with_jit_disabled(outputs):
    with jax.disable_jit():
        _assert_all_same(outputs(X, W, COTANGENT), right_outputs(X, W, COTANGENT))


@pytest.mark.kernels_only
def test_transposed_operands_and_result(convolve, run):
    """XLA would like to give the call other layouts here."""
    assert_same(run(lambda x, w: convolve(x.T, w.T).T, X.T.copy(), W.T.copy()), right(X, W).T)


@pytest.mark.kernels_only
def test_jvp(convolve, run):
    found = run(functools.partial(jax.jvp, convolve), (X, W), (DX, DW))
    _assert_all_same(found, (right(X, W), right(DX, W) + right(X, DW)))


@pytest.mark.kernels_only
def test_linear_transpose_and_back(convolve, run):
    def there_and_back(linear, operand):
        transposed = jax.linear_transpose(linear, operand)
        return transposed(COTANGENT), jax.linear_transpose(transposed, COTANGENT)((operand,))

    def both(x, w):
        return there_and_back(lambda x: convolve(x, w), x), there_and_back(
            lambda w: convolve(x, w), w
        )

    y = right(X, W)
    _assert_all_same(run(both, X, W), (right_dx(W, COTANGENT), y, right_dw(X, COTANGENT), y))


@pytest.mark.kernels_only
@pytest.mark.parametrize("outer", ["forward", "reverse"])
def test_hessian_times_a_vector(convolve, run, outer):
    gradient = jax.grad(lambda x, w: jnp.sum(convolve(x, w) ** 2) / 2, (0, 1))

    def product(point, vector):
        if outer == "forward":
            return jax.jvp(gradient, point, vector)[1]
        return jax.vjp(gradient, *point)[1](vector)

    y, dy = right(X, W), right(DX, W) + right(X, DW)
    expected = right_dx(W, dy) + right_dx(DW, y), right_dw(X, dy) + right_dw(DX, y)
    _assert_all_same(run(product, (X, W), (DX, DW)), expected)


@pytest.mark.kernels_only
def test_second_derivative_through_scan(convolve, run):
    def squares(t):
        def add(total, x):
            return total + jnp.sum(convolve(t * x, t * W) ** 2), None

        return jax.lax.scan(add, 0.0, np.stack([X, DX]))[0]

    constant = np.sum(right(X, W) ** 2 + right(DX, W) ** 2)
    assert run(jax.value_and_grad(jax.grad(squares)), 2.0) == (32 * constant, 48 * constant)


@pytest.mark.kernels_only
def test_remat(convolve, run):
    loss = jax.checkpoint(lambda x, w: jnp.sum(convolve(x, w) ** 2) / 2)
    _assert_all_same(run(jax.grad(loss, (0, 1)), X, W), right_outputs(X, W, right(X, W))[1:])


def _stacks(lengths, is_mapped):
    """Operands with leading axes of these lengths. One that is not mapped along one repeats."""
    return [
        np.broadcast_to(
            exact((*np.where(mapped, lengths, 1), *shape), seed=seed), (*lengths, *shape)
        )
        for seed, (shape, mapped) in enumerate(zip(LAYER.shapes, is_mapped, strict=True))
    ]


def _right_for_each(stacks, lengths):
    each = [right_outputs(*(stack[i] for stack in stacks)) for i in np.ndindex(lengths)]
    return [np.reshape(arrays, lengths + arrays[0].shape) for arrays in zip(*each, strict=True)]


@pytest.mark.parametrize(
    "axes", [(0, None, 0), (3, None, 2), (None, 1, None), (2, 3, 1), (None, None, 3)], ids=str
)
def test_vmap_over_any_operands_and_axes(outputs, run, axes):
    """The first case gives a gradient of the kernel for each example."""
    stacks = _stacks((3,), [[axis is not None] for axis in axes])
    stored = [
        stack[0] if axis is None else np.moveaxis(stack, 0, axis)
        for stack, axis in zip(stacks, axes, strict=True)
    ]
    _assert_all_same(run(jax.vmap(outputs, axes), *stored), _right_for_each(stacks, (3,)))


@pytest.mark.parametrize(
    ("outer", "inner"),
    [((0, None, 0), (None, 0, 0)), ((None, 0, None), (0, None, 0)), ((0, 0, 0), (0, 0, None))],
    ids=["kernels-inside", "kernels-outside", "both"],
)
def test_nested_vmap(outputs, run, outer, inner):
    is_mapped = [[axis is not None for axis in axes] for axes in zip(outer, inner, strict=True)]
    stacks = _stacks((2, 3), is_mapped)
    stored = [
        stack[tuple(slice(None) if along else 0 for along in mapped)]
        for stack, mapped in zip(stacks, is_mapped, strict=True)
    ]
    found = run(jax.vmap(jax.vmap(outputs, inner), outer), *stored)
    _assert_all_same(found, _right_for_each(stacks, (2, 3)))


@pytest.mark.kernels_only
@pytest.mark.parametrize("transposed", [False, True])
def test_vmap_over_small_arrays_does_not_copy_a_large_one(transposed, implementation):
    layer = Layer((40,), (2,), (2,), groups=2, inputs=24, outputs=2, transposed=transposed)
    x, w, cotangent = operands(layer)
    ws, cotangents = exact((3, 5, *w.shape), seed=5), exact((5, *cotangent.shape), seed=6)

    def outputs(x, w, cotangent):
        y, _, dw = result_and_gradients(
            functools.partial(layer, implementation=implementation), x, w, cotangent
        )
        return y, dw

    mapped = jax.vmap(jax.vmap(outputs, (None, 0, 0)), (None, 0, None))
    compiled = jax.jit(mapped).lower(x, ws, cotangents).compile()
    assert f"5,{','.join(map(str, x.shape))}]" not in compiled.as_text()
    y, dw = compiled(x, ws, cotangents)
    for i, j in np.ndindex(3, 5):
        assert_same(y[i, j], oracle.result(layer, x, ws[i, j]))
        assert_same(dw[i, j], oracle.kernel_gradient(layer, x, cotangents[j]))


@pytest.mark.kernels_only
def test_gradient_of_a_vmap_over_the_input_sums_over_it(convolve, run):
    xs, _, cotangents = stacks = _stacks((3,), [[True], [False], [True]])
    y, dx, dw = _right_for_each(stacks, (3,))
    mapped = functools.partial(result_and_gradients, jax.vmap(convolve, (0, None)))
    _assert_all_same(run(mapped, xs, stacks[1][0], cotangents), (y, dx, dw.sum(0)))


def test_shard_map_with_a_replicated_kernel(convolve, run):
    sharded = jax.shard_map(convolve, mesh=_mesh(), in_specs=(P("x"), P()), out_specs=P("x"))
    found = run(functools.partial(result_and_gradients, sharded), X, W, COTANGENT)
    _assert_all_same(found, right_outputs(X, W, COTANGENT))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
class TestShardedJit:
    @pytest.fixture
    def shardings(self, axis_type):
        return [NamedSharding(_mesh(axis_type), spec) for spec in (P("x"), P(), P("x"))]

    def test_sharded_batch(self, outputs, run, shardings):
        arrays = jax.device_put([X, W, COTANGENT], shardings)
        _assert_all_same(run(outputs, *arrays), right_outputs(X, W, COTANGENT))
