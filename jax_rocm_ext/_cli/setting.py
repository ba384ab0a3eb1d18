"""Describes what a command runs on."""

import platform

import jax
from jax import Device

from jax_rocm_ext._cli import plugins
from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._core import backends, devices


def versions() -> dict[str, str]:
    """Of this package, and of all that it runs on."""
    packages = ("jax_rocm_ext", "jax", "jaxlib", *(x.name for x in plugins.installed()), "numpy")
    system = {"Python": platform.python_version(), "System": platform.platform()}
    return {name: devices.version(name) for name in packages} | system


def default_device() -> Device:
    try:
        return jax.device_put(0).device
    except (RuntimeError, AssertionError) as error:  # the second if no platform asked for has one
        raise UserError(
            f"JAX cannot start: {str(error) or 'it found no device'}. Check JAX_PLATFORMS, and the "
            "GPU's plugin and driver."
        ) from None


def backend_of(device: Device) -> backends.Backend:
    return backends.load(devices.platform_of(device))


def kernels_of(device: Device) -> str:
    """Which of our kernels run on the device, or why none do."""
    backend = backend_of(device)
    if backend.module is None:
        return f"none ({backend.problem})"
    return devices.platform_of(device) if backend.is_gpu else backend.module.instruction_set()
