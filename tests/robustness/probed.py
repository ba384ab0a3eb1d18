"""Runs the workloads behind probe.cc, which must be preloaded, and prints what happened.

python -m robustness.probed [FAILURES...]
"""

import collections
import ctypes
import functools
import itertools
import json
import resource
import sys
from pathlib import Path

import jax
import numpy as np

import jax_rocm_ext as jrx
from jax_rocm_ext import _cpu

from .workloads import Workload, digest, digests, workloads

PROBE = ctypes.CDLL(None)
# Of MXCSR: neither, flush to zero, denormals are zero, and both.
FLUSH_BITS = (0, 0x8000, 0x40, 0x8040)


def _variable(name):
    return ctypes.c_int64.in_dll(PROBE, name)


def _insert_probe():
    get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
    get_pointer.argtypes, get_pointer.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    PROBE.probed.argtypes = [ctypes.c_void_p, ctypes.c_int]
    PROBE.probed.restype = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    for slot, (name, capsule) in enumerate(_cpu.targets.items()):
        _cpu.targets[name] = jax.ffi.pycapsule(PROBE.probed(get_pointer(capsule, None), slot))


def _outcome(workload, expected):
    try:
        return "right" if digest(workload()) == expected else "wrong"
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        is_ours = "RESOURCE_EXHAUSTED" in str(error) and "out of host memory" in str(error)
        return "out of memory" if is_ours else str(error)


def _with_failures(workload, expected, failures):
    """Counts the outcomes, with each allocation in turn as the first of so many that fail."""
    outcomes = collections.Counter()
    _variable("failures").value = failures
    for first in itertools.count():
        _variable("allocations").value, _variable("first_failure").value = 0, first
        outcomes[_outcome(workload, expected)] += 1
        if _variable("allocations").value <= first:
            break
    _variable("failures").value = 0
    return outcomes


def _in_every_mode(workload, expected):
    before = _variable("tasks").value
    outcomes = []
    for bits in FLUSH_BITS:
        _variable("flush_bits").value = bits
        outcomes.append(_outcome(workload, expected))
    return {"outcomes": outcomes, "tasks": _variable("tasks").value - before}


def _without_address_space():
    """The kernel's copy of this matrix is larger than any block that malloc holds in reserve."""
    a = jax.block_until_ready(jax.device_put(np.zeros((4200, 4200), np.float32)))
    compiled = jax.jit(functools.partial(jrx.slogdet, implementation="native")).lower(a).compile()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + a.nbytes // 2, limits[1]))
    outcome = _outcome(Workload(compiled, (a,)), None)
    resource.setrlimit(resource.RLIMIT_AS, limits)
    return outcome


def _main(*lengths):
    _insert_probe()
    expected = digests()

    def of_each(trial, *arguments):
        return {name: trial(workloads()[name], expected[name], *arguments) for name in expected}

    report = {
        "modes": of_each(_in_every_mode),
        "failures": [of_each(_with_failures, length) for length in lengths],
        "address_space": _without_address_space(),
        "recovered": digests() == expected,
        "changed_modes": _variable("changed_modes").value,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
