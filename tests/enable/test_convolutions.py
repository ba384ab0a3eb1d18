"""JAX's convolutions under `enable`. The data are whole numbers, so results must be equal."""

import functools
import re

import jax
import numpy as np
import pytest
import routes
from jax import lax

import jax_rocm_ext as jrx

from .programs import MARKS, assert_left_stock, lowered, targets, upsample, whole_numbers

pytestmark = MARKS


def _usual_layouts(generator, rank):
    first, last = tuple(range(rank + 2)), (0, rank + 1, *range(1, rank + 1))
    kernels = first, (rank + 1, rank, *range(rank)), (1, 0, *first[2:])
    activations = (first, last)[generator.integers(2)]
    return activations, kernels[generator.integers(3)], activations


def _any_layouts(generator, rank):
    return [tuple(generator.permutation(rank + 2).tolist()) for _ in range(3)]


def _random_convolution(generator, layouts, without, grouped="feature_group_count"):
    """A function and its operands. The strides or the dilation that it is `without` are one."""

    def draw(low, high, size=None):
        return generator.integers(low, high + 1, size).tolist()

    rank, groups = draw(1, 3), draw(1, 3)
    steps = {name: draw(1, 3, rank) for name in ("window_strides", "lhs_dilation", "rhs_dilation")}
    steps[without] = [1] * rank
    space, taps = np.array(draw(3, 5, rank)), np.array(draw(1, 3, rank))
    room = (space - 1) * steps["lhs_dilation"] - (taps - 1) * steps["rhs_dilation"]
    # Padding may cut, but leaves the result an element.
    lows = draw(-1, 3, rank)
    highs = np.maximum(draw(-1, 3, rank), -room - lows).tolist()
    batch, inputs, outputs = draw(1, 3, 3)
    lhs = (batch, inputs * groups) if grouped == "feature_group_count" else (batch * groups, inputs)
    numbers = lax.ConvDimensionNumbers(*layouts(generator, rank))
    sizes = (*lhs, *space), (outputs * groups, inputs, *taps)
    function = functools.partial(
        lax.conv_general_dilated,
        padding=list(zip(lows, highs, strict=True)),
        dimension_numbers=numbers,
        **steps,
        **{grouped: groups},
    )
    shapes = [np.array(size)[np.argsort(axes)] for size, axes in zip(sizes, numbers, strict=False)]
    return function, [whole_numbers(*shape.tolist()) for shape in shapes]


def _with_gradients(function):
    def all_three(x, w):
        result, pull_back = jax.vjp(function, x, w)
        return result, *pull_back(whole_numbers(*result.shape, dtype=result.dtype))

    return all_three


def _check(cases):
    """Every convolution of the cases is served by a kernel, and gives stock's result."""
    functions, operands = zip(*cases, strict=True)
    program = jax.jit(lambda operands: [f(*xs) for f, xs in zip(functions, operands, strict=True)])
    convolutions = program.lower(operands).as_text().count("stablehlo.convolution")
    expected = jax.device_get(program(operands))
    with jrx.enabled(), routes.kernels_called() as calls:
        results = jax.device_get(program(operands))
        text = program.lower(operands).as_text()
    assert calls.total() == convolutions
    for function, result, right in zip(functions, results, expected, strict=True):
        compare = functools.partial(np.testing.assert_array_equal, err_msg=function, strict=True)
        jax.tree.map(compare, result, right)
    return text


@pytest.mark.parametrize("without", ["window_strides", "lhs_dilation", "rhs_dilation"])
@pytest.mark.parametrize("grouped", ["feature_group_count", "batch_group_count"])
def test_random_convolutions_in_any_layout(without, grouped):
    generator = np.random.default_rng(list(f"{without} {grouped}".encode()))
    _check([_random_convolution(generator, _any_layouts, without, grouped) for _ in range(6)])


@pytest.mark.parametrize("without", ["window_strides", "lhs_dilation"], ids=["up", "down"])
def test_random_layers_and_their_gradients_move_no_activation(without):
    generator = np.random.default_rng(list(without.encode()))
    layers = [_random_convolution(generator, _usual_layouts, without) for _ in range(6)]
    text = _check([(_with_gradients(function), operands) for function, operands in layers])
    # Only JAX's regrouping of the weights transposes, and that has an axis more.
    ranks = {len(x.shape) for _, (x, _) in layers}
    for line in re.findall(r"stablehlo.transpose.*", text):
        assert len(re.search(r"dims = \[(.*?)\]", line)[1].split(",")) - 1 in ranks
    regrouped = sum(function.keywords["feature_group_count"] > 1 for function, _ in layers)
    assert text.count("stablehlo.transpose") <= regrouped


@pytest.mark.parametrize("without", ["window_strides", "lhs_dilation"], ids=["up", "down"])
def test_what_vmap_makes_of_them(without):
    generator = np.random.default_rng(list(without.encode())[::-1])
    cases = []
    for axes in [(0, None), (None, 0), (0, 0)]:
        function, operands = _random_convolution(generator, _usual_layouts, without)
        pairs = zip(operands, axes, strict=True)
        mapped = [x if axis is None else whole_numbers(2, *x.shape) for x, axis in pairs]

        def of_square(x, w, function=function):
            return jax.grad(lambda x, w: (function(x, w) ** 2).sum(), (0, 1))(x, w)

        cases.append((jax.vmap(of_square, axes), mapped))
    _check(cases)


def test_second_derivatives():
    def penalty(x, w):
        return (jax.grad(lambda x: (upsample(x, w) ** 2).sum())(x) ** 2).sum()

    _check([(jax.grad(penalty, (0, 1)), [whole_numbers(2, 5, 3), whole_numbers(3, 3, 4)])])


@pytest.mark.parametrize(
    ("dtype", "result_dtype"), [("float32", None), ("bfloat16", None), ("bfloat16", "float32")]
)
def test_narrow_types(dtype, result_dtype):
    if result_dtype and jax.__version_info__ < (0, 10):
        pytest.skip("this JAX cannot differentiate a convolution with a wider result")
    function = functools.partial(
        lax.conv_transpose, strides=(2,), padding="SAME", preferred_element_type=result_dtype
    )
    operands = [whole_numbers(*shape, dtype=dtype) for shape in ((1, 3, 2), (3, 2, 2))]
    _check([(_with_gradients(function), operands)])


def test_the_weights_of_an_input_gradient_are_not_reversed():
    function = functools.partial(lax.conv, window_strides=(2,), padding="SAME")
    operands = whole_numbers(2, 3, 8), whole_numbers(4, 3, 3)
    with jrx.enabled():
        program = jax.jit(_with_gradients(function)).lower(*operands).compile().as_text()
    assert targets(program) == 3 * ["conv"]
    assert " reverse(" not in program


def _convolution(shape=(2, 16, 8), kernel=(16, 16, 3), dtype="float32", **options):
    options = {"window_strides": (2,) * (len(shape) - 2), "padding": "VALID"} | options
    operands = (jax.ShapeDtypeStruct(each, dtype) for each in (shape, kernel))
    return functools.partial(lax.conv_general_dilated, **options), *operands


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(_convolution(dtype="int32"), id="integers"),
        pytest.param(_convolution(dtype="complex64"), id="complex"),
        pytest.param(_convolution((1, 1, 3, 3, 3, 3), (1, 1, 2, 2, 2, 2)), id="4-d"),
        pytest.param(_convolution((2, 3), (4, 3)), id="0-d"),
        pytest.param(_convolution((0, 16, 8)), id="empty"),
        pytest.param(_convolution(padding=[(0, 0)], lhs_dilation=[3], rhs_dilation=[2]), id="all"),
    ],
)
def test_others_lower_just_as_stock_does(case):
    assert_left_stock(*case)


@pytest.mark.parametrize("platform", ["rocm", "cuda", "tpu"])
def test_wide_layers_keep_the_vendors_library(platform, monkeypatch):
    monkeypatch.undo()  # the default routes
    function, *operands = _convolution()
    assert_left_stock(_with_gradients(function), *operands, platform=platform)


def test_export_with_a_symbolic_batch():
    (batch,) = jax.export.symbolic_shape("batch")
    function, *operands = _convolution((batch, 16, 8))
    with jrx.enabled():
        exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda"))(*operands)
    assert "stablehlo.convolution" in exported.mlir_module()


def test_implementation_xla_is_not_taken_over():
    plain = functools.partial(
        jrx.conv_transpose, strides=(2,), padding="SAME", implementation="xla"
    )
    with jrx.enabled():
        assert not targets(lowered(_with_gradients(plain), np.ones((2, 5, 3)), np.ones((3, 3, 4))))
