"""Which back ends a configuration gets, and what it says about those that it cannot have."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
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
set(Python_EXECUTABLE "{sys.executable}" CACHE FILEPATH "")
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


def environment_in(folder: Path) -> tuple[Path, Path]:
    """An empty one: its Python and its site-packages."""
    venv.create(folder, symlinks=True)
    return folder / "bin/python", Path(sysconfig.get_path("purelib", "venv", {"base": folder}))


def install_plugin(packages: Path) -> None:
    (packages / "jax_rocm7_pjrt-0.10.0.dist-info").mkdir()
    (packages / "jax_rocm7_pjrt-0.10.0.dist-info/METADATA").write_text("Name: jax_rocm7_pjrt\n")


def install_rocm(packages: Path) -> Path:
    """As AMD's rocm-sdk-core is laid out. Returns the file in which its clang logs each call."""
    root, log = packages / "_rocm_sdk_core", packages / "calls"
    (root / "lib/llvm/bin").mkdir(parents=True)
    (root / "lib/llvm/amdgcn").mkdir()
    (root / "__init__.py").touch()
    (root / "include").symlink_to(Path(setting("JRX_TEST_HIP7_PATH"), "include"))
    (root / "lib/llvm/amdgcn/bitcode").symlink_to(setting("JRX_ROCM_DEVICE_LIBS"))
    clang = root / "lib/llvm/bin/amdclang++"
    clang.write_text(f'#!/bin/sh\necho "$@" >>{log}\nexec {setting("JRX_ROCM_COMPILER")} "$@"\n')
    clang.chmod(0o755)
    return log


def isolated_as_by_pip(folder: Path, python: Path) -> tuple[Path, dict[str, str]]:
    """The same Python, with a module on its path that takes site-packages off it."""
    folder.mkdir()
    hide = "import sys; sys.path[:] = [x for x in sys.path if 'site-packages' not in x]"
    (folder / "sitecustomize.py").write_text(hide)
    return python, {"PYTHONPATH": str(folder)}


def isolated_as_by_uv(folder: Path, python: Path) -> tuple[Path, dict[str, str]]:
    """Another Python, which has the build's requirements, ahead of the active one."""
    builder, packages = environment_in(folder)
    (packages / "jaxlib.py").touch()
    path = (str(builder.parent), str(python.parent), os.environ["PATH"])
    return builder, {"PATH": os.pathsep.join(path)}


UNSET = dict.fromkeys(
    ("ROCM_PATH", *(f"JRX_ROCM_{x}" for x in ("PATH", "COMPILER", "DEVICE_LIBS", "ARCHITECTURES"))),
    "",
)


@pytest.mark.parametrize("isolated", [isolated_as_by_pip, isolated_as_by_uv])
def test_finds_a_rocm_that_pip_installed(isolated, tmp_path: Path) -> None:
    python, packages = environment_in(tmp_path / "user")
    log = install_rocm(packages)
    builder, environment = isolated(tmp_path / "isolation", python)
    defines = f"-DPython_EXECUTABLE={builder}", "-DJRX_ROCM=AUTO"
    _, said = configure(tmp_path, *defines, **UNSET, **environment)
    targets = said.partition("building _rocm for ")[2].split()[0].split(",")
    assert {"gfx942", "gfx1100", "gfx10-1-generic", "gfx10-3-generic"} <= set(targets)
    trial = log.read_text().splitlines()[-1]
    assert f"--rocm-path={packages}/_rocm_sdk_core" in trial
    assert "probe.hip" in trial


@pytest.mark.parametrize("isolated", [isolated_as_by_pip, isolated_as_by_uv])
@pytest.mark.parametrize("switch", ["AUTO", "OFF"])
def test_a_rocm_plugin_needs_the_module(isolated, switch: str, tmp_path: Path) -> None:
    python, packages = environment_in(tmp_path / "user")
    install_plugin(packages)
    builder, environment = isolated(tmp_path / "isolation", python)
    defines = f"-DPython_EXECUTABLE={builder}", f"-DJRX_ROCM={switch}"
    succeeded, said = configure(tmp_path, *defines, JRX_ROCM_PATH=str(tmp_path), **environment)
    assert succeeded == (switch == "OFF")
    if not succeeded:
        assert "jax_rocm7_pjrt is installed, but HIP's headers are not in" in said
        assert "set JRX_ROCM=OFF" in said
