"""The search for harm. Values are compared here, and nothing depends on a time."""

import dataclasses
import json

import jax.numpy as jnp
import numpy as np
import pytest

from jax_rocm_ext._cli import main
from jax_rocm_ext._cli.benchmark.harm import generator, search, trial
from jax_rocm_ext._core.harness.programs import Operand, Program
from jax_rocm_ext._core.harness.rows import Result

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


@pytest.mark.parametrize("number", range(1, 37))
def test_generated_program_has_stocks_values(number):
    program = generator.program(1, number)
    outcome = trial.run(program, is_timed=False)
    assert not outcome.wrong, program
    assert not outcome.skipped, program


def test_a_program_depends_on_its_seed_and_number_alone():
    def described(words, seed):
        return list(map(str, search.programs(words, seed, quick=False)))

    assert described(["7", "9-10"], 0) == [described(["1-10"], 0)[i] for i in (6, 8, 9)]
    assert described(["1-10"], 0) != described(["1-10"], 1)


def test_the_full_run_has_every_kind_in_every_context():
    programs = [each for each in search.programs(None, 0, quick=False) if each.name.isdigit()]
    assert len(programs) == 2000
    for words in ("loop", "vmap", "gradient", "second derivative", "a @ b", "moveaxis"):
        assert {each.kind for each in programs if words in str(each)} == set(generator.KINDS)


def _differing(ours, stock=lambda x: x):
    def function(direct, x):
        return ours(x) if direct else stock(x)

    return Program("sum", "a specimen", function, (Operand((9,)),), is_direct=True, name="1")


@pytest.mark.parametrize(
    ("ours", "words"),
    [
        (lambda x: x * 1.001, "is off by 1.0e-03"),
        (lambda x: x * np.nan, "is off by nan"),
        (lambda x: x.astype("bfloat16"), "gives ['bfloat16[9]']"),
        (lambda x: x @ x[1:], "raises TypeError"),
    ],
)
def test_a_wrong_result_is_noticed(ours, words):
    assert trial.run(_differing(ours), is_timed=False).wrong.startswith(words)


def test_stocks_own_rounding_is_not_held_against_us():
    def cancelling(x):
        return jnp.log(jnp.exp(x * 1e-6)) * 1e6

    assert trial.run(_differing(lambda x: x, cancelling), is_timed=False).is_compared


def test_the_same_program_is_not_run():
    assert trial.run(_differing(lambda x: x)) == trial.Outcome()


def test_summary_counts_skips_and_lists_the_harmed(monkeypatch, capsys, tmp_path):
    specimens = [_differing(jnp.sin, lambda x: x / 0), _differing(jnp.abs), _differing(jnp.sin)]
    programs = [dataclasses.replace(each, name=str(i)) for i, each in enumerate(specimens)]
    monkeypatch.setattr(generator, "program", lambda seed, number: programs[number])
    monkeypatch.setattr(search, "widen_thread_pool", lambda: None)
    monkeypatch.setattr(trial, "_time", lambda *_: Result(2e-3, 1e-3, None, 0, 0))
    saved = tmp_path / "run.json"
    assert main(["bench", "--op", "harm", "--program", "0-2", "--json", str(saved)]) == 1
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "all 3 0 1 1 1 2 0.63 0.5" in lines
    assert "Values of 1 not compared, as stock's result is not finite: 0" in lines
    assert lines[-2] == "2 1 0.5 1: float32 a specimen, called directly"
    assert lines[-1].startswith("WRONG 2:")
    assert [row["operation"] for row in json.loads(saved.read_text())["rows"]] == 2 * ["harm"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--op", "harm", "--program", "stencil"], "stencil-32"),
        (["--op", "harm", "--no-stock"], "leave out --no-stock"),
        (["--seed", "1"], "need --op harm"),
    ],
)
def test_errors_say_what_to_do(arguments, words, monkeypatch, capsys):
    monkeypatch.setattr(search, "widen_thread_pool", lambda: None)
    assert main(["bench", *arguments]) == 2
    assert words in capsys.readouterr().err
