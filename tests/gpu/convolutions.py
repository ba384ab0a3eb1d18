"""Measures the convolutions in the installed `_rocm` module. As a script, prints a table.

PYTHONPATH=tests python tests/gpu/convolutions.py gfx942
"""

import functools
import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import numpy as np
import scenario
from code_objects import Kernel, installed_kernels
from control_flow import Instruction, count, innermost_loops, loops
from factorisations import multiply_add_share

TILED = {"conv_tiled", "conv_tiled_weights"}
WINDOWED = {"conv_sliding", "conv_sliding_weights", "conv_planar", "conv_planar_weights"}
DIRECT = {"conv_direct", "conv_direct_weights", *WINDOWED}

_MATRIX_PRODUCT = r"v_(mfma|wmma)"
_STRIP = 8


class Convolution(NamedTuple):
    dtype: str
    result: str
    groups: int
    channels: int  # in a group of either array
    channels_first: bool = False
    side: int = 9  # of the coarse array
    taps: int = 3  # along each of two axes
    stride: int = 1
    device: int = 0


_CALLS = [
    Convolution(dtype, result, *layer)
    for dtype in ("float16", "bfloat16", "float32", "float64")
    for result in ("fine", "weights")
    for layer in [(8, 1), (5, 1), (2, 4), (2, 3), (1, 32)]
]
# Only a patch's LDS depends on the layer.
_CALLS += [
    Convolution("float32", result, groups, channels, True, *sizes)
    for result in ("coarse", "fine", "weights")
    for groups, channels, *sizes in [(8, 1, 200), (8, 1, 56, 7, 2), (4, 8, 30)]
]


def _describe(call: Convolution, _: ModuleType) -> tuple[object, ...]:
    planes, first = call.groups * call.channels, call.channels_first
    sides = {"coarse": call.side, "fine": (call.side - 1) * call.stride + call.taps}
    shapes = {role: (1, planes, n, n) if first else (1, n, n, planes) for role, n in sides.items()}
    shapes["weights"] = call.taps, call.taps, call.channels, planes
    results = [(call.dtype, shapes.pop(call.result)), ("uint8", (2**16,))]
    numbers = {"strides": (call.stride,) * 2, "dilations": (1, 1), "padding": (0, 0)}
    numbers |= {"groups": call.groups, "coarse_axis": 2, "fine_axis": 3}
    attributes = {name: np.int64(value) for name, value in numbers.items()}
    attributes |= {"coarse_channels_first": first, "fine_channels_first": first}
    attributes |= {"result": call.result, "flipped": False}
    return "jax_rocm_ext_conv_v1", [(call.dtype, s) for s in shapes.values()], results, attributes


@functools.cache
def _plans() -> list[tuple[int, str, int]]:
    """By their LDS. The host's code makes them, in a process that runs this file."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(scenario, "__file__", __file__):
        outcome = scenario.call_on_mock(_CALLS, Path(folder))  # type: ignore[arg-type]
    assert set(outcome.errors) == {""}
    return sorted((int(x["lds_bytes"]), x["kernel"], int(x["threads"])) for x in outcome.launches)


def largest_launches(target: str) -> list[tuple[Kernel, int, int]]:
    """Each direct or tiled kernel that the calls reach, with its threads and its most LDS."""
    largest = {symbol: (threads, lds) for lds, symbol, threads in _plans()}
    kernels = [k for k in installed_kernels(target) if k.family in DIRECT | TILED]
    return [(k, *largest[k.symbol]) for k in kernels if k.symbol in largest]


def product_blocks(kernel: Kernel) -> list[list[Instruction]]:
    """The basic blocks in loops that have a matrix instruction."""
    blocks = [block for loop in loops(kernel.listing) for block in loop.blocks.values()]
    return [block for block in blocks if count(_MATRIX_PRODUCT, block)]


def waits_for_memory(block: list[Instruction]) -> bool:
    return any(re.search(r"vmcnt|loadcnt", f"{name} {operands}") for name, operands, _ in block)


def is_depthwise(kernel: Kernel) -> bool:
    return kernel.family in WINDOWED and not kernel.name.endswith("false>")


def main_loops(kernel: Kernel) -> list[tuple[int, list[Instruction]]]:
    """Its innermost loops that multiply and add, each with the taps of a row that it takes."""
    found = []
    for loop in innermost_loops(kernel.listing):
        code = loop.instructions
        products = count(r"v_(pk_)?fma", code) + count("v_pk_fma", code)
        if products < _STRIP:
            continue
        if kernel.family == "conv_planar":
            found.append((products // _STRIP, code))
        elif kernel.family == "conv_sliding":
            found.append((products // _STRIP // (4 if "<float" in kernel.name else 8), code))
        else:
            found.append((3 if "sliding" in kernel.family else 4, code))
    return found


def _print_table(target: str) -> None:
    print("| Kernel | LDS | Registers | Waves | Multiply-adds, by taps | With a pair as one |")
    print("|---" * 6 + "|")
    for kernel, threads, lds in sorted(largest_launches(target), key=lambda x: x[0].name):
        found = main_loops(kernel) if is_depthwise(kernel) else []
        shares = []
        for twice in (True, False):
            pairs = sorted((taps, multiply_add_share(code, twice)) for taps, code in found)
            least = dict(reversed(pairs))
            shares.append(", ".join(f"{taps}: {least[taps]:.0%}" for taps in sorted(least)))
        waves = f"{kernel.resident_waves(threads, lds):g}"
        print(
            "|",
            " | ".join(map(str, (f"`{kernel.name}`", lds, kernel.registers, waves, *shares))),
            "|",
        )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        _print_table(sys.argv[1])
    else:
        with mock.patch.multiple(scenario, Call=Convolution, _describe=_describe):
            scenario._main(*sys.argv[1:])
