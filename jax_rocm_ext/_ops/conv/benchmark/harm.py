"""This operation's programs in the search for harm."""

import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import signal

import jax_rocm_ext as jrx
from jax_rocm_ext._core import backends
from jax_rocm_ext._core.harness.programs import (
    Operand,
    Program,
    Search,
    iterated,
    log_uniform,
    named,
    weighted,
)

_TYPES = {"float32": 12, "bfloat16": 3, "float64": 3, "float16": 1}


def _dtype(random: Random) -> str:
    """On an AMD GPU, stock JAX would abort on float64."""
    dtype = weighted(random, _TYPES)
    return "float32" if dtype == "float64" and backends.jax_runs_on("rocm") else dtype


def _filter(kind: str, random: Random, work: int) -> Program:
    """A signal or an image with one channel. Either the taps or the results may be few."""
    rank, mode = random.choice((1, 2)), random.choice(("valid", "same", "full"))
    name = random.choice(("convolve", "correlate")) + ("2d" if rank == 2 else "")
    side = (work / 8) ** (1 / rank)
    short = log_uniform(random, 1, math.sqrt(side))
    long = max(round(side / short), short)
    taps = long if mode == "valid" and random.random() < 0.3 else short
    shapes = (long + short - 1,) * rank, (taps,) * rank
    dtype = _dtype(random)
    apply = getattr(signal if rank == 2 else jnp, name)
    operands = Operand(shapes[0], dtype), Operand(shapes[1], dtype, scale=taps**-rank)
    description = f"{name} of {shapes[0]} with {shapes[1]}, {mode}"
    return Program(kind, description, lambda _, x, w: apply(x, w, mode), operands)


def _channels(kind: str, random: Random, work: int) -> tuple[int, int, int]:
    """The groups, and the inputs and outputs of each."""
    most = min(math.sqrt(work), 512)
    if kind == "conv-depthwise":
        return log_uniform(random, 2, most), 1, weighted(random, {1: 3, 2: 1})
    groups = log_uniform(random, 2, min(most, 32)) if kind == "conv-grouped" else 1
    return groups, log_uniform(random, 1, most / groups), log_uniform(random, 1, most / groups)


def _layer(kind: str, random: Random, work: int) -> Program:
    rank = weighted(random, {1: 2, 2: 4, 3: 1})
    groups, inputs, outputs = _channels(kind, random, work)
    taps = weighted(random, {1: 2, 2: 1, 3: 5, 4: 1, 5: 1, 7: 1} if rank < 3 else {1: 1, 3: 3})
    stride, dilation = weighted(random, {1: 5, 2: 4, 4: 1}), weighted(random, {1: 7, 2: 1})
    is_transposed = kind == "conv-transpose" or (groups > 1 and random.random() < 0.2)
    padding, layout = random.choice(("SAME", "VALID")), weighted(random, {"last": 2, "first": 1})

    # Stock multiplies the zeros between strides and between groups, and is slow with few channels.
    positions = work / (groups**2 * max(inputs, 4) * max(outputs, 4) * (taps * stride) ** rank)
    batch = log_uniform(random, 1, min(positions, 64)) if random.random() < 0.7 else 1
    size = max(round((positions / batch) ** (1 / rank)), 1)
    if not is_transposed:
        size = size * stride if padding == "SAME" else (size - 1) * stride + taps * dilation

    space = "HWD"[:rank]
    sizes = {"N": batch, "C": groups * inputs, "I": inputs, "O": groups * outputs}
    layouts = ("N*C", "*IO", "N*C") if layout == "last" else ("NC*", "OI*", "NC*")
    numbers: Any = tuple(axes.replace("*", space) for axes in layouts)
    dtype = _dtype(random)
    x = Operand(tuple(sizes.get(axis, size) for axis in numbers[0]), dtype)
    shape = tuple(sizes.get(axis, taps) for axis in numbers[1])
    w = Operand(shape, dtype, scale=1 / (inputs * taps**rank))
    strides, dilations = (stride,) * rank, (dilation,) * rank

    def function(direct: bool, x: Array, w: Array) -> Array:
        if kind == "conv-transpose":
            return (jrx if direct else lax).conv_transpose(
                x, w, strides, padding, dilations, numbers
            )
        if not is_transposed:
            return lax.conv_general_dilated(
                x, w, strides, padding, None, dilations, numbers, groups
            )
        pads = [((taps - 1) * dilation,) * 2] * rank
        return lax.conv_general_dilated(
            x, w, (1,) * rank, pads, strides, dilations, numbers, groups
        )

    description = (
        f"{'transposed ' * is_transposed}conv of {numbers[0]} {x.shape} with {numbers[1]} "
        f"{w.shape}, stride {stride}, dilation {dilation}, {padding}"
    )
    is_direct = kind == "conv-transpose" and random.random() < 0.4
    return Program(kind, description, function, (x, w), is_direct)


def _smooth(convolve: Callable[..., Array]) -> Callable[..., Array]:
    def smooth(x: Array, w: Array) -> Array:
        return iterated(lambda x, w: convolve(x, w, "same"))(x, w / w.sum())

    return smooth


def _valid_layer(x: Array, w: Array) -> Array:
    return lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))


def _named() -> Iterator[Program]:
    for length in (32, 4096):
        description = f"convolve of {length} with 3 taps, in a loop"
        operands = Operand((length,)), Operand((3,))
        yield named(f"stencil-{length}", "filter", description, _smooth(jnp.convolve), *operands)
    yield named(
        "stencil-2d",
        "filter",
        "convolve2d of 16 x 16 with 3 x 3, in a loop",
        _smooth(signal.convolve2d),
        Operand((16, 16)),
        Operand((3, 3)),
    )
    yield named(
        "long-filter",
        "filter",
        "convolve of 200,000 with 199,990, valid",
        lambda x, w: jnp.convolve(x, w, "valid"),
        Operand((200_000,)),
        Operand((199_990,)),
    )
    yield named(
        "large-template",
        "filter",
        "correlate2d of 128 x 128 with 120 x 120, valid",
        lambda x, w: signal.correlate2d(x, w, "valid"),
        Operand((128, 128)),
        Operand((120, 120)),
    )
    for name, description, *shapes in (
        ("colour-mix", "1 x 1 conv of 3 to 3 channels", (4, 256, 256, 3), (1, 1, 3, 3)),
        ("one-position", "7 x 7 conv of 256 to 512 channels", (1, 7, 7, 256), (7, 7, 256, 512)),
    ):
        yield named(name, "conv", description, _valid_layer, *map(Operand, shapes))


SEARCH = Search(
    {
        "filter": (_filter, 9),
        "conv": (_layer, 17),
        "conv-transpose": (_layer, 10),
        "conv-depthwise": (_layer, 5),
        "conv-grouped": (_layer, 5),
    },
    _named,
)
