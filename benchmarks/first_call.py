"""The time that a first call aims for."""

from benchmarks.target import Target
from jax_rocm_ext._cli.benchmark.first_call_rows import Row

CPU: tuple[Target[Row], ...] = (
    Target(
        "a first call, time over stock's",
        lambda row: True,
        lambda result: result.stock and result.ours / result.stock,
        1.2,
        on_every_row=True,
        at_most=True,
    ),
)
GPU = CPU
