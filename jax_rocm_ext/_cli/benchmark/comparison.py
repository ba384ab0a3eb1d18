"""Sets a run beside an earlier one."""

import collections
from collections.abc import Iterator

from jax_rocm_ext._cli.benchmark.records import Record, Run
from jax_rocm_ext._cli.benchmark.report import number
from jax_rocm_ext._core.stored import printable

# Two runs differ by this much even when the calls within each agree.
_LEAST_NOISE = 0.05

_HEADINGS = ("row", "current, ms", "previous, ms", "ratio", "change")


def _change(current: Record, previous: Record) -> str:
    bound = 1 + max(current.noise + previous.noise, _LEAST_NOISE)
    ratio = current.ours / previous.ours
    return "SLOWER" if ratio > bound else "faster" if ratio < 1 / bound else ""


def _rows(current: Run, previous: Run) -> Iterator[tuple[str, ...]]:
    earlier = {(record.operation, record.row): record for record in previous.records}
    for record in current.records:
        cells = record.row, number(record.ours, 1e3)
        if (before := earlier.get((record.operation, record.row))) is None:
            yield *cells, "-", "-", "new"
        else:
            ratio = f"{record.ours / before.ours:.2f}"
            yield *cells, number(before.ours, 1e3), ratio, _change(record, before)


def _notes(current: Run, previous: Run) -> Iterator[str]:
    yield "The ratio is the current time over the previous. Changes beyond the noise are marked."
    for name, value in current.setting.items():
        if (before := previous.setting.get(name, "unknown")) != value:
            yield f"The runs differ in {name}: {value} now, and {printable(before)} before."
    counts = collections.Counter((record.operation, record.row) for record in previous.records)
    for record in current.records:
        if (count := counts[record.operation, record.row]) > 1:
            yield f"The previous run has {record.row} {count} times, of which the last is compared."


def as_text(current: Run, previous: Run) -> str:
    table = [_HEADINGS, *_rows(current, previous)]
    width = max(len(cells[0]) for cells in table)
    lines = (f"{a:{width}}{b:>14}{c:>14}{d:>8}  {e}".rstrip() for a, b, c, d, e in table)
    return "\n".join([*lines, "", *_notes(current, previous)])


def as_markdown(current: Run, previous: Run) -> str:
    rows = (
        (f"`{row}`", *rest, change and f"**{change}**")
        for row, *rest, change in _rows(current, previous)
    )
    table = [_HEADINGS, ("---", "---:", "---:", "---:", "---"), *rows]
    setting = ", ".join(f"{name}: {value}" for name, value in current.setting.items())
    lines = (f"| {' | '.join(cells)} |" for cells in table)
    return "\n".join([setting, "", *lines, "", *_notes(current, previous), ""])
