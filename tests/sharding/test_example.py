"""The Monte Carlo example, with its walkers on four devices."""

import runpy
import sys
from pathlib import Path

import jax
import pytest

from .programs import Program

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

EXAMPLE = Path(__file__).parents[2] / "examples" / "fermions_vmc.py"


def test_finds_the_ground_state_and_gathers_nothing(monkeypatch, capsys):
    programs, compile_ = [], jax.stages.Lowered.compile

    def recorded(lowered, *arguments, **options):
        programs.append(Program(compile_(lowered, *arguments, **options), ()))
        return programs[-1].compiled

    monkeypatch.setattr(jax.stages.Lowered, "compile", recorded)
    arguments = ["--sharded", "--shells", "2", "--walkers", "256", "--no-stock"]
    monkeypatch.setattr(sys, "argv", ["", *arguments])
    with jax.enable_x64(False), pytest.raises(SystemExit) as exit_info:
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert exit_info.value.code == 0, capsys.readouterr().out
    (program,) = programs
    assert set(program.kernels) == {256 // jax.device_count() * 3 * 3}
    assert set(program.collectives) <= {("all-reduce", ())}
