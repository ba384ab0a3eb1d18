"""Checks that a program's contenders agree, and then lets them take turns."""

import importlib
import statistics
from collections.abc import Mapping

import jax
import numpy as np

import jax_rocm_ext as jrx
from benchmarks.programs import Program
from jax_rocm_ext._cli.benchmark.timing import Contender, Stopwatch
from jax_rocm_ext._core.harness.rows import WrongResultError

_TOLERANCE = 1e-3  # of each result's norm
_TURNS = 11
_BURST = 0.2  # seconds a turn, for a step that is shorter
_REST = 0.05  # for threads that keep spinning when their work is done


def seconds_of(name: str) -> dict[str, float]:
    return measure(importlib.import_module(f"{__package__}.{name}").build(), _TURNS)


def measure(program: Program, turns: int) -> dict[str, float]:
    """The median time of a step, for each contender."""
    steps = {"ours": program.step, "stock": program.step, **program.rivals}
    results, watches = {}, {}
    for turn in range(turns):
        for name, step in steps.items():
            with jrx.enabled(None if name == "ours" else ()):
                if turn == 0:
                    results[name] = jax.tree.leaves(step())  # which also compiles
                    watches[name] = Stopwatch(Contender(step, rest=_REST), _BURST)
                watches[name].take_turn()

    for name, leaves in results.items():
        for found, expected in zip(results["ours"], leaves, strict=True):
            error = np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected)
            if not error <= _TOLERANCE:
                raise WrongResultError(f"a result differs from {name}'s by {error:.1e} of its norm")
    return {name: statistics.median(watch.samples) for name, watch in watches.items()}


def line(name: str, seconds: Mapping[str, float]) -> str:
    ours = seconds["ours"]
    rivals = (f"{x} {1e3 * t:.1f} (x {t / ours:.2f})" for x, t in seconds.items() if x != "ours")
    return f"{name:18}{1e3 * ours:9.1f}  {', '.join(rivals)}"
