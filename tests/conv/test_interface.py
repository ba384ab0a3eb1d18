"""`conv_transpose` takes what `lax.conv_transpose` takes, and says what is wrong with the rest."""

import functools
import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_rocm_ext as jrx

from . import oracle
from .checks import assert_same, exact, operands, program
from .layers import FIRST, Layer

pytestmark = pytest.mark.unoptimised

X = np.array([1.0, 2, 3]).reshape(1, 3, 1)
W = np.array([1.0, 10, 100]).reshape(3, 1, 1)


@pytest.fixture
def convolve(implementation):
    return functools.partial(jrx.conv_transpose, implementation=implementation)


@pytest.mark.no_kernel
def test_parameters_are_those_of_stock():
    ours = list(inspect.signature(jrx.conv_transpose).parameters.values())
    stock = list(inspect.signature(lax.conv_transpose).parameters.values())
    assert [(p.name, p.kind, p.default) for p in ours[: len(stock)]] == [
        (p.name, p.kind, p.default) for p in stock
    ]


def test_conventions(convolve):
    def values(*arguments, **options):
        return convolve(X, *arguments, **options).ravel().tolist()

    assert values(W, [2], "VALID", transpose_kernel=True) == [1, 10, 102, 20, 203, 30, 300]
    assert values(W, [2], "VALID") == [100, 10, 201, 20, 302, 30, 3]
    assert values(W, [2], [(0, 0)], transpose_kernel=True) == [102, 20, 203]
    assert values(W[:2], [4], "VALID") == [10, 1, 0, 0, 20, 2, 0, 0, 30, 3, 0, 0]


def test_padding_as_lists_and_arrays(convolve):
    expected = [100, 10, 201, 20, 302, 30, 3]
    for padding in ([(0, 0)], [[0, 0]], np.zeros((1, 2), int), [jnp.zeros(2, int)], ["VALID"]):
        result = convolve(X, W, np.array([2]), padding, use_consistent_padding=True)
        assert result.ravel().tolist() == expected


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_default_layout(convolve, rank):
    layer = Layer((3, 2, 4)[:rank], (2, 3, 1)[:rank], (2, 1, 1)[:rank], groups=2)
    x, w, _ = operands(layer)
    result = convolve(x, w, layer.strides, "SAME", feature_group_count=2)
    assert_same(result, oracle.result(layer, x, w))


def test_strings_tie_the_strides_to_the_order_of_the_kernel(convolve):
    x, w = exact((3, 2, 4, 5)), exact((2, 2, 3, 4))
    arguments = (2, 1), [(0, 2), (5, -1)], (1, 2), ("yCxN", "xIyO", "CNyx")
    assert_same(convolve(x, w, *arguments), lax.conv_transpose(x, w, *arguments))


def test_other_names_of_padding_without_a_stride(convolve):
    assert_same(
        convolve(X, W[:2], [1], "SAME_LOWER"), lax.conv_transpose(X, W[:2], [1], "SAME_LOWER")
    )


def test_transpose_kernel_gives_the_transpose_of_a_grouped_convolution(convolve):
    fine, w = exact((2, 9, 6)), exact((3, 2, 12))
    options = {"dimension_numbers": ("NHC", "HIO", "NHC"), "feature_group_count": 3}

    def strided(fine):
        return lax.conv_general_dilated(fine, w, [2], [(1, 3)], rhs_dilation=[2], **options)

    coarse = exact(jax.eval_shape(strided, fine).shape)
    options_of_ours = {"transpose_kernel": True, "use_consistent_padding": True, **options}
    result = convolve(coarse, w, [2], [(1, 3)], [2], **options_of_ours)
    assert_same(result, jax.jit(jax.linear_transpose(strided, fine))(coarse)[0])


def _outcome(function, x, w, **options):
    """The result's type, or the error's."""
    try:
        call = functools.partial(function, strides=[2], padding="SAME", **options)
        (result,) = jax.make_jaxpr(call)(x, w).out_avals
    except (TypeError, ValueError) as error:
        return type(error)
    return result.shape, result.dtype, result.weak_type


@pytest.mark.no_kernel
@pytest.mark.parametrize("x64", [False, True])
def test_result_types_are_those_of_stock(x64):
    names = ["bool", "int8", "float16", "bfloat16", "float32", "float64", "complex64"]
    with jax.enable_x64(x64):
        wanted = [None, "int32", "float16", "float32", *["float64"] * x64]
        pairs = [(X.astype(name), W.astype(name)) for name in names]
        weak = jnp.full(X.shape, 1.0), jnp.full(W.shape, 1.0)
        pairs += [(X.astype("float16"), W.astype("float32")), weak, (weak[0], W)]
        for (x, w), preferred in itertools.product(pairs, wanted):
            outcomes = [
                _outcome(function, x, w, preferred_element_type=preferred)
                for function in (jrx.conv_transpose, lax.conv_transpose)
            ]
            assert outcomes[0] == outcomes[1], (x.dtype, w.dtype, preferred)


@pytest.mark.no_kernel
@pytest.mark.parametrize("precision", ["highest", lax.Precision.HIGHEST, ("highest", "highest")])
def test_precision_reaches_every_convolution_of_xla(precision):
    def total(x, w):
        return jrx.conv_transpose(
            x, w, [2], "SAME", precision=precision, implementation="xla"
        ).sum()

    text = jax.jit(jax.value_and_grad(total, (0, 1))).lower(X, W).as_text()
    assert 2 * text.count("stablehlo.convolution") == text.count("precision HIGHEST") >= 6


def _assert_default_is_right(layers, dtype, result_dtype=None):
    arrays = [operands(layer, dtype, result_dtype) for layer in layers]
    outputs = program(layers, None, result_dtype)(arrays)
    for layer, given, found in zip(layers, arrays, outputs, strict=True):
        expected = oracle.result_and_gradients(layer, *given)
        for ours, right, own in zip(found, expected, (given[2], *given[:2]), strict=True):
            assert_same(ours, right.astype(own.dtype), layer)


GROUPED = Layer((4, 3), (3, 2), (2, 1), groups=2, padding=((1, -1), (2, 0)), layout=FIRST)


@pytest.mark.no_kernel
@pytest.mark.parametrize(("dtype", "wider"), [("complex64", None), ("float32", "float64")])
def test_other_types(dtype, wider):
    with jax.enable_x64():
        _assert_default_is_right((GROUPED,), dtype, wider)


@pytest.mark.no_kernel
@pytest.mark.parametrize(("dtype", "wider"), [("int32", None), ("int8", "int32"), ("uint8", None)])
def test_integers(dtype, wider):
    x, w = (5 * array.astype(np.int8).astype(dtype) for array in operands(GROUPED)[:2])
    expected = oracle.result(GROUPED, x, w).astype(np.int64).astype(wider or dtype)
    assert_same(GROUPED(x, w, preferred_element_type=wider), expected)


@pytest.mark.no_kernel
def test_other_ranks():
    four = Layer((2, 3, 2, 2), (2, 2, 1, 3), (2, 1, 1, 1), groups=2, transposed=True)
    _assert_default_is_right((Layer((), (), ()), Layer((), (), (), groups=2), four), "float64")
    x, w = exact((2, 3)), exact((3, 4))
    assert_same(jrx.conv_transpose(x, w, (), "VALID"), x @ w)


@pytest.mark.no_kernel
def test_empty_arrays(implementation):
    layer = Layer((3, 4), (2, 3), (2, 2), padding="VALID")
    layers = (
        *(layer.but(**{name: 0}) for name in ("batch", "inputs", "outputs")),
        layer.but(size=(0, 4), padding=((3, 2), (1, 1))),
        layer.but(padding=((-2, -2), (0, 0))),
        layer.but(taps=(7, 3), padding=((0, 0), (0, 0))),
    )
    arrays = list(map(operands, layers))
    for layer, found in zip(layers, program(layers, implementation)(arrays), strict=True):
        x, w, y = map(np.zeros, layer.shapes)
        assert 0 in (x.size, y.size)
        for ours, zeros in zip(found, (y, x, w), strict=True):
            assert_same(ours, zeros, layer)


_GOOD = {"lhs": (2, 5, 6), "rhs": (3, 6, 4), "strides": [2], "padding": "SAME"}
_MISTAKES = {
    "ranks": ({"rhs": (3, 3, 6, 4)}, r"\(2, 5, 6\) and \(3, 3, 6, 4\)"),
    "vectors": ({"lhs": (5,), "rhs": (3,)}, r"2 or more, got shapes \(5,\) and \(3,\)"),
    "channels": ({"rhs": (3, 5, 4)}, "must hold 6 channels.* got 5"),
    "transposed": ({"transpose_kernel": True}, "all 6 channels of lhs, got 4"),
    "inputs-in-groups": ({"feature_group_count": 4}, "count=4 must divide the input's 6"),
    "kernel-in-groups": ({"feature_group_count": 2}, "hold 3 channels.* has 6.* is 2, got 6"),
    "outputs-in-groups": ({"feature_group_count": 3, "rhs": (3, 2, 4)}, "=3 must divide the 4"),
    "no-groups": ({"feature_group_count": 0}, "positive integer, got 0"),
    "fractional-groups": ({"feature_group_count": 1.5}, "positive integer, got 1.5"),
    "no-taps": ({"rhs": (0, 6, 4)}, r"a tap .* \(0, 6, 4\)"),
    "two-strides": ({"strides": [2, 2]}, r"strides .* 1 spatial axes, got \(2, 2\)"),
    "zero-stride": ({"strides": [0]}, r"strides must be at least 1, got \(0,\)"),
    "negative-dilation": ({"rhs_dilation": [-1]}, r"rhs_dilation must be at least 1, got \(-1,\)"),
    "two-dilations": ({"rhs_dilation": [1, 1]}, r"rhs_dilation .* 1 spatial axes, got \(1, 1\)"),
    "unknown-padding": ({"padding": "FULL"}, "padding must be .* got 'FULL'"),
    "unknown-padding-unstrided": ({"padding": "FULL", "strides": [1]}, "padding .* got 'FULL'"),
    "flat-padding": ({"padding": [1, 1]}, r"1 pairs \(low, high\), got \(1, 1\)"),
    "two-paddings": ({"padding": [(1, 1)] * 2}, "1 pairs"),
    "fractional-padding": ({"padding": [(0.5, 1)]}, "1 pairs"),
    "cut-too-much": ({"padding": [(-5, -5)]}, r"\(-5, -5\) removes more than the 9 elements"),
    "no-default": ({"lhs": (1,) * 6, "rhs": (1,) * 6}, "4 spatial axes have no default"),
    "repeated-axis": (
        {"dimension_numbers": lax.ConvDimensionNumbers((0, 2, 2), (2, 1, 0), (0, 2, 1))},
        "each of 3 axes once",
    ),
    "implementation": ({"implementation": "fast"}, "got 'fast'"),
}


def _call_with(mistake):
    arguments = _GOOD | mistake
    jrx.conv_transpose(np.ones(arguments.pop("lhs")), np.ones(arguments.pop("rhs")), **arguments)


@pytest.mark.no_kernel
@pytest.mark.parametrize(("mistake", "message"), _MISTAKES.values(), ids=list(_MISTAKES))
def test_errors_name_the_sizes(mistake, message):
    with pytest.raises(ValueError, match=message):
        _call_with(mistake)


@pytest.mark.no_kernel
def test_arguments_of_the_wrong_type():
    for strides in (2, [2.0], None):
        with pytest.raises(TypeError, match="strides must be a sequence of integers"):
            _call_with({"strides": strides})
    with pytest.raises(TypeError, match="conv_transpose requires ndarray"):
        jrx.conv_transpose(X.tolist(), W, [2], "SAME")


@pytest.mark.no_kernel
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_64_bit_operands_work_without_x64(dtype):
    x, w = jnp.ones((2, 5, 3), dtype), jnp.ones((2, 3, 4), dtype)
    with jax.enable_x64(False):
        result = jrx.conv_transpose(x, w, (2,), "SAME", implementation="xla")
    np.testing.assert_array_equal(result, np.full((2, 10, 4), 3))
