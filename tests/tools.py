"""Programs and settings that a test needs. With JRX_TEST_NO_SKIPS or CI, a lack fails it."""

import os
import subprocess
from pathlib import Path
from typing import NoReturn

import pytest


def lack(what: str) -> NoReturn:
    if os.environ.get("JRX_TEST_NO_SKIPS") or os.environ.get("CI"):
        pytest.fail(what)
    pytest.skip(what)


def setting(name: str) -> str:
    return os.environ.get(name) or lack(f"{name} is not set; scripts/test sets it")


def run(*command: str | Path, **environment: str) -> str:
    """What the command prints, on both streams. It has to succeed."""
    result = subprocess.run(
        command,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.returncode == 0, f"{command} ended with {result.returncode}:\n{result.stdout}"
    return result.stdout
