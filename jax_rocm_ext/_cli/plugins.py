"""JAX's GPU plugins: which are installed, and why one does not run."""

import functools
import importlib.metadata
import logging
import logging.handlers
import re
from typing import NamedTuple

import jax

# Later plugins for ROCm 7 need a libamd_smi that ROCm 7.2 and earlier lack.
INSTALL = {
    "rocm": "pip install --upgrade 'jax[rocm7-local]>=0.10.0,<0.11.2'",
    "cuda": "pip install --upgrade 'jax[cuda13]'",
}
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
            version = importlib.metadata.version(package.name) or ""
            found.add(Plugin(package.name, match[1], version))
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
    return [f"JAX says: {x.exc_info[1] if x.exc_info else x.getMessage()}" for x in handler.buffer]


def cpu_was_asked_for() -> bool:
    settings = jax.config.values
    first = (settings["jax_platforms"] or "").partition(",")[0]
    return "cpu" in (first, settings["jax_platform_name"].lower(), settings["jax_default_device"])


def _release(version: str) -> tuple[int, ...]:
    """Without the suffixes of 0.10.0.post1 and 0.10.0+rocm7.14.1."""
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def mismatch(platform: str) -> Fault | None:
    """A plugin is made for one release of JAX, and nothing stops pip from installing another."""
    halves = [plugin for plugin in installed() if plugin.platform == platform]
    odd = next((x for x in halves if _release(x.version) != _release(jax.__version__)), None)
    if odd is None:
        return None
    release = _release(odd.version)
    others = [half.name for half in halves if _release(half.version) != release]
    pins = (f"{name}=={'.'.join(map(str, release))}" for name in ("jax", "jaxlib", *others))
    command = INSTALL[platform] if release < _OLDEST_JAX else f"pip install {' '.join(pins)}"
    return Fault(f"{odd.name} {odd.version} is not made for jax {jax.__version__}.", [], command)


def remedy(platform: str) -> tuple[str, str]:
    """The likely reason why JAX has no device of this platform, and the command to run next."""
    names = [plugin.name for plugin in installed() if plugin.platform == platform]
    if not any(name.endswith("pjrt") for name in names):
        return f"The package with JAX's {platform} runtime is not installed.", INSTALL[platform]
    if "rocm7" in names[0] and any("libamd_smi" in said for said in start_jax()):
        return "This plugin needs ROCm 7.14 or later.", INSTALL[platform]
    if fault := mismatch(platform):
        return fault.summary, fault.command
    return _HINTS[platform], LIST_GPUS[platform]


def _likeliest() -> Plugin | None:
    return max(installed(), key=lambda plugin: plugin.platform == "rocm", default=None)


def idle() -> Fault | None:
    """For a JAX that runs on the CPU: the plugin that should have given it a GPU."""
    if (plugin := _likeliest()) is None or cpu_was_asked_for():
        return None
    reason, command = remedy(plugin.platform)
    return Fault(
        f"{plugin.name} {plugin.version} is installed, but JAX runs on the CPU.",
        [*start_jax(), reason, "If you want the CPU, set JAX_PLATFORMS=cpu."],
        command,
    )


def failed_start(summary: str) -> Fault:
    """For a JAX that has no device at all."""
    asked = (jax.config.values["jax_platforms"] or "").split(",")
    platform = next((name for name in asked if name in INSTALL), None)
    if platform is None and (plugin := _likeliest()):
        platform = plugin.platform
    if platform is None:
        return Fault(summary, start_jax(), "unset JAX_PLATFORMS JAX_PLATFORM_NAME")
    reason, command = remedy(platform)
    return Fault(summary, [*start_jax(), reason], command)
