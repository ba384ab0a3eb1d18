"""Names for this machine's devices, and for the software that drives them."""

import functools
import os
import platform
import re
from pathlib import Path

import jax
from jax import Device

from jax_rocm_ext._core import backends, hip_runtime
from jax_rocm_ext._core.compat import program

_KERNEL_MODULES = {"rocm": "amdgpu", "cuda": "nvidia"}


def platform_of(device: Device) -> str:
    """As lowering rules spell it. JAX's devices call both vendors' "gpu"."""
    if device.platform != "gpu":
        return device.platform
    return "rocm" if "rocm" in device.client.platform_version.lower() else "cuda"


def first_of(platform: str) -> Device | None:
    """The platform's first that the program being lowered has, or else JAX's default."""
    local = backends.local_devices(platform)
    preferred = (*program.devices(), jax.config.values["jax_default_device"], *local)
    return next((device for device in preferred if device in local), None)


def model_of(device: Device) -> str:
    return _processor() if device.platform == "cpu" else device.device_kind


@functools.cache
def driver_of(device: Device) -> str:
    """What else its speed depends on: a GPU's runtime and driver, or a CPU's cores."""
    if (name := platform_of(device)) not in _KERNEL_MODULES:
        return f"{len(os.sched_getaffinity(0))} cores"
    # The driver that comes with Linux has no version of its own.
    driver = _text_of(f"/sys/module/{_KERNEL_MODULES[name]}/version").strip() or platform.release()
    return " ".join([device.client.platform_version, driver, *hip_runtime.loaded_versions()])


def version(package: str) -> str:
    from importlib import metadata  # which takes 20 ms to load

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _text_of(file: str) -> str:
    try:
        return Path(file).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


@functools.cache
def _processor() -> str:
    found = re.search(r"^model name\s*:\s*(.+)", _text_of("/proc/cpuinfo"), re.MULTILINE)
    return " ".join(found[1].split()) if found else f"{platform.machine()} CPU"
