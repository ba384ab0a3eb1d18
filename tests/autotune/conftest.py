"""These tests time for real on the default device, but small calls, and only once each."""

import jax
import pytest

from jax_rocm_ext._core import autotune, tuning
from jax_rocm_ext._core.autotune import contest, timing


@pytest.fixture
def restart():
    """Forgets what only this process knows."""

    def forget():
        autotune._of_this_process.clear()
        autotune._warned.clear()
        tuning.warn_once.cache_clear()

    forget()
    yield forget
    forget()


@pytest.fixture(autouse=True)
def _autotuning(tmp_path, monkeypatch, restart):
    monkeypatch.setenv("JRX_AUTOTUNE", "1")
    monkeypatch.setenv("JRX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("JRX_TUNING_FILE", str(tmp_path / "tuning.json"))
    monkeypatch.setattr(contest, "MIN_WORK", 64)
    monkeypatch.setattr(timing, "_BUDGET", 0)
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # which other tests would pay for


@pytest.fixture
def race(monkeypatch):
    """A clock by which `race.winner` takes 1 ms a call, and every other candidate 2 ms."""

    class Race:
        winner, now = "kernel", 0.0

        def __init__(self):
            self.entrants = []  # of each trial

        def run(self, name, real, calls):
            real(1)
            self.now += calls * (1e-3 if name == self.winner else 2e-3)

        def sample(self, runs):
            self.entrants.append(list(runs))
            timed = {x: lambda calls, x=x: self.run(x, runs[x], calls) for x in runs}
            return sample(timed, clock=lambda: self.now)

    sample, race = timing.sample, Race()
    monkeypatch.setattr(timing, "sample", race.sample)
    return race
