"""Takes over `conv_general_dilated`, which is all that JAX's convolutions leave in a program."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jax_rocm_ext._core import backends, producers, routing, switch, takeover
from jax_rocm_ext._core.routing import Route
from jax_rocm_ext._ops.conv import primitive, readings, routes
from jax_rocm_ext._ops.conv.call import Call, aborts_library
from jax_rocm_ext._ops.conv.contest import Contest
from jax_rocm_ext._ops.conv.geometry import Role, Shape, arrange, operand_roles
from jax_rocm_ext._ops.conv.readings import Reading


def _is_ordinary(call: Call) -> bool:
    return math.prod(call.geometry.strides) == call.geometry.groups == 1 and not call.instances


_NAMES = [route.name for route in routes.ROUTES]
_LIBRARY, _KERNEL = _NAMES.index("library"), _NAMES.index("kernel")

# For the convolutions that only a stock program has.
STOCK_ROUTES: tuple[Route[Call], ...] = (
    dataclasses.replace(
        routes.ROUTES[_LIBRARY],
        name="unstrided-gpu",
        when="On a GPU, neither strides nor groups",
        classes=(),
        reason="without strides or groups, a convolution is what the vendor's library is made for",
        matches=lambda call: _is_ordinary(call) and backends.load(call.platform).is_gpu,
    ),
    # The benchmark's resnet-block. XLA's weight gradient is several times slower than the kernel.
    dataclasses.replace(
        routes.ROUTES[_KERNEL],
        name="unstrided",
        when="On a CPU, neither strides nor groups",
        reason="the kernel is faster than XLA even without strides",
        matches=_is_ordinary,
    ),
)
# Stock's lowering stands in for every row but the kernels and these, unless it would abort.
_OWN_FORMS = {each.name for each in routes.CANDIDATES} - {"stock"}
ROUTES = (*routes.ROUTES[:_LIBRARY], *STOCK_ROUTES, *routes.ROUTES[_LIBRARY:])


@dataclasses.dataclass(frozen=True)
class _ContestWithEquation(Contest):
    """The candidate "stock" is the program's own equation, and the operands are laid out for it."""

    reading: Reading
    axes: Shape  # of lhs, rhs and out, that hold any instances
    is_reversed: bool  # the program reverses rhs first
    stock: Callable[[Array, Array], Array]

    @property
    def name(self) -> str:
        written = f"{' and '.join(self.roles)}{', reversed' * self.is_reversed}"
        return f"{super().name}, as conv_general_dilated of {written}"

    @property
    def roles(self) -> Sequence[Role]:
        return self.reading.roles[:2]

    def shape_of(self, role: Role) -> Shape:
        shape, axis = list(self.call.shapes[role]), self.axes[self.roles.index(role)]
        shape[axis] *= self.reading.instances
        return tuple(shape)

    def compute(self, candidate: Route[Call], *operands: Array) -> Sequence[Array]:
        lhs, rhs = operands
        if candidate.name != "stock":
            return [_convolve(self.call, self.reading, self.axes, candidate, lhs, rhs)]
        taps = self.reading.geometry.weights[2:]
        return [self.stock(lhs, lax.rev(rhs, taps) if self.is_reversed else rhs)]


def install(name: str) -> contextlib.AbstractContextManager[None]:
    return takeover.hook(name, "conv_general_dilated_p", _attempt)


def _attempt(
    platform: str,
    ctx: mlir.LoweringRuleContext,
    lhs: ir.Value,
    rhs: ir.Value,
    *,
    window_strides: Shape,
    padding: Sequence[tuple[int, int]],
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    dimension_numbers: lax.ConvDimensionNumbers,
    feature_group_count: int,
    batch_group_count: int,
    precision: Any = None,
    preferred_element_type: Any = None,
    out_sharding: Any = None,
) -> takeover.Results:
    avals: list[Any] = [*ctx.avals_in, *ctx.avals_out]
    if avals[0].dtype != avals[1].dtype:
        takeover.decline("the operands differ in type")
        return None
    equation = readings.Equation(
        [aval.shape for aval in avals],
        [_integers(axes) for axes in dimension_numbers],
        [_integers(factors) for factors in (lhs_dilation, rhs_dilation, window_strides)],
        _integers([low for low, _ in padding]),
        int(feature_group_count),
        int(batch_group_count),
    )
    written = equation, padding, precision, avals[2].dtype
    if (reading := readings.best(equation)) is None:
        if aborts_library(platform, avals[2].dtype):
            spread = functools.partial(_after_spreading, *written)
            with switch.operations(frozenset({"conv"})):  # so that it comes back here
                return mlir.lower_fun(spread, multiple_results=False)(ctx, lhs, rhs)
        takeover.decline("strides and both dilations at once make none of our convolutions")
        return None
    if reading.instances > 1 and any(any(aval.sharding.spec) for aval in avals):
        takeover.decline("its groups would be split from an axis that may be sharded")
        return None
    flipped = reading.geometry.flipped
    reading, rhs = _without_reversal(reading, rhs)

    # The axes of lhs, rhs and out that hold any instances.
    batch_of_lhs = reading.geometry.axes(reading.roles[0])[0]
    axes = batch_of_lhs, equation.layouts[1][0], equation.layouts[2][1]
    types = {
        role: _type_apart(aval, axis, reading.instances)
        for role, aval, axis in zip(reading.roles, avals, axes, strict=True)
    }
    result = reading.roles[2]
    ours = ctx.replace(
        avals_in=[types[role] for role in operand_roles(result)], avals_out=[types[result]]
    )
    call = primitive.describe(platform, ours, result, reading.geometry, precision)
    stock = functools.partial(_as_written, *written)
    contest = _ContestWithEquation(call, reading, axes, reading.geometry.flipped != flipped, stock)
    route = routing.choose(ROUTES, call, platform, None, contest)
    # What `tune` found faster than the kernel is our plain form, and not stock's convolution.
    is_tuned = route is ROUTES[-1] and backends.load(platform).module is not None
    if not (route.is_native or route.name in _OWN_FORMS or is_tuned or call.aborts_library):
        return None
    convolve = functools.partial(_convolve, call, reading, axes, route)
    return mlir.lower_fun(convolve, multiple_results=False)(ctx, lhs, rhs)


def _as_written(
    equation: readings.Equation, padding: Any, precision: Any, dtype: Any, lhs: Array, rhs: Array
) -> Array:
    lhs_dilation, rhs_dilation, strides = equation.factors
    return lax.conv_general_dilated(
        lhs,
        rhs,
        strides,
        padding,
        lhs_dilation,
        rhs_dilation,
        lax.ConvDimensionNumbers(*equation.layouts),
        equation.feature_groups,
        equation.batch_groups,
        precision,
        preferred_element_type=dtype,
    )


def _after_spreading(
    equation: readings.Equation, padding: Any, precision: Any, dtype: Any, lhs: Array, rhs: Array
) -> Array:
    """With the zeros of its dilation written out in `lhs`, the convolution has a reading."""
    lhs_dilation, *others = equation.factors
    gaps = tuple((0, 0, factor - 1) for factor in (1, 1, *lhs_dilation))
    spread = lax.pad(lhs, jnp.zeros((), lhs.dtype), arrange(gaps, equation.layouts[0]))
    undilated = dataclasses.replace(equation, factors=[(1,) * len(lhs_dilation), *others])
    return _as_written(undilated, padding, precision, dtype, spread, rhs)


def _integers(values: Sequence[Any]) -> Shape:
    return tuple(map(int, values))


def _without_reversal(reading: Reading, rhs: ir.Value) -> tuple[Reading, ir.Value]:
    """An input gradient reverses its weights first. The kernels read them in either order."""
    geometry = reading.geometry
    source = producers.before_reversal(rhs, geometry.weights[2:])
    if source is None or reading.roles[1] != "weights":
        return reading, rhs
    geometry = dataclasses.replace(geometry, flipped=not geometry.flipped)
    return dataclasses.replace(reading, geometry=geometry), source


def _type_apart(aval: Any, axis: int, instances: int) -> Any:
    if instances == 1:
        return aval
    shape = [size // instances if i == axis else size for i, size in enumerate(aval.shape)]
    return ShapedArray((instances, *shape), aval.dtype)


def _apart(array: Array, axis: int, instances: int) -> Array:
    if instances == 1:
        return array
    split = array.reshape(*array.shape[:axis], instances, -1, *array.shape[axis + 1 :])
    return jnp.moveaxis(split, axis, 0)


def _convolve(
    call: Call, reading: Reading, axes: Shape, route: Route[Call], lhs: Array, rhs: Array
) -> Array:
    operands = _apart(lhs, axes[0], reading.instances), _apart(rhs, axes[1], reading.instances)
    out = primitive.convolve(
        dict(zip(reading.roles[:2], operands, strict=True)),
        result=call.result,
        shape=call.shapes[call.result],
        dtype=call.dtype,
        geometry=call.geometry,
        precision=call.precision,
        implementation=route,
    )
    if reading.instances == 1:
        return out
    return lax.collapse(jnp.moveaxis(out, 0, axes[2]), axes[2], axes[2] + 2)
