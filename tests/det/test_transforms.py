"""The family under JAX's transformations and modes."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from . import matrices
from .matrices import generator
from .results import assert_within

pytestmark = pytest.mark.unoptimised

# Four times n * eps * the condition number of the matrices below, and a little more for sums.
TOLERANCE = 1e-14


def regular(*batch, n=3):
    a = matrices.well_conditioned(generator(batch), "float64", n, count=np.prod(batch, dtype=int))
    return a.reshape(*batch, n, n)


def total_logabsdet(implementation):
    return lambda a: jrx.slogdet(a, implementation=implementation).logabsdet.sum()


def total_det(implementation):
    return lambda a: jrx.det(a, implementation=implementation).sum()


def assert_slogdet_and_inv(results, a):
    for result, expected in zip(results, (*np.linalg.slogdet(a), np.linalg.inv(a)), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=TOLERANCE, strict=True)


@pytest.mark.parametrize(("outer", "inner"), [(0, 0), (3, 1), (1, 2)])
def test_nested_vmap_on_any_axis(implementation, outer, inner):
    a = regular(2, 5)
    stored = np.moveaxis(np.moveaxis(a, 1, inner + 1), 0, outer)
    function = functools.partial(jrx.slogdet_and_inv, implementation=implementation)
    assert_slogdet_and_inv(jax.jit(jax.vmap(jax.vmap(function, inner), outer))(stored), a)


def test_vmap_of_gradient_keeps_a_singular_matrix_apart(implementation):
    a = np.stack([regular(), np.diag([0.0, 2, 3])])
    gradients = jax.jit(jax.vmap(jax.grad(total_det(implementation))))(a)
    expected = [np.linalg.det(a[0]) * np.linalg.inv(a[0]).T, np.diag([6, 0, 0])]
    assert_within(gradients, np.stack(expected), TOLERANCE)


def test_vmap_over_tangents_only(implementation):
    a = regular()
    jacobian = jax.jit(jax.jacfwd(functools.partial(jrx.inv, implementation=implementation)))(a)
    inverse = np.linalg.inv(a)
    assert_within(jacobian, -np.einsum("ik,lj->ijkl", inverse, inverse), 2 * TOLERANCE)


def test_transposed_operand_and_result(implementation):
    """XLA would like to give the call another layout here."""
    a = regular(4)
    function = jax.jit(lambda a: jrx.inv(a.T, implementation=implementation).T)
    assert_within(function(a.T.copy()), np.linalg.inv(a).T, TOLERANCE)


def test_gradient_outside_jit(implementation):
    a = regular(2)
    assert_within(jax.grad(total_logabsdet(implementation))(a), np.linalg.inv(a).mT, TOLERANCE)


def test_with_jit_disabled(implementation):
    a = regular(2)
    with jax.disable_jit():
        assert_slogdet_and_inv(jrx.slogdet_and_inv(a, implementation=implementation), a)


def test_remat(implementation):
    a = regular(2)
    function = jax.checkpoint(lambda a: jnp.sin(total_logabsdet(implementation)(a)))
    expected = np.cos(np.linalg.slogdet(a).logabsdet.sum()) * np.linalg.inv(a).mT
    assert_within(jax.jit(jax.grad(function))(a), expected, 2 * TOLERANCE)


@pytest.mark.parametrize("name", ["logabsdet", "det"])
def test_second_derivative_through_scan(implementation, name):
    a = regular(4)
    function = (total_det if name == "det" else total_logabsdet)(implementation)

    def total(t):
        return jax.lax.scan(lambda total, a: (total + function(t * a), None), 0.0, a)[0]

    # The total is t^3 times a constant for det, and 12 log t plus a constant for logabsdet.
    expected = np.array([3, 6]) * np.linalg.det(a).sum() if name == "det" else [12, -12]
    assert_within(jax.jit(jax.value_and_grad(jax.grad(total)))(1.0), expected, 100 * TOLERANCE)


@pytest.mark.parametrize("total", [total_logabsdet, total_det])
def test_value_and_gradient_cost_one_factorisation(total):
    function = jax.jit(jax.value_and_grad(total("native")))
    a = regular(2, n=6)
    with routes.kernels_called() as calls:
        jax.block_until_ready(function(a))
    assert calls.total() - calls["det_complete"] == 1
    program = function.lower(a).compile().as_text()
    assert program.count(f'"{routes.TARGET}"') == 1
    assert " conditional(" not in program


def test_hessian_of_slogdet_costs_one_factorisation():
    with routes.kernels_called() as calls:
        jax.block_until_ready(jax.jit(jax.hessian(total_logabsdet("native")))(regular(n=6)))
    assert calls.total() == 1


def test_debug_nans_is_silent_on_singular_and_extreme_matrices(implementation):
    a = np.stack([np.zeros((3, 3)), np.diag([0.0, 2, 3]), 1e-310 * np.eye(3), 1e300 * regular()])
    with jax.debug_nans():
        sign, _ = jrx.slogdet(a, implementation=implementation)
        gradient = jax.grad(total_det(implementation))(a[:2])
    np.testing.assert_array_equal(sign[:3], [0, 0, 1])
    np.testing.assert_array_equal(gradient, [np.zeros((3, 3)), np.diag([6, 0, 0])])


def test_debug_nans_reports_a_nan(implementation):
    with jax.debug_nans(), pytest.raises(FloatingPointError, match="nan"):
        jrx.slogdet(np.full((4, 3, 3), np.nan), implementation=implementation)


@pytest.mark.no_kernel
class TestExport:
    @staticmethod
    def exported(function, shape):
        operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float64)
        return jax.export.deserialize(jax.export.export(jax.jit(function))(operand).serialize(1))

    @pytest.mark.parametrize("n", [2, 3])
    def test_symbolic_batch(self, n):
        exported = self.exported(jrx.slogdet_and_inv, f"b, {n}, {n}")
        assert routes.TARGET not in exported.mlir_module()
        for batch in (1, 5):
            assert_slogdet_and_inv(exported.call(regular(batch, n=n)), regular(batch, n=n))

    def test_gradient_of_det(self):
        exported = self.exported(total_det(None), "b, 3, 3")
        gradient = jax.jit(jax.grad(exported.call))(np.diag([0.0, 2, 3])[None])
        np.testing.assert_array_equal(gradient[0], np.diag([6, 0, 0]))

    def test_native_is_refused(self):
        with pytest.raises(NotImplementedError, match="export"):
            self.exported(total_det("native"), "b, 3, 3")

    def test_export_for_several_platforms(self):
        exported = jax.export.export(jax.jit(jrx.det), platforms=("cpu", "rocm", "cuda"))
        a = np.diag([1.0, 2, 3, 4])
        assert exported(a).call(a) == 24

    def test_export_and_jit_do_not_share_a_lowering(self):
        a = regular(7)
        assert routes.TARGET in jax.jit(jrx.inv).lower(a).as_text()
        assert routes.TARGET not in jax.export.export(jax.jit(jrx.inv))(a).mlir_module()
        assert routes.TARGET in jax.jit(lambda a: jrx.inv(a)).lower(a).as_text()
