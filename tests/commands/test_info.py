"""`info`, and what all commands have in common."""

import pytest
import routes
from fresh_python import python

import jax_rocm_ext as jrx
from jax_rocm_ext._cli import main
from jax_rocm_ext._core import backends

pytestmark = pytest.mark.no_kernel


def refuse(*_, **__):
    raise RuntimeError("refused")


def sections(output):
    found = {}
    for line in output.splitlines():
        if line.startswith("  "):
            found[next(reversed(found))][line[:22].strip()] = line[22:]
        else:
            found[line] = {}
    return found


def test_every_back_end_is_active_or_has_a_remedy(capsys):
    assert main(["info"]) == 0
    shown = sections(capsys.readouterr().out)
    assert {"jax_rocm_ext", "jax", "jaxlib", "Python"} <= set(shown["Versions"])
    assert (
        shown["Back end cpu"]["Instruction set"].split()[0]
        == backends.load("cpu").module.instruction_set()
    )
    assert "HIP runtime" in shown["Back end rocm"]
    for platform in ("rocm", "cuda"):
        facts = shown[f"Back end {platform}"]
        assert facts["Built for"]
        if platform == routes.platform():
            assert facts["Status"] == "active"
        else:
            assert facts["Status"].startswith("not active")
            assert platform in facts["To use it"]
            assert "jax_rocm_ext[" not in facts["To use it"], "that name is on no index"
    verdict, command = list(shown)[-2:]
    assert verdict.startswith("Verdict: The kernels work on ")
    assert command == "Next: python -m jax_rocm_ext selftest"


def test_the_verdict_rests_on_a_call(capsys, monkeypatch):
    monkeypatch.setattr(jrx, "slogdet_and_inv", refuse)
    assert main(["info"]) == 1
    assert capsys.readouterr().out.startswith("PROBLEM: A trial call of a kernel failed: refused")


@pytest.mark.parametrize("command", ["info", "selftest", "tune"])
def test_a_device_without_kernels_is_a_failure_with_its_reason(command, capsys):
    with backends.imagined(routes.platform(), backends.Backend(problem="the module is broken")):
        assert main([command]) == 1
    assert "the module is broken" in capsys.readouterr().out


@pytest.mark.parametrize(("command", "status"), [("info", 1), ("selftest", 2)])
def test_a_platform_that_cannot_start_gets_no_traceback(command, status):
    process = python("-m", "jax_rocm_ext", command, JAX_PLATFORMS="nonesuch")
    assert process.returncode == status
    assert "JAX cannot start" in process.stdout + process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.parametrize("command", ["info", "selftest", "bench", "tune"])
def test_help_names_the_exit_statuses(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "exit status" in capsys.readouterr().out
