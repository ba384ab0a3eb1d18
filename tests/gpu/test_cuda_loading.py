"""What `_cuda` does on machines that can and cannot run it."""

import re
from pathlib import Path

import pytest
from scenario import Call, Outcome, play
from toolchain import MOCKS, built_module, compile_library

from jax_rocm_ext._core.cuda_driver import has_code_for


def load_with(folder: Path, *, second_gpu: str | None = None, driver_behind: int = 0) -> Outcome:
    """The first GPU is one that the module has machine code for."""
    module = built_module("cuda")
    driver = compile_library(
        folder / "libcuda.so.1", "-Wl,-soname,libcuda.so.1", MOCKS / "cuda_driver.cc"
    )
    first_gpu = module.architectures[0].removeprefix("sm_")
    return play(
        "cuda",
        folder,
        libraries=[driver],
        MOCK_DRIVER=str(module.toolkit_version - driver_behind),
        MOCK_GPU_0=first_gpu,
        MOCK_GPU_1=second_gpu or first_gpu,
    )


def test_loads_for_lowering_without_a_gpu(tmp_path: Path) -> None:
    calls = [Call("float32", 10, 3)]
    outcome = play("cuda", tmp_path, jax_uses=(), calls=calls, CUDA_VISIBLE_DEVICES="")
    assert outcome.problem == ""
    assert "finding the current GPU failed" in outcome.errors[0]


def test_accepts_a_newer_gpu_through_ptx(tmp_path: Path) -> None:
    assert load_with(tmp_path, second_gpu="990").problem == ""


def test_names_a_gpu_that_it_has_no_code_for(tmp_path: Path) -> None:
    problem = load_with(tmp_path, second_gpu="35").problem
    assert "no code for the NVIDIA GPU sm_35" in problem
    assert re.search(r"JRX_CUDA_ARCHITECTURES=sm_\d+,sm_35 ", problem)


def test_reports_a_driver_that_is_too_old(tmp_path: Path) -> None:
    assert "upgrade the driver" in load_with(tmp_path, driver_behind=1000).problem


@pytest.mark.parametrize(
    ("capability", "targets", "expected"),
    [
        ((8, 9), ["sm_80"], True),
        ((8, 0), ["sm_86"], False),
        ((9, 0), ["sm_80"], False),
        ((7, 5), ["sm_80", "compute_80"], False),
        ((10, 3), ["sm_100"], True),
        ((12, 0), ["sm_90", "compute_90"], True),
    ],
)
def test_has_code_for(capability: tuple[int, int], targets: list[str], expected: bool) -> None:
    assert has_code_for(capability, targets) == expected
