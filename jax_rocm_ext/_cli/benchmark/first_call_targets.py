"""The time that a first call aims for."""

from jax_rocm_ext._cli.benchmark.first_call_rows import Row
from jax_rocm_ext._cli.benchmark.report import Target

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
