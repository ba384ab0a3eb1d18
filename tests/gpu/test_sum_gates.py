"""Gates on the sums' launches and loops. docs/building.md says what each one counts.

As a script, it is the process in which `scenario.play` makes its calls, here of sums.
"""

import functools
import math
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import scenario
from code_objects import TARGETS, Kernel, installed_kernels
from control_flow import Instruction, _graph, count

from jax_rocm_ext._ops.sum.checks import SUMS

FAMILIES = {"sum_columns", "sum_groups", "sum_tiles"}
LEAST_WAVES = 12
MOST_SCALAR_SHARE = 0.25

_WIDE_LOAD = r"global_load_(dwordx4|b128)"
_LDS_LOAD = r"ds_(read|load)_"

# Of the operand and of the result.
_TYPES = [
    *((name, name) for name in ("float16", "bfloat16", "float32", "float64", "uint32", "uint64")),
    *((name, "uint32") for name in ("int8", "uint8", "int16", "uint16")),
    *((name, "uint64") for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32")),
]

on_every_target = pytest.mark.parametrize("target", TARGETS)


class Sum(NamedTuple):
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    dtype: str = "float32"
    result: str = "float32"
    device: int = 0


def _describe(call: Sum, module: ModuleType) -> tuple[object, ...]:
    target, operands = "jax_rocm_ext_sum_v1", [(call.dtype, tuple(call.shape))]
    result = call.result, tuple(n for axis, n in enumerate(call.shape) if axis not in call.axes)
    attributes = {"axes": np.array(call.axes, np.int64)}
    asked = [result, ("uint8", ())], {"axes": tuple(call.axes)}
    workspace = "uint8", (module.workspace_bytes[target](operands, *asked),)
    return target, operands, [result, workspace], attributes


# Each kernel with its most LDS: groups that fill a block, and the widest rows that are folded.
_DEMANDING = [
    Sum(shape, axes, *types)
    for types in _TYPES
    for shape, axes in [
        ((1 << 14, 2), (1,)),
        ((3, 4099), (0,)),
        *(((99, width // 2, 2), (0, 2)) for width in (64, 128, 256)),
    ]
]
_OF_SELFTEST = [Sum(*case) for case in SUMS.values()]
# Of 256 MiB.
_LARGE = [
    Sum(shape, axes)
    for shape in [(256, 512, 512), (2, 2**22, 8), (2**16, 341, 3), (3, 7, 3_195_661)]
    for axes in [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
]


@functools.cache
def _launches() -> dict[Sum, list[dict[str, str]]]:
    """The host's code plans them, for a mock with 64 compute units or pairs of them."""
    calls = [*_DEMANDING, *_OF_SELFTEST, *_LARGE]
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(scenario, "__file__", __file__):
        outcome = scenario.call_on_mock(calls, Path(folder))  # type: ignore[arg-type]
    assert set(outcome.errors) == {""}
    return dict(zip(calls, outcome.launches_by_call, strict=True))


def kernels_of(target: str) -> dict[str, Kernel]:
    found = {k.symbol: k for k in installed_kernels(target) if k.family in FAMILIES}
    assert {kernel.family for kernel in found.values()} == FAMILIES
    return found


def main_loops(listing: str, load: str) -> list[list[Instruction]]:
    """The loops without a branch inside that have four such loads or more."""
    blocks, edges = _graph(listing)
    return [code for at, code in blocks.items() if at in edges[at] and count(load, code) >= 4]


def scalar_share(code: list[Instruction]) -> float:
    return count("s_", code) / len(code)


def loads_in_flight(code: list[Instruction]) -> int:
    """The most 128-bit loads with no wait for memory between them."""
    runs = [0]
    for instruction in code:
        if "vmcnt" in instruction.operands or instruction.name == "s_wait_loadcnt":
            runs.append(0)
        runs[-1] += count(_WIDE_LOAD, [instruction])
    return max(runs)


@on_every_target
def test_the_calls_reach_every_kernel(target: str) -> None:
    reached = {launch["kernel"] for call in _DEMANDING for launch in _launches()[call]}
    assert reached == set(kernels_of(target))


def test_selftest_reaches_every_family_and_splits_in_both_that_can() -> None:
    kernels = kernels_of(TARGETS[0])
    ways = {tuple(kernels[x["kernel"]].family for x in _launches()[call]) for call in _OF_SELFTEST}
    split = {("sum_columns", "sum_columns"), ("sum_tiles", "sum_columns")}
    assert ways == {(family,) for family in FAMILIES} | split


@on_every_target
def test_resident_waves(target: str) -> None:
    kernels = kernels_of(target)
    found = [(kernels[x["kernel"]], x) for launches in _launches().values() for x in launches]
    waves = {(k.name, k.resident_waves(int(x["threads"]), int(x["lds_bytes"]))) for k, x in found}
    assert {(name, resident) for name, resident in waves if resident < LEAST_WAVES} == set()


def test_a_large_sum_fills_the_gpu_with_few_parts() -> None:
    """Blocks are at least two for each compute unit, and few if each of them leaves a part."""
    for call in _LARGE:
        first, *second = _launches()[call]
        assert 2 * 64 <= int(first["blocks"]) <= (16 * 128 if second else math.inf), call


def test_share_of_scalar_instructions() -> None:
    shares = {}
    for kernel in kernels_of("gfx942").values():
        load = _LDS_LOAD if kernel.family == "sum_groups" else _WIDE_LOAD
        shares[kernel.name] = max(map(scalar_share, main_loops(kernel.listing, load)))
    assert {name: f"{x:.1%}" for name, x in shares.items() if x >= MOST_SCALAR_SHARE} == {}


def test_floats_have_four_loads_in_flight() -> None:
    """In every block of code that has so many, and each kernel has such a block."""
    fewest = {}
    for kernel in kernels_of("gfx942").values():
        if not kernel.name.endswith(("float>", "double>")):
            continue
        blocks = [
            code for code in _graph(kernel.listing)[0].values() if count(_WIDE_LOAD, code) >= 4
        ]
        fewest[kernel.name] = min(map(loads_in_flight, blocks), default=0)
    assert {name: loads for name, loads in fewest.items() if loads < 4} == {}


@on_every_target
def test_lanes_are_added_by_dpp(target: str) -> None:
    kernels = kernels_of(target).values()
    assert [k.name for k in kernels if "row_mirror" not in k.listing] == []


@on_every_target
def test_float16_is_converted_in_hardware(target: str) -> None:
    halves = [kernel for kernel in kernels_of(target).values() if "<Half" in kernel.name]
    assert len(halves) == len(FAMILIES)
    for kernel in halves:
        assert "v_cvt_f32_f16" in kernel.listing or "v_fma_mix" in kernel.listing, kernel.name
        assert "v_cvt_f16_f32" in kernel.listing, kernel.name


def test_gates_see_faults() -> None:
    def loop(*body: str) -> list[Instruction]:
        lines = [*body, f"s_cbranch_execnz {2**16 - len(body) - 1}", "s_endpgm"]
        listing = "\n".join(f"{line} @{4 * at:X}" for at, line in enumerate(lines))
        (found,) = main_loops(listing, _WIDE_LOAD)
        return found

    load, wait, add = "global_load_dwordx4 v[0:3]", "s_waitcnt vmcnt(0)", "v_add_f32 v4, v4, v0"
    sound, waiting = loop(*[load] * 4, wait, *[add] * 4), loop(*[load, wait, add] * 4)
    assert scalar_share(sound) < MOST_SCALAR_SHARE <= scalar_share(waiting)
    assert (loads_in_flight(sound), loads_in_flight(waiting)) == (4, 1)


if __name__ == "__main__":
    with mock.patch.multiple(scenario, Call=Sum, _describe=_describe):
        scenario._main(*sys.argv[1:])
