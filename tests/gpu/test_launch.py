"""What the installed `_rocm` module asks of the runtime."""

from pathlib import Path

import numpy as np
import pytest
from scenario import MOCK_STREAM, Call, Outcome, mock_hip_runtime, play
from toolchain import built_module

DTYPES = ("float32", "float64", "complex64", "complex128")
MI300_LDS_BYTES = 64 * 1024
MI355_LDS_BYTES = 160 * 1024


def largest_order(dtype: str, lds_bytes: int) -> int:
    return built_module("rocm").max_det_order(np.dtype(dtype).itemsize, lds_bytes)


def call_on(
    devices_lds_bytes: list[int], calls: list[Call], folder: Path, **environment: str
) -> Outcome:
    target = next(name for name in built_module("rocm").architectures if "generic" not in name)
    environment["MOCK_GPUS"] = " ".join(f"{target}={size}" for size in devices_lds_bytes)
    return play("rocm", folder, libraries=[mock_hip_runtime(folder)], calls=calls, **environment)


@pytest.mark.parametrize("lds_bytes", [MI300_LDS_BYTES, MI355_LDS_BYTES])
def test_a_call_is_one_launch_within_the_limits(lds_bytes: int, tmp_path: Path) -> None:
    calls = [
        Call(dtype, 300, n, output)
        for dtype in DTYPES
        for n in (2, 4, 8, 16, 32, largest_order(dtype, lds_bytes))
        for output in ("det", "inverse")
    ]
    outcome = call_on([lds_bytes], calls, tmp_path)
    assert outcome.errors == [""] * len(calls)
    assert len(outcome.launches) == len(calls)
    for launch in outcome.launches:
        assert launch["stream"] == MOCK_STREAM
        assert int(launch["lds_bytes"]) <= lds_bytes, launch
        assert int(launch["threads"]) <= 1024, launch


def test_each_device_has_limits_of_its_own(tmp_path: Path) -> None:
    n = largest_order("float32", MI355_LDS_BYTES)
    calls = [Call("float32", 2, n, device=device) for device in (0, 1, 0)]
    outcome = call_on([MI355_LDS_BYTES, MI300_LDS_BYTES], calls, tmp_path)
    assert outcome.lds_bytes == MI300_LDS_BYTES
    assert [bool(error) for error in outcome.errors] == [False, True, False]
    assert len(outcome.launches) == 2


def test_a_refused_launch_fails_its_own_call_and_no_other(tmp_path: Path) -> None:
    """jaxlib asks for the thread's last error after each kernel of its own."""
    calls = [Call("float32", 2, 3)] * 3
    outcome = call_on([MI300_LDS_BYTES], calls, tmp_path, MOCK_REFUSE="1")
    assert ["kernel launch failed: refused by the mock" in e for e in outcome.errors] == [True] * 3
    assert "met an earlier error" not in outcome.printed


def test_an_empty_batch_launches_nothing(tmp_path: Path) -> None:
    outcome = call_on([MI300_LDS_BYTES], [Call("float32", 0, 3)], tmp_path)
    assert (outcome.errors, outcome.launches) == ([""], [])
