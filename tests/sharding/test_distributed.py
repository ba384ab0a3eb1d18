"""A job of two processes, joined by `jax.distributed` over loopback."""

import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fresh_python import python

import jax_rocm_ext

pytestmark = pytest.mark.no_kernel


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_each_process_runs_the_kernels_on_its_shards_and_all_compile_alike(tmp_path):
    port = _free_port()
    folders = Path(jax_rocm_ext.__file__).parents[1], Path(__file__).parents[1]
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, folders)),
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "no_grpc_proxy": "127.0.0.1",
        "JRX_AUTOTUNE": "1",
    }

    def job(index):
        cache = str(tmp_path / str(index))
        return python("-m", "sharding.job", port, index, JRX_CACHE_DIR=cache, **environment)

    with ThreadPoolExecutor(2) as pool:
        processes = list(pool.map(job, (0, 1)))
    for index, process in enumerate(processes):
        assert process.returncode == 0, process.stdout + process.stderr
        assert f"process {index} is right" in process.stdout
    (agreed,) = {re.search("routes: (.*)", process.stdout)[1] for process in processes}
    assert agreed in ("stock ['stock'] kernel []", "kernel ['kernel'] kernel []")
