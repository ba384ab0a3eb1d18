"""Runs code in a new interpreter, for what happens only once in a process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import jax_rocm_ext


def python(*arguments, path=(), **environment):
    """Runs Python on the CPU, with the same copy of the package as this process has."""
    folders = map(str, (Path(jax_rocm_ext.__file__).parents[1], *path, os.getenv("PYTHONPATH", "")))
    defaults = {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "JAX_PLATFORMS": "cpu"}
    return subprocess.run(
        [sys.executable, "-P", *map(str, arguments)],
        env=os.environ | defaults | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def output_of(code, **environment):
    """What `code` prints. It must succeed."""
    process = python("-c", textwrap.dedent(code), **environment)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout.strip()
