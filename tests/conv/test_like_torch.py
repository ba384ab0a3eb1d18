"""`conv_transpose_like_torch` gives PyTorch's numbers, and refuses what PyTorch refuses."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_rocm_ext as jrx

from .checks import assert_same, exact

pytestmark = pytest.mark.unoptimised

X = np.array([[[1.0, 2, 3]]])
W = np.array([[[1.0, 10, 100]]])

# The shapes of the input and of the weight, whether there is a bias, and the other arguments.
CALLS = (
    ((2, 6, 5), (6, 2, 4), True, {"stride": 3, "padding": 2, "output_padding": 2, "groups": 3}),
    ((4, 3, 5), (4, 3, 2, 3), True, {"stride": (2, 1), "padding": (0, 2), "dilation": [1, 2]}),
    ((1, 2, 2, 3, 2), (2, 1, 2, 1, 3), False, {"stride": (1, 2, 1), "groups": 2, "padding": [0]}),
    ((2, 3, 4), (3, 2, 3), False, {}),
    ((3, 5), (3, 2, 2), False, {"stride": 4}),
    ((2, 2, 5), (2, 2, 3), True, {"dilation": 3, "output_padding": 2}),
    ((1, 2, 7, 6), (2, 3, 2, 2), True, {"stride": 2, "padding": (5, 3), "output_padding": (1, 0)}),
    ((4, 2, 2, 3), (4, 2, 3, 2, 2), True, {"stride": 2, "padding": 1, "groups": 4, "dilation": 2}),
    ((0, 2, 4), (2, 3, 3), True, {"stride": 2}),
)


@pytest.fixture
def convolve(implementation):
    return functools.partial(jrx.conv_transpose_like_torch, implementation=implementation)


def _of_torch(torch, weight):
    return getattr(torch.nn.functional, f"conv_transpose{weight.ndim - 2}d")


def test_results_and_gradients_are_those_of_pytorch(torch, convolve, implementation):
    calls = CALLS if implementation == "native" else CALLS[:3]
    given, expected = [], []
    for x, w, has_bias, options in calls:
        arrays = [exact(x), exact(w, seed=1), exact(w[1] * options.get("groups", 1), seed=2)]
        tensors = [torch.tensor(array, requires_grad=True) for array in arrays[: 2 + has_bias]]
        result = _of_torch(torch, tensors[1])(*tensors, **options)
        cotangent = exact(result.shape, seed=3)
        given.append((arrays[: 2 + has_bias], cotangent))
        expected.append([result, *torch.autograd.grad(result, tensors, torch.tensor(cotangent))])

    def outputs(call, arrays, cotangent):
        result, pull_back = jax.vjp(functools.partial(convolve, **call[-1]), *arrays)
        return result, *pull_back(cotangent)

    found = jax.jit(lambda given: [outputs(call, *given[i]) for i, call in enumerate(calls)])(given)
    for call, ours, theirs in zip(calls, found, expected, strict=True):
        for array, tensor in zip(ours, theirs, strict=True):
            assert_same(array, tensor.detach().numpy(), call)


@pytest.mark.no_kernel
def test_parameters_are_in_the_order_of_pytorch(torch):
    ours = list(inspect.signature(jrx.conv_transpose_like_torch).parameters)
    assert ours[:-1] == [a.name for a in torch.ops.aten.conv_transpose2d.input._schema.arguments]


def test_conventions(convolve):
    assert convolve(X, W, stride=2).ravel().tolist() == [1, 10, 102, 20, 203, 30, 300]
    assert convolve(X, W, None, 2, 1, 1).ravel().tolist() == [10, 102, 20, 203, 30, 300]
    assert convolve(X[0], W[..., :2], stride=4).tolist() == [[1, 10, 0, 0, 2, 20, 0, 0, 3, 30]]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_16_bit_result_is_rounded_once_after_the_bias(convolve, dtype):
    """The sum lies halfway between two numbers of the type, and the bias cancels most of it."""
    large = 2 / float(jnp.finfo(dtype).eps)
    x, w, bias = (np.array(a, dtype) for a in ([[large], [1]], [[[1]], [[1]]], [-large]))
    assert_same(convolve(x, w, bias), np.ones((1, 1), dtype))


_GOOD = {"input": (2, 4, 5), "weight": (4, 3, 3)}
_MISTAKES = {
    "matrix": ({"weight": (4, 3)}, r"weight must have shape .* got \(4, 3\)"),
    "no-taps": ({"weight": (4, 3, 0)}, r"with a tap on each axis, got \(4, 3, 0\)"),
    "rank": ({"input": (1, 2, 4, 5)}, r"rank 3, or 2 without a batch, got shape \(1, 2, 4, 5\)"),
    "channels-last": ({"input": (2, 5, 4)}, r"has 5 channels, and weight .* takes 4"),
    "groups": ({"groups": 3}, "groups=3 must divide the input's 4 channels"),
    "no-groups": ({"groups": 0}, "positive integer, got 0"),
    "bias": ({"bias": (3,), "groups": 2}, r"bias must have shape \(6,\), got \(3,\)"),
    "zero-stride": ({"stride": 0}, "stride must be at least 1"),
    "two-strides": ({"stride": (2, 2)}, r"1 spatial axes, got \(2, 2\)"),
    "zero-dilation": ({"dilation": 0}, "dilation must be at least 1"),
    "negative-padding": ({"padding": -1}, "padding must be at least 0"),
    "negative-output-padding": ({"output_padding": -1}, "output_padding must be at least 0"),
    "output-padding": ({"stride": 2, "output_padding": 2}, r"\(2,\) must be smaller than stride"),
    "nothing-left": ({"padding": 4}, r"\(4,\) leaves a result of size \(-1,\)"),
}


def _arguments(mistake, ones):
    arrays = ("input", "weight", "bias")
    return {name: ones(v) if name in arrays else v for name, v in (_GOOD | mistake).items()}


@pytest.mark.no_kernel
@pytest.mark.parametrize(("mistake", "message"), _MISTAKES.values(), ids=list(_MISTAKES))
def test_errors_name_the_sizes(mistake, message):
    with pytest.raises(ValueError, match=message):
        jrx.conv_transpose_like_torch(**_arguments(mistake, np.ones))


@pytest.mark.no_kernel
def test_pytorch_refuses_the_same(torch):
    assert torch.conv_transpose1d(**_arguments({}, torch.ones)).shape == (2, 3, 7)
    for mistake, _ in _MISTAKES.values():
        with pytest.raises(RuntimeError):
            torch.conv_transpose1d(**_arguments(mistake, torch.ones))


@pytest.mark.no_kernel
def test_arguments_of_the_wrong_type():
    with pytest.raises(TypeError, match="weight is float32 and input is float64"):
        jrx.conv_transpose_like_torch(X, W.astype("float32"))
    with pytest.raises(TypeError, match="bias is float32 and input is float64"):
        jrx.conv_transpose_like_torch(X, W, np.ones(1, "float32"))
    with pytest.raises(TypeError, match="padding must be a sequence of integers"):
        jrx.conv_transpose_like_torch(X, W, padding="same")
