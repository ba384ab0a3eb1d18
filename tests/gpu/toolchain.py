"""The compilers, runtimes and built modules that these tests need.

`set_up_gpu_tests` in scripts/toolchains.sh provides them. After it, and in CI, a test that lacks
one fails. Elsewhere it is skipped.
"""

import functools
import importlib
import os
import re
from pathlib import Path
from types import ModuleType

from tools import lack, run, setting

SOURCES = Path(__file__).parents[2] / "csrc"
MOCKS = Path(__file__).parent / "mocks"

_libraries: dict[tuple[str | Path, ...], bytes] = {}


def built_module(platform: str) -> ModuleType:
    try:
        return importlib.import_module(f"jax_rocm_ext._{platform}")
    except ModuleNotFoundError:
        lack(f"_{platform} is not built; install the wheel that scripts/build-wheel makes")


@functools.cache
def _llvm_tool(tool: str) -> str:
    return run(setting("JRX_ROCM_COMPILER"), f"-print-prog-name=llvm-{tool}").strip()


def llvm(tool: str, *arguments: str | Path) -> str:
    """Runs a tool of the LLVM that the HIP compiler belongs to."""
    return run(_llvm_tool(tool), *arguments)


def compile_hip(*arguments: str | Path, hip_path: str | None = None) -> str:
    root = hip_path or setting("JRX_ROCM_PATH")
    flags = ["-x", "hip", "-std=c++17", "-O3", f"-I{SOURCES}", f"--rocm-path={root}"]
    if root != "/usr":  # as in cmake/rocm.cmake
        header = Path(root, "include/hip/hip_version.h").read_text()
        version = ".".join(re.findall(r"define HIP_VERSION_M(?:AJ|IN)OR (\d+)", header))
        flags += ["-isystem", f"{root}/include", f"--hip-version={version}"]
    if libraries := os.environ.get("JRX_ROCM_DEVICE_LIBS"):
        flags.append(f"--rocm-device-lib-path={libraries}")
    return run(setting("JRX_ROCM_COMPILER"), *flags, *arguments)


def compile_host(*arguments: str | Path) -> None:
    run(os.environ.get("CXX", "c++"), "-std=c++17", "-D__HIP_PLATFORM_AMD__", *arguments)


def compile_library(output: Path, *arguments: str | Path) -> Path:
    """Each test gets a copy of its own, from one compilation."""
    if arguments not in _libraries:
        compile_host("-shared", "-fPIC", "-o", output, *arguments)
        _libraries[arguments] = output.read_bytes()
    output.write_bytes(_libraries[arguments])
    return output
