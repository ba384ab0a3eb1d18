"""The speed that the transposed convolution aims for."""

import dataclasses
from operator import attrgetter

from benchmarks.target import Target
from jax_rocm_ext._core.harness.rows import LEVEL, Result
from jax_rocm_ext._ops.conv.benchmark.layers import MAIN, REPORTED, SWEEP
from jax_rocm_ext._ops.conv.benchmark.rows import Row

_STOCK = attrgetter("times_stock")
_TORCH = attrgetter("times_torch")
_COPY = attrgetter("bandwidth_share")


def _gemm_share(result: Result) -> float:
    return result.arithmetic / result.ours


def _is_forward(row: Row) -> bool:
    return row.is_main and row.kind == "conv"


def _has_gradients(row: Row) -> bool:
    return row.is_main and row.kind == "conv-gradient"


def _is_wide_and_dense(row: Row) -> bool:
    layer = row.layer
    return row.is_main and layer.groups == 1 and min(layer.inputs, layer.outputs) >= 32


def _is_grouped(row: Row) -> bool:
    return row.name in MAIN and row.dtype == "float32" and row.layer.groups > 1


def _is_channels_first(row: Row) -> bool:
    return row.layout == "first" and _with_channels_last(row).is_main


def _with_channels_last(row: Row) -> Row:
    return dataclasses.replace(row, layout="last")


def _is_in_sweep(row: Row) -> bool:
    return row.name in SWEEP and (row.dtype, row.layout) == ("float32", "last")


def _is_forward_in_sweep(row: Row) -> bool:
    return _is_in_sweep(row) and row.kind == "conv"


def _has_gradients_in_sweep(row: Row) -> bool:
    return _is_in_sweep(row) and row.kind == "conv-gradient"


def _streams(row: Row) -> bool:
    """Whether the row is one pass over arrays that no cache holds."""
    return row.kind == "conv" and not row.layer.keeps_batch


def _is_small_depthwise(row: Row) -> bool:
    layer = row.layer
    is_depthwise = layer.groups == layer.inputs == layer.outputs
    return _streams(row) and is_depthwise and layer.taps**layer.rank <= 9


def _is_thin(row: Row) -> bool:
    return _streams(row) and row.layer.groups == 1 and row.layer.outputs <= 4


def _is_reported(row: Row) -> bool:
    return row.name in REPORTED and row.is_as_used


CPU: tuple[Target[Row], ...] = (
    Target("forward, x torch", _is_forward, _TORCH, 1.5),
    Target("with both gradients, x torch", _has_gradients, _TORCH, 2),
    Target("both kinds, x torch", attrgetter("is_main"), _TORCH, 1, on_every_row=True),
    Target("odd sizes, forward, x torch", _is_forward_in_sweep, _TORCH, 1.5),
    Target("odd sizes, with both gradients, x torch", _has_gradients_in_sweep, _TORCH, 2),
    Target("odd sizes, both kinds, x torch", _is_in_sweep, _TORCH, 0.95, on_every_row=True),
    Target(
        "channels first, time over channels last",
        _is_channels_first,
        attrgetter("ours"),
        1.3,
        on_every_row=True,
        at_most=True,
        relative_to=_with_channels_last,
    ),
    Target("wide dense, share of GEMM", _is_wide_and_dense, _gemm_share, 0.75, on_every_row=True),
    Target("all rows, x stock", lambda row: True, _STOCK, 1, on_every_row=True),
)

GPU: tuple[Target[Row], ...] = (
    Target("grouped and depthwise, x stock", _is_grouped, _STOCK, 1.5, on_every_row=True),
    Target("depthwise to 3x3, share of copy", _is_small_depthwise, _COPY, 0.7, on_every_row=True),
    Target("thin, share of copy", _is_thin, _COPY, 0.7, on_every_row=True),
    Target("reported layers, x torch", _is_reported, _TORCH, 1, on_every_row=True),
    Target("all rows, x stock", lambda row: True, _STOCK, LEVEL, on_every_row=True),
)
