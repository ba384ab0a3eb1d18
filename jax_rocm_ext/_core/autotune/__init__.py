"""Where speed alone decides, the first compile of a call times its candidates and keeps the winner.

An operation describes the call as a `Contest`. `policy` says whether it may be timed now, `trial`
runs and checks the candidates, `timing` picks the winner, and `cache` remembers it.
"""

import json
import threading

from jax import Device

from jax_rocm_ext._core import devices, journal, tuning
from jax_rocm_ext._core.autotune import cache, policy, trial
from jax_rocm_ext._core.autotune.contest import Contest
from jax_rocm_ext._core.compat import cluster
from jax_rocm_ext._core.tuning import Timing

__all__ = ["Contest", "measure", "timing_of", "will_time"]

_one_at_a_time = threading.Lock()
# By platform and name. None is for a call that could not be timed, and is not tried again.
_of_this_process: dict[tuple[str, str], Timing | None] = {}


def timing_of(contest: Contest, platform: str) -> Timing | None:
    """The saved one, or else a new one if the call may be timed now."""
    if cluster.has_peers():
        return _agreed(contest, platform)
    device = None if journal.is_dry() or policy.obstacle(platform) else devices.first_of(platform)
    return _saved(contest, platform) if device is None else measure(contest, device)


def will_time(contest: Contest, platform: str) -> bool:
    is_barred = policy.obstacle(platform) or (platform, contest.name) in _of_this_process
    return not is_barred and trial.part_of(contest, platform) is not None


def measure(contest: Contest, device: Device) -> Timing | None:
    """Times the call unless that has been done. None if it is too large, or the device too full."""
    platform = devices.platform_of(device)
    with _one_at_a_time:
        if (timing := _saved(contest, platform)) or (platform, contest.name) in _of_this_process:
            return timing
        timing, faults = trial.run(contest, contest.candidates, device)
        _of_this_process[platform, contest.name] = timing
        if timing:
            cache.write(device, contest.name, timing)
    for candidate, fault in faults.items():
        _warn_once(contest, candidate, fault)
    return timing


def _saved(contest: Contest, platform: str) -> Timing | None:
    """A winner that is no candidate is that of another release."""
    found = (
        tuning.measured(platform, contest.name)
        or _of_this_process.get((platform, contest.name))
        or cache.read(platform, contest.name)
    )
    return found if found and any(found.winner == x.name for x in contest.candidates) else None


def _agreed(contest: Contest, platform: str) -> Timing | None:
    """The processes of a job must compile alike, whatever their machines have saved."""
    own = _saved(contest, platform)
    first = cluster.first_proposal(f"{platform} {contest.name}", json.dumps(own and own.stored()))
    if first is None:
        return tuning.measured(platform, contest.name)
    return None if first == "null" else Timing.parse(json.loads(first))


_warned: set[tuple[type, str]] = set()


def _warn_once(contest: Contest, candidate: str, fault: str) -> None:
    """For each candidate of an operation, at however many shapes it goes wrong."""
    if (type(contest), candidate) not in _warned:
        _warned.add((type(contest), candidate))
        tuning.warn_once(f"In timing {contest.name}, {fault}.")
