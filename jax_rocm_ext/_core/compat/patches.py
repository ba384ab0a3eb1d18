"""Changes to JAX's internals, each of which lasts for a `with` block.

Names are looked up on entry, so a JAX without them still imports this package.
"""

import contextlib
import functools
import inspect
import operator
import pkgutil
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.interpreters import ad, mlir

from jax_rocm_ext._core import compat

# What a patch raises on entry if JAX's internals have moved. It has then changed nothing.
MOVED = (ImportError, AttributeError, LookupError, TypeError, ValueError)


def _in_mlir(name: str) -> Any:
    return pkgutil.resolve_name(f"jax._src.interpreters.mlir:{name}")


@contextlib.contextmanager
def lowering(primitive_name: str, rule: Callable[..., Any]) -> Iterator[None]:
    """Lowers a primitive of `jax.lax` with `rule(stock, platforms, ctx, ...)`, uncached."""
    primitive = operator.attrgetter(primitive_name)(jax.lax)
    defaults, tables = _in_mlir("_lowerings"), _in_mlir("_platform_specific_lowerings")
    uncacheable, platforms_of = _in_mlir("_uncacheable_primitives"), _in_mlir("_platforms_for_eqn")
    _in_mlir("lower_with_sharding_in_types")
    default = defaults[primitive]
    special = {name: table[primitive] for name, table in list(tables.items()) if primitive in table}
    rules = {name: entry.rule for name, entry in special.items()}
    stock = compat.by_platform(primitive.name, rules, default.rule)

    def everywhere(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
        return rule(stock, platforms_of(ctx), ctx, *operands, **params)

    with contextlib.ExitStack() as undo:
        if primitive not in uncacheable:
            undo.callback(uncacheable.discard, primitive)
        undo.callback(defaults.update, {primitive: default})
        mlir.register_lowering(primitive, everywhere, cacheable=False)
        for name, entry in special.items():
            del tables[name][primitive]
            undo.callback(tables[name].setdefault, primitive, entry)  # a plugin's newer one stays
        yield


@contextlib.contextmanager
def around_lowering(wrapper: Callable[..., Any]) -> Iterator[None]:
    """Lowers each whole program with `wrapper(lower, jaxpr, platform)`.

    `lower()` gives what the wrapper must return, in which `module` is the MLIR module.
    """
    home, stock = (
        pkgutil.resolve_name("jax._src.interpreters.mlir"),
        _in_mlir("lower_jaxpr_to_module"),
    )
    signature = inspect.signature(stock)
    if not {"jaxpr", "platforms"} <= signature.parameters.keys():
        raise TypeError(f"lower_jaxpr_to_module takes {signature}")

    @functools.wraps(stock)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind(*args, **kwargs).arguments
        lower = functools.partial(stock, *args, **kwargs)
        return wrapper(lower, given["jaxpr"], given["platforms"][0])

    home.lower_jaxpr_to_module = wrapped
    try:
        yield
    finally:
        if home.lower_jaxpr_to_module is wrapped:  # otherwise the program has patched it too
            home.lower_jaxpr_to_module = stock


def with_shardings(ctx: mlir.LoweringRuleContext, results: Sequence[Any]) -> list[mlir.ir.Value]:
    """Pins the shardings that the results' types have on explicit axes, as a stock rule does."""
    pin = _in_mlir("lower_with_sharding_in_types")
    return [pin(ctx, *pair) for pair in zip(results, ctx.avals_out, strict=True)]


@contextlib.contextmanager
def product_in_jvp(primitive_name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Makes JAX's JVP rule for a primitive of `jax.lax` call `replacement(stock, ...)` where it
    calls `lax.batch_matmul`."""
    primitive = operator.attrgetter(primitive_name)(jax.lax)
    rule = ad.primitive_jvps[primitive]
    lax = types.SimpleNamespace(**vars(rule.__globals__["lax"]))
    lax.batch_matmul = functools.partial(replacement, lax.batch_matmul)
    names = rule.__globals__ | {"lax": lax}
    copy = types.FunctionType(rule.__code__, names, None, rule.__defaults__, rule.__closure__)
    ad.primitive_jvps[primitive] = copy
    try:
        yield
    finally:
        ad.primitive_jvps[primitive] = rule


def _forward(*args: Any, **kwargs: Any) -> Any:
    target: Any = ...  # `body` puts a function in place of this constant
    return target(*args, **kwargs)


def _in_linalg(name: str) -> Any:
    return pkgutil.resolve_name(f"jax._src.numpy.linalg:{name}")


@contextlib.contextmanager
def body(name: str, replacement: Callable[..., Any]) -> Iterator[None]:
    """Makes a jitted function of `jax.numpy.linalg` trace `replacement(stock, ...)`.

    The function's code changes and the function stays, so every reference to it is reached.
    """
    function = _in_linalg(name).__wrapped__
    signature = inspect.signature(function)
    if "a" not in signature.parameters:
        raise TypeError(f"{name} takes {signature}")
    code = function.__code__
    stock = types.FunctionType(code, function.__globals__, name, function.__defaults__)
    stock.__kwdefaults__ = function.__kwdefaults__

    target = functools.partial(replacement, stock)
    constants = tuple(target if each is ... else each for each in _forward.__code__.co_consts)
    function.__signature__ = signature
    function.__code__ = _forward.__code__.replace(co_consts=constants)
    try:
        yield
    finally:
        function.__code__ = code
        del function.__signature__


@contextlib.contextmanager
def inlining(name: str) -> Iterator[None]:
    """Makes a jitted function dissolve into callers that find it in `jax.numpy.linalg`."""
    stock, module = _in_linalg(name), jax.numpy.linalg
    inlined = jax.jit(stock.__wrapped__, inline=compat.INLINE)
    if getattr(module, name) is stock:  # otherwise the program has patched it too
        setattr(module, name, inlined)
    try:
        yield
    finally:
        if getattr(module, name) is inlined:
            setattr(module, name, stock)


def is_tracing() -> bool:
    """Whether this thread is inside a transformation, as far as can be told."""
    try:
        return not pkgutil.resolve_name("jax._src.core:trace_ctx").is_top_level()
    except MOVED:
        return False
