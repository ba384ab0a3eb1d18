"""`unpad_dots`, and the two ways to learn what it does with each dot."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax

from jax_rocm_ext._core import contexts
from jax_rocm_ext._core.compat import jaxpr_as_fun
from jax_rocm_ext._transforms.unpad.dots import Candidate
from jax_rocm_ext._transforms.unpad.facts import Known
from jax_rocm_ext._transforms.unpad.plan import Plan, wholes
from jax_rocm_ext._transforms.unpad.proof import Proof
from jax_rocm_ext._transforms.unpad.rewrite import rewrite

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
ClosedJaxpr = Any  # later versions of JAX have one class for both kinds of jaxpr


class _Record:
    """Hashed by identity, so that no `jit` has a trace cached for a new one."""

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []


_record = contexts.unpad_record


@contextlib.contextmanager
def recording() -> Iterator[list[Candidate]]:
    """Collects the candidates of each function from `unpad_dots` that this thread traces."""
    record = _Record()
    with _record(record):
        yield record.candidates


def _plan(closed: ClosedJaxpr) -> Plan:
    proof = Proof(closed, [Known()] * len(closed.in_avals))
    return Plan(proof, wholes(proof.outvars))


def candidates(closed_jaxpr: ClosedJaxpr) -> list[Candidate]:
    """What `unpad_dots` would do with each dot that meets padding, in the program's order."""
    return list(_plan(closed_jaxpr).candidates())


def unpad_jaxpr(closed: ClosedJaxpr) -> ClosedJaxpr:
    """The same jaxpr if no dot gets smaller."""
    plan = _plan(closed)
    if _record.value is not None:
        _record.value.candidates.extend(plan.candidates())
    return rewrite(closed, plan, wholes(closed.jaxpr.invars)) if plan.saves_work else closed


def _split(tree: Any) -> tuple[list[jax.Array], Callable[[Iterable[jax.Array]], Any]]:
    """The JAX arrays of a tree, and a function that puts others in their places."""
    leaves, structure = jax.tree.flatten(tree)
    # The function outlives the trace, so it must not hold the arrays. None is never a leaf.
    others = [None if isinstance(leaf, jax.Array) else leaf for leaf in leaves]

    def merge(arrays: Iterable[jax.Array]) -> Any:
        supply = iter(arrays)
        return jax.tree.unflatten(
            structure, [next(supply) if leaf is None else leaf for leaf in others]
        )

    return [leaf for leaf in leaves if isinstance(leaf, jax.Array)], merge


def unpad_dots(fun: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Returns `fun` without the work that its dots spend on zero padding.

    Each `dot_general` that is fed by a zero pad works on the unpadded data: the other operand is
    sliced to match, and the result is padded. What cannot be proven to be zero is left as it was.

    The results are those of `fun`, up to rounding, with one exception: an inf or NaN that faced
    only padding no longer turns a result into NaN.

    `fun` is traced on each call, as by `jax.grad`, so put `jax.jit` around the new function.
    Arguments and results that are not JAX arrays pass through untouched.
    """
    if not callable(fun):
        raise TypeError(f"unpad_dots expects a function, got {type(fun).__name__}")

    @functools.wraps(fun, updated=())
    def unpadded(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        arrays, merge_arguments = _split((args, kwargs))
        merge_results = []

        @functools.wraps(fun, updated=())
        def on_arrays(*tracers: jax.Array) -> list[jax.Array]:
            args, kwargs = merge_arguments(tracers)
            results, merge = _split(fun(*args, **kwargs))
            merge_results.append(merge)
            return results

        del on_arrays.__wrapped__  # errors should name `fun`, but its signature is another
        closed = unpad_jaxpr(jax.make_jaxpr(on_arrays)(*arrays))
        results = jaxpr_as_fun(closed)(*arrays)  # a constant among them is not yet an array
        return merge_results[0](
            each if isinstance(each, jax.Array) else jax.numpy.asarray(each) for each in results
        )

    return unpadded
