"""A goal for some rows of the benchmark, and the verdict on it."""

import dataclasses
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, TypeVar

from jax_rocm_ext._cli.benchmark.report import cells, number
from jax_rocm_ext._core.harness.rows import Result

Row = TypeVar("Row")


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
