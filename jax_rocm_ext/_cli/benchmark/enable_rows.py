"""The rows of `enable()`: whole programs, each against itself as stock JAX compiles it."""

import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

import jax_rocm_ext
from jax_rocm_ext._cli.benchmark import enable_programs as programs
from jax_rocm_ext._core.harness.rows import Problem, Table, WrongResultError

_PROGRAMS: dict[str, Callable[[], programs.Program]] = {
    "flax-decoder": programs.flax_decoder,
    "equinox-decoder": programs.equinox_decoder,
    "slater-gradient": programs.slater_gradient,
    "mlp": programs.mlp,
    "transformer-block": programs.transformer_block,
    "resnet-block": functools.partial(programs.resnet_block, 1),
    "resnet-block-strided": functools.partial(programs.resnet_block, 2),
}
_LIBRARIES = {"flax-decoder": "flax", "equinox-decoder": "equinox"}
KINDS = tuple(_PROGRAMS)

HEADING = f"{'program':22}{'dtype':9}"

# Of the norm of each result. Stock's products on a GPU round their factors to 11 bits.
_TOLERANCES = {"cpu": 1e-4, "gpu": 1e-2}


@dataclasses.dataclass(frozen=True)
class Row:
    kind: str
    dtype: str = "float32"

    def __str__(self) -> str:
        return f"{self.kind:22}{self.dtype:9}"

    @property
    def is_headline(self) -> bool:
        return self.kind == "slater-gradient"

    @property
    def is_ordinary(self) -> bool:
        """Whether the program is one that has little to gain."""
        return self.kind not in KINDS[:3]


def _missing() -> dict[str, str]:
    return {kind: name for kind, name in _LIBRARIES.items() if not importlib.util.find_spec(name)}


def rows() -> Iterator[Row]:
    return (Row(kind) for kind in KINDS if kind not in _missing())


def notes() -> list[str]:
    missing = (f"{kind} is left out: pip install {name}" for kind, name in _missing().items())
    return ["Ours is the program under enable(), and stock is the same one without.", *missing]


def check(expected: Any, results: Any) -> None:
    tolerance = _TOLERANCES.get(jax.default_backend(), _TOLERANCES["gpu"])
    pairs = zip(jax.tree.leaves_with_path(results), jax.tree.leaves(expected), strict=True)
    for (path, ours), stock in pairs:
        error = np.linalg.norm(np.asarray(ours) - np.asarray(stock)) / np.linalg.norm(stock)
        if not error <= tolerance:
            name = jax.tree_util.keystr(path)
            raise WrongResultError(f"result{name} differs from stock's by {error:.1e} of its norm")


def problem(row: Row) -> Problem:
    function, arguments = _PROGRAMS[row.kind]()
    operands, structure = jax.tree.flatten(arguments)

    def program(*operands: jax.Array) -> Any:
        return function(*jax.tree.unflatten(structure, operands))

    stock = jax.jit(program).lower(*operands)
    return Problem(
        operands=tuple(operands),
        ours=program,
        stock=program,
        torch=None,
        check=lambda results: check(stock.compile()(*operands), results),
        operations=(stock.cost_analysis() or {}).get("flops", 0),
        our_setting=jax_rocm_ext.enabled,
    )


TABLE = Table(HEADING, KINDS, lambda *_: rows(), problem, notes=notes)
