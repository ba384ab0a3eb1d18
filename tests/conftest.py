"""Runs one suite over every route: plain XLA, the default, and each set of kernels.

A test that takes `route` runs on all of them, or with `dtype` and `n` on all that serve such
matrices. One that takes `implementation` runs with "xla" and "native" only: it is about how JAX
treats the call, which the others do not change.

A test runs on both versions of JAX and on the executor, unless a marker below says otherwise.
"""

import gc
import os

import jax
import numpy as np
import pytest
import routes

from jax_rocm_ext._ops.conv import losses

_MARKERS = {
    "executor": "needs the host executor; selected by --executor",
    "gpu": "needs a real GPU",
    "no_kernel": "reaches no kernel in this process, so --executor leaves it out",
    "about_jax(**parameters)": "--executor leaves it out, or only its cases with these parameters",
    "newest_only(**parameters)": "--oldest leaves it out, or only its cases with these parameters",
    "unoptimised": "does not depend on XLA's choice of instructions, so compiles in half the time",
    "only_routes(predicate)": "runs where predicate(route, dtype, n) holds",
}


def pytest_addoption(parser):
    parser.addoption(
        "--executor",
        type=int,
        choices=(32, 64),
        help="run the GPU kernels on the host, with waves of this width",
    )
    parser.addoption(
        "--oldest",
        action="store_true",
        help="leave out the tests marked newest_only, and all instruction sets but the best",
    )
    parser.addoption(
        "--thorough", action="store_true", help="keep what --oldest or about_jax would leave out"
    )


def pytest_configure(config):
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ["JRX_TUNING_FILE"] = str(config.rootpath / "tests" / "no-tuning.json")
    # For parallel workers, whose BLAS threads would spin on each other's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A replayed command buffer bypasses the handlers, which count the kernels' calls.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_enable_command_buffer= {os.getenv('XLA_FLAGS', '')}"
    jax.config.update("jax_num_cpu_devices", 4)
    if wave := config.getoption("executor"):
        from executor import activate

        activate(wave)


def pytest_report_header():
    return f"jax {jax.__version__}"


def pytest_generate_tests(metafunc):
    if "route" in metafunc.fixturenames:
        metafunc.parametrize("route", routes.every_route("n" in metafunc.fixturenames), ids=str)
    if "implementation" in metafunc.fixturenames:
        metafunc.parametrize("implementation", ["xla", "native"])


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _applies(item, on_executor):
    marks = {mark.name for mark in item.iter_markers()}
    if "executor" in marks:
        return on_executor
    if "gpu" in marks and routes.platform() == "cpu":
        return False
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
    return route.serves(dtype, n) and all(holds(route, dtype, n) for holds in predicates)


def _has_mark(item, name):
    """A mark with arguments holds for the cases that have those parameters."""
    parameters = _parameters(item)
    if route := parameters.get("route"):
        repeats = route.repeats_native(parameters.get("n", 0))
        parameters = parameters | {"implementation": "native" if repeats else route.implementation}
    return any(mark.kwargs.items() <= parameters.items() for mark in item.iter_markers(name))


def _is_left_to_another_run(item, options):
    if options.thorough:
        return False
    if options.executor:
        return _has_mark(item, "about_jax")
    if not options.oldest or "torch" in item.fixturenames:  # the newest has no PyTorch
        return False
    route = _parameters(item).get("route", routes.Route(None))
    return route.alone or not route.has_best_instruction_set() or _has_mark(item, "newest_only")


def _shape(item):
    parameters = _parameters(item)
    if "route" not in parameters:
        return "", 0
    return parameters.get("dtype", ""), parameters.get("n", 0)


def pytest_collection_modifyitems(config, items):
    on_executor = config.getoption("executor") is not None
    kept, dropped = [], []
    for item in items:
        left = _is_left_to_another_run(item, config.option)
        (kept if _applies(item, on_executor) and not left else dropped).append(item)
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Runs a test on its route, and fails it if the wrong code served it."""
    parameters = _parameters(item)
    route = parameters.get("route", routes.Route(parameters.get("implementation")))
    if route.implementation is None or item.get_closest_marker("no_kernel"):
        return (yield)
    with route.selected(), routes.proof_of(route.implementation):
        return (yield)
