"""Loads the native module of a platform and registers its FFI targets, on first use."""

import contextlib
import contextvars
import dataclasses
import functools
import importlib
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import jax

from jax_rocm_ext._core import cuda_driver, hip_runtime

# Lowering rules name a platform in lower case. The FFI registry wants these spellings.
_REGISTRY_NAMES = {"cpu": "cpu", "rocm": "ROCM", "cuda": "CUDA"}

PLATFORMS = tuple(_REGISTRY_NAMES)


class FallbackWarning(RuntimeWarning):
    """A platform that has kernels is running without them."""


@dataclasses.dataclass(frozen=True)
class Backend:
    """The kernels of one platform, or the reason why there are none."""

    module: ModuleType | None = None
    problem: str = ""

    @property
    def is_gpu(self) -> bool:
        return hasattr(self.module, "lds_bytes")


def import_module(platform: str) -> ModuleType:
    name = f"jax_rocm_ext._{platform}"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{name} is not built; reinstall jax_rocm_ext with it, as docs/building.md describes"
        ) from error


def jax_runs_on(platform: str) -> bool:
    try:
        return bool(jax.local_devices(backend=platform))
    except RuntimeError:
        return False


def _connect(module: ModuleType, platform: str) -> None:
    """Readies a GPU module for this machine's devices. Lowering alone needs none."""
    if platform == "rocm" and jax_runs_on(platform):
        hip_runtime.connect(module)
    elif platform == "cuda" and jax_runs_on(platform):
        cuda_driver.check(module)


def _jaxlib_ffi_version() -> tuple[int, ...]:
    header = (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))


def _register(module: ModuleType, platform: str) -> None:
    # XLA refuses a handler built against newer headers, and then fails to start its back end.
    installed = _jaxlib_ffi_version()
    if module.ffi_version > installed:
        raise ImportError(
            f"{module.__name__} was built for XLA FFI {module.ffi_version} and jaxlib has "
            f"{installed}; upgrade jaxlib or rebuild jax_rocm_ext"
        )
    for name, handler in module.targets.items():
        jax.ffi.register_ffi_target(name, handler, platform=_REGISTRY_NAMES[platform])
        jax.ffi.register_ffi_target_as_batch_partitionable(name)


_imagined: contextvars.ContextVar[dict[str, Backend]] = contextvars.ContextVar("imagined")


@contextlib.contextmanager
def imagined(platform: str, backend: Backend) -> Iterator[None]:
    """Makes `load` give this back end in this thread, for a lowering that will never run."""
    token = _imagined.set({platform: backend})
    try:
        yield
    finally:
        _imagined.reset(token)


def load(platform: str) -> Backend:
    """The back end for a lowering platform. Never raises."""
    return _imagined.get({}).get(platform) or _load(platform)


@functools.cache
def _load(platform: str) -> Backend:
    if platform not in PLATFORMS:
        return Backend(problem=f"jax_rocm_ext has no kernels for platform {platform!r}")
    try:
        module = import_module(platform)
        _connect(module, platform)
        _register(module, platform)
    except (ImportError, OSError, RuntimeError) as error:
        return Backend(problem=str(error))
    return Backend(module)


def routes_as_cpu(platform: str) -> bool:
    """Whether a CPU's routes apply. Under the host executor, "cpu" has the GPU's kernels."""
    return platform == "cpu" and not load("cpu").is_gpu


@functools.cache
def warn_of_fallback(platform: str) -> None:
    """Says once why a platform that should have kernels has none."""
    if platform in PLATFORMS:
        warnings.warn(
            f"jax_rocm_ext is using plain XLA on {platform}, which is slower: "
            f"{load(platform).problem}",
            FallbackWarning,
            stacklevel=2,
        )
