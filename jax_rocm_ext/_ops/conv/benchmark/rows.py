"""The rows of the transposed convolution: layouts, data, and what each contender runs."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jax_rocm_ext
from jax_rocm_ext._core.harness.rows import Filter, FirstCall, Problem, Table
from jax_rocm_ext._ops.conv.benchmark.check import check
from jax_rocm_ext._ops.conv.benchmark.layers import MAIN, REPORTED, SWEEP, TRAINING, Layer

DTYPES = ("float32", "bfloat16")
KINDS = ("conv", "conv-gradient")  # the second is the result and both gradients
# Of the channels. With them last the weights are as in Flax, and with them first as in PyTorch.
LAYOUTS = ("last", "first")
_USES = REPORTED | TRAINING
LAYERS = MAIN | SWEEP | {name: use.layer for name, use in _USES.items()}
_HEADLINE = ("dcgan", "dcgan-last", "unet", "unet-3d", "resnext")

# On a GPU the input and the result together are over this many bytes, far past its last cache.
_GPU_BYTES = 2**30

HEADING = f"{'kind':14}{'dtype':9}{'channels':9}{'layer':15}{'batch':>6}"


@dataclasses.dataclass(frozen=True)
class Row:
    kind: str
    dtype: str
    layout: str
    name: str
    layer: Layer

    def __str__(self) -> str:
        return f"{self.kind:14}{self.dtype:9}{self.layout:9}{self.name:15}{self.layer.batch:6}"

    @property
    def is_main(self) -> bool:
        """Whether the row is in the main table: no sweep, float32, and channels last."""
        return self.name in MAIN and (self.dtype, self.layout) == ("float32", "last")

    @property
    def is_as_used(self) -> bool:
        """Whether a reported or a training layer has the type and the layout that it is met in."""
        use = _USES.get(self.name)
        return use is not None and (use.dtype, use.layout) == (self.dtype, self.layout)

    @property
    def is_headline(self) -> bool:
        return (self.kind, self.layout) == ("conv", "last") and self.name in _HEADLINE


def _filling_a_gpu(layer: Layer, dtype: str) -> Layer:
    x, _, y = map(math.prod, layer.shapes)
    factor = _GPU_BYTES // ((x + y) * jnp.dtype(dtype).itemsize) + 1
    return layer if layer.keeps_batch else dataclasses.replace(layer, batch=layer.batch * factor)


def rows(on_gpu: bool, sweep: bool = False) -> Iterator[Row]:
    """Those of the main layers, and on a GPU the reported and training ones. A sweep has all."""
    for dtype, name, layout, kind in itertools.product(DTYPES, LAYERS, LAYOUTS, KINDS):
        layer = _filling_a_gpu(LAYERS[name], dtype) if on_gpu else LAYERS[name]
        row = Row(kind, dtype, layout, name, layer)
        if sweep or name in MAIN or (on_gpu and row.is_as_used):
            yield row


def _transposed(w: Any, groups: int) -> Any:
    """Turns `[outputs, inputs, *taps]` of a convolution into those of its transpose, or back."""
    by_group = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    return by_group.reshape(-1, *by_group.shape[2:])[..., *[slice(None, None, -1)] * (w.ndim - 2)]


def _in_torch_order(row: Row, arrays: Sequence[Any], weights: int) -> list[Any]:
    """`weights` is the index of the array that holds weights, if there is one."""
    if row.layout == "first":
        return list(arrays)
    space = range(row.layer.rank)
    return [
        _transposed(array.transpose(-1, -2, *space), row.layer.groups)
        if index == weights
        else array.transpose(0, -1, *(axis + 1 for axis in space))
        for index, array in enumerate(arrays)
    ]


@functools.lru_cache(maxsize=1)  # neighbouring rows share their operands
def _operands(layer: Layer, dtype: str, layout: str) -> tuple[jax.Array, ...]:
    """The input, the weights and a cotangent."""
    x, w, y = layer.shapes
    if layout == "last":
        x, y = ((batch, *space, channels) for batch, channels, *space in (x, y))
        w = (*w[2:], layer.inputs // layer.groups, layer.outputs)

    @jax.jit
    def draw(key: jax.Array) -> tuple[jax.Array, ...]:
        pairs = zip(jax.random.split(key, 3), (x, w, y), strict=True)
        return tuple(jax.random.normal(key, shape).astype(dtype) for key, shape in pairs)

    return draw(jax.random.key(0, impl="rbg"))


def _options(row: Row) -> dict[str, Any]:
    """The arguments that `conv_transpose` and `lax.conv_general_dilated` share."""
    layer, space = row.layer, "HWD"[: row.layer.rank]
    low = layer.span - 1 - layer.padding
    layouts = {"last": ("N*C", "*IO", "N*C"), "first": ("NC*", "OI*", "NC*")}[row.layout]
    return {
        "padding": [(low, low + layer.output_padding)] * layer.rank,
        "rhs_dilation": (layer.dilation,) * layer.rank,
        "dimension_numbers": tuple(axes.replace("*", space) for axes in layouts),
        "feature_group_count": layer.groups,
    }


def _ours(row: Row, x: jax.Array, w: jax.Array) -> jax.Array:
    strides, transposed = (row.layer.stride,) * row.layer.rank, row.layout == "first"
    return jax_rocm_ext.conv_transpose(x, w, strides, transpose_kernel=transposed, **_options(row))


def _stock(row: Row, x: jax.Array, w: jax.Array) -> jax.Array:
    """What `lax.conv_transpose` does, which takes no groups."""
    layer = row.layer
    w = _transposed(w, layer.groups) if row.layout == "first" else w
    strides = (layer.stride,) * layer.rank
    return lax.conv_general_dilated(x, w, (1,) * layer.rank, lhs_dilation=strides, **_options(row))


def _with_jax(convolve: Callable[..., Any], row: Row, x: Any, w: Any, *cotangent: Any) -> Any:
    if not cotangent:
        return (convolve(row, x, w),)
    result, pull_back = jax.vjp(functools.partial(convolve, row), x, w)
    return result, *pull_back(*cotangent)


def _with_torch(layer: Layer, torch: Any, x: Any, w: Any, *cotangent: Any) -> Any:
    def each_axis(value: int, for_height_one: int) -> tuple[int, ...]:
        return (for_height_one, value) if layer.rank == 1 else (value,) * layer.rank

    convolve = torch.conv_transpose3d if layer.rank == 3 else torch.conv_transpose2d
    cuts = each_axis(layer.padding, 0), each_axis(layer.output_padding, 0)
    stride, dilation = each_axis(layer.stride, 1), each_axis(layer.dilation, 1)
    result = convolve(x, w, None, stride, *cuts, layer.groups, dilation)
    return (result, *torch.autograd.grad(result, (x, w), cotangent)) if cotangent else (result,)


def _tensors(row: Row, operands: Sequence[jax.Array], layout: str, torch: ModuleType) -> list[Any]:
    """PyTorch stores channels last only in two or three dimensions, so one becomes two."""
    last = torch.channels_last_3d if row.layer.rank == 3 else torch.channels_last
    memory_format = last if layout == "last" else torch.contiguous_format
    arrays = _in_torch_order(row, operands, weights=1)
    views = (torch.from_dlpack(a[:, :, None] if row.layer.rank == 1 else a) for a in arrays)
    tensors = [view.contiguous(memory_format=memory_format) for view in views]
    for tensor in tensors[:2]:
        tensor.requires_grad_(row.kind == "conv-gradient")
    if tensors[0].is_cuda:
        torch.backends.cudnn.benchmark = True  # as XLA tunes its convolutions too
    return tensors


def _check(row: Row, operands: Sequence[jax.Array], results: Sequence[jax.Array]) -> None:
    check(
        row.layer,
        _in_torch_order(row, list(map(np.asarray, operands)), weights=1),
        _in_torch_order(row, list(map(np.asarray, results)), weights=2),
        on_gpu=jax.default_backend() == "gpu",
    )


def problem(row: Row) -> Problem:
    has_gradients = row.kind == "conv-gradient"
    operands = _operands(row.layer, row.dtype, row.layout)[: 3 if has_gradients else 2]
    return Problem(
        operands=operands,
        ours=functools.partial(_with_jax, _ours, row),
        stock=functools.partial(_with_jax, _stock, row),
        torch=functools.partial(_with_torch, row.layer),
        torch_operands=[functools.partial(_tensors, row, operands, layout) for layout in LAYOUTS],
        check=functools.partial(_check, row, operands),
        operations=row.layer.operations * (3 if has_gradients else 1),
    )


def _first_call(name: str, kind: str, is_headline: bool = False) -> FirstCall:
    layer = dataclasses.replace(SWEEP["tiny"], batch=16)  # enough to reach the kernel
    row = Row(kind, "float32", "last", "tiny", layer)
    return FirstCall(name, functools.partial(problem, row), is_headline)


TABLE = Table(
    HEADING,
    KINDS,
    lambda on_gpu, options: rows(on_gpu, options.sweep or options.layer is not None),
    problem,
    DTYPES,
    filters=[
        Filter(
            "layer",
            lambda row: row.name,
            {"choices": LAYERS, "metavar": "LAYER", "help": "only these of %(choices)s"},
        ),
        Filter(
            "layout",
            lambda row: row.layout,
            {"choices": LAYOUTS, "help": "only these places of the channels"},
        ),
    ],
    first_calls=[
        _first_call("conv", "conv", is_headline=True),
        _first_call("conv with gradients", "conv-gradient"),
    ],
)
