"""Times whole programs in other people's libraries, with and without `enable()`."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import jax

from benchmarks.programs import timing
from jax_rocm_ext._core.harness.rows import WrongResultError

NAMES = ("netket_hubbard", "numpyro_mixture", "dynamax_smoother", "flax_decoder", "piper_vocoder")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help="of %(choices)s"
    )
    names, status = parser.parse_args().only, 0
    print(f"jax {jax.__version__}; medians in ms\n{'program':18}{'ours':>9}  rivals")
    # A process each, since a library may configure JAX as it is imported.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in names:
            try:
                print(timing.line(name, pool.submit(timing.seconds_of, name).result()), flush=True)
            except ImportError as error:
                print(f"{name} is left out: {error}", file=sys.stderr)
            except WrongResultError as error:
                print(f"{name} is wrong: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
