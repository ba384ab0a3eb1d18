"""`selftest` reaches every kernel, and notices each kind of fault."""

import math

import jax
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._cli import main, selftest
from jax_rocm_ext._core.harness.checks import Check

pytestmark = pytest.mark.unoptimised


def test_it_passes_and_runs_every_kernel(capsys):
    with routes.kernels_called() as calls:
        assert main(["selftest"]) == 0
    assert set(calls) == set(routes.backend().module.kernel_calls())
    output = capsys.readouterr().out
    assert jax.__version__ in output
    assert "checks passed" in output


def refuse(results):
    raise jax.errors.JaxRuntimeError("INTERNAL: kernel launch failed\nmore lines")


FAULTS = {
    "slightly-off": (lambda x: x * (1 + 2**-8), "times the tolerance"),
    "nan": (lambda x: x.at[(-1,) * x.ndim].set(math.nan), "nan times the tolerance"),
    "refused": (refuse, "kernel launch failed"),
}


@pytest.mark.no_kernel
@pytest.mark.parametrize(("spoil", "message"), FAULTS.values(), ids=list(FAULTS))
@pytest.mark.parametrize(
    ("function", "title"),
    [
        ("slogdet_and_inv", "slogdet"),
        ("inv", "residuals"),
        ("slogpf_and_inv", "slogpf"),
        ("lu_solve", "LU factors"),
        ("solve", "solves and Cholesky"),
        ("cho_solve", "solves and Cholesky"),
        ("sum", "sum of"),
        ("conv_transpose", "convolutions"),
    ],
)
def test_a_wrong_kernel_fails_it(function, title, spoil, message, capsys, monkeypatch):
    check = next(check for check in selftest.every_check() if title in check.title)
    right = getattr(jrx, function)
    monkeypatch.setattr(jrx, function, lambda *a, **k: jax.tree.map(spoil, right(*a, **k)))
    monkeypatch.setattr(selftest, "every_check", lambda: [check])
    assert main(["selftest"]) == 1
    (line,) = (line for line in capsys.readouterr().out.splitlines() if check.title in line)
    assert line.startswith("FAILED")
    assert message in line


@pytest.mark.no_kernel
def test_a_check_that_runs_no_kernel_fails_it(capsys, monkeypatch):
    monkeypatch.setattr(selftest, "every_check", lambda: [Check("idle", lambda: 0.0)])
    assert main(["selftest"]) == 1
    assert "no kernel ran" in capsys.readouterr().out
