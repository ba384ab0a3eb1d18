"""The choice itself, by a clock that the test moves."""

import itertools
import math

import pytest

from jax_rocm_ext._core.autotune import contest, timing

pytestmark = pytest.mark.no_kernel

BUDGET = timing._BUDGET


@pytest.fixture(autouse=True)
def _real_budget(_autotuning, monkeypatch):
    monkeypatch.setattr(timing, "_BUDGET", BUDGET)


def timed(**milliseconds):
    """Each candidate's turns take its times in a cycle. Gives the winner, time and turns."""
    now, turns = [0.0], []

    def runner(name, times):
        def run(calls):
            now[0] += 1e-3 * calls * next(times)
            turns.append((name, calls))

        return run

    runs = {name: runner(name, itertools.cycle(times)) for name, times in milliseconds.items()}
    return timing.winner(timing.sample(runs, lambda: now[0])), now[0], turns


@pytest.mark.parametrize(
    ("times", "winner"),
    [
        ({"stock": [1], "kernel": [0.94]}, "kernel"),
        ({"stock": [1], "kernel": [0.96]}, "stock"),
        ({"stock": [1], "kernel": [3]}, "stock"),
        # The medians are 10% apart, but within the noise.
        ({"stock": [0.85, 1, 1.15], "kernel": [0.75, 0.9, 1.05]}, "stock"),
        # Another program disturbs some turns of each.
        ({"stock": [1, 1, 1, 9], "kernel": [9, 0.8, 0.8, 0.8]}, "kernel"),
        ({"stock": [9, 9, 1], "kernel": [2]}, "stock"),
        # The kernel must beat the best plain form too.
        ({"stock": [2], "phases": [1], "kernel": [0.98]}, "phases"),
        # One sample shows no noise.
        ({"stock": [200], "kernel": [180]}, "stock"),
        ({"stock": [200], "kernel": [150]}, "kernel"),
    ],
)
def test_a_challenger_wins_by_five_percent_beyond_the_noise(times, winner):
    assert timed(**times)[0] == winner


@pytest.mark.parametrize("milliseconds", [0, 0.001, 0.3, 7, 33, 49])
def test_the_budget_holds_and_all_take_turns(milliseconds):
    _, seconds, turns = timed(**dict.fromkeys("abcd", (milliseconds,)))
    assert seconds <= BUDGET
    assert "".join(name for name, _ in turns) == "abcd" * (len(turns) // 4)
    assert turns[-1][1] == {0: 128, 0.001: 128, 0.3: 7}.get(milliseconds, 1)


def test_a_slow_candidate_runs_once_and_leaves_the_others_their_turns():
    _, _, turns = timed(stock=[150], kernel=[1])
    assert [name for name, _ in turns] == ["stock", *["kernel"] * 15]


@pytest.mark.parametrize("shape", [(1,), (7,), (1000003,), (64, 87381, 3), (2048, 2050, 2047)])
@pytest.mark.parametrize("share", [1, 0.9, 0.01, 1e-12])
def test_a_part_is_about_its_share_and_keeps_its_alignment(shape, share):
    part = contest.shrink(shape, share)
    most = max(share * math.prod(shape), 1)
    assert most / 2.5 <= math.prod(part) <= most
    for new, old in zip(part, shape, strict=True):
        assert new < 32 or new % 16 == old % 16
