"""The examples' own checks pass on small systems, and fail with wrong results."""

import runpy
import sys
from pathlib import Path

import jax
import pytest
import routes

import jax_rocm_ext as jrx

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

EXAMPLES = Path(__file__).parents[1] / "examples"
FERMIONS = "fermions_vmc.py", "--shells", "2", "--walkers", "256"
KALMAN = "kalman.py", "--targets", "64", "--steps", "20"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *options):
        monkeypatch.setattr(sys, "argv", ["", *options, "--no-stock"])
        with jax.enable_x64(False), pytest.raises(SystemExit) as exit_info:
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return exit_info.value.code, capsys.readouterr().out

    return run


def test_finds_the_ground_state(run_example):
    status, output = run_example(*FERMIONS)
    assert status == 0, output
    assert "ok      the last energy is the ground state's, 5" in output


@pytest.mark.full
def test_a_pairing_state_has_its_energy(run_example):
    with routes.kernels_called() as calls:
        status, output = run_example("fermions_vmc.py", "--pairing", "--walkers", "256")
    assert status == 0, output
    assert "ok      the last energy is the ground state's, 22" in output
    assert any(name.startswith("pf") for name in calls)


def test_notices_a_wrong_determinant(run_example, monkeypatch):
    def slightly_wrong(a, slogdet=jrx.slogdet):
        result = slogdet(a)
        return result._replace(logabsdet=1.01 * result.logabsdet)

    monkeypatch.setattr(jrx, "slogdet", slightly_wrong)
    status, output = run_example(*FERMIONS)
    assert status == 1
    assert "FAILED" in output


def test_kalman_filters_have_the_exact_likelihood(run_example):
    with routes.kernels_called() as calls:
        status, output = run_example(*KALMAN)
    assert status == 0, output
    assert "ok      the likelihoods are the joint distribution's" in output
    assert any(name.startswith("solve") for name in calls)


def test_kalman_filters_notice_a_wrong_solve(run_example, monkeypatch):
    right = jrx.solve_triangular
    monkeypatch.setattr(jrx, "solve_triangular", lambda *a, **k: 1.001 * right(*a, **k))
    status, output = run_example(*KALMAN)
    assert status == 1
    assert "FAILED  the likelihoods" in output
    assert "FAILED  so are their gradients" in output
