"""Chooses between a kernel and plain JAX, from an operation's table of routes."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeVar, get_args

from jax.interpreters import mlir

from jax_rocm_ext._core import backends, journal, switch, tuning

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
    call, so that `implementation="native"` passes it by. A route that rests on speed alone has
    `classes`, and gives way where tuning found the other side faster for the call's class.
    """

    name: str
    when: str  # what `matches` asks, for the manual
    reason: str
    matches: Callable[[Call], bool]
    form: Callable[..., Sequence[Any]] | None = None
    preferred: bool = False
    classes: Sequence[ShapeClass[Call]] = ()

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


def check_implementation(implementation: object) -> None:
    if implementation is not None and implementation not in get_args(Implementation):
        raise ValueError(f"implementation must be None, 'native' or 'xla', got {implementation!r}")


def _overruling(route: Route[Call], call: Call, platform: str) -> str:
    """Why tuning passes the route by, if it does."""
    own = next((each for each in route.classes if each.matches(call)), None)
    for name in filter(None, (own.name, own.split_from) if own else ()):
        if winner := tuning.winner(platform, name):
            if (winner == "native") == route.is_native:
                break
            return f"tune found {'XLA' if route.is_native else 'the kernel'} faster for {name}"
    return ""


def choose(
    routes: Sequence[Route[Call]],
    call: Call,
    platform: str,
    implementation: Implementation | None,
) -> Route[Call]:
    """The first route that matches the call, is allowed by `implementation`, and can run.

    The table's last row must be plain JAX and match everything.
    """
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
            if not journal.is_kept():
                backends.warn_of_fallback(platform)
            continue
        if implementation == "native" and not route.is_native:
            raise no_kernel(route.reason)
        if implementation is None and (overruling := _overruling(route, call, platform)):
            detour = overruling
            continue
        is_forced = implementation == "xla" and route is routes[-1]
        reason = "implementation='xla' was passed" if is_forced else detour or route.reason
        journal.note(journal.Verdict(route.name, reason, route.is_native, call))
        return route
    raise LookupError(f"no route matches {call}")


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
