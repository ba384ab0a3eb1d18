"""The benchmark runs, and would notice a wrong result. Nothing here depends on a time."""

import argparse
import dataclasses
import json
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_rocm_ext._cli import bench, main
from jax_rocm_ext._cli.benchmark import first_call_rows
from jax_rocm_ext._cli.benchmark.measure import measure
from jax_rocm_ext._cli.benchmark.report import number
from jax_rocm_ext._core.harness.rows import WrongResultError
from jax_rocm_ext._ops.det.benchmark import rows as det_rows
from jax_rocm_ext._ops.pfaffian.benchmark import rows as pfaffian_rows
from jax_rocm_ext._ops.solve.benchmark import rows as solve_rows
from jax_rocm_ext._ops.sum.benchmark import rows as sum_rows

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


def test_a_first_call_is_traced_anew_each_time():
    traces = []
    (row,) = (row for row in first_call_rows.rows() if "a small sum" in str(row))
    problem = first_call_rows.problem(row)
    counted = dataclasses.replace(problem, ours=lambda a: traces.append(a) or problem.ours(a))
    result = measure(
        dataclasses.replace(counted, stock=None),
        machine=None,
        torch=None,
        libraries={},
        budget=1e-9,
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


def test_full_gpu_batches_exceed_a_gibibyte():
    for row in det_rows.rows(on_gpu=True):
        assert row.is_full_batch == (row.batch * row.n**2 * np.dtype(row.dtype).itemsize > 2**30)


def test_gradient_of_a_large_det_stays_within_float32():
    problem = det_rows.problem(det_rows.Row("det-gradient", "float32", n=64, batch=3))
    problem.check(jax.jit(problem.stock)(*problem.operands))


# As in the real one, results are plain tuples and there is no `inv`.
FERMIX = """
import jax.numpy as jnp
__version__ = "0.2.0"
det = jnp.linalg.det
def slogdet(a, *, return_inv=False):
    if a.shape[-1] == 5:
        raise TypeError("not this size\\nand more")
    return (*jnp.linalg.slogdet(a), *([jnp.linalg.inv(a)] if return_inv else []))
"""


def _run_briefly(monkeypatch, wanted):
    """`bench --quick` then runs these rows, and does not measure the machine."""
    monkeypatch.setattr(bench, "_wanted_rows", lambda *_: wanted)
    monkeypatch.setattr(bench.Machine, "bandwidth", 1e9)
    monkeypatch.setattr(bench.Machine, "gemm_rate", lambda *_: 1e9)
    monkeypatch.setattr(bench, "_QUICK_BUDGET", 1e-9)


@pytest.fixture
def bench_with_fermix(monkeypatch, tmp_path, capsys):
    """Runs rows of n = 5 and 4. Gives the printed lines, those on stderr, and the saved run."""
    rows = [det_rows.Row("gradient", "float32", n, 2) for n in (5, 4)]
    _run_briefly(monkeypatch, {"det": rows})
    monkeypatch.setitem(sys.modules, "fermix", None)  # not installed, until there is a source
    monkeypatch.syspath_prepend(tmp_path)

    def run(source, *options):
        if source:
            (tmp_path / "fermix.py").write_text(source)
            del sys.modules["fermix"]
        saved = tmp_path / "run.json"
        arguments = ["--quick", "--no-torch", "--json", str(saved), *options]
        try:
            assert main(["bench", *arguments]) == 0
        finally:
            sys.modules["fermix"] = None
        out, err = capsys.readouterr()
        return out.splitlines(), err.splitlines(), json.loads(saved.read_text())

    return run


def test_fermix_is_timed_on_the_rows_that_it_serves(bench_with_fermix, tmp_path):
    out, err, saved = bench_with_fermix(FERMIX, "--plot", str(tmp_path / "speed.svg"))
    assert err == ["fermix failed on the next row: not this size"]
    assert saved["setting"]["fermix"] == "0.2.0"
    failed, served = (row["seconds"] for row in saved["rows"])
    assert "fermix" not in failed
    ratio = served["fermix"] / served["ours"]
    for title, figure in (("    fermix", 1e3 * served["fermix"]), ("  x fermix", ratio)):
        start = out[-3].index(title)
        assert [line[start : start + 10].strip() for line in out[-2:]] == ["-", number(figure)]
    assert "against fermix" in (tmp_path / "speed.svg").read_text()


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        pytest.param(None, [], None, id="absent"),
        pytest.param("1 / 0", ["--no-fermix"], None, id="unwanted"),
        ("import jax.gone", [], "No module named 'jax.gone'"),
        ("raise AttributeError", [], "AttributeError"),
    ],
)
def test_without_fermix_the_table_does_not_name_it(bench_with_fermix, source, options, reason):
    out, err, saved = bench_with_fermix(source, *options)
    assert err == ([f"fermix failed to import, and is left out: {reason}"] if reason else [])
    assert "fermix" not in f"{out} {saved}"


@pytest.mark.parametrize("kind", det_rows.KINDS)
def test_fermix_is_asked_for_the_results_that_stock_gives(kind):
    fermix = types.ModuleType("fermix")
    exec(FERMIX, vars(fermix))
    problem = det_rows.problem(det_rows.Row(kind, "float64", n=4, batch=9))
    problem.check(jax.jit(lambda a: problem.libraries["fermix"](fermix, a))(*problem.operands))


_SOLVE_ROWS = [
    *(
        solve_rows.Row(kind, "float64" if "logpdf" in kind else "complex128", 4, 9)
        for kind in solve_rows.KINDS
    ),
    solve_rows.Row("cho-solve", "float64", 4, 1),
    solve_rows.Row("triangular-solve", "float64", 4, 9, "n"),
    solve_rows.Row("solve-gradient", "float64", 4, 9, "shared"),
]


@pytest.mark.parametrize("row", _SOLVE_ROWS, ids=lambda row: "-".join(str(row).split()))
def test_check_accepts_our_solves_and_no_others(row):
    problem = solve_rows.problem(row)
    with problem.our_setting():
        results = jax.device_get(jax.tree.leaves(jax.jit(problem.ours)(*problem.operands)))
    assert len(results) == 1 + len(problem.operands) * row.kind.endswith("gradient")
    problem.check(results)
    for spoiled in results:
        for factor in (1 + 1e-9, np.nan):
            with pytest.raises(WrongResultError):
                problem.check([factor * x if x is spoiled else x for x in results])


@pytest.mark.parametrize("kind", ["slogpf", "uneven-gradient", "pf-gradient"])
def test_check_accepts_our_pfaffians_and_no_others(kind):
    problem = pfaffian_rows.problem(pfaffian_rows.Row(kind, "complex128", 6, 9))
    first, last = jax.jit(problem.ours)(*problem.operands)
    problem.check((first, last))
    with pytest.raises(WrongResultError):
        problem.check((first, last * (1 + 1e-9)))


def test_our_slogdet_is_timed_beside_a_solve(monkeypatch, tmp_path, capsys):
    rows = [solve_rows.Row("solve", "float32", 4, 9, sides) for sides in ("n", "one")]
    _run_briefly(monkeypatch, {"solve": rows})
    saved = tmp_path / "run.json"
    assert main(["bench", "--quick", "--no-torch", "--no-stock", "--json", str(saved)]) == 0
    without, beside = (row["seconds"] for row in json.loads(saved.read_text())["rows"])
    assert "slogdet" not in without
    heading, *lines = capsys.readouterr().out.splitlines()[-3:]
    start, ratio = heading.index(" x slogdet"), beside["slogdet"] / beside["ours"]
    assert [line[start : start + 10].strip() for line in lines] == ["-", number(ratio)]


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
