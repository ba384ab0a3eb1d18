"""Where an operand comes from. A kernel ends fusion, so that decides what it costs to call one.

Only a lowering rule that was registered with `cacheable=False` can see this, and not across the
boundary of an inner `jit`.
"""

from typing import Any

from jax.interpreters.mlir import ir

from jax_rocm_ext._core import annotations
from jax_rocm_ext._core.compat import program, stablehlo

# XLA computes these within the loop of whatever reads them.
_ARITHMETIC = frozenset(
    f"stablehlo.{name}"
    for names in ("add subtract multiply divide", "cosine exponential log rsqrt sine sqrt tanh")
    for name in names.split()
)
# XLA writes the results of these to memory, whatever reads them. Each has its name in a jaxpr too.
_STORED = {
    "stablehlo.convolution": "conv_general_dilated",
    "stablehlo.custom_call": "ffi_call",
    **{
        f"stablehlo.{name}": name
        for name in ("fft", "optimization_barrier", "scatter", "sort", "while")
    },
}
_STORING_PRIMITIVES = frozenset({"", "dot_general", "scan", *_STORED.values()})


def is_in_memory(value: ir.Value) -> bool:
    """Whether the value is stored, so that a kernel can read it at no extra cost."""
    owner = value.owner
    if isinstance(owner, ir.Block):
        parent: Any = owner.owner.operation
        if parent.name == "sdy.manual_computation":
            return is_in_memory(parent.operands[ir.BlockArgument(value).arg_number])
        if parent.name == "func.func" and parent.opview.sym_name.value == "shard_map":
            return _all_in_memory(value.type)
        # Other functions are inlined, and their arguments may come from anywhere.
        return annotations.is_main(parent.opview)
    if owner.operation.name in ("stablehlo.reshape", "sdy.sharding_constraint"):
        return is_in_memory(owner.operation.operands[0])
    if owner.operation.name == "stablehlo.dot_general":
        # With nothing to contract it is an elementwise product.
        numbers = stablehlo.DotDimensionNumbers(owner.operation.attributes["dot_dimension_numbers"])
        shape = ir.RankedTensorType(owner.operation.operands[0].type).shape
        return any(shape[axis] > 1 for axis in numbers.lhs_contracting_dimensions)
    return owner.operation.name in _STORED


def _all_in_memory(of_type: ir.Type) -> bool:
    """JAX lowers `shard_map` before it connects the operands, so any of this shape may be meant."""
    found = program.current()
    makers = found and found.mapped.get(tuple(ir.RankedTensorType(of_type).shape))
    return bool(makers and makers <= _STORING_PRIMITIVES)


def name_of(value: ir.Value) -> str:
    """The name of the value's producer, before any reshapes. An argument's is empty."""
    if (source := operand_of("stablehlo.reshape", value)) is not None:
        return name_of(source)
    owner = value.owner
    return "" if isinstance(owner, ir.Block) else owner.operation.name


def is_nested() -> bool:
    """Whether the operation that is being lowered lies below the program's outermost level."""
    parent: Any = ir.InsertionPoint.current.block.owner
    return not annotations.is_main(parent)


def is_arithmetic(value: ir.Value) -> bool:
    """Whether the value is the result of elementwise arithmetic."""
    owner = value.owner
    return not isinstance(owner, ir.Block) and owner.operation.name in _ARITHMETIC


def operand_of(name: str, value: ir.Value) -> ir.Value | None:
    """The operand of the value's producer, if that is an operation of this name."""
    owner = value.owner
    if isinstance(owner, ir.Block) or owner.operation.name != name:
        return None
    return owner.operation.operands[0]


def axes_as_stored(value: ir.Value) -> tuple[int, ...]:
    """The value's axes in the order of the array that it is a transposition of. Else empty."""
    if operand_of("stablehlo.transpose", value) is None:
        return ()
    owner: Any = value.owner
    sources = list(ir.DenseI64ArrayAttr(owner.operation.attributes["permutation"]))
    return tuple(map(sources.index, range(len(sources))))


def before_reversal(value: ir.Value, axes: tuple[int, ...]) -> ir.Value | None:
    """The array that the value is, reversed along just these axes."""
    source = operand_of("stablehlo.reverse", value)
    if source is None:
        return None
    owner: Any = value.owner
    reversed_axes = ir.DenseI64ArrayAttr(owner.operation.attributes["dimensions"])
    return source if sorted(reversed_axes) == sorted(axes) else None
