"""The speed that `enable()` aims for."""

from operator import attrgetter

from benchmarks.target import Target
from jax_rocm_ext._cli.benchmark.enable_rows import Row
from jax_rocm_ext._core.harness.rows import LEVEL

_STOCK = attrgetter("times_stock")


def _gain(title: str, kind: str, goal: float) -> Target[Row]:
    return Target(
        f"{title}, x stock", lambda row: row.kind == kind, _STOCK, goal, on_every_row=True
    )


_SLATER = _gain("batched Slater gradient", "slater-gradient", 4)

CPU: tuple[Target[Row], ...] = (
    _gain("Flax 2-D decoder's step", "flax-decoder", 6),
    _gain("Equinox 3-D decoder's step", "equinox-decoder", 30),
    _SLATER,
    Target(
        "MLP, transformer and ResNet, x stock",
        lambda row: row.is_ordinary,
        _STOCK,
        LEVEL,
        on_every_row=True,
    ),
)

# A GPU runs the decoders' wide layers in the library that stock JAX uses.
GPU: tuple[Target[Row], ...] = (
    _SLATER,
    Target("all programs, x stock", lambda row: True, _STOCK, LEVEL, on_every_row=True),
)
