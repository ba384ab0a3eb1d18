"""Runs the GPU kernels on the host. See docs/executor.md."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
from collections.abc import Iterable, Iterator
from types import ModuleType


@dataclasses.dataclass(frozen=True)
class Settings:
    """The simulated device. runtime/device.h and gpu/runtime/limits.h describe the fields."""

    wave: int = 64
    max_blocks: int = 2**31 - 1
    lds_bytes: int = 64 * 1024
    misalignment: int = 0
    seed: int = int(os.environ.get("JRX_EXECUTOR_SEED", "0"))
    detect_races: bool = True
    sampled_blocks: int = 0
    cores: str = "default"
    max_index: int = 2**31 - 1
    max_chain: int = 4096
    blocked_rows: int = 0


@dataclasses.dataclass
class Counters:
    """Bytes are those of 128-byte memory lines, each counted once a block that touches it."""

    launches: int = 0
    blocks: int = 0
    bytes_read: int = 0
    bytes_written: int = 0


_settings = Settings()


@functools.cache
def _load(name: str) -> ModuleType:
    library = os.environ.get("JRX_EXECUTOR_LIBRARY")
    if library is None:
        raise RuntimeError("the executor needs its sanitizers; start it with tests/executor/run")
    spec = importlib.util.spec_from_file_location(name, library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@functools.cache
def _gpu_module() -> ModuleType:
    module, controls = _load("_gpu"), _load("_controls")
    module.targets = {name: controls.host_handler(gpu) for name, gpu in module.targets.items()}
    return module


def _configure(settings: Settings) -> None:
    global _settings
    _load("_controls").configure(*dataclasses.astuple(settings))
    _settings = settings


def activate(wave: int) -> None:
    """Gives the platform "cpu" the GPU module. Call it before the package loads a back end."""
    from jax_rocm_ext._core import backends

    _configure(Settings(wave=wave))
    module, import_module = _gpu_module(), backends.import_module
    backends.import_module = lambda name: module if name == "cpu" else import_module(name)
    if backends.load("cpu").module is not module:
        problem = backends.load("cpu").problem or "the CPU's own kernels are already registered"
        raise RuntimeError(f"cannot activate the executor: {problem}")


@contextlib.contextmanager
def configured(**changes: int | str) -> Iterator[None]:
    """Changes fields of `Settings`. Wait for JAX's results before leaving the block."""
    previous = _settings
    _configure(dataclasses.replace(previous, **changes))
    try:
        yield
    finally:
        _configure(previous)


@contextlib.contextmanager
def counting() -> Iterator[Counters]:
    """Yields counters that are filled in on leaving the block. Wait for JAX's results within it."""
    counters, read = Counters(), _load("_controls").counters
    start = read()
    yield counters
    for field, before, after in zip(dataclasses.fields(Counters), start, read(), strict=True):
        setattr(counters, field.name, after - before)


def divide(dividends: Iterable[int], divisor: int) -> list[tuple[int, int]]:
    """`divmod` of each dividend, as the kernels compute it."""
    results = _load("_controls").divide(list(dividends), divisor)
    return list(zip(results[::2], results[1::2], strict=True))


def run_specimen(
    name: str,
    values: Iterable[int] = range(256),
    *,
    parameter: int = 0,
    blocks: int = 1,
    threads: int = 256,
    lds_bytes: int = 1024,
) -> list[int]:
    """Launches a kernel of specimens.hip on `values` and returns as many results."""
    return _load("_controls").run_specimen(
        name, list(values), parameter, blocks, threads, lds_bytes
    )
