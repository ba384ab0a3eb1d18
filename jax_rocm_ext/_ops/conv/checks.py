"""The checks of `selftest`: each class of layer and each type, at sizes that fill no tile."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.checks import Check, excess, in_64_bits, normal, rounding

# Groups, and channels a group of the input and of the result.
_LAYERS = {"depthwise": (37, 1, 1), "grouped": (9, 4, 3), "thin": (1, 67, 3), "wide": (1, 35, 70)}
# With channels last, a GPU loads these 16 bytes at a time, and slides a window over the first two.
_ALIGNED = {"depthwise": (40, 1, 1), "grouped": (3, 8, 4), "wide": (2, 40, 24)}
_SPACES = {1: (150,), 2: (11, 13), 3: (3, 4, 5)}
_FLOATS = ("float32", "float64", "bfloat16", "float16")


def _convolved(
    x: np.ndarray, w: np.ndarray, cotangent: np.ndarray, stride: int
) -> list[np.ndarray]:
    """By the definition: the result and both gradients.

    Activations are `[batch, *space, groups, channels]`, and weights `[*taps, inputs, groups,
    outputs]`.
    """
    y, dx, dw = map(np.zeros_like, (cotangent, x, w))
    space = x.shape[1:-2]
    for tap in np.ndindex(w.shape[:-3]):
        along = (slice(k, k + stride * n, stride) for k, n in zip(tap, space, strict=True))
        reached = (slice(None), *along)
        y[reached] += np.einsum("...gi,igo->...go", x, w[tap])
        dx += np.einsum("...go,igo->...gi", cotangent[reached], w[tap])
        flat = (a.reshape(-1, *a.shape[-2:]) for a in (x, cotangent[reached]))
        dw[tap] = np.einsum("pgi,pgo->igo", *flat)
    return [y, dx, dw]


def _convolutions(
    layer: tuple[int, ...],
    rank: int,
    channels_first: bool,
    dtype: str,
    stride: int = 2,
    precision: str = "highest",
) -> float:
    (groups, inputs, outputs), space = layer, _SPACES[rank]
    x = normal((3, *space, groups, inputs), dtype)
    w = normal((*(3,) * rank, inputs, groups, outputs), dtype)
    cotangent = normal((3, *(stride * (n - 1) + 3 for n in space), groups, outputs), dtype)
    if precision != "highest":  # TF32 holds whatever float16 does
        x, w, cotangent = (a.astype(np.float16).astype(dtype) for a in (x, w, cotangent))
    axis, names = 1 if channels_first else -1, "HWD"[:rank]
    layout = f"NC{names}" if channels_first else f"N{names}C"
    convolve = functools.partial(
        jrx.conv_transpose,
        strides=(stride,) * rank,
        padding="VALID",
        dimension_numbers=(layout, f"{names}IO", layout),
        feature_group_count=groups,
        precision=precision,
        implementation="native",
    )

    @jax.jit
    def with_gradients(cotangent: jax.Array, x: jax.Array, w: jax.Array) -> tuple[jax.Array, ...]:
        y, pull_back = jax.vjp(convolve, x, w)
        return y, *pull_back(cotangent)

    def laid_out(fine: np.ndarray, coarse: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        fine, coarse, weights = (a.reshape(*a.shape[:-2], -1) for a in (fine, coarse, weights))
        activations = (np.moveaxis(a, -1, axis) for a in (fine, coarse))
        return [*activations, np.flip(weights, tuple(range(rank)))]

    exact = list(map(in_64_bits, (x, w, cotangent)))
    results = with_gradients(*laid_out(cotangent, x, w))
    expected, magnitudes = (
        laid_out(*_convolved(a, b, c, stride)) for a, b, c in (exact, map(np.abs, exact))
    )
    return _worst(results, expected, magnitudes, dtype)


def _far_apart() -> float:
    """Strides past 32 bits, for which a GPU has kernels of their own. All taps but one miss."""
    x, w, step = normal((3, 5, 7), "float32"), normal((2, 7, 3), "float32"), 1 << 33
    options: dict[str, Any] = {"rhs_dilation": (step + 1,), "implementation": "native"}

    @jax.jit
    def with_gradients(x: jax.Array, w: jax.Array) -> tuple[jax.Array, ...]:
        def convolve(x: jax.Array, w: jax.Array) -> jax.Array:
            return jrx.conv_transpose(x, w, (step,), [(0, 1 - 3 * step)], **options)

        y, pull_back = jax.vjp(convolve, x, w)
        return y, *pull_back(jnp.ones_like(y))

    def by_definition(x: np.ndarray, w: np.ndarray) -> list[np.ndarray]:
        dx, dw = np.zeros_like(x), np.zeros_like(w)
        dx[:, 0], dw[0] = w[0].sum(1), x[:, 0].sum(0)[:, None]
        return [x[:, :1] @ w[0], dx, dw]

    exact = in_64_bits(x), in_64_bits(w)
    references = by_definition(*exact), by_definition(*map(np.abs, exact))
    return _worst(with_gradients(x, w), *references, "float32")


def _worst(results: Any, expected: Any, magnitudes: Any, dtype: str) -> float:
    triples = zip(results, expected, magnitudes, strict=True)
    return np.max([excess(x, right, rounding(right, size, dtype)) for x, right, size in triples])


def _checks() -> Iterator[Check]:
    cases = itertools.product(_FLOATS, _LAYERS, (False, True))
    for (dtype, name, first), rank in zip(cases, itertools.cycle(_SPACES)):
        title = f"{name} {rank}-D convolutions of {dtype}, channels {'first' if first else 'last'}"
        yield Check(title, functools.partial(_convolutions, _LAYERS[name], rank, first, dtype))
    for dtype, name in itertools.product(("float32", "bfloat16", "float16"), _ALIGNED):
        title = f"unstrided {name} convolutions of {dtype}, in whole vectors of channels"
        yield Check(title, functools.partial(_convolutions, _ALIGNED[name], 2, False, dtype, 1))
    planar = functools.partial(_convolutions, _LAYERS["grouped"], 2, True, "bfloat16", 1)
    yield Check("unstrided grouped convolutions of bfloat16, channels first", planar)
    in_tf32 = functools.partial(_convolutions, _LAYERS["wide"], 1, False, "float32", 2, "high")
    yield Check("wide convolutions of float32 that allow TF32", in_tf32)
    yield Check("convolutions of float32 with strides past 32 bits", _far_apart)


CHECKS = tuple(_checks())
