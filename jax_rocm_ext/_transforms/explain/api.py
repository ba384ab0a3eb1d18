"""`explain`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.interpreters import partial_eval

from jax_rocm_ext._core import compat, contexts, journal, switch
from jax_rocm_ext._transforms.enable import hooks
from jax_rocm_ext._transforms.explain import platforms, program, rows
from jax_rocm_ext._transforms.explain.table import Explanation, Row

_TRACED = jax.Array | jax.ShapeDtypeStruct | np.ndarray | np.generic | float | complex


def explain(
    fun: Callable[..., Any], /, *args: Any, platform: str | None = None, **kwargs: Any
) -> Explanation:
    """A table of the operations in `fun` that this package could take, and of their routes.

    `fun` is traced and lowered as `jax.jit` would, but neither compiled nor run. JAX's own
    operations are listed whether or not `enable()` is on, and so are the linear algebra that stays
    stock and dots that meet padding. Nothing is timed, but a row has the times that were saved.

    Args:
        fun: A pure function: one that stores what it computes would store tracers, so use
            `recording` for such code. A jitted one keeps its static arguments and shardings.
        *args: Its arguments, in which a `jax.ShapeDtypeStruct` may stand for an array.
        platform: `"cpu"`, `"rocm"`, `"cuda"` or `"tpu"`, which this machine need not have.
            By default, the platform on which the call would run.
        **kwargs: Its keyword arguments.
    """
    if not callable(fun):
        raise TypeError(f"explain expects a function, got {type(fun).__name__}")
    platforms.check(platform)
    with platforms.assumed(platform) as notes:
        survey = survey_of(fun, args, kwargs, platform)
    return Explanation(survey.platform, survey.rows, tuple(notes))


class Survey(NamedTuple):
    platform: str
    rows: tuple[Row, ...]
    entries: list[journal.Entry]  # as the program is, and as it would be under `enable()`


def survey_of(fun: Callable[..., Any], args: Any, kwargs: Any, platform: str | None) -> Survey:
    with rows.recorded_dots() as dots:
        traced = _trace(fun, args, kwargs)
    actual, name = _entries(traced, platform)
    if_enabled = actual
    with hooks.installed(frozenset(hooks.HOOKS)) as everything:
        if switch.operations.value != everything:
            with switch.operations(everything):
                if_enabled, _ = _entries(_trace(fun, args, kwargs), platform)

    jaxpr, _ = compat.open_jaxpr(traced.jaxpr)
    live, _ = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    found = [*rows.of_entries(actual, if_enabled), *rows.of_uncovered(live), *dots(traced.jaxpr)]
    return Survey(name, rows.counted(found), [*actual, *if_enabled])


def _trace(fun: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if isinstance(fun, jax.stages.Wrapped):  # another `jit` around it would hide its arguments
        traced = fun.trace(*args, **kwargs)
        traced = getattr(traced, "traced", traced)  # Flax's `jit` wraps JAX's
        if isinstance(traced, jax.stages.Traced):
            return traced
    leaves, structure = jax.tree.flatten((args, kwargs))

    def of_arrays(*arrays: jax.Array) -> list[jax.Array]:
        supply = iter(arrays)
        merged = [next(supply) if isinstance(leaf, _TRACED) else leaf for leaf in leaves]
        args, kwargs = jax.tree.unflatten(structure, merged)
        results = jax.tree.leaves(fun(*args, **kwargs))
        return [result for result in results if isinstance(result, jax.Array)]

    return jax.jit(of_arrays).trace(*(leaf for leaf in leaves if isinstance(leaf, _TRACED)))


def _entries(traced: Any, platform: str | None) -> tuple[list[journal.Entry], str]:
    """One for each operation, and the platform's name."""
    with contexts.observer(object()), journal.kept(is_dry=True) as record:
        lowered = traced.lower(lowering_platforms=None if platform is None else (platform,))
    entries = program.live_entries(lowered.compiler_ir("stablehlo"), record)
    return entries, platform or record.platform or jax.default_backend()
