"""Writes the equations that slice and pad windows.

They are written rather than traced, so a body needs none of the context in which it was traced.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.compat import (
    JaxprEqn,
    Literal,
    Primitive,
    Var,
    new_jaxpr_eqn,
    no_effects,
    pvary_p,
)
from jax_rocm_ext._transforms.unpad import windows
from jax_rocm_ext._transforms.unpad.alignments import Axes
from jax_rocm_ext._transforms.unpad.constants import Atom
from jax_rocm_ext._transforms.unpad.windows import Window


def narrowed(aval: Any, window: Window) -> Any:
    """The type of a window."""
    return aval.update(shape=windows.shape_of(window, aval))


def _explicit(aval: Any) -> Any:
    return None if aval.sharding.mesh.empty else aval.sharding


class Builder:
    def __init__(self) -> None:
        self.eqns: list[JaxprEqn] = []
        # New equations take their source line, name and context from this one.
        self.origin: JaxprEqn | None = None

    def emit(self, primitive: Primitive, operands: Sequence[Atom], aval: Any, **params: Any) -> Var:
        result = Var(aval)
        context = (self.origin.source_info, self.origin.ctx) if self.origin else ()
        self.eqns.append(
            new_jaxpr_eqn(list(operands), [result], primitive, params, no_effects, *context)
        )
        return result

    def with_weakness(self, atom: Any, weak_type: bool) -> Atom:
        if atom.aval.weak_type == weak_type:
            return atom
        aval = atom.aval.update(weak_type=weak_type)
        params = {"new_dtype": aval.dtype, "weak_type": weak_type, "sharding": None}
        return self.emit(lax.convert_element_type_p, [atom], aval, **params)

    def _scalar(self, value: Any, like: Any) -> Atom:
        """A constant that can be an element of arrays of this type."""
        sharding = like.sharding.update(spec=jax.P())
        plain = jax.core.ShapedArray((), like.dtype, sharding=sharding)
        atom = self.with_weakness(Literal(np.asarray(value, like.dtype), plain), like.weak_type)
        if axes := compat.varying_axes(like):
            aval = like.update(shape=(), sharding=sharding)
            return self.emit(pvary_p, [atom], aval, axes=axes)
        return atom

    def fill(self, value: Any, aval: Any) -> Atom:
        params = {"shape": aval.shape, "broadcast_dimensions": (), "sharding": _explicit(aval)}
        return self.emit(lax.broadcast_in_dim_p, [self._scalar(value, aval)], aval, **params)

    def crop(self, atom: Any, held: Window, wanted: Window) -> Atom:
        """From one window of an array to a smaller one."""
        if held == wanted:
            return atom
        spans = tuple(map(windows.positions, wanted, held))
        limits = (
            size if span == windows.ENDLESS else span[-1] + 1
            for span, size in zip(spans, atom.aval.shape, strict=True)
        )
        strides = tuple(span.step for span in spans)
        return self.emit(
            lax.slice_p,
            [atom],
            narrowed(atom.aval, spans),
            start_indices=tuple(span.start for span in spans),
            limit_indices=tuple(limits),
            strides=strides if max(strides) > 1 else None,
        )

    def pad(self, atom: Any, held: Window, wanted: Window, zero: Any = 0) -> Atom:
        """From one window of an array to a larger one."""
        if held == wanted:
            return atom
        config = tuple(
            (span.start, len(outer) - 1 - span[-1], span.step - 1)
            for span, outer in zip(map(windows.positions, held, wanted), wanted, strict=True)
        )
        operands = atom, self._scalar(zero, atom.aval)
        return self.emit(lax.pad_p, operands, narrowed(atom.aval, wanted), padding_config=config)

    def rearrange(self, atom: Any, axes: Axes, aval: Any) -> Atom:
        """Moves each axis to its place in `aval`. Only axes of size one come and go."""
        atom = self.with_weakness(atom, aval.weak_type)
        if axes == tuple(range(aval.ndim)):
            return atom
        placed = [axis for axis in axes if axis is not None]
        order = None
        if placed != sorted(placed):
            order = tuple(sorted(range(len(axes)), key=lambda own: axes[own] or 0))
        params = {"new_sizes": aval.shape, "dimensions": order, "sharding": _explicit(aval)}
        return self.emit(lax.reshape_p, [atom], aval, **params)
