"""What `tune` times for each class of shapes."""

import functools
from typing import NamedTuple

import jax
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import REAL_TYPES, Sample
from jax_rocm_ext._ops.conv.routes import CLASSES


class _Layer(NamedTuple):
    """A transposed convolution that makes a square image `stride` times as wide."""

    inputs: int
    outputs: int
    groups: int = 1
    taps: int = 4
    stride: int = 2
    size: int = 32


_LAYERS = {
    "wide": _Layer(128, 64),
    "patches": _Layer(192, 3, taps=8, stride=8, size=14),
    "long-sums": _Layer(8, 8, taps=16, size=8),
    "thin": _Layer(64, 3),
    "depthwise": _Layer(64, 64, groups=64),
    "grouped": _Layer(64, 64, groups=16),
}


def _sample(layer: _Layer, result: str) -> Sample:
    inputs, outputs, groups, taps, stride, size = layer
    convolve = functools.partial(
        jrx.conv_transpose, strides=(stride, stride), padding="SAME", feature_group_count=groups
    )

    def compute(x: Array, cotangent: Array, w: Array) -> Array:
        y, pull_back = jax.vjp(convolve, x, w)
        return y if result == "fine" else pull_back(cotangent)[result == "weights"]

    coarse, fine = (2, size, size, inputs), (2, size * stride, size * stride, outputs)
    return Sample(compute, REAL_TYPES, (coarse, fine), ((taps, taps, inputs // groups, outputs),))


SAMPLES = {
    each.name: [_sample(_LAYERS[layer], result)]
    for each in CLASSES
    for _, layer, result in [each.name.split("/")]
}
