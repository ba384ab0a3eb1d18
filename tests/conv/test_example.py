"""The decoder's own checks pass on a short run, and notice wrong losses."""

import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

pytestmark = pytest.mark.no_kernel

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "decoder.py")


def test_learns_as_stock_jax_does(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", "--steps", "100", "--batch", "4"])
    with jax.enable_x64(False), pytest.raises(SystemExit) as exit_info:
        runpy.run_path(EXAMPLE, run_name="__main__")
    output = capsys.readouterr().out
    assert exit_info.value.code == 0, output
    assert "ok      the first 3 losses are stock JAX's" in output


def test_notices_a_loss_that_stalls_or_differs():
    checks = runpy.run_path(EXAMPLE)["checks"]
    falling, stalling = np.geomspace(3, 0.1, 100), np.geomspace(3, 1, 100)
    assert list(checks(stalling, stalling[:3]).values()) == [False, True]
    assert list(checks(falling, 1.001 * falling[:3]).values()) == [True, False]
