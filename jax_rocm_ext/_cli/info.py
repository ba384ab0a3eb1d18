"""Show the versions, the devices and the back ends, whether they work, and what to run next."""

import argparse
import collections
import glob
import os
import textwrap
from types import ModuleType

import jax
from jax import Device

from jax_rocm_ext._cli import plugins, setting, verdict
from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._core import backends, devices, hip_runtime, stored, tuning
from jax_rocm_ext._core.autotune import cache, policy
from jax_rocm_ext._ops import class_names

_REMEDIES = {
    "cpu": "add cpu to JAX_PLATFORMS",
    "rocm": "on a machine with an AMD GPU, follow docs/install/rocm.md",
    "cuda": f"on a machine with an NVIDIA GPU, {plugins.INSTALL['cuda']}",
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
        targets = ", ".join(
            gpu.target + " (integrated)" * gpu.is_integrated
            for gpu in hip_runtime.visible_gpus(path)
        )
    except (OSError, RuntimeError) as error:
        return {"HIP runtime": f"not found: {error}"}
    return {"HIP runtime": path, "GPU targets": targets or "none"}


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
        content = tuning.read(file)
    except stored.FileError as error:
        return [f"ignored: {error}"]
    slips = list(tuning.slips_in(content, device))
    pinned = len(content.pins_of(device).keys() & set(class_names()))
    measured = len(content.measured_on(device))
    held = [f"{pinned} {'class' if pinned == 1 else 'classes'}"] if pinned else []
    held += [f"{measured} {'timing' if measured == 1 else 'timings'}"] if measured else []
    if held:
        return [f"{' and '.join(held)} in {file}", *slips]
    entries = [
        f"it has {model!r}, jax {version!r}"
        for models in (content.pins, *content.measured.values())
        for model, versions in models.items()
        for version in versions
    ]
    return [f"none for this device and JAX in {file}", *(slips or dict.fromkeys(entries))]


def _autotuning(device: Device) -> list[str]:
    obstacle, folder = policy.obstacle(devices.platform_of(device)), cache.folder_of(device)
    saved = len(glob.glob("*.json", root_dir=folder))
    return [f"off, as {obstacle}" if obstacle else "on", f"{saved} saved in {folder}"]


def _default_device() -> dict[str, str]:
    try:
        device = setting.default_device()
    except UserError as error:
        return {"Problem": str(error)}
    lines = f"\n{'':22}".join
    facts = {"Model": devices.model_of(device), "Kernels": setting.kernels_of(device)}
    return facts | {"Autotuning": lines(_autotuning(device)), "Tuning": lines(_tuning(device))}


def print_section(title: str, facts: dict[str, str]) -> None:
    print(title)
    for name, value in facts.items():
        print(f"  {name:20}{value}")


def print_fault(title: str, fault: plugins.Fault) -> None:
    print(f"{title}: {fault.summary}")
    for detail in fault.details:
        print(textwrap.indent(detail, "  "))


def print_versions(fault: plugins.Fault | None) -> None:
    """And what JAX logged as it started, unless the fault tells of that."""
    print_section("Versions", setting.versions())
    for said in plugins.start_jax():
        if not (fault and said in fault.details):
            print(said)


def run(options: argparse.Namespace) -> int:
    plugins.start_jax()
    if fault := verdict.find_fault():
        print_fault("PROBLEM", fault)
        print()
    print_versions(fault)
    print_section("Default device", _default_device())
    for platform in backends.PLATFORMS:
        print_section(f"Back end {platform}", describe(platform))
    if fault:
        said, command = fault.summary, fault.command
    else:
        said, command = verdict.all_is_well(setting.default_device())
    print(f"\nVerdict: {said}\nNext: {command}")
    return 1 if fault else 0
