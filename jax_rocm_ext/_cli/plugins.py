"""JAX's GPU plugins: which are installed, and why one does not run."""

import functools
import importlib.metadata
import logging
import logging.handlers
import re
from typing import NamedTuple

import jax

# Later plugins for ROCm 7 need a libamd_smi that ROCm 7.2 and earlier lack.
FOR_ANY_ROCM_7 = "pip install 'jax[rocm7-local]<0.11.2'"
LIST_GPUS = {"rocm": "rocminfo", "cuda": "nvidia-smi"}

_OLDEST_JAX = (0, 9, 1)  # as in pyproject.toml
_HINTS = {
    "rocm": "Check that ROCm is installed, that you may read and write /dev/kfd and /dev/dri, and "
    "that HIP_VISIBLE_DEVICES hides no GPU. See docs/install/rocm.md.",
    "cuda": "Check the driver, and that CUDA_VISIBLE_DEVICES hides no GPU.",
}


class Plugin(NamedTuple):
    name: str
    platform: str
    version: str


class Fault(NamedTuple):
    summary: str
    details: list[str]
    command: str  # the one to run next


def installed() -> list[Plugin]:
    """Both halves of each: the runtime, `-pjrt`, and the kernels, `-plugin`."""
    found = set()
    for package in importlib.metadata.distributions():
        if match := re.fullmatch(r"jax[-_](rocm|cuda)\d*[-_](pjrt|plugin)", package.name or ""):
            found.add(Plugin(package.name, match[1], importlib.metadata.version(package.name)))
    return sorted(found)


@functools.cache
def start_jax() -> list[str]:
    """Returns what JAX logs as it starts. Only there does it say why it dropped a plugin."""
    handler, logger = logging.handlers.BufferingHandler(1000), logging.getLogger("jax")
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        jax.local_devices()
    except (RuntimeError, AssertionError):
        pass  # whoever asks for a device meets this again
    finally:
        logger.removeHandler(handler)
    return [str(x.exc_info[1]) if x.exc_info else x.getMessage() for x in handler.buffer]


def cpu_was_asked_for() -> bool:
    settings = jax.config.values
    first = (settings["jax_platforms"] or "").partition(",")[0]
    return "cpu" in (first, settings["jax_platform_name"].lower(), settings["jax_default_device"])


def _release(version: str) -> tuple[int, ...]:
    """Without the suffixes of 0.10.0.post1 and 0.10.0+rocm7.14.1."""
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def mismatch(platform: str) -> Fault | None:
    """A plugin is made for one release of JAX, and nothing stops pip from installing another."""
    for plugin in installed():
        release = _release(plugin.version)
        if plugin.platform == platform and release != _release(jax.__version__):
            wanted = ".".join(map(str, release))
            command = f"pip install jax=={wanted} jaxlib=={wanted}"
            if release < _OLDEST_JAX:
                command = FOR_ANY_ROCM_7 if platform == "rocm" else "pip install 'jax[cuda13]'"
            summary = f"{plugin.name} {plugin.version} is not made for jax {jax.__version__}."
            return Fault(summary, [], command)
    return None


def idle() -> Fault | None:
    """For a JAX that runs on the CPU: the plugin that should have given it a GPU."""
    plugins = installed()
    if not plugins or cpu_was_asked_for():
        return None
    plugin = max(plugins, key=lambda plugin: plugin.platform == "rocm")
    details = [f"JAX says: {said}" for said in start_jax()]
    if any("libamd_smi" in said for said in details) and "rocm7" in plugin.name:
        remedy, command = "This plugin needs ROCm 7.14 or later.", FOR_ANY_ROCM_7
    elif fault := mismatch(plugin.platform):
        remedy, command = fault.summary, fault.command
    else:
        remedy, command = _HINTS[plugin.platform], LIST_GPUS[plugin.platform]
    return Fault(
        f"{plugin.name} {plugin.version} is installed, but JAX runs on the CPU.",
        [*details, remedy, "If you want the CPU, set JAX_PLATFORMS=cpu."],
        command,
    )
