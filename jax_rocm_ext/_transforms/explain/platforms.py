"""The platform that is explained, which this machine may have neither a device nor kernels for."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

from jax_rocm_ext._core import backends

NAMES = (*backends.PLATFORMS, "tpu")


def check(platform: object) -> None:
    if platform is not None and platform not in NAMES:
        names = ", ".join(map(repr, NAMES))
        raise ValueError(f"platform must be None or one of {names}, got {platform!r}")


@contextlib.contextmanager
def assumed(platform: str | None) -> Iterator[list[str]]:
    """Stands in for the missing module of another machine's GPU. Yields a note if it does."""
    is_elsewhere = platform in ("rocm", "cuda") and not backends.jax_runs_on(platform)
    is_missing = platform and is_elsewhere and backends.load(platform).module is None
    if platform is None or not is_missing or (cpu := backends.load("cpu").module) is None:
        yield []
        return
    # Routes ask nothing of a GPU's module that the CPU's cannot answer.
    module: Any = types.SimpleNamespace(**vars(cpu) | {"architectures": ()})
    with backends.imagined(platform, backends.Backend(module)):
        yield [
            f"This installation has no {platform} kernels. The routes are those of one that has."
        ]
