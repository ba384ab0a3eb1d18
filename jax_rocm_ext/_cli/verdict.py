"""Whether the kernels work where the user means them to, and if not, what to run next."""

import os

from jax import Device

from jax_rocm_ext._cli import plugins, setting
from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._cli.plugins import Fault
from jax_rocm_ext._core import devices
from jax_rocm_ext._core.backends import Backend
from jax_rocm_ext._ops import operations

SELFTEST = "python -m jax_rocm_ext selftest"


def _without_kernels(device: Device, backend: Backend) -> Fault:
    platform = devices.platform_of(device)
    summary = f"{devices.model_of(device)} has no kernels: {backend.problem}"
    if mismatch := plugins.mismatch(platform):
        return Fault(summary, [mismatch.summary], mismatch.command)
    command = backend.command or plugins.LIST_GPUS.get(platform, "export JAX_PLATFORMS=cpu")
    return Fault(summary, [], command)


def fault_of(device: Device) -> Fault | None:
    """Of the default device, as far as can be told without running a kernel."""
    if device.platform == "cpu" and (idle := plugins.idle()):
        return idle
    backend = setting.backend_of(device)
    return None if backend.module else _without_kernels(device, backend)


def find_fault() -> Fault | None:
    """Runs one kernel too."""
    try:
        device = setting.default_device()
    except UserError as error:
        return plugins.failed_start(str(error))
    if fault := fault_of(device):
        return fault
    check = next(iter(operations()[0].checks()))
    module = setting.backend_of(device).module
    assert module is not None
    _, _, problem = check.attempt(module)
    return Fault(f"A trial call of a kernel failed: {problem}", [], SELFTEST) if problem else None


def all_is_well(device: Device) -> tuple[str, str]:
    """What to say then, and the next command."""
    said = f"The kernels work on {devices.model_of(device)}."
    if device.platform == "cpu" and not plugins.cpu_was_asked_for() and os.path.exists("/dev/kfd"):
        unused = "This machine has an AMD GPU, but JAX has no plugin for it"
        return f"{said} {unused}; see docs/install/rocm.md.", plugins.INSTALL["rocm"]
    return said, SELFTEST
