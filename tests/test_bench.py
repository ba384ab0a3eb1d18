"""The benchmark runs, and would notice a wrong result. Nothing here depends on a time."""

import argparse
import dataclasses
import sys

import jax.numpy as jnp
import numpy as np
import pytest

from jax_rocm_ext._cli import bench, main
from jax_rocm_ext._cli.benchmark import first_call_rows
from jax_rocm_ext._cli.benchmark.measure import measure
from jax_rocm_ext._core.harness.rows import WrongResultError
from jax_rocm_ext._ops.det.benchmark import rows as det_rows
from jax_rocm_ext._ops.sum.benchmark import rows as sum_rows

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


def test_a_first_call_is_traced_anew_each_time():
    traces = []
    (row,) = (row for row in first_call_rows.rows() if "a small sum" in str(row))
    problem = first_call_rows.problem(row)
    counted = dataclasses.replace(problem, ours=lambda a: traces.append(a) or problem.ours(a))
    result = measure(
        dataclasses.replace(counted, stock=None), machine=None, torch=None, budget=1e-9
    )
    assert len(traces) >= 2
    assert result.over_floor is None


@pytest.mark.parametrize("operation", [*bench.TABLES, "harm"])
@pytest.mark.parametrize("on_gpu", [False, True])
def test_every_operation_has_quick_rows(operation, on_gpu):
    parser = argparse.ArgumentParser()
    bench.add_arguments(parser)
    options = parser.parse_args(["--quick", "--op", operation])
    assert list(bench._wanted_rows(options, on_gpu)) == [operation]


def test_filters_that_match_nothing_are_an_error(capsys):
    assert main(["bench", "--n", "1000"]) == 2
    assert "no row" in capsys.readouterr().err


@pytest.mark.parametrize("kind", det_rows.KINDS)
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


def test_plot_without_matplotlib_fails_before_any_timing(capsys, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    assert main(["bench", "--plot", str(tmp_path / "sweep.svg")]) == 2
    assert "needs matplotlib" in capsys.readouterr().err
