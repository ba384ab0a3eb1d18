"""What `tune` times for each class of shapes."""

import functools
from typing import Any

import jax
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.samples import Sample


def _convolutions(result: str, groups: int, inputs: int, outputs: int) -> list[Sample]:
    """A layer that doubles an image."""
    coarse, fine, weights = (
        (2, 32, 32, inputs),
        (2, 64, 64, outputs),
        (4, 4, inputs // groups, outputs),
    )

    def compute(implementation: Any, x: Array, cotangent: Array, w: Array) -> Array:
        convolve = functools.partial(
            jrx.conv_transpose,
            strides=(2, 2),
            padding="SAME",
            feature_group_count=groups,
            implementation=implementation,
        )
        y, pull_back = jax.vjp(convolve, x, w)
        return y if result == "fine" else pull_back(cotangent)[result == "weights"]

    return [Sample(compute, (coarse, fine), (weights,))]


_LAYERS = {
    "wide": (1, 128, 64),
    "thin": (1, 64, 3),
    "depthwise": (64, 64, 64),
    "grouped": (16, 64, 64),
}

SAMPLES = {
    f"conv/{name}/{result}": _convolutions(result, *layer)
    for name, layer in _LAYERS.items()
    for result in ("coarse", "fine", "weights")
}
