"""Time each class of shapes on the default device, and save whether the kernel or XLA is faster."""

import argparse
import functools
import statistics
import sys
from collections.abc import Sequence

import jax
import numpy as np

from jax_rocm_ext._cli import console, setting
from jax_rocm_ext._cli.benchmark.timing import Contender, Stopwatch, median_seconds
from jax_rocm_ext._core import devices, stored, tuning
from jax_rocm_ext._core.harness.samples import Sample
from jax_rocm_ext._ops import operations

_BUDGET = 0.15  # seconds of timed calls for each side of a sample
# A smaller gain may be noise, and leaves the class to the default.
_CLEAR_GAIN = 1.1
# How much longer a GPU's batches are. That takes them past its last cache.
_GPU_SCALE = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = sorted(operation.name for operation in operations())
    parser.add_argument("--op", nargs="+", choices=names, help="only these operations")
    parser.add_argument("--dry-run", action="store_true", help="print the result, and save nothing")


def samples_of(names: Sequence[str] | None) -> dict[str, Sequence[Sample]]:
    """By class, for the operations that are named or for all."""
    chosen = (each for each in operations() if not names or each.name in names)
    return {name: samples for each in chosen for name, samples in each.samples().items()}


def _speed_of_kernel(sample: Sample, scale: int) -> float | None:
    """As a multiple of XLA's, or None if the two disagree."""
    operands = sample.operands(scale)
    sides = {
        side: functools.partial(jax.jit(functools.partial(sample.function, side)), *operands)
        for side in ("native", "xla")
    }
    native, xla = (np.asarray(call()) for call in sides.values())
    if not np.linalg.norm(native - xla) <= 0.01 * np.linalg.norm(xla):
        return None
    watches = {side: Stopwatch(Contender(call)) for side, call in sides.items()}
    seconds = median_seconds(watches, _BUDGET)
    return seconds["xla"] / seconds["native"]


def _winner(speed: float) -> tuning.Winner | None:
    return "native" if speed > _CLEAR_GAIN else "xla" if speed < 1 / _CLEAR_GAIN else None


def _make_folder() -> None:
    try:
        tuning.path().parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise stored.FileError(
            f"cannot make a folder for {tuning.path()}: {error.strerror}; set JRX_TUNING_FILE"
        ) from None


def run(options: argparse.Namespace) -> int:
    device = setting.default_device()
    backend = setting.backend_of(device)
    if backend.module is None:
        print(f"{devices.model_of(device)} has no kernels to tune: {backend.problem}")
        return 1
    try:
        tunings = tuning.read(tuning.path())
    except stored.FileError as error:
        raise console.UserError(f"{error}. Mend the file or delete it.") from None
    for slip in tuning.slips_in(tunings, device):
        print(f"In {tuning.path()}, {slip}.", file=sys.stderr)
    winners = tuning.winners_in(tunings, device)
    if not options.dry_run:
        _make_folder()

    print(f"{devices.model_of(device)}, jax {jax.__version__}\n")
    print(f"{'class':26}{'kernel, x XLA':>14}  route")
    samples = samples_of(options.op)
    scale = _GPU_SCALE if device.platform == "gpu" else 1
    for name in console.progress(list(samples), "tune"):
        speeds = [_speed_of_kernel(sample, scale) for sample in samples[name]]
        if None in speeds:
            console.say(f"{name}: the kernel and XLA disagree. Nothing is saved; run selftest.")
            return 1
        speed = statistics.geometric_mean(filter(None, speeds))
        winners.pop(name, None)
        if winner := _winner(speed):
            winners[name] = winner
        console.say(f"{name:26}{speed:14.2f}  {winner or 'the default'}")

    if not options.dry_run:
        tuning.save(device, winners)
        print(f"\nSaved in {tuning.path()}")
    return 0
