"""Draws a run: each row's speed beside its rivals', or a sweep."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jax_rocm_ext._cli.benchmark.records import Run
from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._core.harness.rows import Result, Table

_COLOURS = ("#0072b2", "#d55e00")
_LIBRARY_COLOUR = "#009e73"


def check(path: Path) -> None:
    """Raises unless a picture can be written, which is best known before minutes of timing."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise UserError("--plot needs matplotlib: pip install matplotlib") from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UserError(f"--plot needs the name of a picture, such as speed.svg, not {path.name}")


def _figure(run: Run, height: float, title: str) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, height), layout="constrained")
    setting = run.setting
    figure.suptitle(f"{title}\n{setting['device']}, {setting['kernels']}, jax {setting['jax']}")
    return figure


def draw(path: Path, run: Run, tables: Sequence[tuple[Table, Mapping[Any, Result]]]) -> None:
    """The sweep of the first table that has one, or else every row."""
    from matplotlib import rc_context
    from matplotlib.rcsetup import cycler

    new_figure = functools.partial(_figure, run)
    # Text stays text, which keeps the file small.
    with rc_context({"axes.prop_cycle": cycler(color=_COLOURS), "svg.fonttype": "none"}):
        sweeps = (
            each.draw_sweep(new_figure, results) for each, results in tables if each.draw_sweep
        )
        libraries = [name for table, _ in tables for name in table.libraries]
        figure = next(filter(None, sweeps), None) or _draw_rows(run, libraries)
        legend = figure.axes[0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside lower center", ncols=3)
        for panel in figure.axes:
            panel.spines[["top", "right"]].set_visible(False)
        try:
            figure.savefig(path, facecolor="white")
        except OSError as error:
            raise UserError(f"cannot write {path}: {error.strerror}") from None


def _draw_rows(run: Run, libraries: Sequence[str]) -> Any:
    figure = _figure(run, 1.8 + 0.19 * len(run.records), "Speed of jax_rocm_ext")
    panel = figure.subplots()
    rivals = {"stock": ("stock JAX", "o", "C0"), "torch": ("PyTorch", "s", "C1")}
    rivals |= {name: (name, "^", _LIBRARY_COLOUR) for name in libraries}
    for name, (label, marker, color) in rivals.items():
        rows = [i for i, record in enumerate(run.records) if name in record.seconds]
        ratios = [run.records[i].seconds[name] / run.records[i].ours for i in rows]
        if rows:
            panel.plot(ratios, rows, marker, color=color, markersize=4, label=f"against {label}")
    panel.axvline(1, color="0.3", linewidth=1)
    panel.set(xscale="log", xlabel="times as fast", ylim=(len(run.records), -1))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.set_yticks(range(len(run.records)), [record.row for record in run.records], fontsize=8)
    panel.grid(color="0.92")
    return figure
