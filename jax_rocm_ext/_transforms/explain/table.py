"""The rows that `explain` and `recording` give."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class Row:
    """Equal operations of a program, and what becomes of them."""

    operation: str
    shapes: tuple[tuple[int, ...], ...]  # of the operands
    dtype: np.dtype
    route: str
    reason: str
    is_kernel: bool = False  # the compiled program calls a kernel of ours
    count: int = 1  # places in the program; a loop's body is one
    route_if_enabled: str | None = None  # of a stock operation, while `enable` is off for it
    operations_saved: int | None = None  # of a padded dot: what `unpad_dots` saves, or would
    # What a call took with each candidate, if a timing chose the route. `reason` says if that was
    # of a part of the call.
    seconds: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)


_HEADINGS = ("operation", "shape", "dtype", "count", "route", "reason")


def _cells(row: Row) -> tuple[str, ...]:
    shapes = " ".join(f"[{', '.join(map(str, shape))}]" for shape in row.shapes)
    times = ", ".join(f"{name} {1e3 * x:.3g} ms" for name, x in row.seconds.items())
    reason = f"{row.reason}: {times}" if times else row.reason
    return row.operation, shapes, str(row.dtype), str(row.count), row.route, reason


class Table:
    platform: str
    rows: Sequence[Row]
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __repr__(self) -> str:
        if not self.rows:
            where = f"On {self.platform}, the" if self.platform else "The"
            return f"{where} program has no operation that jax_rocm_ext could take."
        table = [_HEADINGS, *map(_cells, self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
        return "\n".join([f"On {self.platform}:", *lines, *self.notes])


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation(Table):
    """Prints as a table, and is a sequence of its rows."""

    platform: str
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()
