"""Each way to install gives a package whose kernels run, in an environment that was empty."""

import os
import shutil
import tomllib

import pytest
from archives import CHECKOUT, TOOLS, modules_of, run, tags_of

OLDEST = os.environ["JRX_TEST_OLDEST_PYTHON"]
NEWEST = os.environ["JRX_TEST_NEWEST_PYTHON"]

RUN_EXAMPLE = """
import runpy, sys

sys.argv[1:] = ["--shells", "3", "--walkers", "256", "--no-stock"]
assert runpy.run_path("fermions_vmc.py")["main"]() == 0

import jax_rocm_ext
from jax_rocm_ext import _cpu

for module in (jax_rocm_ext, _cpu):
    assert module.__file__.startswith(sys.prefix), module
print("kernel calls:", sum(_cpu.kernel_calls().values()))
"""

LOAD = """
import sys
from jax_rocm_ext._core import backends

backend = backends.load(sys.argv[1])
assert backend.module, backend.problem
"""


class Environment:
    """Every one has the same path, so that the bytecode of its dependencies is made only once."""

    def __init__(self, scratch):
        self.folder = scratch / "user"
        self.python = self.folder / "venv/bin/python"
        inherited = {
            key: value for key, value in os.environ.items() if not key.startswith("PYTHON")
        }
        self.variables = inherited | {
            "JAX_PLATFORMS": "cpu",
            "JRX_CUDA": "OFF",
            "JRX_ROCM": "OFF",
            "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
            # It starts empty, so has no earlier build. Sources are unpacked and built in it.
            "UV_CACHE_DIR": str(scratch / "uv"),
            "CCACHE_BASEDIR": str(scratch),
        }

    def run(self, *command):
        return run(*command, cwd=self.folder, env=self.variables)

    def install(self, python, *requirements):
        """One after another."""
        self.run(TOOLS / "uv", "venv", "--python", python, "venv")
        for requirement in requirements:
            self.run(TOOLS / "uv", "pip", "install", "--python", self.python, requirement)

    def pass_compiler_gates(self):
        """On the machine code that is installed here."""
        self.run(TOOLS / "uv", "pip", "install", "--python", self.python, "pytest")
        tests = CHECKOUT / "tests"
        self.variables |= {"PYTHONPATH": str(tests), "JRX_TEST_NO_SKIPS": "1"}
        options = "--noconftest", "-p", "no:cacheprovider"
        self.run(self.python, "-m", "pytest", *options, *sorted(tests.glob("gpu/test_*_gates.py")))

    def kernel_calls_of_example(self):
        shutil.copy(CHECKOUT / "examples/fermions_vmc.py", self.folder)
        return int(self.run(self.python, "-c", RUN_EXAMPLE).rpartition("kernel calls:")[2])


@pytest.fixture
def environment(scratch):
    made = Environment(scratch)
    made.folder.mkdir()
    yield made
    shutil.rmtree(made.folder)


def test_from_a_wheel(environment, wheel):
    environment.install(NEWEST if tags_of(wheel)[1] == "abi3" else OLDEST, wheel)
    assert environment.kernel_calls_of_example() > 0
    for command in ("info", "selftest"):
        assert "cpu" in environment.run(environment.python, "-m", "jax_rocm_ext", command).lower()
    # The commands pass without the modules of GPUs that are not there.
    for platform in modules_of(wheel):
        environment.run(environment.python, "-c", LOAD, platform)
    if "rocm" in modules_of(wheel):
        environment.pass_compiler_gates()


def test_from_the_sdist_beside_the_oldest_jax(environment, sdist):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    oldest = project["project"]["dependencies"][0].removeprefix("jax>=")
    assert any(x.startswith(f"jaxlib=={oldest};") for x in project["build-system"]["requires"])
    environment.install(OLDEST, f"jax=={oldest}", sdist)
    versions = "import jax, jaxlib; print(jax.__version__, jaxlib.__version__)"
    assert environment.run(environment.python, "-c", versions).split() == [oldest, oldest]
    assert environment.kernel_calls_of_example() > 0


def test_from_a_git_url(environment, repository):
    environment.install(OLDEST, f"git+{repository.as_uri()}")
    assert environment.kernel_calls_of_example() > 0
