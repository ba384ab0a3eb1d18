"""The files of `bench`: saved results, their comparison, and the plot."""

import json
import os
from pathlib import Path

import pytest

from jax_rocm_ext._cli import bench, main
from jax_rocm_ext._cli.benchmark import comparison, records, report, timing
from jax_rocm_ext._core import stored
from jax_rocm_ext._core.harness.rows import Result

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

VERSION_1 = Path(__file__).with_name("benchmark-v1.json")
FILTERS = ["--no-torch", "--kind", "slogdet", "--dtype", "float32", "--n", "32"]


@pytest.fixture
def seconds(monkeypatch):
    """Every row takes `seconds[0]`, and nothing is timed."""
    taken = [1e-3]
    monkeypatch.setattr(
        bench, "measure", lambda *_: Result(taken[0], 0.02, None, 1e-4, 0, noise=0.01)
    )
    monkeypatch.setattr(report, "print_heading", lambda *_: None)
    return taken


def test_a_saved_run_is_compared_with_a_later_one(seconds, tmp_path, capsys):
    saved, table = str(tmp_path / "run.json"), tmp_path / "change.md"
    assert main(["bench", *FILTERS, "--json", saved]) == 0
    seconds[0] *= 2
    assert (
        main(["bench", *FILTERS, "--compare", saved, "--json", saved, "--markdown", str(table)])
        == 0
    )
    printed = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "slogdet float32 32 2048 2 1 2.00 SLOWER" in printed
    assert "| `slogdet float32 32 2048` | 2 | 1 | 2.00 | **SLOWER** |" in table.read_text()
    assert records.read(Path(saved)).records[0].seconds == {
        "ours": 2e-3,
        "floor": 1e-4,
        "stock": 0.02,
    }
    assert sorted(os.listdir(tmp_path)) == ["change.md", "run.json"]


def test_plot_names_each_row(seconds, tmp_path):
    assert main(["bench", *FILTERS, "--plot", str(tmp_path / "speed.svg")]) == 0
    assert "slogdet float32 32 2048" in (tmp_path / "speed.svg").read_text()


def run_of(ours, noise, row="a", **setting):
    return records.Run(setting, [records.Record("det", row, {"ours": ours}, noise)])


@pytest.mark.parametrize(
    ("ours", "noise", "mark"),
    [
        (1.04, 0, "1.04"),
        (1.06, 0, "SLOWER"),
        (0.9, 0, "faster"),
        (1.3, 0.2, "1.30"),
        (1.5, 0.2, "SLOWER"),
    ],
)
def test_only_changes_beyond_the_noise_are_marked(ours, noise, mark):
    assert comparison.as_text(run_of(ours, noise), run_of(1, noise)).splitlines()[1].endswith(mark)


def test_comparison_points_out_new_rows_and_other_settings():
    text = comparison.as_text(run_of(1, 0, "b", jax="2"), run_of(1, 0, "a", jax="1"))
    assert text.splitlines()[1].endswith("new")
    assert "differ in jax: 2 now, and 1 before" in text


@pytest.mark.parametrize(
    ("old", "new", "printed"),
    [
        pytest.param("0.00125", str(10**308), "faster", id="largest-time"),
        ("0.00125", "5e-324", "SLOWER"),
        pytest.param("0.03", str(10**308), "0.80", id="largest-noise"),
        ('"0.10.2"', '"\\ud800"', "and \\ud800 before"),
    ],
)
def test_whatever_is_read_can_be_compared(old, new, printed, seconds, tmp_path, capsys):
    saved, table = tmp_path / "run.json", tmp_path / "change.md"
    saved.write_text(VERSION_1.read_text().replace(old, new, 1))
    assert main(["bench", *FILTERS, "--compare", str(saved), "--markdown", str(table)]) == 0
    assert printed in capsys.readouterr().out
    assert printed in table.read_text()


def test_comparison_points_out_a_row_that_was_saved_twice():
    twice = records.Run({}, run_of(4, 0).records + run_of(2, 0).records)
    text = comparison.as_text(run_of(1, 0), twice)
    assert "0.50" in text
    assert "has a 2 times" in text


def test_noise_is_the_spread_between_the_quartiles():
    watch = timing.Stopwatch(timing.Contender(lambda: None))
    watch.samples = [9, 10, 11, 1000, 1]
    assert watch.noise == 0.2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_reads_whole_however_an_editor_saved_it(encoding, tmp_path):
    edited, copy = tmp_path / "edited.json", tmp_path / "copy.json"
    edited.write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    records.write(copy, records.read(edited))
    assert json.loads(copy.read_text()) == json.loads(VERSION_1.read_text())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{", "", "not a valid"),
        ("jax_rocm_ext benchmark", "jax_rocm_ext tuning", '"format"'),
        ('"version": 1', '"version": 2', "upgrade"),
        ('"version": 1', '"version": "1"', '"version"'),
        ('"rows"', '"other"', '"rows"'),
        ("0.00125", "0", "row 1"),
        ("0.00125", "NaN", "row 1"),
        ("0.00125", '"fast"', "row 1"),
        pytest.param("0.00125", str(10**400), 'to 1e308 for "ours"', id="huge-time"),
        pytest.param("0.03", str(10**400), 'to 1e308 for "noise"', id="huge-noise"),
        pytest.param("0.00125", "9" * 5000, "not a valid", id="more-digits-than-python-reads"),
    ],
)
def test_a_damaged_file_is_an_error_that_names_it(old, new, message, tmp_path, capsys):
    damaged = tmp_path / "damaged.json"
    damaged.write_text(VERSION_1.read_text().replace(old, new, 1))
    assert main(["bench", "--compare", str(damaged)]) == 2
    output = capsys.readouterr()
    assert str(damaged) in output.err
    assert message in output.err
    assert not output.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--compare", "absent.json"], "cannot read absent.json"),
        (["--json", "absent/run.json"], "cannot write absent/run.json"),
        (["--json", "."], "cannot write ."),
        (["--markdown", "change.md"], "needs --compare"),
        (["--plot", "speed.txt"], "name of a picture"),
        (["--plot", "speed.svg", "--no-stock"], "leave out --no-stock"),
    ],
)
def test_a_bad_file_argument_fails_before_any_timing(
    arguments, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(report, "print_heading")
    assert main(["bench", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_write_keeps_permissions_and_links_and_replaces_no_special_file(tmp_path):
    file, link, pipe = (tmp_path / name for name in ("run.json", "link", "pipe"))
    file.touch(0o600)
    link.symlink_to(file)
    os.mkfifo(pipe)
    stored.write_atomically(link, "new")
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o600,
        True,
    )
    with pytest.raises(stored.FileError, match="not a regular file"):
        stored.write_atomically(pipe, "new")
    assert pipe.is_fifo()


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    file = tmp_path / "run.json"
    file.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(stored.FileError, match="No space"):
        stored.write_atomically(file, "new")
    assert (os.listdir(tmp_path), file.read_text()) == (["run.json"], "old")
