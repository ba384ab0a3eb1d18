"""Compares a sample of a transposed convolution and of its gradients with float64 NumPy."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from jax_rocm_ext._core.harness.rows import WrongResultError
from jax_rocm_ext._ops.conv.benchmark.layers import Layer, Shape

_SAMPLE = 24

# Two arrays, whose products add up to an element of the third.
Factors = Iterator[tuple[np.ndarray, np.ndarray]]


def _channels(group: int, total: int, layer: Layer) -> slice:
    return slice(group * total // layer.groups, (group + 1) * total // layer.groups)


def _taps(layer: Layer) -> Iterator[tuple[Shape, np.ndarray]]:
    """Each tap, and the position in the result to which it carries the input's first."""
    for tap in itertools.product(range(layer.taps), repeat=layer.rank):
        yield tap, np.multiply(tap, layer.dilation) - layer.padding


def _of_result(layer: Layer, x: Any, w: Any, index: Shape) -> Factors:
    sample, channel, *position = index
    group, output = divmod(channel, layer.outputs // layer.groups)
    inputs = _channels(group, layer.inputs, layer)
    for tap, shift in _taps(layer):
        source, remainder = np.divmod(position - shift, layer.stride)
        if not remainder.any() and all(source >= 0) and all(source < layer.size):
            yield x[sample, inputs, *source], w[inputs, output, *tap]


def _of_input(layer: Layer, w: Any, cotangent: Any, index: Shape) -> Factors:
    sample, channel, *position = index
    outputs = _channels(channel // (layer.inputs // layer.groups), layer.outputs, layer)
    for tap, shift in _taps(layer):
        target = np.multiply(position, layer.stride) + shift
        if all(target >= 0) and all(target < cotangent.shape[2:]):
            yield cotangent[sample, outputs, *target], w[channel, :, *tap]


def _of_weights(layer: Layer, x: Any, cotangent: Any, index: Shape) -> Factors:
    channel, output, *tap = index
    outputs = _channels(channel // (layer.inputs // layer.groups), layer.outputs, layer)
    padded = np.pad(cotangent[:, outputs.start + output], [(0, 0)] + [(layer.span,) * 2] * len(tap))
    starts = np.multiply(tap, layer.dilation) - layer.padding + layer.span
    ends = starts + np.multiply(layer.size, layer.stride)
    yield x[:, channel], padded[:, *map(slice, starts, ends, itertools.repeat(layer.stride))]


def _sample(shape: Shape) -> list[Shape]:
    """Two corners, where the padding and the last tiles are, and random elements."""
    drawn = np.random.default_rng(0).integers(0, shape, (_SAMPLE - 2, len(shape)))
    return [(0,) * len(shape), tuple(size - 1 for size in shape), *map(tuple, drawn.tolist())]


def check(
    layer: Layer, operands: Sequence[np.ndarray], results: Sequence[np.ndarray], on_gpu: bool
) -> None:
    """Raises unless `results` are right. All arrays have PyTorch's order of axes.

    The operands are the input and the weights. With a cotangent too, both gradients are checked.
    """
    x, w, *cotangent = operands
    outputs: list[tuple[str, Shape, Any, list[np.ndarray]]] = [
        ("result", layer.shapes[2], _of_result, [x, w]),
        ("input's gradient", x.shape, _of_input, [w, *cotangent]),
        ("weights' gradient", w.shape, _of_weights, [x, *cotangent]),
    ]
    # Errors walk at random, so they scale with the terms' norm. A GPU may round operands to TF32.
    noise, eps = 2**-8 if on_gpu else 2**-13, float(jnp.finfo(x.dtype).eps)
    for result, (name, shape, factors, arrays) in zip(
        results, outputs if cotangent else outputs[:1], strict=True
    ):
        if (result.shape, result.dtype) != (shape, x.dtype):
            raise WrongResultError(f"the {name} is {result.dtype}{result.shape}")
        for index in _sample(shape):
            terms = np.array([a.astype(np.float64) * b for a, b in factors(layer, *arrays, index)])
            found, expected = float(result[index]), terms.sum()
            if not abs(found - expected) <= eps * abs(expected) + noise * np.linalg.norm(terms):
                raise WrongResultError(f"the {name} has {found} at {index}, not {expected:.9g}")
