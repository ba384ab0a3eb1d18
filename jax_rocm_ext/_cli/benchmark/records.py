"""The results of a run, as `--json` stores them and `--compare` reads them."""

import dataclasses
import reprlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jax_rocm_ext._core import stored
from jax_rocm_ext._core.harness.rows import Result

_FORMAT = stored.Format("jax_rocm_ext benchmark", 1)


@dataclasses.dataclass(frozen=True)
class Record:
    operation: str
    row: str
    seconds: dict[str, float]  # a call: "ours", "floor", and each rival that ran
    noise: float  # of ours, relative to it

    @property
    def ours(self) -> float:
        return self.seconds["ours"]


@dataclasses.dataclass(frozen=True)
class Run:
    setting: dict[str, str]  # the device and the versions
    records: list[Record]


def of(results: Mapping[str, Mapping[Any, Result]]) -> list[Record]:
    """From results by operation and row."""

    def record(operation: str, row: Any, result: Result) -> Record:
        times = {
            name: getattr(result, name) for name in ("ours", "floor", "stock", "torch", "by_hand")
        }
        seconds = {name: time for name, time in times.items() if time is not None}
        seconds |= result.libraries
        return Record(operation, " ".join(str(row).split()), seconds, result.noise)

    return [record(name, *pair) for name, rows in results.items() for pair in rows.items()]


def write(path: Path, run: Run) -> None:
    rows = list(map(dataclasses.asdict, run.records))
    _FORMAT.write(path, {"setting": run.setting, "rows": rows})


def _is_number(value: Any) -> bool:
    """JSON's integers have no bound, and arithmetic with one beyond the floats raises."""
    return type(value) in (int, float) and 0 <= value <= sys.float_info.max


def _fault_in(row: Any) -> str | None:
    match row:
        case {"operation": str(), "row": str(), "seconds": {"ours": ours} as times, "noise": noise}:
            for name, value in [*times.items(), ("noise", noise)]:
                if not _is_number(value):
                    return f'needs a number from 0 to 1e308 for "{name}", not {reprlib.repr(value)}'
            return None if ours else 'needs a time above 0 for "ours"'
    return 'needs "operation", "row", "noise", and "seconds" with "ours"'


def read(path: Path) -> Run:
    content = _FORMAT.read(path)
    setting, rows = content.get("setting"), content.get("rows")
    if not isinstance(setting, dict) or not isinstance(rows, list):
        raise _FORMAT.damaged(path, 'it needs an object "setting" and a list "rows"')
    for number, row in enumerate(rows, 1):
        if fault := _fault_in(row):
            raise _FORMAT.damaged(path, f"row {number} {fault}")
    fields = [field.name for field in dataclasses.fields(Record)]
    return Run(setting, [Record(*(row[name] for name in fields)) for row in rows])
