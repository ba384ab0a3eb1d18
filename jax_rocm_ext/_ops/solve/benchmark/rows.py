"""The rows of the solves and factorisations: shapes, data, and what each contender runs."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jax_rocm_ext as jrx
from jax_rocm_ext._core.harness.rows import ORDER_FILTER, FirstCall, Problem, Table
from jax_rocm_ext._ops.solve.benchmark import check, forms
from jax_rocm_ext._ops.solve.routes import MAX_GPU_ORDER

DTYPES = ("float32", "float64", "complex128")

# n and its batch on a CPU. Every kind of row has the first five sizes.
_COMMON_SIZES = {3: 16384, 6: 8192, 16: 2048, 32: 512, 64: 128}
_SIZES = _COMMON_SIZES | {
    4: 12_289, 5: 10_007, 9: 4099, 13: 3001, 23: 1009, 47: 241, 97: 57, 128: 32, 191: 15, 256: 8,
}  # fmt: skip
# A GPU's matrices are just over this many bytes, far past its last cache.
_GPU_BYTES = 2**30
# Of the vectors that share one matrix, whose check reads them all.
_MOST_SHARING = 2**20

# Each matrix has one right-hand side or n of them, or the whole batch of vectors has one matrix.
Sides = Literal["one", "n", "shared"]


@dataclasses.dataclass(frozen=True)
class _Kind:
    with_jax: Callable[..., Array]  # one of `forms`
    with_torch: Callable[..., Any]
    reference: check.Reference
    factoring: float  # real operations, divided by n^3
    triangles: int  # solved with, for each right-hand side
    matrix: Literal["general", "triangular", "definite"] = "general"


def _torch_logpdf(torch: Any, covariance: Any, x: Any) -> Any:
    mean = x.new_zeros(x.shape[-2])
    normal = torch.distributions.MultivariateNormal(mean, covariance, validate_args=False)
    return normal.log_prob(x[..., 0])[..., None, None]


_FUNCTIONS = {
    "solve": _Kind(
        forms.solve, lambda torch, a, b: torch.linalg.solve_ex(a, b)[0], check.of_solve, 2 / 3, 2
    ),
    "cholesky": _Kind(
        forms.cholesky,
        lambda torch, a: torch.linalg.cholesky_ex(a)[0],
        check.of_cholesky,
        factoring=1 / 3,
        triangles=0,
        matrix="definite",
    ),
    "cho-solve": _Kind(
        forms.cho_solve,
        lambda torch, a, b: torch.cholesky_solve(b, torch.linalg.cholesky_ex(a)[0]),
        check.of_solve,
        factoring=1 / 3,
        triangles=2,
        matrix="definite",
    ),
    "triangular-solve": _Kind(
        forms.triangular_solve,
        lambda torch, a, b: torch.linalg.solve_triangular(a, b, upper=False),
        check.of_triangular_solve,
        factoring=0,
        triangles=1,
        matrix="triangular",
    ),
    "lu-solve": _Kind(
        forms.lu_solve,
        lambda torch, a, b: torch.linalg.lu_solve(*torch.linalg.lu_factor_ex(a)[:2], b),
        check.of_solve,
        factoring=2 / 3,
        triangles=2,
    ),
    "logpdf": _Kind(forms.logpdf, _torch_logpdf, check.of_logpdf, 1 / 3, 1, "definite"),
}
_MAIN = ("solve", "cholesky", "cho-solve")
_SOLVERS = ("solve", "cho-solve", "triangular-solve")
_GRADIENTS = tuple(f"{name}-gradient" for name in (*_MAIN, "triangular-solve"))
KINDS = (*_MAIN, "triangular-solve", "lu-solve", *_GRADIENTS, "logpdf-gradient")


@dataclasses.dataclass(frozen=True)
class Row:
    kind: str
    dtype: str
    n: int
    batch: int
    sides: Sides = "one"

    def __str__(self) -> str:
        sides = "-" if self.kind.startswith("cholesky") else self.sides
        return f"{self.kind:26}{self.dtype:11}{self.n:4}{self.batch:10}{sides:>8}"

    @property
    def is_main(self) -> bool:
        """Whether it is a batch of matrices with one right-hand side each, or none."""
        return self.sides == "one" and self.batch > 1

    @property
    def is_headline(self) -> bool:
        return self.is_main and self.kind in (*_MAIN, "logpdf-gradient") and self.n in (6, 32)


def rows(on_gpu: bool) -> Iterator[Row]:
    def grid(
        kinds: Iterable[str], dtypes: Iterable[str], orders: Iterable[int], sides: Sides = "one"
    ) -> Iterator[Row]:
        for dtype, n, kind in itertools.product(dtypes, sorted(orders), kinds):
            if not on_gpu:
                yield Row(kind, dtype, n, _SIZES[n], sides)
            elif n <= MAX_GPU_ORDER:
                batch = _GPU_BYTES // (n * n * np.dtype(dtype).itemsize)
                batch = min(batch, _MOST_SHARING) if sides == "shared" else batch
                yield Row(kind, dtype, n, (batch + 1) | 1, sides)

    single, real, wide = DTYPES[:1], DTYPES[:2], DTYPES[1:]
    yield from grid(_MAIN, real, _SIZES)
    yield from grid(["logpdf-gradient"], real, (n for n in _SIZES if n <= 32))
    yield from grid(("triangular-solve", "lu-solve", *_GRADIENTS), single, _COMMON_SIZES)
    yield from grid((*_MAIN, "triangular-solve"), ["complex128"], _COMMON_SIZES)
    # The rest have fewer sizes, to keep a run short.
    yield from grid(["triangular-solve"], ["float64"], (6, 32))
    yield from grid(("solve-gradient", "cholesky-gradient"), wide, (6, 32))
    for sides in ("n", "shared"):
        yield from grid(_SOLVERS, single, _COMMON_SIZES, sides)
        yield from grid(["solve-gradient"], single, (6, 32), sides)
    yield from grid(["solve"], single, (128, 256), "n")
    yield from (Row(kind, "float32", n, 1) for n in (4, 32, 256) for kind in _MAIN)


def _operands(row: Row, kind: _Kind) -> tuple[Array, ...]:
    batch = (row.batch,) if row.batch > 1 else ()

    @jax.jit
    def draw(key: Array) -> tuple[Array, ...]:
        of_a, of_b = jax.random.split(key)
        shape = (row.n, row.n) if row.sides == "shared" else (*batch, row.n, row.n)
        a = jax.random.normal(of_a, shape, row.dtype)
        if kind.matrix != "general":
            half = a @ a.mT.conj() / (2 * row.n)
            a = half + half.mT.conj() + jnp.eye(row.n, dtype=a.dtype)
        shape = (*batch, row.n, row.n if row.sides == "n" else 1)
        return (a, jax.random.normal(of_b, shape, row.dtype)) if kind.triangles else (a,)

    return draw(jax.random.key(row.n, impl="rbg"))


def _in_jax(row: Row, kind: _Kind, library: Callable[[], Any], *operands: Array) -> Any:
    function: Callable[..., Array] = functools.partial(kind.with_jax, library())
    if row.sides == "shared":
        function = jax.vmap(function, (None, 0))
    if not row.kind.endswith("gradient"):
        return function(*operands)
    value, pull_back = jax.vjp(function, *operands)
    return value, pull_back(operands[-1][..., : value.shape[-2], :].conj())


def _in_torch(row: Row, kind: _Kind, torch: Any, *operands: Any) -> Any:
    if row.sides == "shared":  # as columns, lest it copy the factors for each vector
        operands = operands[0], operands[1][..., 0].mT
    if not row.kind.endswith("gradient"):
        return kind.with_torch(torch, *operands)
    varying = [x.detach().requires_grad_() for x in operands]
    value = kind.with_torch(torch, *varying)
    return value, torch.autograd.grad(value, varying, operands[-1][..., : value.shape[-2], :])


def _operations(row: Row, kind: _Kind, a: Array, last: Array) -> float:
    """Those of the value alone, which makes a gradient's floor a low one."""
    real = row.n * (kind.factoring * a.size + kind.triangles * last.size)
    return real * (4 if jnp.iscomplexobj(a) else 1)


def problem(row: Row) -> Problem:
    kind = _FUNCTIONS[row.kind.removesuffix("-gradient")]
    operands = _operands(row, kind)
    has_yardstick = row.is_main and row.kind in _MAIN
    return Problem(
        operands=operands,
        ours=functools.partial(_in_jax, row, kind, lambda: jrx),
        stock=functools.partial(_in_jax, row, kind, forms.stock),
        torch=functools.partial(_in_torch, row, kind),
        check=functools.partial(check.check, kind.reference, kind.matrix == "definite", operands),
        operations=_operations(row, kind, operands[0], operands[-1]),
        our_setting=jrx.enabled if kind.with_jax is forms.logpdf else contextlib.nullcontext,
        yardsticks={"slogdet": lambda a, *_: jrx.slogdet(a)} if has_yardstick else {},
    )


TABLE = Table(
    f"{'kind':26}{'dtype':11}{'n':>4}{'batch':>10}{'sides':>8}",
    KINDS,
    lambda on_gpu, _: rows(on_gpu),
    problem,
    DTYPES,
    notes=lambda: [
        "slogdet is ours, of the same matrices. logpdf is JAX's multivariate normal under enable()."
    ],
    yardsticks=["slogdet"],
    filters=[ORDER_FILTER],
    first_calls=[
        FirstCall(name, functools.partial(problem, Row(kind, "float32", 8, 64)))
        for name, kind in (
            ("solve, n = 8", "solve"),
            ("gradient of solve", "solve-gradient"),
            ("cholesky, n = 8", "cholesky"),
            ("gradient of cholesky", "cholesky-gradient"),
        )
    ],
)
