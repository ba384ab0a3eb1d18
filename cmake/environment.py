"""Describes the environment that the package is being built for, as a CMake list of two entries.

They are the folder of a ROCm that pip has installed, and the name of JAX's ROCm plugin. Either may
be empty. Run it with `python -E`: pip's build isolation hides the environment through PYTHONPATH.
"""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys


def is_for_building_only() -> bool:
    """uv and `build` make an environment that has this project's build requirements alone."""
    return bool(importlib.util.find_spec("jaxlib")) and not importlib.util.find_spec("jax")


def describe() -> str:
    sdk = importlib.util.find_spec("_rocm_sdk_core")
    names = sorted(each.metadata["Name"] or "" for each in importlib.metadata.distributions())
    plugins = (name for name in names if re.fullmatch(r"jax[-_]rocm\d*[-_](pjrt|plugin)", name))
    return f"{next(iter((sdk and sdk.submodule_search_locations) or ()), '')};{next(plugins, '')}"


def main() -> None:
    # Those tools put their own Python first on the path. The next one is the user's active one.
    own = os.path.dirname(sys.executable)
    others = os.pathsep.join(folder for folder in os.get_exec_path() if folder != own)
    python = shutil.which("python3", path=others)
    if python and is_for_building_only() and "--here" not in sys.argv:
        subprocess.run([python, "-E", __file__, "--here"], check=True)
    else:
        print(describe())


if __name__ == "__main__":
    main()
