"""Runs one program with this package and without, and compares their values and their times."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext
from jax_rocm_ext._cli.benchmark.timing import Contender, Stopwatch, median_seconds
from jax_rocm_ext._core.harness.programs import Program
from jax_rocm_ext._core.harness.rows import LEVEL, Result

# Seconds for each side. A program that seems slow is timed again, with the next of these.
_BUDGETS = (0.01, 0.05, 0.25)
_TURNS = 8  # in a budget
# Of the norm of a result, by the bits of its type.
_TOLERANCES = {16: 2e-2, 32: 1e-4, 64: 1e-11}
# Beyond the tolerance, our error may be this many times stock's.
_ERROR_OVER_STOCKS = 2


@dataclasses.dataclass(frozen=True)
class Outcome:
    """With no field set, both sides are the same program."""

    is_compared: bool = False
    skipped: str = ""  # why the values were not compared
    wrong: str = ""  # how ours fails
    result: Result | None = None


def _lower(program: Program, is_ours: bool) -> jax.stages.Lowered:
    direct = is_ours and program.is_direct
    with jax_rocm_ext.enabled() if is_ours and not program.is_direct else contextlib.nullcontext():
        function = jax.jit(lambda *operands: program.function(direct, *operands))
        return function.lower(*(operand.type for operand in program.operands))


def _widened(array: Any) -> np.ndarray:
    return np.asarray(array, np.complex128 if np.iscomplexobj(array) else np.float64)


def _distance(array: Any, reference: Any) -> float:
    """Relative to the reference's norm."""
    array, reference = _widened(array), _widened(reference)
    gap, norm = (np.sqrt(np.sum(np.abs(x) ** 2)) for x in (array - reference, reference))
    return float(gap / max(norm, np.finfo(np.float32).tiny))


def _tolerance(array: Any) -> float:
    return (
        _TOLERANCES[jnp.finfo(array.dtype).bits] if jnp.issubdtype(array.dtype, jnp.inexact) else 0
    )


def compare(program: Program, operands: Sequence[Any], ours: Any, stock: Any) -> Outcome:
    """Stock rounds too, so where the two differ, its program in 64 bits says which is right."""
    ours, stock = jax.tree.leaves(ours), jax.tree.leaves(stock)
    types = [[f"{x.dtype}{list(x.shape)}" for x in side] for side in (ours, stock)]
    if types[0] != types[1]:
        return Outcome(wrong=f"gives {types[0]}, where stock gives {types[1]}")
    if not all(np.isfinite(_widened(x)).all() for x in stock):
        return Outcome(skipped="stock's result is not finite")
    if all(_distance(x, y) <= _tolerance(y) for x, y in zip(ours, stock, strict=True)):
        return Outcome(is_compared=True)

    with jax.enable_x64():
        precise = jax.jit(functools.partial(program.function, False))(*map(_widened, operands))
    for x, y, right in zip(ours, stock, jax.tree.leaves(precise), strict=True):
        error, stocks = _distance(x, right), _distance(y, right)
        if not error <= max(_tolerance(y), _ERROR_OVER_STOCKS * stocks):
            return Outcome(wrong=f"is off by {error:.1e} of its norm, and stock by {stocks:.1e}")
    return Outcome(is_compared=True)


def _time(ours: Contender, stock: Contender) -> Result:
    for budget in _BUDGETS:
        sides = {"ours": ours, "stock": stock}
        watches = {name: Stopwatch(side, budget / _TURNS) for name, side in sides.items()}
        seconds = median_seconds(watches, budget)
        if seconds["stock"] >= LEVEL * seconds["ours"]:
            break
    return Result(seconds["ours"], seconds["stock"], None, 0, 0, noise=watches["ours"].noise)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def run(program: Program, is_timed: bool = True) -> Outcome:
    # 64-bit mode widens stock JAX's indices, so narrow types run without it.
    with jax.enable_x64(program.dtype in ("float64", "complex128")), ThreadPoolExecutor() as pool:
        try:
            stock = _lower(program, is_ours=False)
        except Exception as error:
            return Outcome(skipped=f"stock raises {_first_line(error)}")
        try:
            ours = _lower(program, is_ours=True)
        except Exception as error:
            return Outcome(wrong=f"raises {_first_line(error)}")
        if ours.as_text() == stock.as_text():
            return Outcome()

        compiled = pool.map(jax.stages.Lowered.compile, (ours, stock))
        generator = np.random.default_rng(0)
        operands = [jax.device_put(operand.values(generator)) for operand in program.operands]
        sides = [Contender(functools.partial(each, *operands)) for each in compiled]
        outcome = compare(program, operands, *(side.wait(side.start()) for side in sides))
        if outcome.wrong or not is_timed:
            return outcome
        return dataclasses.replace(outcome, result=_time(*sides))
