"""Inputs on which textbook formulas go wrong: as first found, then in each type and size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_rocm_ext as jrx

from . import exact, matrices
from .matrices import generator, on_shapes
from .results import assert_singular, assert_within, results_of

M = np.array([[3.0, 1], [1, 2]])
COMPLEX_M = np.array([[3j, 1], [1, 2]])


def _case(name, a, *expected, dtype="float32"):
    return pytest.param(dtype, len(a), np.asarray(a, dtype), *expected, id=name)


@pytest.mark.parametrize(
    ("dtype", "n", "a", "sign", "logabsdet"),
    [
        _case("overflow", 1e30 * M, 1, 139.7645),
        _case("overflow-float64", 1e200 * M, 1, 922.6435, dtype="float64"),
        _case("overflow-complex", 1e25 * COMPLEX_M, -0.1644 + 0.9864j, 116.9347, dtype="complex64"),
        _case("underflow", 1e-20 * M, 1, -90.4940),
        _case("subnormal", np.diag([2, 1e-41, 3]), 1, -92.6143),
        _case("unlike-rows", [[2e38, 1, 0], [1e38, 3, 0], [0, 0, 1]], 1, 89.1077),
        _case("graded-triangle", [[1, 1e20, 0], [0, 1e-20, 1e20], [0, 0, 1]], 1, -46.0517),
        _case("cancellation", [[28657, 17711], [46368, 28657]], 1, 0),
    ],
)
def test_slogdet(route, dtype, n, a, sign, logabsdet):
    results = results_of(route, a[None])
    assert_within(results.sign, sign, 1e-4)  # the digits given
    assert_within(results.logabsdet, logabsdet, 1e-4)


@pytest.mark.parametrize(
    ("dtype", "n", "a", "det", "relative"),
    [
        # 5e-7 is four float32 epsilons, for rounding the entries and their products.
        _case("overflow", np.diag([1e25, 1e25, 1e-30]), 1e20, 5e-7),
        _case("unlike-rows", [[3e30, 1e30], [1e-30, 2e-30]], 5, 5e-7),
        _case("no-logarithm", np.diag([1e6, 2e6, 3e6, 4e6]), 2.4e25, 2.5e-7),
        _case("cancellation", 30000 + 2 * np.eye(3), 360008, 1e-3),
    ],
)
def test_det(route, dtype, n, a, det, relative):
    assert_within(results_of(route, a[None]).det, det, relative * det)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 2), ("float64", 2)])
def test_equal_rows(route, dtype, n):
    assert_singular(results_of(route, np.array([[[0.1, 0.7], [0.1, 0.7]]], dtype)))


@pytest.mark.only_routes.with_args(matrices.is_worth_compiling)
@pytest.mark.parametrize(("dtype", "n"), [s for s in matrices.SHAPES if s[1] in (2, 3)])
def test_small_integers_give_exact_determinants(route, dtype, n):
    rng = generator(dtype, n)
    a = np.concatenate([matrices.small_integers(rng, dtype, 36, n, n) * k + 1 for k in (1, 23)])
    a[::3, -1] = a[::3, 0] - 2 * a[::3, n - 2]
    a[:2] = np.array([[[3, 1, 1], [0, 3, 1], [2, 1, 2]], np.arange(1, 10).reshape(3, 3)])[:, :n, :n]
    dets = np.round(np.linalg.det(a))
    results = results_of(route, a.astype(dtype))
    assert (results.det == dets).all()
    assert_singular(results[dets == 0])


@pytest.mark.parametrize(("dtype", "n"), [("float32", 2)])
def test_gradient_of_slogdet_where_det_overflows(route, dtype, n):
    inverses = results_of(route, (1e30 * M[None]).astype(dtype)).inverse  # the gradient among them
    assert_within(inverses[..., 0, 0], 4e-31, 5e-7 * 4e-31)


@pytest.mark.parametrize("dtype", ["bfloat16"])
def test_half_precision_identity(implementation, dtype):
    result = jrx.slogdet(jnp.eye(3, dtype=dtype), implementation=implementation)
    assert jax.device_get(tuple(result)) == (1, 0)


def _blocks(dtype):
    """The matrices above with magnitudes to suit `dtype`, and how far each amplifies rounding."""
    info = np.finfo(dtype)
    top, tiny = float(info.max), float(info.tiny)
    m = COMPLEX_M if matrices.is_complex(dtype) else M
    unit = m[0, 0] / 3
    cancelling = round(float(info.eps) ** -0.65)
    return [
        (top**0.8 * m, 3),
        (tiny**0.55 * m, 3),
        (m * [[top**0.8], [top**-0.8]], 3),
        (m * [top**0.8, top**-0.8], 3),
        (np.array([[0.6 * top * unit, 1], [0.3 * top, 3]]), 3),
        (np.diag([top**0.65, top**0.65 * unit, top**-0.8]), 1),
        (np.diag([2, 1e-3 * tiny * unit, 3]), 1),
        (np.diag([1e6, 2e6 * unit, 3e6, 4e6]), 1),
        (unit * (cancelling + 2 * np.eye(3)), cancelling / 2),
    ]


@on_shapes(smallest=2)
def test_each_kind_within_a_larger_matrix(route, dtype, n):
    rng = generator(dtype, n)
    cases = [(block.astype(dtype), gain) for block, gain in _blocks(dtype) if len(block) <= n]
    results = results_of(route, np.stack([matrices.embedded(rng, block, n) for block, _ in cases]))
    info = np.finfo(dtype)
    for index, (block, gain) in enumerate(cases):
        sign, logabsdet = exact.value("sign", block), exact.value("logabsdet", block)
        relative = 4 * float(info.eps) * gain
        result = results[index]
        assert_within(result.sign, sign, relative, f"sign {index}")
        tolerance = relative + 4 * float(info.eps) * abs(logabsdet)
        assert_within(result.logabsdet, logabsdet, tolerance, f"logabsdet {index}")
        if np.log(info.tiny) < logabsdet < np.log(info.max):
            det = exact.value("det", block)
            assert_within(result.det, det, relative * abs(det), f"det {index}")


@pytest.mark.only_routes.with_args(matrices.is_worth_compiling)
@pytest.mark.parametrize(("dtype", "n"), [(dtype, 2) for dtype in matrices.DTYPES])
def test_two_by_two_survives_total_cancellation(route, dtype, n):
    """Fibonacci matrices have determinant +-1, however large their entries are."""
    info = np.finfo(dtype)
    powers = [np.array([[1, 1], [1, 0]])]
    while powers[-1].max() < 2**info.nmant:
        powers.append(powers[-1] @ powers[0])
    factor = 1 + 1j if matrices.is_complex(dtype) else 1
    det = factor**2 * (-1.0) ** np.arange(1, len(powers) + 1)
    results = results_of(route, (factor * np.stack(powers)).astype(dtype))
    assert_within(results.det, det, 4 * info.eps * np.abs(det), "det")
    assert_within(results.sign, det / np.abs(det), 4 * info.eps, "sign")
    assert_within(results.logabsdet, np.log(np.abs(det)), 4 * info.eps, "logabsdet")


_hessians_of_det = jax.jit(jax.vmap(jax.hessian(jrx.det)))


@pytest.mark.parametrize("n", [3, 4, 6])
@pytest.mark.parametrize("axis", [0, 1])
def test_hessian_of_det_as_a_line_passes_through_zero(n, axis):
    a = np.random.default_rng(n).standard_normal((4, n, n)).astype(np.float32)
    np.moveaxis(a, 1 + axis, 1)[:, 0] *= np.float32([1e-4, 1e-8, 1e-20, 0])[:, None]
    hessians = _hessians_of_det(a)

    # det is affine in each entry, so a mixed difference with unit steps is exact.
    steps = np.eye(n * n).reshape(-1, n, n)
    at, one, other = a.astype(np.float64)[:, None, None], steps[:, None], steps[None]
    det = np.linalg.det
    expected = det(at + one + other) - det(at + one) - det(at + other) + det(at)
    tolerance = 8 * n * np.finfo(np.float32).eps * np.abs(expected).max((1, 2), keepdims=True)
    assert_within(np.reshape(hessians, expected.shape), expected, tolerance)


@pytest.mark.full
@pytest.mark.no_kernel
@pytest.mark.unoptimised
def test_second_derivative_of_det_with_four_tiny_pivots():
    a = np.diag([1] * 4 + [1e-15] * 4)
    a[4:, 0] = a[1, 4:] = 1
    a, v = np.float32(100 * a), np.random.default_rng(0).standard_normal((8, 8), np.float32)
    found = jnp.vdot(jax.jit(lambda a: jax.jvp(jax.grad(jrx.det), (a,), (v,))[1])(a), v)
    np.testing.assert_allclose(found, exact.derivative("det", a, v, v), rtol=1e-4)


def test_inverse_of_a_matrix_that_reads_as_scaled_either_way(implementation):
    b = np.float32([[-0.834, 0.83, -0.752], [-0.5, -0.698, -0.867], [-3.63e-6, 0, -0.565]])
    scale = np.float32(2) ** np.float32([5, 8, -13])
    inverse = np.asarray(jrx.inv(b * scale, implementation=implementation)) * scale[:, None]
    assert_within(inverse, np.linalg.inv(b.astype(np.float64)), 24 * np.finfo(np.float32).eps)


@pytest.mark.no_kernel
@pytest.mark.unoptimised
def test_gradient_of_det_exports_with_a_symbolic_order():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, n"), np.float64)
    gradient = jax.export.export(jax.jit(jax.grad(jrx.det)))(shape).call
    assert_within(gradient(np.diag([0.0, 2, 3, 4])), np.diag([24.0, 0, 0, 0]), 0)
    assert_within(gradient(np.array([[0.0, 2], [0, 3]])), np.array([[3.0, 0], [-2, 0]]), 0)
