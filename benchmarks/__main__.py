"""Runs `bench` with the same options, and says after each table how its targets fared."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from benchmarks import conv, det, enable, first_call, pfaffian, solve, sums, unpad
from benchmarks.target import Target, print_targets
from jax_rocm_ext import _cli
from jax_rocm_ext._cli import bench
from jax_rocm_ext._core.harness.rows import Result

_MODULES = {
    "det": det,
    "pfaffian": pfaffian,
    "solve": solve,
    "sum": sums,
    "conv": conv,
    "unpad": unpad,
    "enable": enable,
    "first-call": first_call,
}


def _judge(table: str, results: Mapping[Any, Result]) -> None:
    processor = "GPU" if jax.default_backend() == "gpu" else "CPU"
    targets: Sequence[Target[Any]] = (
        unpad.TRACING if table == bench.TRACING else getattr(_MODULES[table], processor)
    )
    print_targets(targets, results)


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
bench.add_arguments(parser)
options = parser.parse_args()
sys.exit(_cli.status_of(parser.prog, lambda: bench.run(options, _judge)))
