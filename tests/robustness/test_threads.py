"""Calls that overlap in time neither hang nor change a bit, on one core and on all."""

import contextlib
import os

import pytest
import routes

from . import crowds
from .workloads import KERNELS, digests

pytestmark = pytest.mark.no_kernel


@pytest.fixture(scope="module")
def expected():
    with routes.kernels_called() as calls:
        one_at_a_time = digests()
    assert set(calls) == KERNELS
    return one_at_a_time


@pytest.fixture
def rounds(thorough):
    return 40 if thorough else 1


@pytest.fixture
def copies(thorough):
    return 16 if thorough else 2


def _move_all_threads(cores):
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):  # it has ended
            os.sched_setaffinity(int(thread), cores)


@pytest.fixture(params=["all-cores", "one-core"])
def _cores(request):
    every = os.sched_getaffinity(0)
    _move_all_threads([min(every)] if request.param == "one-core" else every)
    yield
    _move_all_threads(every)


@pytest.mark.usefixtures("_cores")
def test_sixteen_threads(expected, rounds):
    with routes.kernels_called() as calls:
        crowds.check_threads(expected, rounds)
    assert calls["sum"] == crowds.THREADS * rounds


@pytest.mark.usefixtures("_cores")
def test_independent_calls_in_one_program(expected, copies):
    with routes.kernels_called() as calls:
        crowds.check_one_program(expected, copies)
    assert calls["sum"] == copies


@pytest.mark.parametrize("devices", [1, 7])
def test_a_process_that_starts_on_one_core(devices, expected, rounds, copies, thorough, report_of):
    """XLA then has a thread for each device, and the bits do not depend on their number."""
    if not thorough:
        pytest.skip("`scripts/test thorough` runs it")
    assert report_of("crowds", devices, rounds, copies) == expected
