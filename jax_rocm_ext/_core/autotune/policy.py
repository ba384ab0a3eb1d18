"""Whether a call may be timed while it is compiled."""

import os
import re

from jax_rocm_ext._core import devices, tuning
from jax_rocm_ext._core.compat import cluster, program

_SWITCHES = dict.fromkeys(("1", "true", "on"), True) | dict.fromkeys(("0", "false", "off"), False)
# The values at which XLA's flags ask for the same program at each compile.
_FIXING_FLAGS = {
    "xla_gpu_autotune_level": ("0",),
    "xla_gpu_deterministic_ops": ("", "true", "1"),
    "xla_gpu_exclude_nondeterministic_ops": ("", "true", "1"),
}


def obstacle(platform: str) -> str:
    """Why a compile times nothing, or nothing."""
    asked = _switch()
    if asked is False:
        return "JRX_AUTOTUNE=0 is set"
    if platform == "cpu" and not asked:
        return "a CPU needs JRX_AUTOTUNE=1"
    if flag := _fixing_flag():
        return f"XLA's flag {flag} asks for a fixed program"
    if cluster.has_peers():
        return "the processes of a job must compile alike"
    return "" if devices.first_of(platform) else f"this machine has no {platform} device"


def _switch() -> bool | None:
    value = os.environ.get("JRX_AUTOTUNE", "").strip()
    if value and value.lower() not in _SWITCHES:
        tuning.warn_once(f"JRX_AUTOTUNE={value!r} is ignored; set it to 0 or 1.")
    return _SWITCHES.get(value.lower())


def _fixing_flag() -> str:
    """The last setting of a flag holds, and a `jit`'s own options come after the environment's."""
    flags = dict(re.findall(r"--(\w+)=?[\"']?(\w*)", os.environ.get("XLA_FLAGS", "")))
    flags |= program.compiler_options()
    given = (name for name in _FIXING_FLAGS if name in flags)
    return next((name for name in given if str(flags[name]).lower() in _FIXING_FLAGS[name]), "")
