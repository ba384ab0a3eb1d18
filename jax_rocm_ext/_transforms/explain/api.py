"""`explain`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jax_rocm_ext._core import compat, fallback, journal, switch
from jax_rocm_ext._transforms.enable import hooks
from jax_rocm_ext._transforms.explain import platforms, program, rows
from jax_rocm_ext._transforms.explain.table import Explanation, Row

_TRACED = jax.Array | jax.ShapeDtypeStruct | np.ndarray | np.generic | float | complex


def explain(
    fun: Callable[..., Any], /, *args: Any, platform: str | None = None, **kwargs: Any
) -> Explanation:
    """A table of the operations in `fun` that this package could take, and of their routes.

    `fun` is traced and lowered as `jax.jit` would, but neither compiled nor run. JAX's own
    operations are listed whether or not `enable()` is on, and so are dots that meet padding.

    Args:
        fun: A function. A jitted one keeps its static arguments and shardings.
        *args: Its arguments, in which a `jax.ShapeDtypeStruct` may stand for an array.
        platform: `"cpu"`, `"rocm"`, `"cuda"` or `"tpu"`, which this machine need not have.
            By default, the platform on which the call would run.
        **kwargs: Its keyword arguments.
    """
    if not callable(fun):
        raise TypeError(f"explain expects a function, got {type(fun).__name__}")
    platforms.check(platform)
    with platforms.assumed(platform) as notes:
        traced, dots = _trace_with_dots(fun, args, kwargs)
        actual, name = _routes(traced, platform)
        if_enabled = actual
        with hooks.installed(frozenset(hooks.HOOKS)) as everything:
            if switch.operations.value != everything:
                with switch.operations(everything):
                    if_enabled, _ = _routes(_trace(fun, args, kwargs), platform)

    found = rows.counted([*rows.with_stock(actual, if_enabled), *dots])
    return Explanation(name, found, tuple(notes))


def _trace_with_dots(fun: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, list[Row]]:
    try:
        from jax_rocm_ext._transforms import unpad
    except compat.MovedError as error:
        fallback.warn("'unpad_dots'", error)
        return _trace(fun, args, kwargs), []
    with unpad.recording() as recorded:
        traced = _trace(fun, args, kwargs)
    # The dots that `unpad_dots` left are still in the program, along with those that it never saw.
    dots = [rows.of_dot(dot, is_applied=True) for dot in recorded if dot.rewritten]
    dots += [rows.of_dot(dot, is_applied=False) for dot in unpad.candidates(traced.jaxpr)]
    return traced, dots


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


def _routes(traced: Any, platform: str | None) -> tuple[list[Row], str]:
    """A row for each operation, and the platform's name."""
    with journal.kept() as record:
        lowered = traced.lower(lowering_platforms=None if platform is None else (platform,))
    entries = program.live_entries(lowered.compiler_ir("stablehlo"), record)
    return rows.of_entries(entries), platform or record.platform or jax.default_backend()
