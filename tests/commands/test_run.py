"""`run` is Python with `enable()` on, and a table at the end."""

import signal
import textwrap

import pytest
from fresh_python import python

from jax_rocm_ext._cli import main

pytestmark = pytest.mark.no_kernel

RUN = "-m", "jax_rocm_ext", "run"

# Shows all that a program can see of how it was started, and then fails.
WITNESS = """
    import atexit, os, sys
    print(__name__, __file__, __spec__ and __spec__.name, sorted(globals()), sys.argv, sys.path)
    print(sys.modules["__main__"].__dict__ is globals(), sys.flags, sys.warnoptions)
    print(sorted(os.environ.items()), "jax" in sys.modules, sys.modules["sitecustomize"].__file__)
    atexit.register(print, "at exit")
    def fail(): raise ValueError("of its own")
    fail()
"""

PROGRAM = """
    import os, signal, threading
    os.environ["JAX_ENABLE_X64"] = "1"
    import jax_rocm_ext
    import jax, jax.numpy as jnp, numpy as np
    from jax._src import xla_bridge

    assert not xla_bridge.backends_are_initialized()
    jax.config.update("jax_num_cpu_devices", 3)
    assert jax.device_count() == 3
    a = np.tile(2 * np.eye(5), (64, 1, 1))
    print(jnp.linalg.det(a)[0], jnp.linalg.eigvalsh(a)[0, 0])
    thread = threading.Thread(target=jnp.linalg.cholesky, args=(a,))
    thread.start(), thread.join()
    os.chdir("/")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, code in {"witness": WITNESS, "program": PROGRAM, "sitecustomize": ""}.items():
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(code))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("program", [["witness.py"], ["-m", "witness"]], ids=["script", "module"])
def test_a_program_sees_no_difference(program, folder, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")  # which importing JAX sets
    options, arguments = ["-W", "default", "-O"], [*program, "--ops", "-h", "--", "two words", "-m"]
    plain = python(*options, *arguments, path=[folder])
    ours = python(*options, *RUN, "--ops", "sum", "conv", *arguments, path=[folder])
    assert "ValueError: of its own" in plain.stderr
    assert (ours.returncode, ours.stdout) == (1, plain.stdout)
    assert ours.stderr == f"{plain.stderr}\njax_rocm_ext: The program did not import JAX.\n"


def test_its_own_configuration_holds_and_ctrl_c_gets_the_table(folder):
    process = python(*RUN, "--ops=det,inv", "--report", "report.txt", "program.py")
    assert (process.returncode, process.stdout) == (-signal.SIGINT, "32.0 2.0\n"), process.stderr
    traceback, table = process.stderr.split("\njax_rocm_ext: ")
    assert traceback.endswith("KeyboardInterrupt\n")
    assert table == (folder / "report.txt").read_text()
    rows = [line.split("]")[1].split()[:3] + line.split()[:1] for line in table.splitlines()[2:]]
    routes = {"det": "kernel", "eigh": "stock", "cholesky": "stock"}
    assert rows == [["float64", "1", route, name] for name, route in routes.items()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["--ops", "sum"], "name a script"),
        (["--ops", "sums", "a.py"], "no operation 'sums'; choose from slogdet, "),
        (["--report", "no/such/folder", "a.py"], "cannot write --report no/such/folder"),
    ],
)
def test_what_cannot_start_gets_one_line(arguments, message, folder, capsys):
    assert main(["run", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
