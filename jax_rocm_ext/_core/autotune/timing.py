"""Times candidates in turns, so that a drift in the machine's speed hits them alike."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

# Makes so many calls, and waits for the last.
Run = Callable[[int], object]
Samples = Mapping[str, Sequence[float]]  # seconds a call, by candidate

_BUDGET = 0.2  # seconds, for all candidates together
_MAX_TURNS = 15
# Short calls are timed in bursts of this many seconds, which hides the wait for the device.
_BURST, _MAX_CALLS = 0.002, 128
# A challenger must be so many times as fast, and more where too few samples show the noise.
MARGIN, _MARGIN_IF_FEW, _FEW = 1.05, 1.25, 3


def sample(runs: Mapping[str, Run], clock: Callable[[], float] = time.perf_counter) -> Samples:
    """Each candidate has been warmed up. It gets one turn, and more while its budget lasts."""
    samples: dict[str, list[float]] = {name: [] for name in runs}
    left = dict.fromkeys(runs, _BUDGET / len(runs))
    calls = dict.fromkeys(runs, 1)
    waiting = list(runs)
    for _ in range(_MAX_TURNS):
        for name in waiting:
            began = clock()
            runs[name](calls[name])
            seconds = max(clock() - began, 1e-9) / calls[name]
            samples[name].append(seconds)
            left[name] -= seconds * calls[name]
            calls[name] = min(math.ceil(_BURST / seconds), _MAX_CALLS)
        waiting = [name for name in waiting if left[name] > min(samples[name]) * calls[name]]
    return samples


def winner(samples: Samples) -> str:
    """Noise only ever adds time, so a challenger's median must beat the holder's best sample."""
    holder, *challengers = samples
    for name in challengers:
        margin = _MARGIN_IF_FEW if len(samples[holder]) < _FEW else MARGIN
        if margin * np.median(samples[name]) < min(samples[holder]):
            holder = name
    return holder
