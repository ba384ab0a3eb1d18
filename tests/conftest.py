"""Runs one suite over every route: plain XLA, the default, and each set of kernels.

A test that takes `route` runs on all of them, or with `dtype` and `n` on all that serve such
matrices. One that takes `implementation` runs with "xla" and "native" only: it is about how JAX
treats the call, which the others do not change.

Every test runs on both versions of JAX, and on the executor if it reaches a kernel. Those in
executor/ run only there, and those in device/ only on a GPU.
"""

import gc
import os

import jax
import numpy as np
import pytest
import routes

from jax_rocm_ext._core import routing
from jax_rocm_ext._ops.conv import losses

_MARKERS = {
    "full": "takes much time or memory, so `scripts/test` leaves it to `scripts/test full`",
    "no_kernel": "reaches no kernel in this process, so the executor leaves it out",
    "unoptimised": "does not depend on XLA's choice of instructions, so compiles in half the time",
    "only_routes(predicate)": "runs where predicate(route, dtype, n) holds",
}

# The width of a wave, which tests/executor/run sets.
_EXECUTOR_WAVE = os.environ.get("JRX_EXECUTOR_WAVE")


def pytest_configure(config):
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ["JRX_TUNING_FILE"] = str(config.rootpath / "tests" / "no-tuning.json")
    os.environ["JRX_CACHE_DIR"] = os.devnull
    os.environ["JRX_AUTOTUNE"] = "0"
    # For parallel workers, whose BLAS threads would spin on each other's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A replayed command buffer bypasses the handlers, which count the kernels' calls.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_enable_command_buffer= {os.getenv('XLA_FLAGS', '')}"
    jax.config.update("jax_num_cpu_devices", 4)
    if _EXECUTOR_WAVE:
        from executor import activate

        activate(int(_EXECUTOR_WAVE))


def pytest_report_header():
    return f"jax {jax.__version__}"


def pytest_generate_tests(metafunc):
    if "route" in metafunc.fixturenames:
        metafunc.parametrize("route", routes.every_route("n" in metafunc.fixturenames), ids=str)
    if "implementation" in metafunc.fixturenames:
        metafunc.parametrize("implementation", ["xla", "native"])


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _applies(item):
    marks, on_executor = {mark.name for mark in item.iter_markers()}, bool(_EXECUTOR_WAVE)
    if item.path.parent.name == "executor":
        return on_executor
    if item.path.parent.name == "device":
        return routes.platform() != "cpu"
    parameters = _parameters(item)
    if on_executor and ("no_kernel" in marks or parameters.get("implementation") == "xla"):
        return False
    if "route" not in parameters:
        return True
    if "n" not in parameters:
        return not on_executor or parameters["route"].implementation == "native"
    route, dtype, n = (parameters[name] for name in ("route", "dtype", "n"))
    if on_executor and (route.implementation == "xla" or route.repeats_native(n)):
        return False
    predicates = [mark.args[0] for mark in item.iter_markers("only_routes")]
    return route.serves(n) and all(holds(route, dtype, n) for holds in predicates)


def _shape(item):
    parameters = _parameters(item)
    if "route" not in parameters:
        return "", 0
    return parameters.get("dtype", ""), parameters.get("n", 0)


def pytest_collection_modifyitems(config, items):
    kept, dropped = [], []
    for item in items:
        (kept if _applies(item) else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    # Tests of one shape share their compiled programs, if the same worker gets them.
    items[:] = sorted(kept, key=_shape)


def pytest_collection_finish():
    """Tracing makes many objects that JAX's caches keep, and each collection visits them again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True)
def _width(request):
    """Narrow types run without 64-bit mode, as most programs do. All else runs with it."""
    dtype = _parameters(request.node).get("dtype", "float64")
    with jax.enable_x64(np.dtype(dtype) in (np.float64, np.complex128, np.int64, np.uint64)):
        yield


@pytest.fixture(autouse=True)
def _optimisation(request):
    unoptimised = request.node.get_closest_marker("unoptimised") is not None
    jax.config.update("jax_disable_most_optimizations", unoptimised and routes.platform() == "cpu")


@pytest.fixture
def no_least_convolution(monkeypatch):
    """A CPU's default route takes the kernel even where it loses, so small layers can test it."""
    monkeypatch.setattr(losses, "LIMITS", losses.NO_LIMITS)


@pytest.fixture
def no_least_solve(monkeypatch):
    """The same for a few small factorisations and triangular solves."""
    _pass_by(monkeypatch, {"few"})


@pytest.fixture
def gpu_kernels_where_xla_is_as_fast(monkeypatch):
    """The same for this device if it is a GPU: it passes by the routes that rest on speed."""
    _pass_by(monkeypatch, {"xla-gpu", "library", "unstrided-gpu"})


def _pass_by(monkeypatch, passed_by):
    choose, own = routing.choose, routes.platform()

    def choose_kernel(table, call, platform, *others):
        kept = [x for x in table if platform != own or not (x.preferred and x.name in passed_by)]
        return choose(kept, call, platform, *others)

    monkeypatch.setattr(routing, "choose", choose_kernel)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Runs a test on its route, and fails it if the wrong code served it."""
    parameters = _parameters(item)
    route = parameters.get("route", routes.Route(parameters.get("implementation")))
    if route.implementation is None or item.get_closest_marker("no_kernel"):
        return (yield)
    with route.selected(), routes.proof_of(route.implementation):
        return (yield)
