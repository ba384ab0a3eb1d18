"""Puts what was recorded into words."""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from jax_rocm_ext._core import compat, fallback
from jax_rocm_ext._core.compat import program
from jax_rocm_ext._core.journal import Entry, Verdict
from jax_rocm_ext._ops import operations
from jax_rocm_ext._transforms.explain.table import Row

if TYPE_CHECKING:
    from jax_rocm_ext._transforms.unpad import Candidate

_LABELS = {name: label for each in operations() for name, label in each.primitives.items()}
_UNCOVERED = frozenset(
    name
    for names in (
        "cholesky_update eig eigh geqp3 geqrf hessenberg householder_product ormqr",
        "qr schur svd tridiagonal tridiagonal_solve",
    )
    for name in names.split()
)
_NO_KERNEL = "jax_rocm_ext has no kernel for this operation"


def of_entries(actual: Iterable[Entry], if_enabled: Iterable[Entry]) -> Iterator[Row]:
    """A primitive without a label is a step within another's derivative, and has no kernel."""
    return _with_stock(
        *(
            [_of_entry(x) for x in each if x.primitive.name in _LABELS]
            for each in (actual, if_enabled)
        )
    )


def _of_entry(entry: Entry) -> Row:
    shapes = tuple(aval.shape for aval in entry.operands)
    if entry.verdicts:
        verdict = entry.verdicts[0]
    elif any(0 in shape for shape in shapes):
        verdict = Verdict("empty", "there is nothing to compute")
    else:
        verdict = Verdict("formula", "the result is a short formula, which XLA fuses")
    dtype = getattr(verdict.call, "operand_dtype", entry.operands[0].dtype)
    is_kernel = any(each.is_kernel for each in entry.verdicts)
    label = _LABELS[entry.primitive.name](entry.params, verdict.call)
    seconds = dict(verdict.timing.seconds) if verdict.timing else {}
    return Row(label, shapes, dtype, verdict.route, verdict.reason, is_kernel, seconds=seconds)


def of_uncovered(jaxpr: Any) -> list[Row]:
    """JAX's linear algebra for which we have no kernel, once for each call."""

    @functools.cache
    def of_body(body: Any) -> list[Row]:
        found = []
        for eqn in body.eqns:
            if eqn.primitive.name in _UNCOVERED:
                shapes, dtype = tuple(x.aval.shape for x in eqn.invars), eqn.invars[0].aval.dtype
                found.append(Row(eqn.primitive.name, shapes, dtype, "stock", _NO_KERNEL))
            found += [row for inner in _computed_bodies(eqn) for row in of_body(inner)]
        return found

    return of_body(jaxpr)


def _computed_bodies(eqn: Any) -> Iterable[Any]:
    """A `custom_linear_solve` also holds the products and the transpose, for derivatives alone."""
    if eqn.primitive.name == "custom_linear_solve":
        return [compat.open_jaxpr(eqn.params["jaxprs"].solve)[0]]
    return program.bodies_of(eqn)


def _with_stock(actual: Sequence[Row], if_enabled: Sequence[Row]) -> Iterator[Row]:
    """The actual rows, and in their places those that only `enable()` adds."""
    left = collections.Counter(actual)
    for row in if_enabled:
        if left[row]:
            left[row] -= 1
            yield row
        else:
            reason = f"enable() is off; with it, {row.route}: {row.reason}"
            yield dataclasses.replace(
                row, route="stock", reason=reason, is_kernel=False, route_if_enabled=row.route
            )
    yield from left.elements()


@contextlib.contextmanager
def recorded_dots() -> Iterator[Callable[[Any], list[Row]]]:
    """Yields a function of a program that was traced in the block: its dots that meet padding."""
    try:
        from jax_rocm_ext._transforms import unpad
    except compat.MovedError as error:
        fallback.warn("'unpad_dots'", error)
        yield lambda _: []
        return

    def of_program(jaxpr: Any) -> list[Row]:
        # Those that `unpad_dots` left are still in the program, along with those that it never saw.
        applied = [_of_dot(dot, is_applied=True) for dot in recorded if dot.rewritten]
        recorded.clear()
        return applied + [_of_dot(dot, is_applied=False) for dot in unpad.candidates(jaxpr)]

    with unpad.recording() as recorded:
        yield of_program


def _of_dot(dot: "Candidate", is_applied: bool) -> Row:
    count = dot.operations_saved  # which is symbolic in an export
    saved = f"{f'{count:,}' if isinstance(count, int) else count} operations: {dot.reason}"
    if not dot.rewritten:
        route, reason = "stock", dot.reason
    elif is_applied:
        route, reason = "unpadded", f"saves {saved}"
    else:
        route, reason = "stock", f"unpad_dots would save {saved}"
    shapes = dot.lhs_shape, dot.rhs_shape
    return Row(
        "padded dot", shapes, dot.dtype, route, reason, operations_saved=dot.operations_saved
    )


def counted(rows: Iterable[Row]) -> tuple[Row, ...]:
    counts = collections.Counter(rows)
    return tuple(dataclasses.replace(row, count=count) for row, count in counts.items())
