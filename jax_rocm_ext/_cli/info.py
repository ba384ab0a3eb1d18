"""Show the versions, the devices and the back ends, and why any of those is not active."""

import argparse
import collections
import os
from types import ModuleType

import jax
from jax import Device

from jax_rocm_ext._cli import setting
from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._core import backends, devices, hip_runtime, stored, tuning
from jax_rocm_ext._ops import class_names

_REMEDIES = {
    "cpu": "add cpu to JAX_PLATFORMS",
    "rocm": "on a machine with an AMD GPU, pip install 'jax_rocm_ext[rocm]'",
    "cuda": "on a machine with an NVIDIA GPU, pip install 'jax_rocm_ext[cuda]'",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def _built_in(platform: str, module: ModuleType) -> dict[str, str]:
    if hasattr(module, "instruction_set"):
        usable = ", ".join(module.instruction_sets())
        return {"Instruction set": f"{module.instruction_set()} (this CPU runs {usable})"}
    facts = {"Built for": ", ".join(module.architectures)}
    if platform == "cuda":
        facts["CUDA runtime"] = f"{module.toolkit_version // 1000}, linked in"
    return facts


def _hip_runtime() -> dict[str, str]:
    try:
        path = hip_runtime.find_runtime()
        targets = ", ".join(hip_runtime.device_architectures(path)) or "none"
    except (OSError, RuntimeError) as error:
        return {"HIP runtime": f"not found: {error}"}
    return {"HIP runtime": path, "GPU targets": targets}


def describe(platform: str) -> dict[str, str]:
    """One back end. Its status comes first."""
    try:
        facts = _built_in(platform, backends.import_module(platform))
    except ImportError as error:
        facts = {"Built for": f"nothing: {error}"}
    if platform == "rocm":
        facts |= _hip_runtime()
    try:
        models = collections.Counter(map(devices.model_of, jax.local_devices(backend=platform)))
    except (RuntimeError, AssertionError) as error:
        absent = f"not active: JAX has no {platform} device"
        return {"Status": absent, "JAX says": str(error), "To use it": _REMEDIES[platform]} | facts
    problem = backends.load(platform).problem
    listed = ", ".join(f"{count} x {model}" for model, count in models.items())
    return {"Status": f"not active: {problem}" if problem else "active", "Devices": listed} | facts


def _tuning(device: Device) -> list[str]:
    """What holds for this device, and then what was perhaps meant to."""
    file = tuning.path()
    if not os.path.exists(file):
        return [f"none, as there is no {file}"]
    try:
        tunings = tuning.read(file)
    except stored.FileError as error:
        return [f"ignored: {error}"]
    slips = list(tuning.slips_in(tunings, device))
    if count := len(tuning.winners_in(tunings, device).keys() & set(class_names())):
        return [f"{count} {'class' if count == 1 else 'classes'} in {file}", *slips]
    entries = [f"it has {model!r}, jax {each!r}" for model in tunings for each in tunings[model]]
    return [f"none for this device and JAX in {file}", *(slips or entries)]


def _default_device() -> tuple[dict[str, str], bool]:
    """Its description, and whether it has kernels."""
    try:
        device = setting.default_device()
    except UserError as error:
        return {"Problem": str(error)}, False
    tuned = f"\n{'':22}".join(_tuning(device))
    facts = {"Model": devices.model_of(device), "Kernels": setting.kernels_of(device)}
    return facts | {"Tuning": tuned}, setting.backend_of(device).module is not None


def print_section(title: str, facts: dict[str, str]) -> None:
    print(title)
    for name, value in facts.items():
        print(f"  {name:20}{value}")


def run(options: argparse.Namespace) -> int:
    """Fails if the default device has no kernels."""
    print_section("Versions", setting.versions())
    facts, has_kernels = _default_device()
    print_section("Default device", facts)
    for platform in backends.PLATFORMS:
        print_section(f"Back end {platform}", describe(platform))
    return 0 if has_kernels else 1
