"""Many calls at once. As a program it runs them on one core, and prints their digests.

python -m robustness.crowds DEVICES ROUNDS COPIES
"""

import concurrent.futures
import faulthandler
import json
import os
import random
import sys
import threading

import jax

from .workloads import digest, digests, workloads

THREADS = 16
# Far more than the calls need, on a busy machine too.
PATIENCE_SECONDS = 600


def check_threads(expected, rounds):
    """Each thread runs every workload so many times, in an order of its own."""
    start = threading.Barrier(THREADS)

    def run(seed):
        names = list(expected) * rounds
        random.Random(seed).shuffle(names)
        start.wait()
        return [name for name in names if digest(workloads()[name]()) != expected[name]]

    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        changed = list(pool.map(run, range(THREADS), timeout=PATIENCE_SECONDS))
    assert not any(changed), changed


def check_one_program(expected, copies):
    """No call waits for another, so XLA runs them on the threads that they ask for help."""
    names = list(expected) * copies

    @jax.jit
    def program(operands):
        return [workloads()[name].function(*own) for name, own in zip(names, operands, strict=True)]

    results = program([workloads()[name].operands for name in names])
    assert list(map(digest, results)) == [expected[name] for name in names]


def _main(devices, rounds, copies):
    faulthandler.dump_traceback_later(PATIENCE_SECONDS, exit=True)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # XLA's threads will inherit this
    jax.config.update("jax_num_cpu_devices", devices)
    expected = digests()
    check_threads(expected, rounds)
    check_one_program(expected, copies)
    print(json.dumps(expected))


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
