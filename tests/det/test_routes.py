"""Which kernel serves each class of shapes, and what lowering picks for each platform."""

import functools
import re

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._transforms.explain import platforms

# (batch, n) and the kernel.
_CPU_KERNELS = {
    (1, 2): "det_registers",
    (64, 4): "det_registers",
    (16, 9): "det_lanes",
    (33, 24): "det_lanes",
    (1, 16): "det_blocked",
    (16, 100): "det_blocked",
}
_GPU_KERNELS = {
    (1, 2): "det_registers",
    (64, 4): "det_registers",
    (16, 9): "det_tiles",
    (1, 33): "det_tiles",
    (1, 128): "det_tiles",
    (3, 129): "det_blocked",
}


@pytest.mark.parametrize("choice", [None, "native"])
@pytest.mark.parametrize("name", ["slogdet", "inv"])
def test_each_class_of_shapes_has_its_kernel(choice, name):
    expected = _GPU_KERNELS if routes.backend().is_gpu else _CPU_KERNELS
    for (batch, n), kernel in expected.items():
        a = np.tile(np.eye(n, dtype=np.float32), (batch, 1, 1))
        with routes.kernels_called() as calls:
            jax.block_until_ready(getattr(jrx, name)(a, implementation=choice))
        is_off_chip = routes.backend().is_gpu and n > 128  # which by default is for the library
        assert calls == ({} if is_off_chip and choice is None else {kernel: 1}), (batch, n)


@pytest.mark.parametrize("scale", [1, 0])
def test_gradient_of_det_is_one_call(scale):
    a = np.tile(np.diag(np.float32([2, 3, 4])), (5, 1, 1))
    a[3, 0] *= scale
    gradient = jax.jit(jax.grad(lambda a: jrx.det(a).sum()))
    with routes.kernels_called() as calls:
        result = gradient(a).block_until_ready()
    # On a GPU it is that kernel which looks for singular matrices.
    complete = 1 if routes.backend().is_gpu else 1 - scale
    assert (calls["det_registers"], calls["det_complete"]) == (1, complete)
    np.testing.assert_allclose(result[3], np.diag([12, 8 * scale, 6 * scale]), rtol=1e-6)
    assert "while" not in gradient.lower(a).as_text()


def _route_of(function, shape, dtype="float32"):
    (row,) = jrx.explain(function, jax.ShapeDtypeStruct(shape, dtype)).rows
    return row.route


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("function", "shape", "dtype", "expected"),
    [
        (jrx.slogdet, (100, 1, 1), "float32", "elementwise"),
        (jrx.slogdet, (2, 2), "float32", "small"),
        (jrx.det, (3, 3), "float32", "small"),
        (jrx.det, (8, 3, 3), "float32", "widened"),
        (jrx.det, (4, 3, 3), "float64", "small"),
        (jrx.det, (1000, 3, 3), "float32", "kernel"),
        (jrx.slogdet, (3, 3), "float32", "kernel"),
    ],
)
def test_a_loop_keeps_the_smallest_steps_fusable(function, shape, dtype, expected):
    if routes.backend().is_gpu:
        pytest.skip("only a CPU compiles a loop whole")
    with jax.enable_x64(dtype == "float64"):
        assert _route_of(functools.partial(jax.lax.map, function), (5, *shape), dtype) == expected
        assert _route_of(function, shape, dtype) == "kernel"


def _lowered(function, n, dtype, platform, **options):
    # No other test has this batch, so none meets a cached lowering made with a stand-in.
    a = jax.ShapeDtypeStruct((11, 13, n, n), dtype)
    traced = jax.jit(functools.partial(function, **options)).trace(a)
    return traced.lower(lowering_platforms=(platform,)).as_text()


def _gradient(a, **options):
    return jax.grad(lambda a: jrx.slogdet(a, **options).logabsdet.sum())(a)


@pytest.fixture(params=["rocm", "cuda"])
def gpu(request):
    """A GPU platform. A stand-in serves where its module cannot load."""
    with platforms.assumed(request.param):
        yield request.param


@pytest.mark.no_kernel
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
class TestLoweringForGpus:
    @pytest.mark.parametrize("function", [jrx.slogdet, jrx.det, jrx.inv, _gradient])
    def test_one_call_on_the_chip(self, gpu, dtype, function):
        for n in (4, 33, 96):
            program = _lowered(function, n, dtype, gpu)
            assert program.count("custom_call") == program.count(f"@{routes.TARGET}") == 1

    def test_xla_cannot_fuse_a_result_into_the_operand(self, gpu, dtype):
        program = _lowered(lambda a: a.at[:5].set(jrx.inv(a[:5])), 4, dtype, gpu)
        (result,) = re.findall(r"(%\w+) = stablehlo.custom_call", program)
        assert f"stablehlo.optimization_barrier {result} " in program

    def test_smallest_orders(self, gpu, dtype):
        assert "custom_call" not in _lowered(jrx.inv, 1, dtype, gpu)
        assert routes.TARGET in _lowered(jrx.inv, 1, dtype, gpu, implementation="native")
        assert routes.TARGET in _lowered(jrx.slogdet, 1, dtype, gpu)
        assert routes.TARGET in _lowered(jrx.inv, 2, dtype, gpu)

    def test_vendor_library_past_the_largest_order(self, gpu, dtype):
        program = _lowered(jrx.slogdet, 4097, dtype, gpu)
        assert routes.TARGET not in program
        assert "getrf" in program
        with pytest.raises(NotImplementedError, match="too large"):
            _lowered(jrx.slogdet, 4097, dtype, gpu, implementation="native")

    def test_vendor_library_off_the_chip(self, gpu, dtype):
        largest = 96 if dtype == "complex128" else 128
        assert routes.TARGET in _lowered(jrx.slogdet, largest, dtype, gpu)
        for n in (largest + 1, 4096):
            assert "getrf" in _lowered(jrx.slogdet, n, dtype, gpu)
            program = _lowered(jrx.slogdet_and_inv, n, dtype, gpu, implementation="native")
            assert program.count("custom_call") == program.count(f"@{routes.TARGET}") == 1

    def test_xla_takes_no_kernel(self, gpu, dtype):
        assert routes.TARGET not in _lowered(jrx.inv, 8, dtype, gpu, implementation="xla")


@pytest.mark.no_kernel
class TestPlatformWithoutKernels:
    @pytest.mark.parametrize("function", [jrx.slogdet_and_inv, jrx.det, _gradient])
    @pytest.mark.parametrize("n", [2, 8])
    def test_lowers_to_plain_jax_without_a_warning(self, function, n):
        assert routes.TARGET not in _lowered(function, n, "float32", "tpu")

    def test_native_is_refused(self):
        with pytest.raises(NotImplementedError, match="no kernels for platform 'tpu'"):
            _lowered(jrx.det, 8, "float32", "tpu", implementation="native")
