"""Draws one operation on stored operands, of about a given number of multiply-adds."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import signal

from jax_rocm_ext._cli.benchmark.harm.program import Operand, Program, Shape, matrices

_MATRIX_TYPES = {"float32": 5, "float64": 3, "complex64": 1, "complex128": 1}
_SUM_TYPES = {"float32": 8, "bfloat16": 3, "float64": 2, "complex64": 1, "int32": 1, "bool": 1}
_CONV_TYPES = {"float32": 12, "bfloat16": 3, "float64": 3, "float16": 1}


def weighted(random: Random, weights: dict[Any, int]) -> Any:
    return random.choices(list(weights), list(weights.values()))[0]


def log_uniform(random: Random, least: float, most: float) -> int:
    return round(least * (max(most, least) / least) ** random.random())


def _factors(random: Random, product: float, count: int) -> Shape:
    """Short axes are as common as long ones."""
    shares = [random.expovariate(1) for _ in range(count)]
    return tuple(round(max(product, 1) ** (share / sum(shares))) for share in shares)


def _of_matrices(kind: str, random: Random, work: int) -> Program:
    largest = min(work ** (1 / 3), 200)
    n = log_uniform(random, 1, largest) if random.random() < 0.7 else random.randint(1, 4)
    batch = _factors(random, work / (n**3 + 200), weighted(random, {0: 1, 1: 4, 2: 1}))
    a = matrices(*batch, n, n, dtype=weighted(random, _MATRIX_TYPES))

    def function(library: Any, a: Array) -> Array:
        result = getattr(library, kind)(a)
        return result[1] if kind == "slogdet" else result

    return Program(kind, f"{kind} of {a.shape}", function, (a,), random.random() < 0.1)


def _reduction(kind: str, random: Random, work: int) -> Program:
    shape = _factors(random, work / 8, weighted(random, {1: 1, 2: 4, 3: 4, 4: 2}))
    count = weighted(random, {1: 3, random.randint(1, len(shape)): 2})
    axes = tuple(sorted(random.sample(range(len(shape)), count)))

    def function(library: Any, x: Array) -> Array:
        return library.sum(x, axes) if kind == "sum" else jnp.mean(x, axes)

    x = Operand(shape, weighted(random, _SUM_TYPES))
    is_direct = kind == "sum" and random.random() < 0.25
    return Program(kind, f"{kind} of {shape} over {axes}", function, (x,), is_direct)


def _filter(kind: str, random: Random, work: int) -> Program:
    """A signal or an image with one channel. Either the taps or the results may be few."""
    rank, mode = random.choice((1, 2)), random.choice(("valid", "same", "full"))
    name = random.choice(("convolve", "correlate")) + ("2d" if rank == 2 else "")
    side = (work / 8) ** (1 / rank)
    short = log_uniform(random, 1, math.sqrt(side))
    long = max(round(side / short), short)
    taps = long if mode == "valid" and random.random() < 0.3 else short
    shapes = (long + short - 1,) * rank, (taps,) * rank
    dtype = weighted(random, _CONV_TYPES)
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
    dtype = weighted(random, _CONV_TYPES)
    x = Operand(tuple(sizes.get(axis, size) for axis in numbers[0]), dtype)
    shape = tuple(sizes.get(axis, taps) for axis in numbers[1])
    w = Operand(shape, dtype, scale=1 / (inputs * taps**rank))
    strides, dilations = (stride,) * rank, (dilation,) * rank

    def function(library: Any, x: Array, w: Array) -> Array:
        if kind == "conv-transpose":
            return library.conv_transpose(x, w, strides, padding, dilations, numbers)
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


# How to draw each kind, and its share of the programs in percent.
_KINDS: dict[str, tuple[Callable[[str, Random, int], Program], int]] = {
    "slogdet": (_of_matrices, 7),
    "det": (_of_matrices, 7),
    "inv": (_of_matrices, 5),
    "sum": (_reduction, 26),
    "mean": (_reduction, 9),
    "filter": (_filter, 9),
    "conv": (_layer, 17),
    "conv-transpose": (_layer, 10),
    "conv-depthwise": (_layer, 5),
    "conv-grouped": (_layer, 5),
}
KINDS = tuple(_KINDS)


def draw(random: Random, work: int) -> Program:
    kind = weighted(random, {kind: share for kind, (_, share) in _KINDS.items()})
    return _KINDS[kind][0](kind, random, work)
