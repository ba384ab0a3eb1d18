"""The sdist and the wheels that scripts/check-dist was given, and a way to run tools on them."""

import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = Path(sys.executable).parent

_ARCHIVES = [Path(line) for line in os.environ["JRX_TEST_ARCHIVES"].splitlines()]
WHEELS = [path for path in _ARCHIVES if path.suffix == ".whl"]
SDISTS = [path for path in _ARCHIVES if path.name.endswith(".tar.gz")]
assert WHEELS, "no wheel was given"
assert len(SDISTS) == 1, "exactly one sdist is needed"


def tags_of(wheel):
    """The Python tag, the ABI tag and the platform tags."""
    python, abi, platforms = wheel.stem.split("-")[-3:]
    return python, abi, platforms.split(".")


def modules_of(wheel):
    """JAX has a ROCm plugin for x86-64 alone."""
    return ("cpu", "rocm", "cuda") if wheel.stem.endswith("x86_64") else ("cpu", "cuda")


def run(*command, **options):
    """What the command prints. It must succeed."""
    process = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert process.returncode == 0, f"{command}\n{process.stdout}{process.stderr}"
    return process.stdout
