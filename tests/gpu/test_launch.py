"""What the installed `_rocm` module asks of the runtime."""

from pathlib import Path

import pytest
from code_objects import is_cdna
from scenario import DTYPES, MOCK_STREAM, PFAFFIANS, SOLVES, Call, call_on_mock, served_gpu
from toolchain import built_module


def test_a_matrix_in_registers_takes_one_launch_and_its_cofactors_two(tmp_path: Path) -> None:
    launches = {"det": 1, "inverse": 1, "cofactors": 2}
    calls = [
        Call(dtype, 300, n, output)
        for dtype in DTYPES
        for n in (2, 4, 8, 16, 32, 96 if dtype == "complex128" else 128)
        for output in launches
    ]
    outcome = call_on_mock(calls, tmp_path)
    assert outcome.errors == [""] * len(calls)
    assert list(map(len, outcome.launches_by_call)) == [launches[call.output] for call in calls]


def test_a_solve_or_a_pfaffian_takes_one_launch_on_xlas_stream(tmp_path: Path) -> None:
    calls = [
        Call(dtype, 300, n, task, count=5) for dtype in DTYPES for n in (3, 64) for task in SOLVES
    ]
    calls += [Call(dtype, 300, n, task) for dtype in DTYPES for n in (4, 64) for task in PFAFFIANS]
    outcome = call_on_mock(calls, tmp_path)
    assert outcome.errors == [""] * len(calls)
    streams = [[launch["stream"] for launch in call] for call in outcome.launches_by_call]
    assert streams == [[MOCK_STREAM]] * len(calls)


def test_one_matrix_with_many_sides_fills_the_gpu(tmp_path: Path) -> None:
    """The mock has 64 compute units."""
    calls = [Call("float32", 1, n, "substitute", count=1 << 16) for n in (3, 8, 64)]
    outcome = call_on_mock(calls, tmp_path)
    assert [int(launch["blocks"]) >= 4 * 64 for launch in outcome.launches] == [True] * 3


@pytest.mark.parametrize(("mode", "factor"), [(None, 2), ("0", 1)])
def test_a_work_group_processor_counts_as_two_compute_units(
    mode: str | None, factor: int, tmp_path: Path
) -> None:
    """The mock reports 64 of either, and this call takes a number of blocks for each."""
    targets = [name for name in built_module("rocm").architectures if "generic" not in name]
    gpus = [next((t for t in targets if is_cdna(t) == wanted), None) for wanted in (True, False)]
    if None in gpus:
        pytest.skip("_rocm needs code for both CDNA and RDNA")
    calls = [Call("float32", 1, 64, "substitute", device, count=1 << 17) for device in (0, 1)]
    setting = {} if mode is None else {"GPU_ENABLE_WGP_MODE": mode}
    outcome = call_on_mock(calls, tmp_path, MOCK_GPUS=" ".join(map(str, gpus)), **setting)
    on_cdna, on_rdna = (int(launch["blocks"]) for launch in outcome.launches)
    assert on_rdna == factor * on_cdna


def test_every_launch_is_on_xlas_stream(tmp_path: Path) -> None:
    outcome = call_on_mock([Call("float32", 3, n, "cofactors") for n in (3, 30, 300)], tmp_path)
    assert outcome.errors == [""] * 3
    assert {launch["stream"] for launch in outcome.launches} == {MOCK_STREAM}


def test_each_device_has_limits_of_its_own(tmp_path: Path) -> None:
    calls = [Call("float32", 5, 128, device=device) for device in (0, 1, 0)]
    outcome = call_on_mock(calls, tmp_path, MOCK_GPUS=f"{served_gpu()} {served_gpu()}=3")
    grids = [[int(launch["blocks"]) for launch in call] for call in outcome.launches_by_call]
    assert grids == [[5], [3, 2], [5]]


def test_a_refused_launch_fails_its_own_call_and_no_other(tmp_path: Path) -> None:
    """jaxlib asks for the thread's last error after each kernel of its own."""
    calls = [Call("float32", 2, n) for n in (3, 300, 3)]
    outcome = call_on_mock(calls, tmp_path, MOCK_REFUSE="1")
    assert ["kernel launch failed: refused by the mock" in e for e in outcome.errors] == [True] * 3
    assert "met an earlier error" not in outcome.printed


def test_an_empty_batch_launches_nothing(tmp_path: Path) -> None:
    calls = [Call("float32", 0, 3), Call("float32", 0, 300)]
    calls += [Call("float32", 0, 10, task) for task in SOLVES + PFAFFIANS]
    calls += [Call("float32", 2, 9, task, count=0) for task in ("solve", "substitute")]
    outcome = call_on_mock(calls, tmp_path)
    assert (outcome.errors, outcome.launches) == ([""] * len(calls), [])
