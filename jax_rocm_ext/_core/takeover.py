"""What the hooks of all operations share."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from jax.interpreters import mlir

from jax_rocm_ext._core import compat, fallback, journal, routing, switch
from jax_rocm_ext._core.compat import patches

Results = Sequence[mlir.ir.Value] | None


def decline(reason: str) -> None:
    """Tells `explain` why an operation stays stock before a table of routes is asked."""
    journal.note(journal.Verdict("stock", reason))


def hook(
    operation: str, primitive_name: str, attempt: Callable[..., Results]
) -> contextlib.AbstractContextManager[None]:
    """Offers each equation to `attempt(platform, ctx, *operands, **params)`.

    That returns the results, or emits nothing and returns None to have stock's lowering.
    Its signature names every parameter that the primitive is known to have.
    """
    signature = inspect.signature(attempt)

    def ours_or_stock(
        platform: str, ctx: mlir.LoweringRuleContext, stock: Any, *operands: Any, **params: Any
    ) -> Any:
        avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
        given = {name: value for name, value in params.items() if value is not None}
        if change := _mismatch(signature, platform, ctx, *operands, **given):
            fallback.warn(repr(operation), f"{primitive_name}: {change}")
            decline("the primitive has other parameters in this version of JAX")
        elif any(map(compat.has_pending_reduction, avals)):
            decline("an array has reduced or unreduced mesh axes")
        elif any(0 in aval.shape for aval in avals):
            decline("an array is empty")
        elif (results := attempt(platform, ctx, *operands, **given)) is not None:
            return patches.with_shardings(ctx, results)
        return stock(ctx, *operands, **params)

    def rule(
        stock: Any, platforms: Any, ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any
    ) -> Any:
        platform, *others = platforms
        if operation not in switch.operations.value or others or compat.is_export(ctx):
            return stock(ctx, *operands, **params)
        return routing.supervised(ours_or_stock)(platform, ctx, stock, *operands, **params)

    return patches.lowering(primitive_name, rule)


def trace_hook(
    name: str, ours: Callable[..., Any], is_ours: Callable[..., bool]
) -> contextlib.AbstractContextManager[None]:
    """Makes a function of `jax.numpy.linalg` trace `ours` for the calls that `is_ours` accepts.

    Both get the arguments by name. `is_ours` gets none if they do not fit JAX's signature.
    """

    def trace(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            given = inspect.signature(stock).bind(*args, **kwargs).arguments
        except TypeError:
            given = {}
        if name not in switch.operations.value or not is_ours(**given):
            return stock(*args, **kwargs)
        return ours(**given)

    return patches.body(name, trace)


def _mismatch(signature: inspect.Signature, *args: Any, **kwargs: Any) -> str | None:
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return None
