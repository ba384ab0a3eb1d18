"""Where speed alone decides, the first compile of a call times its candidates and keeps the winner.

An operation describes the call as a `Contest`. `policy` says whether it may be timed now, `trial`
runs and checks the candidates, `timing` picks the winner, and `cache` remembers it.
"""

import json
import threading

from jax import Device

from jax_rocm_ext._core import devices, journal, tuning
from jax_rocm_ext._core.autotune import cache, policy, timing, trial
from jax_rocm_ext._core.autotune.contest import Contest
from jax_rocm_ext._core.compat import cluster
from jax_rocm_ext._core.tuning import Timing

__all__ = ["Contest", "measure", "timing_of", "will_time"]

_one_at_a_time = threading.Lock()
# By model of device and name. None is for a call that could not be timed, and is not tried again.
_of_this_process: dict[tuple[str, str], Timing | None] = {}


def timing_of(contest: Contest, platform: str, device: Device | None) -> Timing | None:
    """The saved one, or else a new one if the call may be timed now."""
    if cluster.has_peers():
        found = _agreed(contest, platform, device)
    elif device and not journal.is_dry() and not policy.obstacle(platform):
        found = measure(contest, device)
    else:
        found = _saved(contest, platform, device)
    return found and _among_candidates(found, contest)


def will_time(contest: Contest, platform: str, device: Device | None) -> bool:
    if not device or policy.obstacle(platform) or _key(contest, device) in _of_this_process:
        return False
    return trial.part_of(contest, platform) is not None


def measure(contest: Contest, device: Device) -> Timing | None:
    """Times the call unless that has been done. None if it is too large, or the device too full."""
    key = _key(contest, device)
    with _one_at_a_time:
        found = _saved(contest, devices.platform_of(device), device)
        if key in _of_this_process or (found and _among_candidates(found, contest)):
            return found
        found, faults = trial.run(contest, contest.candidates, device)
        _of_this_process[key] = found
        if found and not faults:  # a fault may be passing, so the next process tries again
            cache.write(device, contest.name, found)
    for candidate, fault in faults.items():
        _warn_once(contest, candidate, fault)
    return found


def _key(contest: Contest, device: Device) -> tuple[str, str]:
    return devices.model_of(device), contest.name


def _saved(contest: Contest, platform: str, device: Device | None) -> Timing | None:
    return (
        (device and _of_this_process.get(_key(contest, device)))
        or tuning.measured(platform, device, contest.name)
        or cache.read(platform, device, contest.name)
    )


def _among_candidates(found: Timing, contest: Contest) -> Timing | None:
    """The winner may be a candidate only on one device, or in another release."""
    names = [each.name for each in contest.candidates]
    if found.winner in names:
        return found
    seconds = {name: found.seconds[name] for name in names if name in found.seconds}
    if not seconds:
        return None
    return Timing(timing.winner({name: [x] for name, x in seconds.items()}), seconds, found.share)


def _agreed(contest: Contest, platform: str, device: Device | None) -> Timing | None:
    """The processes of a job must compile alike, whatever their machines have saved."""
    own = _saved(contest, platform, device)
    first = cluster.first_proposal(f"{platform} {contest.name}", json.dumps(own and own.stored()))
    if first is None:
        return tuning.measured(platform, device, contest.name)
    return None if first == "null" else Timing.parse(json.loads(first))


_warned: set[tuple[type, str]] = set()


def _warn_once(contest: Contest, candidate: str, fault: str) -> None:
    """For each candidate of an operation, at however many shapes it goes wrong."""
    if (type(contest), candidate) not in _warned:
        _warned.add((type(contest), candidate))
        tuning.warn_once(f"In timing {contest.name}, {fault}.")
