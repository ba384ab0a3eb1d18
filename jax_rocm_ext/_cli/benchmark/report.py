"""Prints the table of times, a row at a time."""

from collections.abc import Collection

import numpy as np

from jax_rocm_ext._cli import console
from jax_rocm_ext._cli.benchmark.machine import Machine
from jax_rocm_ext._core.harness.rows import Result, Table


def cells(*texts: str) -> str:
    return "".join(f"{text:>10}" for text in texts)


def number(value: float | None, scale: float = 1.0) -> str:
    if value is None:
        return "-"
    value *= scale
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def _limits(table: Table, machine: Machine) -> list[str]:
    if table.floor == "copy and GEMM":
        gemm = machine.gemm_rate(np.dtype("float32"))
        return [
            f"Copy {machine.bandwidth / 1e9:.1f} GB/s, float32 GEMM {gemm / 1e9:.0f} GFLOP/s",
            "Times are medians in ms. The floor is the longer of the copy and GEMM times.",
        ]
    if table.floor == "read":
        return [
            f"{'Copy' if machine.is_gpu else 'Read'} {machine.read_bandwidth / 1e9:.1f} GB/s",
            "Times are medians in ms. The floor is one read of the input and one write of a new "
            "result.",
        ]
    return []


def print_heading(table: Table, machine: Machine, libraries: Collection[str]) -> None:
    print("", *_limits(table, machine), *table.notes(), "", sep="\n")
    rival, ratio = ("by hand", "/ by hand") if table.is_by_hand else ("torch", "x torch")
    times = cells("ours", "stock", rival, *libraries, "floor")
    ratios = cells("x stock", ratio, *(f"x {name}" for name in libraries), "/ floor")
    print(table.heading + times + ratios + (cells("of copy") if machine.is_gpu else ""), flush=True)


def print_row(label: str, result: Result, machine: Machine, libraries: Collection[str]) -> None:
    times = [result.ours, result.stock, result.by_hand or result.torch]
    times += [*map(result.libraries.get, libraries), result.floor or None]
    ratios = [result.times_stock, result.over_by_hand or result.times_torch]
    ratios += [*map(result.times_library, libraries), result.over_floor]
    line = cells(*(number(seconds, 1e3) for seconds in times), *map(number, ratios))
    if machine.is_gpu and result.memory:
        line += cells(f"{result.bandwidth_share:.0%}")
    console.say(label + line)
