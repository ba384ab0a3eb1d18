"""Names for this machine's devices."""

import functools
import platform
import re
from pathlib import Path

from jax import Device

from jax_rocm_ext._core import backends


def platform_of(device: Device) -> str:
    """As lowering rules spell it. JAX's devices call both vendors' "gpu"."""
    if device.platform != "gpu":
        return device.platform
    return "rocm" if "rocm" in device.client.platform_version.lower() else "cuda"


def first_of(platform: str) -> Device | None:
    return next(iter(backends.local_devices(platform)), None)


def model_of(device: Device) -> str:
    return _processor() if device.platform == "cpu" else device.device_kind


@functools.cache
def _processor() -> str:
    try:
        described = Path("/proc/cpuinfo").read_text(encoding="utf-8", errors="replace")
    except OSError:
        described = ""
    found = re.search(r"^model name\s*:\s*(.+)", described, re.MULTILINE)
    return " ".join(found[1].split()) if found else f"{platform.machine()} CPU"
