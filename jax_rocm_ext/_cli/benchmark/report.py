"""Prints the table of times, a row at a time, and then how the targets fared."""

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from jax_rocm_ext._cli import console
from jax_rocm_ext._cli.benchmark.machine import Machine
from jax_rocm_ext._cli.benchmark.measure import Result

Row = TypeVar("Row")

# Equal speed, less a tenth for noise.
LEVEL = 0.9


@dataclasses.dataclass(frozen=True)
class Target(Generic[Row]):
    """A ratio that a set of rows should reach, in the geometric mean or on every row."""

    title: str
    covers: Callable[[Row], bool]
    ratio: Callable[[Result], float | None]
    goal: float
    on_every_row: bool = False
    at_most: bool = False  # a lower ratio is better
    relative_to: Callable[[Row], Row] | None = None  # the row by whose figure each is divided

    def ratios(self, results: Mapping[Row, Result]) -> list[float]:
        figures = {row: self.ratio(result) for row, result in results.items()}
        pairs = (
            (figures[row], figures.get(self.relative_to(row)) if self.relative_to else 1)
            for row in filter(self.covers, results)
        )
        return [figure / unit for figure, unit in pairs if figure is not None and unit is not None]


def cells(*texts: str) -> str:
    return "".join(f"{text:>10}" for text in texts)


def number(value: float | None, scale: float = 1.0) -> str:
    if value is None:
        return "-"
    value *= scale
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def copy_and_gemm_limits(machine: Machine) -> str:
    gemm = machine.gemm_rate(np.dtype("float32"))
    return (
        f"Copy {machine.bandwidth / 1e9:.1f} GB/s, float32 GEMM {gemm / 1e9:.0f} GFLOP/s\n"
        "Times are medians in ms. The floor is the longer of the copy and GEMM times."
    )


def read_limits(machine: Machine) -> str:
    return (
        f"{'Copy' if machine.is_gpu else 'Read'} {machine.read_bandwidth / 1e9:.1f} GB/s\n"
        "Times are medians in ms. The floor is one read of the input and one write of a new result."
    )


def print_heading(machine: Machine, limits: str, row_heading: str, by_hand: bool) -> None:
    """A program that is rewritten by hand takes PyTorch's columns."""
    print(f"\n{limits}\n")
    rival, ratio = ("by hand", "/ by hand") if by_hand else ("torch", "x torch")
    times = cells("ours", "stock", rival, "floor")
    ratios = cells("x stock", ratio, "/ floor") + (cells("of copy") if machine.is_gpu else "")
    print(row_heading + times + ratios, flush=True)


def print_row(label: str, result: Result, machine: Machine) -> None:
    times = (result.ours, result.stock, result.by_hand or result.torch, result.floor or None)
    ratios = (result.times_stock, result.over_by_hand or result.times_torch, result.over_floor)
    line = cells(*(number(seconds, 1e3) for seconds in times), *map(number, ratios))
    if machine.is_gpu and result.memory:
        line += cells(f"{result.bandwidth_share:.0%}")
    console.say(label + line)


def print_targets(targets: Sequence[Target[Row]], results: Mapping[Row, Result]) -> None:
    """Judges each target by the rows that were run, and omits it if there are none."""
    width = max(len(target.title) for target in targets)
    print(f"\n{'target':{width}}" + cells("rows", "geo. mean", "worst", "goal"))
    for target in targets:
        ratios = target.ratios(results)
        if not ratios:
            continue
        mean, worst = statistics.geometric_mean(ratios), (max if target.at_most else min)(ratios)
        judged, scope = (worst, "every row") if target.on_every_row else (mean, "the mean")
        is_met = judged <= target.goal if target.at_most else judged >= target.goal
        verdict = f"met by {scope}" if is_met else "MISSED"
        figures = cells(*map(number, (len(ratios), mean, worst, target.goal)))
        print(f"{target.title:{width}}{figures}  {verdict}")
