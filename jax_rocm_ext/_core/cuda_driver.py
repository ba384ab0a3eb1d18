"""Checks that this machine's NVIDIA driver and GPUs can run the `_cuda` module."""

import ctypes
import os
from collections.abc import Sequence
from types import ModuleType

from jax_rocm_ext._core import remedies
from jax_rocm_ext._core.remedies import RemediableError

# CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_CAPABILITY_MAJOR = 75
_CAPABILITY_MINOR = 76


def check(module: ModuleType) -> None:
    """Raises RuntimeError with the reason if a launch would fail. Creates no context."""
    driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    supported, built = _ask(driver, "cuDriverGetVersion"), module.toolkit_version
    if supported // 1000 < built // 1000:
        raise RemediableError(
            f"this build needs a driver for CUDA {built // 1000} and the installed one is for CUDA "
            f"{supported // 1000}; upgrade the driver, or build from source with your own nvcc "
            "(see docs/building.md)",
            remedies.rebuild("cuda"),
        )
    # A driver compiles no PTX from a toolkit newer than itself.
    targets = [t for t in module.architectures if supported >= built or t.startswith("sm_")]
    gpus = [_capability(driver, index) for index in range(_ask(driver, "cuDeviceGetCount"))]
    names = {gpu: "sm_{}{}".format(*gpu) for gpu in gpus}
    if lacking := [name for gpu, name in names.items() if not has_code_for(gpu, targets)]:
        command = remedies.rebuild("cuda", list(names.values()))
        raise RemediableError(
            f"this build has no code for the NVIDIA GPU {lacking[0]}, only for "
            f"{', '.join(targets)}; hide it with CUDA_VISIBLE_DEVICES, or build from source: "
            f"{command}",
            command,
        )


def _capability(driver: ctypes.CDLL, index: int) -> tuple[int, int]:
    device = _ask(driver, "cuDeviceGet", index)
    major = _ask(driver, "cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
    return major, _ask(driver, "cuDeviceGetAttribute", _CAPABILITY_MINOR, device)


def has_code_for(capability: tuple[int, int], targets: Sequence[str]) -> bool:
    """Machine code (`sm_`) runs on later GPUs of its generation, PTX (`compute_`) on all later."""
    for target in targets:
        kind, _, number = target.partition("_")
        oldest = divmod(int(number), 10)
        if oldest <= capability and (kind == "compute" or oldest[0] == capability[0]):
            return True
    return False


def _ask(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    if error := driver[function](ctypes.byref(answer), *arguments):
        raise RuntimeError(
            f"{function} failed with error {error}; check the driver with nvidia-smi"
        )
    return answer.value
