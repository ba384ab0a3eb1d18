"""float32 `det` at n = 2 and 3 of matrices that arithmetic has just made, which needs no kernel."""

import itertools

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from .matrices import generator

pytestmark = pytest.mark.no_kernel

M = np.float32([[3, 1], [1, 2]])


def fused_det(a):
    a = np.asarray(a, np.float32)
    with jax.enable_x64(False), routes.proof_of("xla"):
        return np.asarray(jax.jit(lambda a, one: jrx.det(a * one))(a, np.float32(1)))


@pytest.mark.parametrize("n", [2, 3])
def test_right_to_rounding_at_any_scale(n):
    rng = generator(n)
    a = rng.standard_normal((200, n, n)).astype(np.float32)
    exponents = rng.permuted(np.tile([100, -100, 0][:n], (200, 1)), axis=1)
    expected = np.linalg.det(a.astype(np.float64))
    for scale in (exponents[:, :, None], exponents[:, None, :]):
        np.testing.assert_allclose(fused_det(np.ldexp(a, scale)), expected, rtol=2**-23)


@pytest.mark.parametrize(
    ("a", "expected"),
    [
        ([[28657, 17711], [46368, 28657]], 1),
        (30000 * np.ones((3, 3)) + 2 * np.eye(3), 360008),
        (np.diag([2.0**83, 2.0**83, 2.0**-100]), 2.0**66),
        (1e30 * M, np.inf),
    ],
)
def test_cancellation_and_range(a, expected):
    assert fused_det(a) == expected


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("scale", [1, 1e30])
def test_equal_rows_give_zero(n, scale):
    for first, second in itertools.combinations(range(n), 2):
        a = scale * generator(n).standard_normal((200, n, n))
        a[:, first] = a[:, second]
        np.testing.assert_array_equal(fused_det(a), 0)


@pytest.mark.parametrize("n", [2, 3])
def test_nan_entry_gives_nan(n):
    a = generator(n).standard_normal((n * n, n * n))
    np.fill_diagonal(a, np.nan)
    assert np.isnan(fused_det(a.reshape(-1, n, n))).all()


@pytest.mark.parametrize("n", [2, 3])
def test_infinite_entry_gives_the_sign_of_its_cofactor(n):
    a = generator(n).standard_normal((n, n))
    cofactors = np.linalg.det(a) * np.linalg.inv(a).T
    infinite = np.where(np.eye(n * n).reshape(-1, n, n), np.inf, a)
    np.testing.assert_array_equal(fused_det(infinite), np.inf * cofactors.ravel())
    np.testing.assert_array_equal(
        fused_det(np.where(infinite == np.inf, np.inf, np.eye(n))[:: n + 1]), np.inf
    )
