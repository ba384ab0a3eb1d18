"""Which back ends a configuration gets, and what it says about those that it cannot have."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from toolchain import SOURCES
from tools import lack, setting

# The GPU part of the build alone. Configuring the rest would only be slower.
PROJECT = f"""
cmake_minimum_required(VERSION 3.26)
project(options LANGUAGES NONE)
set(CMAKE_CXX_COMPILER {os.environ.get("CXX", "c++")})
set(JRX_SOURCE_DIR "{SOURCES}")
set(JRX_CXX_FLAGS -Wall)
function(jrx_add_module name)
  message(FATAL_ERROR "reached ${{name}}")
endfunction()
include("{SOURCES.parent}/cmake/gpu.cmake")
"""


def configure(folder: Path, *defines: str, **environment: str) -> tuple[bool, str]:
    cmake = os.environ.get("CMAKE_EXECUTABLE") or shutil.which("cmake") or lack("there is no cmake")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    result = subprocess.run(
        [cmake, "-S", folder, "-B", folder / "build", *defines],
        env=os.environ | {"JRX_ROCM": "OFF", "JRX_CUDA": "OFF"} | environment,
        capture_output=True,
        text=True,
    )
    return result.returncode == 0, " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize("backend", ["ROCM", "CUDA"])
def test_on_without_a_compiler_is_an_error(backend: str, tmp_path: Path) -> None:
    broken = {f"JRX_{backend}": "ON", f"JRX_{backend}_COMPILER": str(tmp_path / "absent")}
    succeeded, said = configure(tmp_path, **broken)
    assert not succeeded
    assert f"JRX_{backend} is ON, but" in said
    assert f"set JRX_{backend}=OFF" in said


@pytest.mark.parametrize("backend", ["ROCM", "CUDA"])
def test_auto_without_a_compiler_goes_on(backend: str, tmp_path: Path) -> None:
    broken = {f"JRX_{backend}": "AUTO", f"JRX_{backend}_COMPILER": str(tmp_path / "absent")}
    succeeded, said = configure(tmp_path, **broken)
    assert succeeded
    assert f"JRX_{backend}=AUTO leaves this back end out" in said


@pytest.mark.parametrize(
    ("backend", "asked", "built"),
    [("ROCM", "gfx942 gfx1100", "gfx942,gfx1100"), ("CUDA", "90,sm_80", "sm_80,sm_90,compute_90")],
)
def test_auto_builds_the_targets_asked_for(
    backend: str, asked: str, built: str, tmp_path: Path
) -> None:
    setting(f"JRX_{backend}_COMPILER")
    # -D wins over the environment, which says OFF.
    _, said = configure(
        tmp_path, f"-DJRX_{backend}=AUTO", **{f"JRX_{backend}_ARCHITECTURES": asked}
    )
    assert f"building _{backend.lower()} for {built} " in said


def test_an_unknown_switch_value_is_an_error(tmp_path: Path) -> None:
    succeeded, said = configure(tmp_path, JRX_ROCM="maybe")
    assert not succeeded
    assert "set it to AUTO, ON or OFF" in said
