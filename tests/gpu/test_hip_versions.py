"""One source and one binary have to serve every HIP from 5.2 to 7."""

from pathlib import Path

import pytest
from toolchain import MOCKS, SOURCES, compile_hip, compile_host
from tools import setting

STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Werror")


@pytest.mark.parametrize(
    "source",
    sorted(
        p for files in ("*.hip", "launch.cc", "device.cc") for p in SOURCES.glob(f"gpu/*/{files}")
    ),
    ids=lambda p: f"{p.parent.name}/{p.name}",
)
def test_compiles_against_hip_7(source: Path) -> None:
    """One pass parses host and device code. The passes differ in vendor.h, which the next has."""
    hip7 = setting("JRX_TEST_HIP7_PATH")
    one_pass = ("--offload-arch=gfx942", "--offload-device-only", "-fsyntax-only")
    headers = compile_hip(*one_pass, "-H", *STRICT, source, hip_path=hip7)
    used = [line for line in headers.splitlines() if "/hip/" in line]
    assert used
    assert [line for line in used if hip7 not in line] == []


def test_device_code_links_against_hip_7(tmp_path: Path) -> None:
    output = tmp_path / "kernels.o"
    compile_hip(
        "--offload-arch=gfx942,gfx1100",
        *STRICT,
        *("-c", MOCKS / "faulty_kernels.hip", "-o", output),
        hip_path=setting("JRX_TEST_HIP7_PATH"),
    )
    assert b"amdhsa--gfx942" in output.read_bytes()


@pytest.mark.parametrize("headers", ["JRX_ROCM_PATH", "JRX_TEST_HIP7_PATH"])
def test_the_abi_that_the_module_relies_on(headers: str) -> None:
    """The assertions are static. hip_binding.cc has to agree with every prototype."""
    compile_host(
        *("-fsyntax-only", f"-I{SOURCES}", f"-I{setting(headers)}/include"),
        Path(__file__).with_name("hip_abi.cc"),
    )
