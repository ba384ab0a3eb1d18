"""The rows of the Pfaffian family. JAX and PyTorch have none, so the rival is fermix."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.rows import (
    ORDER_FILTER,
    MatrixRow,
    Problem,
    Table,
    WrongResultError,
)
from jax_rocm_ext._ops.pfaffian import reference

DTYPES = ("float32", "float64", "complex128")

# For each kind: our function, the determinant's, and the gradient that it has, if any.
_KINDS = {
    "slogpf": ("slogpf", "slogdet", None),
    "gradient": ("slogpf", "slogdet", "log_gradient"),
    "uneven": ("slogpf", "slogdet", None),
    "uneven-gradient": ("slogpf", "slogdet", "log_gradient"),
    "pf-gradient": ("pf", "det", "cofactors"),
}
_MAIN_ORDERS = (4, 6, 8, 10, 16, 22, 32, 46, 64)
# The entries of an operand on a CPU, and its bytes on a GPU.
_CPU_ENTRIES, _GPU_BYTES = 2**21, 2**30
# Uneven lines are scaled by powers of two up to this exponent, either way.
_UNEVEN_EXPONENT = 10
_SAMPLE = 8


class Row(MatrixRow):
    @property
    def is_main(self) -> bool:
        return self.kind in ("slogpf", "gradient") and self.n in _MAIN_ORDERS and self.batch > 1

    @property
    def is_headline(self) -> bool:
        return self.is_main and self.n == 16


def rows(on_gpu: bool) -> Iterator[Row]:
    def batched(kind: str, dtype: str, n: int) -> Row:
        entries = _GPU_BYTES // np.dtype(dtype).itemsize if on_gpu else _CPU_ENTRIES
        return Row(kind, dtype, n, entries // n**2 | 1)

    for dtype in DTYPES:
        for n in (*_MAIN_ORDERS, 126, 510) if dtype == "float32" else _MAIN_ORDERS[::2]:
            yield from (batched(kind, dtype, n) for kind in ("slogpf", "gradient"))
    for n in (8, 32):
        yield from (batched(x, "float32", n) for x in ("uneven", "uneven-gradient", "pf-gradient"))
        yield from (Row(kind, "float32", n, 1) for kind in ("slogpf", "gradient"))


def _run(name: str, has_gradient: bool, library: Any, a: jax.Array) -> Any:
    function = getattr(library, name)
    if not has_gradient:
        return function(a)
    return jax.value_and_grad(lambda a: jax.tree.leaves(function(a))[-1].real.sum())(a)


def _check(skew: jax.Array, scales: jax.Array, gradient: str | None, results: Any) -> None:
    chosen = np.linspace(0, len(skew) - 1, _SAMPLE).astype(np.int32)
    named = {gradient: results[1]} if gradient else {"sign": results[0], "logabspf": results[1]}
    sample = jax.device_get(jax.tree.map(lambda x: x[chosen], (skew, scales, named)))
    excess = reference.largest_excess(sample[0], sample[1].astype(np.float64), sample[2])
    if not excess <= 1:
        raise WrongResultError(f"the error is {excess:.3g} times the tolerance")


@functools.partial(jax.jit, static_argnums=0)
def _draw(row: Row) -> tuple[jax.Array, ...]:
    """Skew matrices whose Pfaffian is near one, scales for their lines, and the operand."""
    entry_key, scale_key = jax.random.split(jax.random.key(row.n, impl="rbg"))
    upper = jnp.triu(jax.random.normal(entry_key, (row.batch, row.n, row.n), row.dtype), 1)
    skew = (upper - upper.mT) * (np.e / row.n) ** 0.5
    limit = _UNEVEN_EXPONENT * row.kind.startswith("uneven")
    powers = jax.random.randint(scale_key, (row.batch, row.n), -limit, limit + 1)
    scales = jnp.ldexp(np.float32(1), powers)
    return skew, scales, skew * scales[:, :, None] * scales[:, None, :]


def problem(row: Row) -> Problem:
    name, twin, gradient = _KINDS[row.kind]
    skew, scales, a = _draw(row)
    run = functools.partial(_run, name, gradient is not None)
    operations = (1 if gradient else 1 / 3) * (4 if jnp.iscomplexobj(a) else 1)
    return Problem(
        operands=(a,),
        ours=functools.partial(run, jrx),
        stock=None,
        torch=None,
        check=functools.partial(_check, skew, scales, gradient),
        operations=operations * row.batch * row.n**3,
        libraries={"fermix": run},
        yardsticks={"slogdet": functools.partial(_run, twin, gradient is not None, jrx)},
    )


TABLE = Table(
    Row.HEADING,
    tuple(_KINDS),
    lambda on_gpu, _: rows(on_gpu),
    problem,
    DTYPES,
    libraries=["fermix"],
    yardsticks=["slogdet"],
    filters=[ORDER_FILTER],
)
