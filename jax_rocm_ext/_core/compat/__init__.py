"""Every use of a JAX name that is not public.

A name is looked up when a module imports it from here. If it is gone, that import raises
`MovedError`, and only the features that load the module fall back to stock JAX. So take these names
by `from ... import`, at the top of a module.

`jax.extend` serves only once a name has moved. Importing it loads much of Pallas, which takes 50 ms
and in later versions changes the key of JAX's caches, so that programs would be compiled again.
"""

import contextlib
import math
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
from jax.interpreters import mlir

# Where each name may be, in the order in which it is sought.
PLACES: dict[str, tuple[str, ...]] = {
    **{
        name: (f"jax._src.core:{name}", f"jax.extend.core:{name}")
        for name in ("JaxprEqn", "Literal", "Var", "jaxpr_as_fun", "new_jaxpr_eqn", "no_effects")
    },
    **{
        name: (f"jaxlib.mlir.dialects.{name}", f"jax.extend.mlir.dialects.{name}")
        for name in ("sdy", "stablehlo")
    },
    "auto_insert_reshard": (
        "jax._src.core:auto_insert_reshard",
        "jax._src.core:standard_insert_pvary",  # until jax 0.10.0
    ),
    **{
        place.partition(":")[2]: (place,)
        for place in (
            "jax._src.core:pvary_p",
            "jax._src.interpreters.mlir:lower_per_platform",
            "jax._src.lax.lax:canonicalize_precision",
            "jax._src.numpy.linalg:SlogdetResult",
            "jax._src.numpy.util:ensure_arraylike",
            "jax._src.numpy.util:promote_dtypes_inexact",
        )
    },
}


class MovedError(ImportError):
    """This JAX lacks the private name `name`."""


def _find(name: str) -> Any:
    for place in PLACES[name]:
        with contextlib.suppress(ImportError, AttributeError):
            return pkgutil.resolve_name(place)
    raise MovedError(f"there is no {PLACES[name][0].replace(':', '.')}", name=name)


if TYPE_CHECKING:
    from jax._src.core import (  # noqa: F401
        JaxprEqn,
        Literal,
        Primitive,
        Var,
        auto_insert_reshard,
        jaxpr_as_fun,
        new_jaxpr_eqn,
        no_effects,
        pvary_p,
    )
    from jax._src.lax.lax import canonicalize_precision  # noqa: F401
    from jax._src.numpy.linalg import SlogdetResult  # noqa: F401
    from jax._src.numpy.util import ensure_arraylike, promote_dtypes_inexact  # noqa: F401
    from jaxlib.mlir.dialects import sdy, stablehlo  # noqa: F401
else:
    Primitive = type(jax.lax.add_p)

    def __getattr__(name: str) -> Any:
        if name not in PLACES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _find(name)


# Makes a `jit` dissolve while tracing. In later versions `inline=True` waits for the lowering.
INLINE: Any = getattr(getattr(jax, "Inline", None), "JAX_EARLY", True)


def set_in_all_threads(context: Any, value: Any) -> None:
    """Of a `jax.make_user_context`, which in jax 0.10.0 has no public way to do so."""
    (context if hasattr(context, "set_global") else context._obj).set_global(value)


def is_export(ctx: mlir.LoweringRuleContext) -> bool:
    """Whether the program is being lowered by `jax.export`."""
    return ctx.module_context.lowering_parameters.for_export


def by_platform(name: str, rules: dict[str, Any], default: Any) -> Callable[..., Any]:
    """One rule from those of several platforms. jax 0.10 cannot export two uncached ones."""
    lower_per_platform = _find("lower_per_platform")

    def rule(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        ctx = ctx.replace(avals_out=list(ctx.avals_out))
        return lower_per_platform(ctx, name, rules, default, frozenset(), *operands, **params)

    return rule


def partitions(ctx: mlir.LoweringRuleContext) -> int:
    """The number of devices over which XLA may yet split the operation. In `shard_map`, one."""
    context: Any = ctx.module_context.axis_context
    if hasattr(context, "manual_axes"):
        sizes = context.mesh.shape
        return math.prod(sizes[name] for name in sizes.keys() - context.manual_axes)
    return getattr(context, "num_devices", 1)


def open_jaxpr(body: Any) -> tuple[Any, list[Any]]:
    """A jaxpr and the values that it closes over. Later versions have one class for both kinds."""
    return getattr(body, "jaxpr", body), getattr(body, "consts", [])


def with_equations(body: Any, invars: list[Any], eqns: list[Any], outvars: list[Any]) -> Any:
    """A jaxpr with the constants, effects and names of `body`, and closed if that is."""
    jaxpr, _ = open_jaxpr(body)
    new = jaxpr.replace(invars=invars, eqns=eqns, outvars=outvars, debug_info=jaxpr.debug_info)
    return new if jaxpr is body else body.replace(jaxpr=new)


def scan_operand_counts(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are loop invariants, and how many carries follow them."""
    if "num_carry" in params:
        return params["num_consts"], params["num_carry"]
    invariants, carries, _ = params["ft_in"].unpack()
    return len(invariants), len(carries)


def entries(spec: Any) -> tuple[Any, ...]:
    """Of a PartitionSpec. From jax 0.10.2, one with a pending reduction refuses to be iterated."""
    return spec.partitions if hasattr(spec, "partitions") else tuple(spec)


def mesh_axes(spec: Any, axis: int) -> tuple[Any, ...]:
    """The names of the mesh axes over which a PartitionSpec divides one axis of an array."""
    names = entries(spec)[axis] if axis < len(spec) else None
    return () if names is None else names if isinstance(names, tuple) else (names,)


def varying_axes(aval: Any) -> tuple[Any, ...]:
    """The axes of a `shard_map` along which a value differs between devices, in their order."""
    varying = aval.mat.varying if hasattr(aval, "mat") else aval.vma  # the second until jax 0.9
    return tuple(name for name in aval.sharding.mesh.axis_names if name in varying)


def has_pending_reduction(aval: Any) -> bool:
    """Whether an array or its cotangent is a sum over devices that has yet to be taken."""
    spec = aval.sharding.spec
    return any(kind.unreduced or kind.reduced for kind in (spec, getattr(aval, "mat", spec)))
