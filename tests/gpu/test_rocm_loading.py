"""How `_rocm` finds a HIP runtime, and what it does without a usable one."""

import os
from pathlib import Path

import pytest
from scenario import Call, Outcome, mock_hip_runtime, play, served_gpu
from toolchain import built_module, compile_library, llvm
from tools import setting

from jax_rocm_ext._core.hip_runtime import has_code_for

SMALL = Call("float32", 10, 3)


@pytest.fixture
def gpu() -> str:
    return served_gpu()


def mock_plugin(runtime: Path) -> Path:
    plugin = runtime.with_name("xla_rocm_plugin.so")
    return compile_library(plugin, "-Wl,--no-as-needed", runtime)


@pytest.mark.parametrize("platform", ["rocm", "cuda"])
def test_module_neither_needs_nor_exports_a_runtime(platform: str) -> None:
    path = str(built_module(platform).__file__)
    needed = llvm("readelf", "--needed-libs", path)
    assert "libc.so" in needed
    assert "hip" not in needed
    assert "cuda" not in needed
    symbols = llvm("nm", "--dynamic", "--just-symbol-name", path).split()
    assert [name for name in symbols if "hip" in name or "cuda" in name] in ([], ["PyInit__cuda"])


def test_loads_for_lowering_without_a_runtime(tmp_path: Path) -> None:
    outcome = play("rocm", tmp_path, jax_uses=(), calls=[SMALL])
    assert (outcome.problem, outcome.runtimes) == ("", [])
    assert "no HIP runtime was loaded" in outcome.errors[0]


def test_leaves_alone_a_runtime_that_jax_does_not_use(tmp_path: Path, gpu: str) -> None:
    runtime = mock_hip_runtime(tmp_path)
    outcome = play(
        "rocm", tmp_path, global_libraries=[runtime], jax_uses=(), calls=[SMALL], MOCK_GPUS=gpu
    )
    assert (outcome.problem, outcome.printed) == ("", ["call"])
    assert "no HIP runtime was loaded" in outcome.errors[0]


def test_never_loads_a_runtime(tmp_path: Path) -> None:
    outcome = play("rocm", tmp_path)
    assert "JAX has loaded no libamdhip64" in outcome.problem
    assert outcome.runtimes == []


@pytest.mark.parametrize("version", [5, 6])
def test_reaches_a_real_runtime(version: int, tmp_path: Path) -> None:
    runtime = setting(f"JRX_TEST_HIP{version}_RUNTIME")
    # conda-forge's runtime needs the libstdc++ beside it.
    search = os.path.dirname(runtime) or os.environ.get("LD_LIBRARY_PATH", "")
    outcome = play(
        "rocm",
        tmp_path,
        libraries=[runtime],
        calls=[SMALL],
        LD_LIBRARY_PATH=search,
        HIP_VISIBLE_DEVICES="-1",
    )
    assert outcome.problem == ""
    assert [f"libamdhip64.so.{version}" in path for path in outcome.runtimes] == [True]
    # The runtime's own words for "no device".
    expected = {5: "hipErrorInvalidDevice", 6: "no ROCm-capable device is detected"}[version]
    assert f"finding the current GPU failed: {expected}" in outcome.errors[0]


@pytest.mark.parametrize("headers", ["JRX_ROCM_PATH", "JRX_TEST_HIP7_PATH"])
def test_launches_through_a_runtime_of_either_abi(headers: str, tmp_path: Path, gpu: str) -> None:
    runtime = mock_hip_runtime(tmp_path, setting(headers))
    outcome = play("rocm", tmp_path, libraries=[runtime], calls=[SMALL], MOCK_GPUS=f"{gpu}:xnack-")
    assert (outcome.problem, outcome.errors) == ("", [""])
    assert len(outcome.launches) == 1
    assert outcome.printed.count("proved jax_rocm_ext_det_v1") == 1


@pytest.mark.parametrize("headers", ["JRX_ROCM_PATH", "JRX_TEST_HIP7_PATH"])
def test_names_a_gpu_that_it_has_no_code_for(headers: str, tmp_path: Path, gpu: str) -> None:
    runtime = mock_hip_runtime(tmp_path, setting(headers))
    outcome = play(
        "rocm",
        tmp_path,
        libraries=[runtime],
        jax_uses=(0, 1),
        MOCK_GPUS=f"{gpu} gfx803:xnack-",
    )
    assert "no code for the AMD GPU gfx803:xnack-" in outcome.problem
    assert f"JRX_ROCM_ARCHITECTURES={gpu},gfx803 " in outcome.problem


def _beside_an_integrated_gpu(folder: Path, gpu: str, card: int, **options) -> Outcome:
    gpus = [gpu if index == card else "gfx803" for index in range(2)]
    machine = {"MOCK_GPUS": " ".join(gpus), "MOCK_INTEGRATED_GPU": str(1 - card)}
    return play("rocm", folder, libraries=[mock_hip_runtime(folder)], **machine, **options)


@pytest.mark.parametrize(("card", "jax_uses"), [(0, (0, 1)), (1, (1, 0)), (1, (1,))])
def test_an_integrated_gpu_without_code_spares_the_card(card, jax_uses, tmp_path, gpu) -> None:
    calls = [SMALL._replace(device=device) for device in (card, 1 - card, card)]
    outcome = _beside_an_integrated_gpu(tmp_path, gpu, card, jax_uses=jax_uses, calls=calls)
    first, on_integrated, last = outcome.errors
    assert (outcome.problem, first, last, len(outcome.launches)) == ("", "", "", 2)
    assert "JRX_ROCM_ARCHITECTURES" in on_integrated
    assert [line for line in outcome.printed if "module" in line or "earlier error" in line] == [
        f"loaded a module on GPU {card}"
    ]


def test_an_integrated_gpu_needs_code_if_programs_run_on_it(tmp_path: Path, gpu: str) -> None:
    outcome = _beside_an_integrated_gpu(tmp_path, gpu, card=1, jax_uses=(0, 1))
    assert "no code for the AMD GPU gfx803" in outcome.problem
    assert outcome.problem.endswith("export HIP_VISIBLE_DEVICES=1")


def test_picks_the_plugins_runtime_out_of_two(tmp_path: Path, gpu: str) -> None:
    plugin = mock_plugin(mock_hip_runtime(tmp_path))
    other = setting("JRX_TEST_HIP5_RUNTIME")
    outcome = play("rocm", tmp_path, libraries=[other, plugin], calls=[SMALL], MOCK_GPUS=gpu)
    assert (outcome.problem, outcome.errors, len(outcome.runtimes)) == ("", [""], 2)
    assert len(outcome.launches) == 1


def test_does_not_guess_between_two_runtimes(tmp_path: Path) -> None:
    plugin = mock_plugin(mock_hip_runtime(tmp_path))
    other = setting("JRX_TEST_HIP5_RUNTIME")
    outcome = play("rocm", tmp_path, libraries=[plugin], global_libraries=[other])
    assert "cannot tell which HIP runtime" in outcome.problem


def test_reports_a_runtime_that_lacks_an_entry_point(tmp_path: Path, gpu: str) -> None:
    runtime = mock_hip_runtime(tmp_path)
    runtime.write_bytes(runtime.read_bytes().replace(b"hipModuleLoadData", b"hipModuleLoadNone"))
    outcome = play("rocm", tmp_path, libraries=[runtime], MOCK_GPUS=gpu)
    assert "has no hipModuleLoadData" in outcome.problem


@pytest.mark.parametrize(
    ("device", "targets", "expected"),
    [
        ("gfx90a:sramecc+:xnack-", ["gfx908", "gfx90a"], True),
        ("gfx90a:sramecc+:xnack-", ["gfx90a:xnack-"], True),
        ("gfx90a:sramecc+:xnack-", ["gfx90a:xnack+"], False),
        ("gfx90a", ["gfx9-generic"], False),
        ("gfx950", ["gfx9-4-generic"], True),
        ("gfx1031", ["gfx1030"], False),
        ("gfx1031", ["gfx10-3-generic"], True),
        ("gfx1101", ["gfx1100"], False),
        ("gfx1151", ["gfx11-generic"], True),
        ("gfx1200", ["gfx11-generic", "gfx12-generic"], True),
        ("gfx1250", ["gfx12-generic"], False),
    ],
)
def test_has_code_for(device: str, targets: list[str], expected: bool) -> None:
    assert has_code_for(device, targets) == expected
