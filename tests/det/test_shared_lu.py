"""Determinants and inverses in a program that has an LU of the same matrices anyway."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from . import matrices
from .matrices import generator
from .results import assert_within

pytestmark = pytest.mark.no_kernel


@pytest.fixture(autouse=True)
def _on_a_cpu():
    if routes.backend().is_gpu:
        pytest.skip("only a CPU shares an LU")


@jax.jit
def _with_solve(a):
    return jrx.slogdet(a), jnp.linalg.solve(a, a[..., :1])


@jax.jit
def _with_inverse(a):
    return jrx.slogdet(a), jrx.inv(a)


@pytest.mark.parametrize(
    ("program", "dtype", "shape"),
    [(_with_solve, "complex64", (2, 50, 50)), (_with_inverse, "float32", (1, 400, 400))],
)
def test_one_lu_serves_unless_a_matrix_needs_the_kernel(program, dtype, shape):
    rng, (count, n, _) = generator(dtype), shape
    a = matrices.well_conditioned(rng, dtype, n, count).astype(dtype)
    wide = a.astype(matrices.wide(dtype))
    sign, logabsdet = np.linalg.slogdet(wide)
    eps = np.finfo(dtype).eps
    assert program.lower(a).compile().as_text().count('getrf_ffi"') == 1

    for exponents, implementation in [
        (np.zeros(n, int), "xla"),
        (rng.integers(-40, 40, n), "native"),
        (np.full(n, np.finfo(dtype).minexp + 20), "native"),
    ]:
        with routes.proof_of(implementation):
            result, other = jax.device_get(program(matrices.ldexp(a, exponents[:, None])))
        expected = logabsdet + exponents.sum() * np.log(2)
        assert_within(result.sign, sign, 8 * n * eps)
        assert_within(result.logabsdet, expected, 8 * n * eps + 4 * eps * abs(expected))
        if program is _with_inverse:
            assert_within(np.ldexp(other, exponents), np.linalg.inv(wide), 8 * n * eps)


def test_equal_rows_are_singular_and_leave_their_neighbour_alone():
    a = matrices.well_conditioned(generator(50), "complex64", 50, 2).real.astype("complex64")
    clean = _with_solve(a)[0].logabsdet
    a[1, 7] = a[1, 30]
    assert _with_solve(a)[0].logabsdet.tolist() == [clean[0], -np.inf]
