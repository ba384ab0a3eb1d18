"""Times several contenders in turns, so that a drift in the machine's speed hits them alike."""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax

# Short calls are timed in bursts of this many seconds, which hides the wait for the device.
_BURST = 0.01
# Warming up adds little to a call this slow, so its first call serves as its only sample.
_SLOW_CALL = 0.5
# What too few samples are taken to vary by.
_UNKNOWN_NOISE = 0.1


@dataclasses.dataclass(frozen=True)
class Contender:
    """`start` may return before the work is done; `wait` takes what it returned."""

    start: Callable[[], Any]
    wait: Callable[[Any], Any] = jax.block_until_ready
    # Seconds to pause after a turn, for threads that keep spinning when their work is done.
    rest: float = 0.0
    # Runs before each call, untimed. Such calls are timed one by one.
    prepare: Callable[[], Any] | None = None


class Stopwatch:
    """Collects the samples of one contender. Making it runs the first call, to warm up."""

    def __init__(self, contender: Contender, burst: float = _BURST) -> None:
        self._contender = contender
        self._burst = burst
        self._calls = 1
        self.samples: list[float] = []
        self.spent = 0.0
        first = self._seconds_a_call()
        if first > _SLOW_CALL:
            self.samples, self.spent = [first], math.inf

    def take_turn(self) -> None:
        seconds = self._seconds_a_call()
        self.samples.append(seconds)
        self.spent += seconds * self._calls
        self._calls = 1 if self._contender.prepare else math.ceil(self._burst / seconds)

    @property
    def noise(self) -> float:
        """The spread between the quartiles, over the median."""
        if len(self.samples) < 3:
            return _UNKNOWN_NOISE
        low, middle, high = statistics.quantiles(self.samples, method="inclusive")
        return (high - low) / middle

    def _seconds_a_call(self) -> float:
        if self._contender.prepare:
            self._contender.prepare()
        began = time.perf_counter()
        for _ in range(self._calls - 1):
            self._contender.start()
        self._contender.wait(self._contender.start())
        elapsed = time.perf_counter() - began
        time.sleep(self._contender.rest)
        return elapsed / self._calls


def median_seconds(stopwatches: Mapping[str, Stopwatch], budget: float) -> dict[str, float]:
    """The median time of a call. Each contender takes turns until it has used `budget` seconds."""
    while waiting := [watch for watch in stopwatches.values() if watch.spent < budget]:
        for watch in waiting:
            watch.take_turn()
    return {name: statistics.median(watch.samples) for name, watch in stopwatches.items()}
