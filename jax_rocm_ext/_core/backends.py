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

from jax_rocm_ext._core import cuda_driver, hip_runtime, remedies, threads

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
    command: str = ""  # that mends it, if one is known

    @property
    def is_gpu(self) -> bool:
        return hasattr(self.module, "architectures")


def import_module(platform: str) -> ModuleType:
    name = f"jax_rocm_ext._{platform}"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{name} is not built; reinstall jax_rocm_ext with it, as docs/building.md describes"
        ) from error


def local_devices(platform: str) -> list[jax.Device]:
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []


def jax_runs_on(platform: str) -> bool:
    return bool(local_devices(platform))


def _start_rocm(module: ModuleType, gpus: list[jax.Device]) -> None:
    chosen = jax.config.values["jax_default_device"]
    default = chosen if chosen in gpus else gpus[0]
    hip_runtime.connect(module, [gpu.local_hardware_id for gpu in gpus], default.local_hardware_id)
    _register(module, "rocm")
    prove_registration(next(iter(module.targets)), default)


def _start(module: ModuleType, platform: str) -> None:
    """Readies a module for this machine's devices. Lowering alone needs none."""
    if platform == "rocm" and (gpus := local_devices(platform)):
        return _start_rocm(module, gpus)
    if platform == "cuda" and jax_runs_on(platform):
        cuda_driver.check(module)
    _register(module, platform)


def prove_registration(target: str, device: jax.Device) -> None:
    """Compiles a call, and never runs it.

    jaxlib accepts a ROCm plugin of any version. One that refuses a handler may keep that to itself,
    and fail only in the program that calls it.
    """
    array = jax.ShapeDtypeStruct((1,), "float32")

    def compile_probe() -> None:
        with jax.default_device(device):
            jax.jit(jax.ffi.ffi_call(target, array)).lower(array).compile()

    try:
        threads.apart(compile_probe)
    except RuntimeError as error:
        said = str(error).partition("\n")[0]
        raise remedies.RemediableError(
            f"JAX's plugin has not accepted the kernels ({said}); "
            f"install the plugin for jax {jax.__version__}, as docs/install/rocm.md describes",
            remedies.LIST_PACKAGES,
        ) from None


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
        _start(module, platform)
    except ImportError as error:
        return Backend(problem=str(error), command=remedies.rebuild(platform))
    except (OSError, RuntimeError) as error:
        return Backend(problem=str(error), command=getattr(error, "command", ""))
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
