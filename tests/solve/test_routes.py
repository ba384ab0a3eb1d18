"""Which kernel serves each class of shapes, and what lowering picks for each platform."""

import functools
import re

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._core import chunks
from jax_rocm_ext._ops.solve.call import Call
from jax_rocm_ext._ops.solve.routes import ROUTES
from jax_rocm_ext._transforms.explain import platforms

from .libraries import LAPACK, ours
from .operands import assert_close, definite, general, sides
from .programs import calls_in, lowered, struct

pytestmark = pytest.mark.unoptimised

_TASKS = {
    "solve": lambda library, a, b: library.solve(a, b),
    "cholesky": lambda library, a, b: library.cholesky(a),
    "lu": lambda library, a, b: library.lu_factor(a),
    "substitute": lambda library, a, b: library.solve_triangular(a, b),
}

# The task, the batch, n and the count of right-hand sides, and the kernel of a CPU and of a GPU.
_KERNELS = {
    ("solve", 64, 3, 1): ("solve_registers", "solve_registers"),
    ("cholesky", 64, 3, 0): ("solve_registers", "solve_registers"),
    **{(task, 16, 12, 2): ("solve_lanes", "solve_tiles") for task in _TASKS},
    **{(task, 1, 40, 2): ("solve_blocked", "solve_tiles") for task in _TASKS},
    **{
        (task, 3, n, 1): ("solve_blocked", "solve_tiles")
        for task, n in [("solve", 53), ("substitute", 21)]
    },
    ("substitute", 2, 12, 150): ("solve_blocked", "solve_tiles"),
}


@functools.cache
def _program(task):
    return jax.jit(functools.partial(_TASKS[task], ours("native")))


def _native_routes():
    return [x for x in routes.every_route(matrices=False) if x.implementation == "native"]


@pytest.mark.parametrize(("task", "batch", "n", "count"), _KERNELS)
def test_each_class_of_shapes_has_its_kernel_in_every_instruction_set(task, batch, n, count):
    kernel = _KERNELS[task, batch, n, count][routes.backend().is_gpu]
    a, b = definite(batch, n, n, dtype="float32"), sides(batch, n, count, dtype="float32")
    expected = _TASKS[task](LAPACK, a, b)
    for route in _native_routes():
        with route.selected(), routes.kernels_called() as calls:
            assert_close(_program(task)(a, b), expected)
        assert calls == {kernel: 1}, route


def test_no_kernel_is_left_out_of_that():
    known = {name for name in routes.backend().module.kernel_calls() if name.startswith("solve_")}
    assert known == {kernels[routes.backend().is_gpu] for kernels in _KERNELS.values()}


@pytest.mark.parametrize(("n", "count"), [(4, 37), (20, 70)])
def test_solve_with_many_right_hand_sides(n, count):
    a, b = general(3, n, n), sides(3, n, count)
    for route in _native_routes():
        with route.selected(), routes.proof_of("native"):
            assert_close(ours("native").solve(a, b), LAPACK.solve(a, b))


def _calls(n, platform, implementation=None):
    """No other test has this batch, so none meets a cached lowering made with a stand-in."""

    def each_task(a, b):
        return [task(ours(implementation), a, b) for task in _TASKS.values()]

    operands = struct(11, 13, n, n), struct(11, 13, n, 1)
    return calls_in(lowered(each_task, *operands, platform=platform))


def _is_stock(calls):
    return all(name.startswith("stock") for name in calls)


@pytest.mark.no_kernel
@pytest.mark.parametrize("platform", ["rocm", "cuda"])
def test_a_gpu_has_kernels_up_to_its_largest_order(platform):
    with platforms.assumed(platform):
        assert _calls(4, platform) == dict.fromkeys(_TASKS, 1)
        assert set(_calls(64, platform)) == {"cholesky", "lu", "substitute"}
        for calls in _calls(65, platform), _calls(4, platform, "xla"):
            assert _is_stock(calls)
            assert calls["stock lu"]
        with pytest.raises(NotImplementedError, match="too large"):
            _calls(65, platform, "native")


@pytest.mark.no_kernel
def test_rocblas_gets_no_more_systems_than_it_solves_rightly(monkeypatch):
    monkeypatch.setattr(chunks, "ROCM_BATCH_LIMIT", 4)
    program = functools.partial(_all_of, ours("xla"))
    text = lowered(program, struct(11, 7, 7), struct(7, 2), platform="rocm").as_text()
    assert set(re.findall(r"triangular_solve.*\(tensor<(\d+)x7x7", text)) == {"4"}

    a, b = general(11, 7, 7), sides(1, 7, 2)
    call = Call("rocm", "solve", (a.shape, b.shape), a.dtype, False, 1, (11, 7, 2), None, False, 1)
    assert_close(jax.jit(functools.partial(ROUTES[-1].form, call))(a, b), [LAPACK.solve(a, b)])


@pytest.mark.no_kernel
def test_a_platform_without_kernels():
    assert not _calls(4, "tpu")
    with pytest.raises(NotImplementedError, match="no kernels for platform 'tpu'"):
        _calls(4, "tpu", "native")


@pytest.mark.no_kernel
def test_a_cpu_leaves_large_matrices_to_lapack_unless_a_kernel_is_demanded():
    assert _is_stock(_calls(2000, "cpu"))
    assert set(_calls(2000, "cpu", "native")) == {"cholesky", "lu", "substitute"}


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("task", "batch", "n", "count", "is_few"),
    [
        *(("cholesky", 1, n, 1, n == 2) for n in (2, 13)),
        *(("lu", batch, 1, 1, batch == 32) for batch in (32, 33)),
        *(("substitute", batch, 32, 1, batch == 3) for batch in (3, 4)),
        *(("substitute", 15, 8, count, count == 64) for count in (64, 65)),
        ("substitute", 1, 33, 1, False),
        ("solve", 1, 1, 1, False),
    ],
)
def test_a_cpu_leaves_the_smallest_calls_to_lapack(task, batch, n, count, is_few):
    def is_stock(implementation):
        operands = struct(batch, n, n), struct(batch, n, count)
        function = functools.partial(_TASKS[task], ours(implementation))
        return _is_stock(calls_in(lowered(function, *operands, platform="cpu")))

    assert (is_stock(None), is_stock("native")) == (is_few, False)


def _all_of(library, a, b):
    return (
        library.solve(a, b),
        library.lu_solve(library.lu_factor(a), b, 1),
        library.cho_solve(library.cho_factor(a), b),
        library.solve_triangular(library.cholesky(a), b, lower=True),
    )


@pytest.mark.no_kernel
def test_export_with_symbolic_shapes():
    batch, n, count = jax.export.symbolic_shape("batch, n, count")
    types = struct(batch, n, n, dtype="float64"), struct(batch, n, count, dtype="float64")
    exported = jax.export.export(jax.jit(functools.partial(_all_of, ours())))(*types)
    assert _is_stock(calls_in(exported.mlir_module()))
    a, b = definite(2, 5, 5), sides(2, 5, 3)
    assert_close(exported.call(a, b), _all_of(LAPACK, a, b))


@pytest.mark.no_kernel
def test_export_for_several_platforms_with_a_gradient_and_a_shared_matrix():
    (batch,) = jax.export.symbolic_shape("batch")
    export = jax.export.export(jax.jit(jrx.solve), platforms=("cpu", "rocm", "cuda", "tpu"))
    exported = export(struct(3, 3, dtype="float64"), struct(batch, 3, 1, dtype="float64"))
    restored = jax.export.deserialize(exported.serialize(vjp_order=1))
    a, b = general(3, 3), sides(2, 3, 1)
    found = jax.jit(jax.grad(lambda a: restored.call(a, b).sum()))(a)
    assert_close(found, -np.outer(np.linalg.solve(a.T, np.ones(3)), np.linalg.solve(a, b.sum(0))))


@pytest.mark.no_kernel
def test_explain_names_each_function():
    rows = jrx.explain(functools.partial(_all_of, ours()), struct(64, 5, 5), struct(64, 5, 2))
    names = ["solve", "lu", "lu_solve", "cholesky", "cho_solve", "triangular_solve"]
    assert [row.operation for row in rows] == names
    assert {(row.route, row.is_kernel) for row in rows} == {("kernel", True)}
    assert rows[0].shapes == ((64, 5, 5), (64, 5, 2))


@pytest.mark.no_kernel
def test_tuning_overrules_the_default_for_its_class_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("JRX_TUNING_FILE", str(tmp_path / "tuning.json"))
    routes.pin({"solve/n9-32": "xla", "solve/n1-8": "native"})

    def row(n, implementation=None):
        return jrx.explain(lambda a: ours(implementation).cholesky(a), struct(64, n, n))[0]

    assert (row(9).is_kernel, row(9).reason) == (False, "tune found XLA faster for solve/n9-32")
    assert all(each.is_kernel for each in (row(8), row(33), row(9, "native")))
