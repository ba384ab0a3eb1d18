"""Timings in the user's cache folder.

Each call has a file of its own, which is written atomically, so processes need no lock. A file that
cannot be read or written costs only a new timing.
"""

import contextlib
import functools
import hashlib
import os
import re
from pathlib import Path

import jax
from jax import Device

from jax_rocm_ext._core import backends, devices, stored, tuning
from jax_rocm_ext._core.tuning import Timing

_FORMAT = stored.Format("jax_rocm_ext timing", 1)


def root() -> Path:
    if named := os.environ.get("JRX_CACHE_DIR"):
        return Path(os.path.expanduser(named), "timings")
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(folder, "jax_rocm_ext", "timings")


def folder_of(device: Device) -> Path:
    platform = devices.platform_of(device)
    module = backends.load(platform).module
    # Builds of one version differ while it is developed, and in the targets that they have.
    build = os.path.getsize(file) if (file := getattr(module, "__file__", None)) else 0
    model, driver = devices.model_of(device), devices.driver_of(device)
    name = "-".join(re.findall(r"[A-Za-z0-9]+", model))
    return root() / platform / _versions() / f"{name}-{_digest(f'{model} {driver} {build}')}"


def read(platform: str, device: Device | None, name: str) -> Timing | None:
    """For a device that is absent, what all devices of its platform agree on."""
    if not os.path.isdir(root() / platform):
        return None
    if device:
        return _read(folder_of(device) / _file(name), name)
    files = sorted((root() / platform / _versions()).glob(f"*/{_file(name)}"))
    return tuning.unanimous([_read(file, name) for file in files])


def write(device: Device, name: str, timing: Timing) -> None:
    with contextlib.suppress(OSError, stored.FileError):
        (folder := folder_of(device)).mkdir(parents=True, exist_ok=True)
        _FORMAT.write(folder / _file(name), {"call": name, **timing.stored()})


def _read(file: Path, name: str) -> Timing | None:
    try:
        content = _FORMAT.read(file)
        return Timing.parse(content) if content.get("call") == name else None
    except (stored.FileError, ValueError):
        return None


@functools.cache
def _versions() -> str:
    return f"jax-{jax.__version__}-ext-{devices.version('jax_rocm_ext')}"


def _file(name: str) -> str:
    return f"{_digest(name)}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
