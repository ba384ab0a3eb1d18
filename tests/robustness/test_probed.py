"""A failed allocation is an error, and every thread keeps its floating-point mode."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import jax
import pytest

COMPILER = shutil.which(os.getenv("CXX", "c++"))

pytestmark = [
    pytest.mark.no_kernel,
    pytest.mark.skipif(
        COMPILER is None or platform.machine() != "x86_64",
        reason="the probe needs a C++ compiler for x86-64",
    ),
]


@pytest.mark.full
def test_failed_allocations_and_modes(tmp_path, report_of, thorough):
    """One test, so that parallel workers do not each start the same process."""
    source, probe = Path(__file__).with_name("probe.cc"), tmp_path / "probe.so"
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run([COMPILER, *flags, "-o", probe, source], check=True)
    lengths = (2**62, 1, 2) if thorough else (2**62,)
    report = report_of("probed", *lengths, LD_PRELOAD=str(probe))

    assert len(report["failures"]) == len(lengths)
    for failures in report["failures"]:
        for name, outcomes in failures.items():
            assert set(outcomes) == {"right", "out of memory"}, name
    assert report["address_space"] == "out of memory"
    assert report["recovered"]

    for name, modes in report["modes"].items():
        assert modes["tasks"] > 0, f"{name} is too small for a helper thread"
        assert set(modes["outcomes"]) == {"right"}, name
    assert report["changed_modes"] == 0
