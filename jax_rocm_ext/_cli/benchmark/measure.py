"""Measures one row of any operation: compile, check our results, then time."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

import jax

from jax_rocm_ext._cli.benchmark import pytorch, rivals
from jax_rocm_ext._cli.benchmark.machine import Machine
from jax_rocm_ext._cli.benchmark.timing import Contender, Stopwatch, median_seconds
from jax_rocm_ext._core.harness.rows import Problem, Result


def _compile(problem: Problem) -> dict[str, Contender]:
    """The contenders that are written in JAX, compiled side by side."""
    with problem.our_setting():
        lowered = {"ours": jax.jit(problem.ours).lower(*problem.operands)}
    others = {"stock": problem.stock, "by hand": problem.by_hand, **problem.yardsticks}
    lowered |= {name: jax.jit(f).lower(*problem.operands) for name, f in others.items() if f}
    with ThreadPoolExecutor() as pool:
        compiled = pool.map(jax.stages.Lowered.compile, lowered.values())
    contenders = (Contender(functools.partial(f, *problem.operands)) for f in compiled)
    return dict(zip(lowered, contenders, strict=True))


def _uncompiled(problem: Problem) -> dict[str, Contender]:
    return {
        name: Contender(functools.partial(jax.jit(f), *problem.operands), prepare=jax.clear_caches)
        for name, f in (("ours", problem.ours), ("stock", problem.stock))
        if f
    }


def _check_and_count_bytes(problem: Problem, results: Any) -> int:
    problem.check(results)
    return sum(array.nbytes for array in jax.tree.leaves(results))


def _memory_seconds(problem: Problem, written: int, machine: Machine) -> float:
    read = sum(operand.nbytes for operand in problem.operands)
    if problem.mostly_reads:
        return read / machine.read_bandwidth + machine.write_seconds(written)
    return (read + written) / machine.bandwidth


def _torch_rivals(problem: Problem, torch: ModuleType) -> dict[str, Callable[[], Contender]]:
    if problem.torch is None:
        return {}
    layouts = problem.torch_operands or [pytorch.sharing(problem.operands)]
    return {
        f"torch (layout {number})": functools.partial(pytorch.contender, torch, problem.torch, each)
        for number, each in enumerate(layouts, 1)
    }


def measure(
    problem: Problem,
    machine: Machine,
    torch: ModuleType | None,
    libraries: Mapping[str, ModuleType],
    budget: float,
) -> Result:
    in_jax = _uncompiled(problem) if problem.is_first_call else _compile(problem)
    stock = in_jax.pop("stock", None)
    written = _check_and_count_bytes(problem, in_jax["ours"].start())

    torches = {} if torch is None else _torch_rivals(problem, torch)
    fallible = torches if stock is None else {"stock": lambda: stock, **torches}
    fallible = fallible | {
        name: functools.partial(rivals.contender, libraries[name], function, problem.operands)
        for name, function in problem.libraries.items()
        if name in libraries
    }
    stopwatches = {name: Stopwatch(contender) for name, contender in in_jax.items()}
    for name, rival in fallible.items():
        try:
            stopwatches[name] = Stopwatch(rival())
        except Exception as error:
            # Vendor libraries have limits on batch size and memory. Anything else is our mistake,
            # unless it comes from an optional library, whose version we do not control.
            if not isinstance(error, RuntimeError) and name not in libraries:
                raise
            rivals.say_failed(name, "on the next row", error)

    seconds = median_seconds(stopwatches, budget)
    noise = stopwatches["ours"].noise
    if problem.is_first_call:  # which has no floor
        return Result(seconds["ours"], seconds.get("stock"), None, 0, 0, None, noise)
    dtype = problem.operands[0].dtype
    return Result(
        ours=seconds["ours"],
        stock=seconds.get("stock"),
        torch=min((seconds[name] for name in torches if name in seconds), default=None),
        memory=_memory_seconds(problem, written, machine),
        arithmetic=problem.operations and problem.operations / machine.gemm_rate(dtype),
        by_hand=seconds.get("by hand"),
        noise=noise,
        libraries={
            name: seconds[name] for name in (*libraries, *problem.yardsticks) if name in seconds
        },
    )
