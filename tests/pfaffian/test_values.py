"""Every result on every route: of ordinary, scaled, singular and broken matrices."""

import numpy as np
import pytest
import routes
import scipy.linalg
from det.matrices import ldexp, wide
from det.results import assert_within

from jax_rocm_ext._ops.pfaffian.routes import MAX_GPU_ORDER

from .oracles import by_pfapack, exact, exact_gradient, gaussian, integers, skew
from .results import check, results_of

DTYPES = ("float32", "float64", "complex64", "complex128")
# Each type meets each kernel. The plain form has one program for all orders from 6.
SHAPES = [(dtype, n) for dtype in DTYPES for n in (4, 10)]
SHAPES += [("float32", 2), ("complex128", 2), ("float32", 6), ("float64", 8), ("float32", 8)]
LARGER = [("float32", 34), ("complex64", 22), ("float64", 64), ("complex128", 38), ("float32", 70)]
_PLAIN = {("complex128", 2), ("float32", 4), ("float32", 10), ("complex128", 10)}


def _has_kernel(n):
    return n <= MAX_GPU_ORDER or not routes.backend().is_gpu


shapes = pytest.mark.parametrize(("dtype", "n"), SHAPES)
all_shapes = pytest.mark.parametrize(("dtype", "n"), SHAPES + LARGER)
pytestmark = pytest.mark.only_routes(
    lambda route, dtype, n: (
        (dtype, n) in _PLAIN
        if route.implementation == "xla"
        else n == 2 or (route.implementation == "native" and _has_kernel(n))
    )
)


def _count(route, n):
    return max(route.batch(n), 2)


@all_shapes
def test_gaussian(route, dtype, n):
    check(route, gaussian(_count(route, n), n, dtype), dtype)


@all_shapes
def test_across_the_exponent_range(route, dtype, n):
    info, rng = np.finfo(dtype), np.random.default_rng(n)
    most, least = info.maxexp // 2 - 2, (info.minexp - 8) // 2
    one = np.arange(n) == n // 2
    scales = np.stack(
        [
            np.full(n, most),
            np.full(n, least),  # subnormal
            rng.integers(-4, 4, n),
            rng.integers(least, most, n),
            np.where(one, most, least),
            np.where(one, least, most),
            np.where(one, -least, least),  # the norms are even, and all but one line subnormal
            np.where(one, -least, least + 4),  # only some entries are
        ]
    )
    check(route, gaussian(len(scales), n, dtype, 1), dtype, scales)


@pytest.mark.parametrize(("dtype", "n"), [("float32", 6), ("float32", 10)])
def test_scales_beside_small_entries(route, dtype, n):
    """Two small entries in the largest line make their other indices look smaller than they are."""
    a = gaussian(8, n, dtype, 7)
    a[:, -3:-1, -1] *= 2.0**-11
    scales = np.random.default_rng(n).integers(-40, -20, (len(a), n))
    scales[:, -3:] = -56, -58, 1
    check(route, skew(a), dtype, scales)
    check(route, skew(a)[:, ::-1, ::-1], dtype, scales[:, ::-1])


@pytest.mark.parametrize(("dtype", "n"), [("complex128", 10), ("float32", 34), ("float64", 64)])
def test_sparse_matrices_under_wide_scales(route, dtype, n):
    rng, reach = np.random.default_rng(n), np.finfo(dtype).maxexp // 5
    a = gaussian(8, n, dtype, 8) * (rng.random((8, n, n)) < 4 / n)
    pairs = np.arange(n)[:, None] ^ 1 == np.arange(n)
    check(route, skew(a + pairs * 4 / n**0.5), dtype, rng.integers(-reach, reach, (8, n)))


@shapes
def test_entries_whose_difference_overflows(route, dtype, n):
    a = gaussian(2, n, dtype, 2)
    a *= 1.9 / np.maximum(abs(a.real), abs(a.imag)).max((1, 2), keepdims=True)
    scales = np.full(n, np.finfo(dtype).maxexp // 2 - 1)
    check(route, 2 * a, dtype, scales)


@shapes
def test_blocks_of_zeros_under_scaling(route, dtype, n):
    """A determinant in disguise, and pairs beside two orbitals that have no partner."""
    index, rng = np.arange(n), np.random.default_rng(n)
    half, unpaired = index < n // 2, index >= max(n - 2, n // 2)
    a = gaussian(4, n, dtype, 3)
    a[:2] *= half[:, None] != half
    a[2:] *= ~(unpaired[:, None] & unpaired)
    scales = rng.integers(-25, 25, (4, n))
    scales[2:] = np.where(unpaired, 30, -30) * np.array([[1], [-1]])
    check(route, a, dtype, scales)


@shapes
def test_the_skew_part_is_read(route, dtype, n):
    a = skew(np.round(64 * gaussian(2, n, dtype, 4)))
    symmetric = np.add.outer(np.arange(n), np.arange(n)) + np.diag(np.resize([np.nan, np.inf], n))
    found, expected = (vars(results_of(route, x.astype(dtype))) for x in (a + symmetric, a))
    for name in found.keys() - {"upper"}:
        np.testing.assert_array_equal(found[name], expected[name], name)


@shapes
def test_gradient_at_every_rank(route, dtype, n):
    a = np.stack([integers(n, rank, seed) for rank in range(0, n + 1, 2) for seed in range(2)])
    results = results_of(route, a.astype(dtype))
    # Small integers are exact up to order 4. Past it, the bound is that of the largest terms.
    size = np.linalg.norm(a, 2, (1, 2))
    tolerance = (n > 4) * n * np.finfo(dtype).eps * size ** (n // 2 - 1)
    assert_within(results.pf, [exact(x) for x in a], tolerance * size, "pf")
    expected = [exact_gradient(x) for x in a]
    assert_within(results.cofactors, expected, tolerance[:, None, None], "the gradient")


@all_shapes
def test_a_line_of_zeros(route, dtype, n):
    """Its own cofactors are as they were, and all others are zero."""
    a = gaussian(3, n, dtype, 5)
    expected = by_pfapack(a)[:, None, None] * np.linalg.inv(a) / -2
    tolerance = 4 * n * np.finfo(dtype).eps * np.linalg.cond(a) * abs(expected).max((1, 2))
    is_zero = np.arange(n) == np.array([[0], [n // 2], [n - 1]])
    cross = is_zero[:, :, None] | is_zero[:, None, :]
    results = results_of(route, np.where(cross, 0, a).astype(dtype))
    assert_within(results.cofactors, cross * expected, cross * tolerance[:, None, None])
    for name in ("sign", "pf", "log_gradient"):
        np.testing.assert_array_equal(getattr(results, name), 0, name)
    np.testing.assert_array_equal(results.logabspf, -np.inf)
    assert np.isnan(results.inverse[:, 0, 1]).all()


@all_shapes
def test_a_broken_matrix_spoils_no_other(route, dtype, n):
    a = gaussian(6, n, dtype, 6).astype(dtype)
    clean = results_of(route, a)
    a[0, 0, -1], a[2, -1, 0], a[2, 0, -1] = np.nan, np.inf, -np.inf
    a[4] = ldexp(a[4].astype(wide(dtype)), -100)
    results = results_of(route, a)
    for name, found in vars(results).items():
        np.testing.assert_array_equal(found[1::2], getattr(clean, name)[1::2], name)
    assert np.isnan([results.sign[:3:2], results.logabspf[:3:2], results.inverse[:3:2, 0, 1]]).all()
    assert not np.isfinite(results.pf[:3:2]).any()


@all_shapes
def test_congruence(route, dtype, n):
    """pf(B A B^T) = det(B) pf(A). Here A is made of pairs, and B is a permutation or dense."""
    rng = np.random.default_rng(n)
    pairs = rng.uniform(0.5, 2, n // 2)
    a = scipy.linalg.block_diag(*(skew(np.full((2, 2), x)) for x in pairs))
    b = np.stack([np.eye(n)[rng.permutation(n)] for _ in range(3)])
    b = np.concatenate([b, np.linalg.qr(rng.standard_normal((2, n, n))).Q])
    expected = np.linalg.det(b) * pairs.prod()
    found = results_of(route, skew(b @ a @ b.mT).astype(dtype)).pf
    assert_within(found, expected, 16 * n * np.finfo(dtype).eps * abs(expected))


@all_shapes
def test_ill_conditioned_inverses_have_residuals_like_lapack_s(route, dtype, n):
    eps, nodes = np.finfo(dtype).eps, np.arange(n) / n
    q = np.linalg.qr(np.random.default_rng(n).standard_normal((n, n))).Q
    graded = skew(np.eye(n, k=1) * (np.arange(n) % 2) * np.geomspace(1, 64 * eps, n))
    gaps = np.subtract.outer(nodes, nodes)
    kernel = gaps * np.exp(-3 * gaps**2) + 16 * n * eps * np.eye(n, k=1)
    a = skew(np.stack([q @ graded @ q.T, kernel])).astype(dtype)

    def residual(x):
        x = x.astype(wide(dtype))
        norms = (np.linalg.norm(each, axis=(1, 2)) for each in (a @ x - np.eye(n), a, x))
        return next(norms) / next(norms) / next(norms) / eps

    lapack = np.stack(
        [scipy.linalg.lu_solve(scipy.linalg.lu_factor(x), np.eye(n, dtype=dtype)) for x in a]
    )
    assert (residual(results_of(route, a).inverse) <= np.maximum(1, 4 * residual(lapack))).all()


@pytest.mark.parametrize(("dtype", "n"), [("float32", 34), ("complex64", 22)])
def test_subnormal_cofactors_are_kept(route, dtype, n):
    a = gaussian(_count(route, n), n, dtype).astype(dtype)
    cofactors = results_of(route, a).cofactors.astype(wide(dtype))
    degree = n // 2 - 1
    exponents = (-120 - np.frexp(abs(cofactors).max((1, 2), keepdims=True))[1]) // degree
    small = results_of(route, ldexp(a.astype(wide(dtype)), exponents).astype(dtype)).cofactors
    expected = ldexp(cofactors, degree * exponents)
    assert ((abs(expected) > 2.0**-140) & (abs(expected) < 2.0**-126)).any()
    assert_within(small, expected, 2.0**-148)


@pytest.mark.only_routes(lambda route, dtype, n: route.implementation == "native")
@pytest.mark.parametrize(("dtype", "n"), [("float32", n) for n in (4, 6, 8, 10)])
def test_tiny_entries_count_the_same_beside_a_matrix_that_is_scaled(route, dtype, n):
    a = np.zeros((3, n, n), dtype)
    a[:, range(0, n, 2), range(1, n, 2)] = 2.0**-10
    a[0, 0, 1], a[0, 0, 2] = 2.0**-50, 2.0**-130  # a small row
    a[1, 0, 2] = 2.0**-120  # a subnormal cofactor
    a = a - a.mT
    a[2, 0, 2], a[2, 2, 0] = 2.0**-120, -(2.0**-128)  # a subnormal term of the skew part
    for matrix in a:
        batch = np.stack([matrix] * 3)
        among_copies = results_of(route, batch)
        batch[1] = 0
        for name, found in vars(results_of(route, batch)).items():
            np.testing.assert_array_equal(found[0], getattr(among_copies, name)[0], name)
