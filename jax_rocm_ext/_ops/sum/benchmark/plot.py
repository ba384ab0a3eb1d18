"""The sweep has too many rows to list, and gets a picture of its own."""

from collections.abc import Callable, Mapping
from typing import Any

from jax_rocm_ext._core.harness.rows import Result


def draw_sweep(new_figure: Callable[[float, str], Any], results: Mapping[Any, Result]) -> Any:
    """Bandwidth by shape, in one panel a type."""
    sweep = {row: result for row, result in results.items() if row.in_sweep and row.kind == "sum"}
    if not (dtypes := list(dict.fromkeys(row.dtype for row in sweep))):
        return None
    figure = new_figure(1.2 + 2.8 * len(dtypes), "Sums over random 3-D shapes and axes")
    panels = figure.subplots(len(dtypes), squeeze=False)[:, 0]
    for panel, dtype in zip(panels, dtypes, strict=True):
        rates = sorted(
            [
                row.bytes_moved / seconds / 1e9
                for seconds in (result.stock, result.ours, result.floor)
            ]
            for row, result in sweep.items()
            if row.dtype == dtype and result.stock is not None
        )
        stock, ours, floor = ([rate[column] for rate in rates] for column in range(3))
        panel.vlines(range(len(rates)), stock, ours, color="0.88", linewidth=1)
        panel.plot(floor, "_", color="0.3", label="memory limit")
        panel.plot(ours, "o", color="C0", markersize=3.5, label="jrx.sum")
        panel.plot(stock, "s", color="C1", markersize=3, label="jnp.sum")
        panel.set(ylabel=f"{dtype}, GB/s", ylim=(0, None))
    panels[-1].set_xlabel("shapes, sorted by the bandwidth of jnp.sum")
    return figure
