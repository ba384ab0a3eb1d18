"""Compiles the candidates of a call, checks their results against each other, and times them."""

import contextlib
import functools
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, Device

from jax_rocm_ext._core import contexts, switch, threads
from jax_rocm_ext._core.autotune import timing
from jax_rocm_ext._core.autotune.contest import Contest
from jax_rocm_ext._core.tuning import Timing

if TYPE_CHECKING:
    from jax_rocm_ext._core.routing import Route

Faults = dict[str, str]  # what went wrong, by candidate; "" stands for the whole trial


class Limits(NamedTuple):
    """Of the part that is timed."""

    work: int
    nbytes: int


# A GPU's part is as large as the largest last cache.
GPU_LIMITS, CPU_LIMITS = Limits(1 << 34, 1 << 28), Limits(1 << 31, 1 << 25)
# A CPU's should take its slowest candidate so long. One that is far shorter is made anew.
_CPU_SECONDS, _MIN_GROWTH = 0.04, 4
# Of the largest result, by the bits of its type. A 32-bit product may be one of TF32.
_TOLERANCES = {16: 2e-2, 32: 2e-3, 64: 1e-9}


def part_of(contest: Contest, platform: str, growth: float = 1) -> Contest | None:
    """As much of the call as the limits allow. None if that is less than one matrix or row."""
    limits = CPU_LIMITS if platform == "cpu" else GPU_LIMITS

    def load(each: Contest) -> float:
        work = each.work * (each.cpu_slowdown / growth if platform == "cpu" else 1)
        return max(work / limits.work, each.nbytes / limits.nbytes)

    part = contest.part(1 / max(load(contest), 1))
    return part if load(part) <= 2 else None  # what is not cut, such as weights, counts too


def run(
    contest: Contest, candidates: Sequence["Route[Any]"], device: Device
) -> tuple[Timing | None, Faults]:
    """No timing comes of a call that is too large, of a full device, or if the first one fails."""
    if (first := part_of(contest, device.platform)) is None:
        return None, {}
    settings = _settings(device)

    def race() -> tuple[Timing, Faults]:
        with contextlib.ExitStack() as stack:
            for setting, value in settings:
                stack.enter_context(setting(value))
            part, field = first, _checked(first, candidates)
            larger = part_of(contest, device.platform, _CPU_SECONDS / field.slowest)
            if larger and larger.work >= _MIN_GROWTH * part.work:
                part, field = larger, _checked(larger, candidates)
            samples = timing.sample(field.runs)
        seconds = {name: float(np.median(each)) for name, each in samples.items()}
        return Timing(timing.winner(samples), seconds, part.work / contest.work), field.faults

    try:
        return threads.apart(race)
    except Exception as error:
        return None, {"": f"XLA could not run it, so the default route holds ({_brief(error)})"}


def _settings(device: Device) -> list[tuple[Callable[[Any], Any], Any]]:
    """The program's own arithmetic, without the checks that it may have set for all threads."""
    return [
        (jax.default_device, device),
        (jax.enable_x64, jax.config.values["jax_enable_x64"]),
        (jax.default_matmul_precision, jax.config.values["jax_default_matmul_precision"]),
        (switch.operations, frozenset()),
        (contexts.observer, None),
        (jax.transfer_guard, "allow"),
        (jax.numpy_rank_promotion, "allow"),
        (jax.numpy_dtype_promotion, "standard"),
        *((check, False) for check in (jax.disable_jit, jax.debug_nans, jax.debug_infs)),
    ]


class _Field(NamedTuple):
    runs: dict[str, timing.Run]  # of the candidates that are right
    faults: Faults
    slowest: float  # of their first runs, in seconds


def _checked(part: Contest, candidates: Sequence["Route[Any]"]) -> _Field:
    operands, slowest = jax.block_until_ready(jax.jit(part.operands)()), 1e-6
    calls: dict[str, Callable[[], Any]] = {}
    camps: list[tuple[Any, list[str]]] = []  # each distinct result, with those who gave it
    faults: Faults = {}
    for candidate in candidates:
        name = candidate.name
        try:
            compiled = (
                jax.jit(functools.partial(part.compute, candidate)).lower(*operands).compile()
            )
            began = time.perf_counter()
            results = jax.block_until_ready(compiled(*operands))
            slowest = max(slowest, time.perf_counter() - began)
        except Exception as error:
            # A full device says nothing of a candidate, and its libraries each have their own word.
            if candidate is candidates[0] or "RESOURCE_EXHAUSTED" in str(error):
                raise
            faults[name] = f"the candidate {name!r} failed and is dropped ({_brief(error)})"
            continue
        calls[name] = functools.partial(compiled, *operands)
        if camp := next((names for seen, names in camps if _agree(results, seen)), None):
            camp.append(name)
        else:
            camps.append((results, [name]))
        del results

    majority = max((names for _, names in camps), key=len)  # of equals, the first
    camps.clear()
    for name in calls.keys() - set(majority):
        faults[name] = (
            f"the candidate {name!r} disagrees with {majority[0]!r} and is dropped; "
            "run python -m jax_rocm_ext selftest"
        )
    return _Field({x: functools.partial(_repeat, calls[x]) for x in majority}, faults, slowest)


def _repeat(call: Callable[[], Any], times: int) -> None:
    """Only the last results are kept, so the device can use the others' memory again."""
    for _ in range(times - 1):
        call()
    jax.block_until_ready(call())


def _agree(results: Sequence[Array], others: Sequence[Array]) -> bool:
    types = [[(x.shape, x.dtype) for x in each] for each in (results, others)]
    return types[0] == types[1] and all(map(_is_close, results, others))


@jax.jit
def _is_close(x: Array, y: Array) -> Array:
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return (x == y).all()
    tolerance = _TOLERANCES[jnp.finfo(x.dtype).bits]
    x, y = (each.astype(jnp.promote_types(each.dtype, np.float32)) for each in (x, y))
    largest = abs(y).max(initial=1, where=jnp.isfinite(y))
    return ((x == y) | (abs(x - y) <= tolerance * largest)).all()


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
