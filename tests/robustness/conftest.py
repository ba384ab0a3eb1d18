import json
import os
from pathlib import Path

import pytest
import routes
from fresh_python import python


@pytest.fixture(autouse=True, scope="package")
def _on_a_cpu():
    if routes.platform() != "cpu":
        pytest.skip("these tests are about the CPU's kernels")


@pytest.fixture(scope="session")
def thorough():
    """`scripts/test thorough` asks for the full counts."""
    return bool(os.environ.get("JRX_TEST_THOROUGH"))


@pytest.fixture(scope="session")
def report_of():
    """Runs a module of this package in a new interpreter, and returns the JSON that it prints."""

    def run(module, *arguments, **environment):
        tests = str(Path(__file__).parents[1])
        code = f"import runpy, sys; sys.path.append({tests!r}); "
        code += f"runpy.run_module('robustness.{module}', run_name='__main__')"
        process = python("-c", code, *arguments, **environment)
        assert process.returncode == 0, process.stdout + process.stderr[-4000:]
        return json.loads(process.stdout)

    return run
