"""The benchmark runs, and would notice a wrong result. Nothing here depends on a time."""

import argparse
import dataclasses
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from fresh_python import python

from jax_rocm_ext._cli import bench, main
from jax_rocm_ext._cli.benchmark import (
    det_rows,
    det_targets,
    first_call_rows,
    report,
    sum_rows,
    sum_targets,
)
from jax_rocm_ext._cli.benchmark.measure import Result, WrongResultError, measure

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


@pytest.mark.newest_only
def test_command_prints_rows_and_targets():
    filters = ["--kind", "slogdet", "--dtype", "float32", "--n", "32"]
    process = python("-m", "jax_rocm_ext", "bench", "--quick", "--no-torch", *filters)
    assert process.returncode == 0, process.stdout + process.stderr
    rows = [line.split()[:4] for line in process.stdout.splitlines() if line.startswith("slogdet")]
    assert rows == [["slogdet", "float32", "32", "2048"], ["slogdet", "float32", "32", "1"]]
    assert "n = 3 to 32, float32, x stock" in process.stdout


def test_a_first_call_is_traced_anew_each_time():
    traces = []
    problem = first_call_rows.problem(first_call_rows.Row("a small sum"))
    counted = dataclasses.replace(problem, ours=lambda a: traces.append(a) or problem.ours(a))
    result = measure(
        dataclasses.replace(counted, stock=None), machine=None, torch=None, budget=1e-9
    )
    assert len(traces) >= 2
    assert result.over_floor is None


@pytest.mark.parametrize("operation", [*bench._OPERATIONS, "harm"])
def test_every_operation_has_quick_rows(operation):
    parser = argparse.ArgumentParser()
    bench.add_arguments(parser)
    options = parser.parse_args(["--quick", "--op", operation])
    assert list(bench._wanted_rows(options, on_gpu=False)) == [operation]


def test_filters_that_match_nothing_are_an_error(capsys):
    assert main(["bench", "--n", "1000"]) == 2
    assert "no row" in capsys.readouterr().err


@pytest.mark.parametrize("kind", det_rows.KINDS)
@pytest.mark.newest_only
def test_check_accepts_our_results_and_no_others(kind):
    problem = det_rows.problem(det_rows.Row(kind, "float64", n=4, batch=9))
    (a,) = problem.operands
    problem.check(problem.ours(a))
    for wrong in (1.001 * np.asarray(a), np.full(a.shape, np.nan)):
        with pytest.raises(WrongResultError):
            problem.check(problem.ours(wrong))


def test_gpu_batches_exceed_a_gibibyte():
    for row in det_rows.rows(on_gpu=True):
        assert row.batch == 1 or row.batch * row.n**2 * np.dtype(row.dtype).itemsize > 2**30


@pytest.mark.parametrize(("stock", "verdict"), [((8, 200), "met"), ((2, 500), "MISSED")])
def test_target_is_judged_by_the_geometric_mean(capsys, stock, verdict):
    results = {
        det_rows.Row("slogdet", "float32", n, 64): Result(1, seconds, None, 1, 1)
        for n, seconds in zip((3, 4), stock, strict=True)
    }
    report.print_targets(det_targets.CPU[:1], results)
    assert verdict in capsys.readouterr().out


@pytest.mark.parametrize("dtype", sum_rows.DTYPES)
@pytest.mark.parametrize(("kind", "axes"), [("sum", (0, 2)), ("sum-squares", (0, 1, 2))])
def test_check_accepts_our_sums_and_no_others(kind, axes, dtype):
    problem = sum_rows.problem(sum_rows.Row(kind, dtype, (5, 6, 7), axes))
    result = np.asarray(problem.ours(*problem.operands))
    problem.check(result)
    for wrong in (1.03 * result, np.full_like(result, np.nan), result[None]):
        with pytest.raises(WrongResultError):
            problem.check(wrong.astype(result.dtype))


@pytest.mark.parametrize(
    ("on_gpu", "count", "least", "most"), [(False, 100, 2**24, 2**27), (True, 30, 2**30, 2**31)]
)
def test_sweep_is_seeded_and_within_its_sizes(on_gpu, count, least, most):
    rows = list(sum_rows.rows(on_gpu, sweep=True))
    assert rows == list(sum_rows.rows(on_gpu, sweep=True))
    sweep = {row for row in rows if row.in_sweep}
    assert len(sweep) == count * len(sum_rows.DTYPES) * len(sum_rows.KINDS)
    for row in rows if on_gpu else sweep:
        assert least <= np.prod(row.shape) * jnp.dtype(row.dtype).itemsize <= most


@pytest.mark.parametrize(("slowest", "verdict"), [(1.9, "met"), (2.1, "MISSED")])
def test_upper_limit_is_judged_by_the_slowest_row(capsys, slowest, verdict):
    results = {
        sum_rows.Row("sum", "float32", (4, 4, 4), (axis,)): Result(seconds, None, None, 1, 0)
        for axis, seconds in enumerate((1, slowest))
    }
    report.print_targets(sum_targets.CPU[1:2], results)
    assert verdict in capsys.readouterr().out


def test_plot_without_matplotlib_fails_before_any_timing(capsys, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    assert main(["bench", "--plot", str(tmp_path / "sweep.svg")]) == 2
    assert "needs matplotlib" in capsys.readouterr().err
