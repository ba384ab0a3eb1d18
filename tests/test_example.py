"""The example's own checks pass on a small system, and fail with a wrong determinant."""

import runpy
import sys
from pathlib import Path

import jax
import pytest

import jax_rocm_ext as jrx

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

EXAMPLE = Path(__file__).parents[1] / "examples" / "fermions_vmc.py"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run():
        monkeypatch.setattr(sys, "argv", ["", "--shells", "2", "--walkers", "256", "--no-stock"])
        with jax.enable_x64(False), pytest.raises(SystemExit) as exit_info:
            runpy.run_path(str(EXAMPLE), run_name="__main__")
        return exit_info.value.code, capsys.readouterr().out

    return run


def test_finds_the_ground_state(run_example):
    status, output = run_example()
    assert status == 0, output
    assert "ok      the last energy is the ground state's, 5" in output


def test_notices_a_wrong_determinant(run_example, monkeypatch):
    def slightly_wrong(a, slogdet=jrx.slogdet):
        result = slogdet(a)
        return result._replace(logabsdet=1.01 * result.logabsdet)

    monkeypatch.setattr(jrx, "slogdet", slightly_wrong)
    status, output = run_example()
    assert status == 1
    assert "FAILED" in output
