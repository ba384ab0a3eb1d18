"""Connects the `_rocm` module to the HIP runtime that JAX's plugin has loaded.

A stream belongs to the runtime that made it, so nothing here ever loads one.
"""

import ctypes
import os
import re
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from jax_rocm_ext._core import remedies
from jax_rocm_ext._core.remedies import RemediableError

# The GPUs that run each generic target's code, from LLVM's AMDGPU back end.
_GENERIC_TARGETS = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx942|gfx950",
    "gfx10-1-generic": "gfx101[0-3]",
    "gfx10-3-generic": "gfx103[0-6]",
    "gfx11-generic": "gfx110[0-3]|gfx115[0-3]",
    "gfx12-generic": "gfx120[01]",
}

# hipDeviceProp_t changed in HIP 6, and each layout has an entry point of its own. Newest first,
# with the offset of gcnArchName.
_PROPERTY_LAYOUTS = {"hipGetDevicePropertiesR0600": 1160, "hipGetDeviceProperties": 396}
_PROPERTY_BYTES = 4096  # more than either
_IS_INTEGRATED = 16  # hipDeviceAttributeIntegrated


class Gpu(NamedTuple):
    target: str  # such as gfx90a:sramecc+:xnack-
    is_integrated: bool


def connect(module: ModuleType, used: Sequence[int], default: int) -> None:
    """Lets the module launch its kernels, or raises RuntimeError with the reason not to.

    A lowering rule cannot know its device, so each GPU that JAX uses needs code. An integrated one
    is excused unless it is the default. Both arguments number the GPUs as HIP does.
    """
    path = find_runtime()
    gpus = visible_gpus(path)
    cards = [index for index, gpu in enumerate(gpus) if index in used and not gpu.is_integrated]
    needed = [gpu for index, gpu in enumerate(gpus) if index == default or index in cards]
    if lacking := [gpu for gpu in needed if not has_code_for(gpu.target, module.architectures)]:
        if cards and all(gpu.is_integrated for gpu in lacking):
            remedy, command = "hide that integrated GPU, which is JAX's default", _showing(cards)
        else:
            remedy = "hide it with HIP_VISIBLE_DEVICES, or build from source"
            command = remedies.rebuild("rocm", [gpu.target.partition(":")[0] for gpu in needed])
        raise RemediableError(
            f"this build has no code for the AMD GPU {lacking[0].target}, only for "
            f"{', '.join(module.architectures)}; {remedy}: {command}",
            command,
        )
    if problem := module.bind_runtime(path):
        raise RuntimeError(f"cannot use the HIP runtime: {problem}; check the ROCm installation")


def _showing(gpus: Sequence[int]) -> str:
    """The command that leaves only these visible."""
    visible = os.environ.get("HIP_VISIBLE_DEVICES")
    names = [visible.split(",")[index] if visible else str(index) for index in gpus]
    return f"export HIP_VISIBLE_DEVICES={','.join(names)}"


def find_runtime() -> str:
    """The path of the libamdhip64 that JAX calls."""
    runtimes = _loaded_libraries("libamdhip64")
    if not runtimes:
        raise RuntimeError("JAX has loaded no libamdhip64; see docs/install/rocm.md for its plugin")
    if len(runtimes) == 1:
        return runtimes[0]
    # Another package brought its own. The plugin's calls go to the global scope or to its own
    # dependency, depending on which came first, so the answer is certain only if they agree.
    plugins = _loaded_libraries("xla_rocm_plugin")
    reachable = {_launch_address(scope) for scope in (None, *plugins)}
    candidates = [path for path in runtimes if _launch_address(path) in reachable - {None}]
    if not plugins or len(candidates) != 1:
        raise RemediableError(
            f"cannot tell which HIP runtime JAX uses among {', '.join(runtimes)}; make every "
            "package in this process use the same ROCm",
            remedies.LIST_PACKAGES,
        )
    return candidates[0]


def loaded_versions() -> list[str]:
    """The runtimes' file names, which end in ROCm's version."""
    return [Path(path).name for path in _loaded_libraries("libamdhip64")]


def visible_gpus(path: str) -> list[Gpu]:
    runtime = _open(path)
    getter = next((name for name in _PROPERTY_LAYOUTS if hasattr(runtime, name)), None)
    queries = "hipGetDeviceCount", "hipDeviceGetAttribute"
    if getter is None or not all(hasattr(runtime, name) for name in queries):
        raise RuntimeError(f"{path} cannot describe its devices; check the ROCm installation")
    count = ctypes.c_int()
    if runtime.hipGetDeviceCount(ctypes.byref(count)) != 0:
        return []
    gpus = []
    for device in range(count.value):
        properties, integrated = ctypes.create_string_buffer(_PROPERTY_BYTES), ctypes.c_int()
        error = runtime[getter](properties, device) or runtime.hipDeviceGetAttribute(
            ctypes.byref(integrated), _IS_INTEGRATED, device
        )
        if error:
            raise RuntimeError(
                f"HIP cannot describe GPU {device} (error {error}); check it with rocminfo"
            )
        name = properties.raw[_PROPERTY_LAYOUTS[getter] :].partition(b"\0")[0]
        gpus.append(Gpu(name.decode(errors="replace"), bool(integrated.value)))
    return gpus


def has_code_for(device: str, targets: Sequence[str]) -> bool:
    """Whether any target runs on the device. A feature that a target names has to match."""
    processor, *features = device.split(":")
    for target in targets:
        name, *required = target.split(":")
        same = re.fullmatch(_GENERIC_TARGETS.get(name, name), processor)
        if same and set(required) <= set(features):
            return True
    return False


def _loaded_libraries(prefix: str) -> list[str]:
    mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    paths = {line.split(maxsplit=5)[-1] for line in mappings}
    return sorted(path for path in paths if Path(path).name.startswith(prefix))


def _open(path: str | None) -> ctypes.CDLL:
    return ctypes.CDLL(path, mode=os.RTLD_NOLOAD)


def _launch_address(path: str | None) -> int | None:
    """Where the function that launches is, seen from a library or, for None, the global scope."""
    function = getattr(_open(path), "hipModuleLaunchKernel", None)
    return None if function is None else ctypes.cast(function, ctypes.c_void_p).value
