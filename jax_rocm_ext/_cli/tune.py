"""Time each class of shapes on the default device, and save whether the kernel or XLA is faster."""

import argparse
import collections
import statistics
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax import Device

from jax_rocm_ext._cli import console, setting
from jax_rocm_ext._core import devices, routing, stored, tuning
from jax_rocm_ext._core.autotune import Contest, trial
from jax_rocm_ext._core.harness.samples import Sample
from jax_rocm_ext._core.operation import Operation
from jax_rocm_ext._core.tuning import Timing
from jax_rocm_ext._ops import operations
from jax_rocm_ext._transforms.explain.api import survey_of

# A smaller gain on a few samples may not hold for the class, which is then left to the default.
_CLEAR_GAIN = 1.1
# How much longer a GPU's batches are. That takes them past its last cache.
_GPU_SCALE = 64
_DTYPES = ("bfloat16", "float16", "float32", "float64", "complex64", "complex128")


class Job(NamedTuple):
    operation: Operation
    shape_class: str
    dtype: str


class DisagreementError(Exception):
    """One side failed, or the two gave different results."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = sorted(operation.name for operation in operations())
    parser.add_argument("--op", nargs="+", choices=names, help="only these operations")
    parser.add_argument("--dtype", nargs="+", choices=_DTYPES, help="only these types")
    parser.add_argument("--dry-run", action="store_true", help="print the result, and save nothing")


def jobs(names: Sequence[str] | None, dtypes: Sequence[str] | None) -> list[Job]:
    return [
        Job(operation, shape_class, dtype)
        for operation in operations()
        if not names or operation.name in names
        for shape_class, samples in operation.samples().items()
        for dtype in dtypes or _DTYPES
        if any(dtype in sample.dtypes for sample in samples)
    ]


def contests_of(job: Job, platform: str) -> Iterator[Contest]:
    """Those of the samples whose route on this platform gives way to what is found of the class."""
    routes = job.operation.routes()
    samples: Sequence[Sample] = job.operation.samples()[job.shape_class]
    for sample in samples:
        shapes = sample.shapes(1 if platform == "cpu" else _GPU_SCALE)
        operands = [jax.ShapeDtypeStruct(shape, job.dtype) for shape in shapes]
        verdict = survey_of(sample.function, operands, {}, platform).entries[0].verdicts[0]
        own = routing.class_of(routes, verdict.call)
        if verdict.contest and own and own.name == job.shape_class:
            yield verdict.contest


def _time(job: Job, device: Device) -> dict[str, Timing]:
    """By kind. XLA's side is the last route of the table, which is what then runs."""
    routes: Sequence[routing.Route[Any]] = job.operation.routes()
    kernel = next(route for route in job.operation.candidates() if route.is_native)
    sides = routing.candidate("xla", "", routes[-1].form), kernel
    found: dict[str, list[Timing]] = collections.defaultdict(list)
    with jax.enable_x64(job.dtype in ("float64", "complex128")):
        for contest in contests_of(job, devices.platform_of(device)):
            timing, faults = trial.run(contest, sides, device)
            if faults:
                raise DisagreementError("; ".join(faults.values()))
            found[contest.kind] += [timing] if timing else []
    return {kind: _mean(timings) for kind, timings in found.items() if timings}


def _mean(timings: Sequence[Timing]) -> Timing:
    sides = timings[0].seconds
    seconds = {side: statistics.geometric_mean(x.seconds[side] for x in timings) for side in sides}
    return Timing(min(seconds, key=seconds.__getitem__), seconds)


def run(options: argparse.Namespace) -> int:
    device = setting.default_device()
    backend = setting.backend_of(device)
    if backend.module is None:
        print(f"{devices.model_of(device)} has no kernels to tune: {backend.problem}")
        return 1
    if not (chosen := jobs(options.op, options.dtype)):
        raise console.UserError("no operation of --op takes a type of --dtype")
    try:
        content = tuning.read(tuning.path())
    except stored.FileError as error:
        raise console.UserError(f"{error}. Mend the file or delete it.") from None
    for slip in tuning.slips_in(content, device):
        print(f"In {tuning.path()}, {slip}.", file=sys.stderr)
    if not options.dry_run:
        stored.make_folder_of(tuning.path(), "set JRX_TUNING_FILE")

    print(f"{devices.model_of(device)}, jax {jax.__version__}\n")
    print(f"{'class':26}{'calls':24}{'kernel, x XLA':>14}  route")
    for job in console.progress(chosen, "tune"):
        try:
            timings = _time(job, device)
        except DisagreementError as error:
            console.say(f"{job.shape_class} in {job.dtype}: {error}. Nothing is saved.")
            return 1
        for kind, timing in timings.items():
            speed = timing.seconds["xla"] / timing.seconds["kernel"]
            is_clear = max(speed, 1 / speed) > _CLEAR_GAIN
            content.record(device, f"{job.shape_class} {kind}", timing if is_clear else None)
            route = timing.winner if is_clear else "the default"
            console.say(f"{job.shape_class:26}{kind:24}{speed:14.2f}  {route}")
        if timings and not options.dtype:
            content.pins_of(device).pop(job.shape_class, None)  # it would hide them
        elif timings and job.shape_class in content.pins_of(device):
            console.say(f"{job.shape_class} stays pinned; to follow this, tune without --dtype")

    if not options.dry_run:
        tuning.write(tuning.path(), content)
        print(f"\nSaved in {tuning.path()}")
    return 0
