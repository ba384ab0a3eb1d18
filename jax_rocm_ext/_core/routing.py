"""Chooses between a kernel and plain JAX, from an operation's table of routes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeVar, get_args

from jax.interpreters import mlir

from jax_rocm_ext._core import autotune, backends, devices, journal, switch, tuning
from jax_rocm_ext._core.autotune import Contest

Implementation = Literal["native", "xla"]
Call = TypeVar("Call")


@dataclasses.dataclass(frozen=True)
class ShapeClass(Generic[Call]):
    """Calls that `tune` times together. Tuning files store the name."""

    name: str
    when: str
    matches: Callable[[Call], bool]
    split_from: str = ""  # a class whose entry holds in a file that has none for this one


@dataclasses.dataclass(frozen=True)
class Route(Generic[Call]):
    """A named class of calls, the way they are computed, and why.

    `form(call, *operands)` gives the results in plain JAX, and a route without one is a kernel.
    `preferred` marks a plain-JAX route that is taken by default although a kernel could serve the
    call, so that `implementation="native"` passes it by.

    A route that rests on speed alone `is_measured`, and gives way to the candidate that was fastest
    on the call itself. One with `classes` also gives way where the tuning file has the other side
    for the call's class. A candidate is a route too, and is listed for the calls that it matches.
    """

    name: str
    when: str  # what `matches` asks, for the manual
    reason: str
    matches: Callable[[Call], bool]
    form: Callable[..., Sequence[Any]] | None = None
    preferred: bool = False
    is_measured: bool = False
    classes: tuple[ShapeClass[Call], ...] = ()

    @property
    def is_native(self) -> bool:
        return self.form is None


def under_export(form: Callable[..., Sequence[Any]]) -> Route[Any]:
    """The first row of every table."""
    reason = "jax.export accepts no custom call of an extension"
    return Route("export", "Under `jax.export`", reason, lambda call: call.export, form)


def without_kernel(form: Callable[..., Sequence[Any]]) -> Route[Any]:
    """The last row of a table whose kernel takes every call that reaches it."""
    when = "The module cannot load, or the kernel is passed by"
    return Route("xla", when, "there is no kernel", lambda call: True, form)


def candidate(
    name: str,
    when: str,
    form: Callable[..., Sequence[Any]] | None,
    matches: Callable[[Any], bool] = lambda call: True,
) -> Route[Any]:
    """One that can abort, or is less accurate than the manual says, must not match."""
    return Route(name, when, "it won when the call was timed", matches, form)


def check_implementation(implementation: object) -> None:
    if implementation is not None and implementation not in get_args(Implementation):
        raise ValueError(f"implementation must be None, 'native' or 'xla', got {implementation!r}")


def choose(
    routes: Sequence[Route[Call]],
    call: Call,
    platform: str,
    implementation: Implementation | None,
    contest: Contest | None = None,
) -> Route[Call]:
    """The first route that matches the call, is allowed by `implementation`, and can run.

    Where speed alone decides, a pin of the call's class goes before it, then the winner of the
    contest, and then what was measured of the class. The table's last row must be plain JAX and
    match everything. A table without a measured route needs no contest.
    """
    route, reason = _first_match(routes, call, platform, implementation)
    verdict = journal.Verdict(route.name, reason, route.is_native, call)
    if implementation is None and route.is_measured and backends.load(platform).module:
        if contest and contest.matters:
            verdict = dataclasses.replace(
                verdict, contest=contest, device=devices.first_of(platform)
            )
        route, reason, timing = _by_speed(routes, route, verdict, platform)
        verdict = dataclasses.replace(
            verdict, route=route.name, reason=reason, is_kernel=route.is_native, timing=timing
        )
    journal.note(verdict)
    return route


def _by_speed(
    routes: Sequence[Route[Call]], default: Route[Call], verdict: journal.Verdict, platform: str
) -> tuple[Route[Call], str, tuning.Timing | None]:
    contest, device, own = verdict.contest, verdict.device, class_of(routes, verdict.call)

    def on_side(is_native: bool, name: str) -> tuple[Route[Call], str, None]:
        if is_native == default.is_native:
            return default, verdict.reason, None
        rows = [x for x in routes if not x.classes or x.is_native == is_native]
        reason = f"tune found {'the kernel' if is_native else 'XLA'} faster for {name}"
        return _first_match(rows, verdict.call, platform, None)[0], reason, None

    for name in filter(None, (own.name, own.split_from) if own else ()):
        if side := tuning.pin(platform, name):
            if default.classes or (side == "native") == default.is_native:
                return on_side(side == "native", name)
            break
    if contest is None:
        return default, verdict.reason, None
    if timing := autotune.timing_of(contest, platform, device):
        winner = next(each for each in contest.candidates if each.name == timing.winner)
        return winner, _why_it_won(timing), timing

    route, reason = default, verdict.reason
    name = f"{own.name} {contest.kind}" if own and default.classes else ""
    if of_class := tuning.measured(platform, device, name):
        route, reason, _ = on_side(of_class.winner == "kernel", name)
    if journal.is_dry() and autotune.will_time(contest, platform, device):
        reason += "; the first compile will time it"
    return route, reason, None


def class_of(routes: Sequence[Route[Call]], call: Call) -> ShapeClass[Call] | None:
    return next((each for route in routes for each in route.classes if each.matches(call)), None)


def _first_match(
    routes: Sequence[Route[Call]], call: Call, platform: str, implementation: Implementation | None
) -> tuple[Route[Call], str]:
    detour = ""  # why an earlier row did not serve
    for route in routes:
        if (implementation == "xla" and route.is_native) or (
            implementation == "native" and route.preferred
        ):
            continue
        if not route.matches(call):
            continue
        if route.is_native and backends.load(platform).module is None:
            detour = backends.load(platform).problem
            if implementation == "native":
                raise no_kernel(detour)
            if not journal.is_dry():
                backends.warn_of_fallback(platform)
            continue
        if implementation == "native" and not route.is_native:
            raise no_kernel(route.reason)
        is_forced = implementation == "xla" and route is routes[-1]
        return route, "implementation='xla' was passed" if is_forced else detour or route.reason
    raise LookupError(f"no route matches {call}")


def _why_it_won(timing: tuning.Timing) -> str:
    is_fastest = timing.winner == min(timing.seconds, key=timing.seconds.__getitem__)
    timed = "timed" if timing.share >= 1 else f"timed on {100 * timing.share:.2g}% of the call"
    return f"{timed}, {'it was the fastest' if is_fastest else 'no other was clearly faster'}"


def supervised(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A lowering rule whose choice `explain` sees, and whose plain JAX `enable` leaves alone."""

    def lower(platform: str, ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        bound = functools.partial(rule, platform, ctx, *operands, **params)
        token = switch.suspended.set(switch.operations.value)
        try:
            with switch.operations(frozenset()):
                return journal.observe(bound, ctx, params)
        finally:
            switch.suspended.reset(token)

    return lower


def no_kernel(reason: str) -> NotImplementedError:
    return NotImplementedError(
        f"implementation='native' cannot serve this call: {reason}. "
        "Pass implementation=None to fall back to XLA."
    )
