"""Every instance of the kernels that factor and solve, called through their FFI targets."""

import itertools

import numpy as np
import pytest
import routes
import scipy.linalg
from direct_calls import call_target, refused
from jax import ShapeDtypeStruct as Type

from executor import configured, counting

DTYPES = ["float32", "float64", "complex64", "complex128"]

# Each kernel's largest order, and for a tile a smaller one that has a border.
ORDERS = [1, 2, 3, 4, 5, 8, 11, 16, 18, 32, 35, 64]
# A thread, a team with one thread across, and a team with several.
FEW_ORDERS = [3, 13, 37]

TRIANGLES = ["lower", "upper", "unit_lower", "unit_upper"]
FACTORS = [*TRIANGLES, "cholesky_lower", "cholesky_upper", "lu"]

on_every_type = pytest.mark.parametrize("dtype", DTYPES)
on_every_kernel = pytest.mark.parametrize("n", ORDERS)
on_every_layout = pytest.mark.parametrize("n", FEW_ORDERS)


def lu(a):
    indices = Type(a.shape[:-1], np.int32)
    return call_target("jax_rocm_ext_lu_v1", [a], [a, indices, indices])


def cholesky(a, reads="lower", upper=False):
    return call_target("jax_rocm_ext_cholesky_v1", [a], [a], reads=reads, upper=upper)[0]


def solve(a, b):
    return call_target("jax_rocm_ext_solve_v1", [a, b], [b])[0]


def substitute(factors, a, b, *pivots, transposed=False, conjugated=False, by_rows=False):
    """The sides and the solutions are columns, however the kernel gets them."""
    b = b.mT.copy() if by_rows else b
    flags = {"transposed": transposed, "conjugated": conjugated, "by_rows": by_rows}
    (x,) = call_target("jax_rocm_ext_substitute_v1", [a, b, *pivots], [b], factors=factors, **flags)
    return x.mT if by_rows else x


def gaussian(dtype, *shape):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def dominant(dtype, batch, n):
    """Its triangles are well conditioned, also with a unit diagonal."""
    a = gaussian(dtype, batch, n, n) / n
    a[:, range(n), range(n)] += 4
    return a


def definite(dtype, batch, n):
    a = in_double(gaussian(dtype, batch, n, n))
    return (a @ a.mT.conj() / n + np.eye(n)).astype(dtype)


def some_pivots(batch, n):
    return np.random.default_rng(n).integers(n, size=(batch, n), dtype=np.int32)


def in_double(a):
    return a.astype(np.promote_types(a.dtype, np.float64))


def order_after(pivots):
    order = np.arange(len(pivots))
    for k, other in enumerate(pivots):
        order[[k, other]] = order[[other, k]]
    return order


def lapack_lu(a):
    (getrf,) = scipy.linalg.get_lapack_funcs(["getrf"], [a])
    factors, pivots, _ = zip(*map(getrf, a), strict=True)
    return np.stack(factors), np.stack(pivots)


def assert_product(left, right, expected):
    """To within the rounding that a backward stable method may have made."""
    unit = np.finfo(right.dtype).eps * (left.shape[-1] + 4)
    left, right = in_double(left), in_double(right)
    assert (abs(left @ right - expected) <= 2 * unit * (abs(left) @ abs(right))).all()


def assert_solves(a, x, b):
    unit = np.finfo(x.dtype).eps * (a.shape[-1] + 4)
    a, x = in_double(a), in_double(x)
    norm = abs(a).sum(-1).max(-1)[:, None]
    assert (abs(a @ x - b).max(-2) <= 2 * unit * norm * abs(x).max(-2)).all()


def every_task(dtype, batch, n, count):
    """Each call of it makes one launch, unless a grid is too small."""
    a, b, pivots = (
        definite(dtype, batch, n),
        gaussian(dtype, batch, n, count),
        some_pivots(batch, n),
    )
    general = gaussian(dtype, batch, n, n)
    return {
        "lu": lambda: lu(general),
        "cholesky": lambda: [cholesky(a, "both")],
        "solve": lambda: [solve(general, b)],
        "substitute": lambda: [substitute("lu", a, b, pivots)],
    }


def run(task, **settings):
    with configured(**settings), counting() as counters:
        return task(), counters


def assert_identical(results, expected):
    for result, reference in zip(results, expected, strict=True):
        assert np.isfinite(result).all()
        np.testing.assert_array_equal(result, reference)


def check_lu(a):
    n = a.shape[-1]
    factors, pivots, permutation = lu(a)
    np.testing.assert_array_equal(pivots, lapack_lu(in_double(a))[1])
    np.testing.assert_array_equal(permutation, list(map(order_after, pivots)))
    exchanged = np.take_along_axis(a, permutation[..., None], 1)
    assert_product(np.tril(factors, -1) + np.eye(n), np.triu(factors), exchanged)


@on_every_type
@on_every_kernel
def test_lu_and_solve(dtype, n):
    a, b = gaussian(dtype, 3, n, n), gaussian(dtype, 3, n, 3)
    with routes.kernels_called() as calls:
        check_lu(a)
        assert_solves(a, solve(a, b), b)
    assert calls == {"solve_registers" if n <= 4 else "solve_tiles": 2}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_order(dtype):
    for n in sorted({*range(1, 65)} - {*ORDERS}):
        check_lu(gaussian(dtype, 1, n, n))


@on_every_type
@on_every_kernel
def test_cholesky(dtype, n):
    a, skew = definite(dtype, 3, n), gaussian(dtype, 3, n, n)
    below = np.tri(n, k=-1, dtype=bool)
    for reads, upper, given in [
        ("lower", False, np.where(below.T, np.nan, a)),
        ("upper", True, np.where(below, np.nan, a)),
        ("both", n % 2 == 0, a + (skew - skew.mT.conj())),
    ]:
        factor = cholesky(given, reads, upper)
        lower = factor.mT.conj() if upper else factor
        assert not np.triu(lower, 1).any()
        assert (lower.diagonal(0, 1, 2) == abs(lower.diagonal(0, 1, 2))).all()
        meant = (in_double(given) + given.mT.conj()) / 2 if reads == "both" else a
        assert_product(lower, lower.mT.conj(), meant)


def check_substitution(factors, a, b, transposed=False, conjugated=False, by_rows=False):
    """What the kernel must not read is NaN."""
    batch, n, _ = a.shape
    stored, pivots = in_double(a), [some_pivots(batch, n)] * (factors == "lu")
    if factors == "lu":
        meant = (np.tril(stored, -1) + np.eye(n)) @ np.triu(stored)
        rows = np.argsort(list(map(order_after, *pivots)))
        meant = np.take_along_axis(meant, rows[..., None], 1)
    else:
        is_unit = factors.startswith("unit")
        is_read = np.tri(n, k=-is_unit, dtype=bool)
        is_read = is_read if factors.endswith("lower") else is_read.T
        a, meant = np.where(is_read, a, np.nan), stored * is_read + is_unit * np.eye(n)
        if factors.startswith("cholesky"):
            lower = meant if factors.endswith("lower") else meant.mT.conj()
            meant = lower @ lower.mT.conj()
    flags = {"transposed": transposed, "conjugated": conjugated, "by_rows": by_rows}
    meant = meant.mT if transposed else meant
    assert_solves(
        meant.conj() if conjugated else meant, substitute(factors, a, b, *pivots, **flags), b
    )


@on_every_type
@on_every_kernel
def test_substitution(dtype, n):
    a, b = dominant(dtype, 2, n), gaussian(dtype, 2, n, 5)
    check_substitution("lu", a, b)
    check_substitution("cholesky_upper", a, b, by_rows=True)


@on_every_layout
@pytest.mark.parametrize("factors", FACTORS)
def test_every_kind_of_factors(n, factors):
    a, b = dominant("complex64", 1, n), gaussian("complex64", 1, n, 2)
    for transposed, conjugated in itertools.product([False, True], repeat=2):
        check_substitution(factors, a, b, transposed, conjugated)


@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.parametrize(
    ("n", "batch", "count"),
    [(3, 1, 1001), (3, 3, 128), (3, 5, 127), (3, 300, 1), (6, 1, 1001), (6, 7, 9), (37, 2, 41)],
)
def test_many_right_hand_sides(n, batch, count, by_rows):
    a, b = dominant("float32", batch, n), gaussian("float32", batch, n, count)
    check_substitution("lu", a, b, by_rows=by_rows)
    if not by_rows:
        assert_solves(a, solve(a, b), b)


@pytest.mark.parametrize("n", [3, 6])
@pytest.mark.parametrize("by_rows", [False, True])
def test_one_matrix_with_many_sides_takes_many_blocks(n, by_rows):
    a, b = dominant("float32", 1, n), gaussian("float32", 1, n, 1 << 13)
    _, counters = run(lambda: check_substitution("lower", a, b, by_rows=by_rows))
    assert counters.launches == 1
    assert counters.blocks >= 16


@on_every_type
@on_every_layout
def test_ties_go_to_the_first_row_after_the_exchanges(dtype, n):
    """Column k has two entries of one size, and elimination changes no later column."""
    generator, a = np.random.default_rng(n), np.zeros((8, n, n), dtype)
    for matrix in a:
        order = np.arange(n)
        for k in range(n):
            places = np.sort(generator.choice(range(k, n), min(2, n - k), replace=False))
            matrix[order[places], k] = generator.choice([-1, 1], len(places))
            order[[k, places[0]]] = order[[places[0], k]]
    check_lu(a)


@on_every_type
@on_every_layout
def test_the_last_bit_decides_a_pivot(dtype, n):
    a = gaussian(dtype, 1, n, n)
    a[0, :, 0] = 1
    a[0, -1, 0] += np.finfo(dtype).eps
    assert lu(a)[1][0, 0] == n - 1


@on_every_type
@on_every_layout
def test_a_zero_pivot_leaves_its_column(dtype, n):
    a, b = gaussian(dtype, 3, n, n), gaussian(dtype, 3, n, 1)
    regular = solve(a, b)
    a[1, :, 1] = 0
    check_lu(a)
    x = solve(a, b)
    assert not np.isfinite(x[1, :2]).any()
    assert_identical([x[::2]], [regular[::2]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@on_every_layout
@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_an_entry_that_is_not_finite_spares_the_rows_above(dtype, n, value):
    a = dominant(dtype, 3, n)
    expected = lu(a)[0]
    a[1, n // 2, -1] = value
    factors = lu(a)[0]
    spoilt = np.zeros(a.shape, bool)
    spoilt[1, n // 2 :, -1] = True
    np.testing.assert_array_equal(factors[1, n // 2, -1], value)
    np.testing.assert_array_equal(~np.isfinite(factors), spoilt)
    np.testing.assert_array_equal(factors[~spoilt], expected[~spoilt])


@on_every_type
@on_every_layout
@pytest.mark.parametrize("upper", [False, True])
def test_a_matrix_that_is_not_definite_gets_a_triangle_of_nan(dtype, n, upper):
    a = definite(dtype, 5, n)
    expected = cholesky(a, upper=upper)
    a[0, 0, 0], a[2, -1, -1], a[3, -1, 0] = 0, -1, np.nan
    triangle = np.tri(n, dtype=bool).T if upper else np.tri(n, dtype=bool)
    expected = expected.copy()
    expected[[0, 2, 3]] = np.where(triangle, a.dtype.type(np.nan) * a[1], 0)
    real = a.real.dtype
    np.testing.assert_array_equal(cholesky(a, upper=upper).view(real), expected.view(real))


@on_every_type
@on_every_layout
@pytest.mark.parametrize("factors", ["lower", "upper"])
def test_zero_and_infinity_on_a_diagonal(dtype, n, factors):
    a, b = dominant(dtype, 4, n), gaussian(dtype, 4, n, 2)
    regular = substitute(factors, a, b)
    in_turn = np.arange(n) if factors == "lower" else np.arange(n)[::-1]
    first, middle = in_turn[0], in_turn[n // 2]
    a[0, middle, middle], a[1, first, first], a[2, first, first] = 0, 0, np.inf
    x = substitute(factors, a, b)
    before, after = np.split(in_turn, [n // 2])
    assert_identical([x[0, before], x[3]], [regular[0, before], regular[3]])
    assert not np.isfinite(x[0, after]).any()
    assert not np.isfinite(x[1]).any()
    assert np.isfinite(x[2]).all()
    assert not x[2, first].any()


@on_every_layout
def test_padding_does_not_turn_infinity_into_nan(n):
    a, b = dominant("float32", 1, n), gaussian("float32", 1, n, 3)
    regular = substitute("upper", a, b)
    b[0, 0, 1] = np.inf
    expected = np.where(np.isinf(b), np.inf, regular)
    np.testing.assert_array_equal(substitute("upper", a, b), expected)
    a = definite("float32", 1, n)
    a[0, 0, 0] = np.inf
    for factors in lu(a)[0], cholesky(a):
        np.testing.assert_array_equal(
            np.where(np.isinf(a), factors == np.inf, np.isfinite(factors)), True
        )
    assert solve(a, regular)[0, 0, 0] == 0


@on_every_layout
@pytest.mark.parametrize("transposed", [False, True])
def test_a_pivot_out_of_range_exchanges_nothing(n, transposed):
    a, b, pivots = dominant("float32", 1, n), gaussian("float32", 1, n, 1), some_pivots(1, n)
    pivots[0, :3] = 0, 1, 2
    expected = substitute("lu", a, b, pivots, transposed=transposed)
    pivots[0, :3] = -1, n, -(2**31)
    assert_identical([substitute("lu", a, b, pivots, transposed=transposed)], [expected])


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("n", "batch"), [(3, 512), (4, 512), (6, 64), (16, 16), (32, 4), (64, 1)])
def test_one_launch_touches_little_more_than_its_buffers(dtype, n, batch):
    matrices, indices = (batch * n * size for size in (n * np.dtype(dtype).itemsize, 4))
    sides = matrices // n
    needs = {
        "lu": 2 * matrices + 2 * indices,
        "cholesky": 2 * matrices,
        "solve": matrices + 2 * sides,
        "substitute": matrices + 2 * sides + indices,
    }
    for name, task in every_task(dtype, batch, n, 1).items():
        _, counters = run(task)
        assert counters.launches == 1
        assert needs[name] <= counters.bytes_read + counters.bytes_written <= 1.1 * needs[name]


@pytest.mark.parametrize(("n", "batch"), [(3, 300), (13, 19), (37, 5)])
def test_neither_grid_nor_thread_order_nor_wave_width_changes_a_bit(n, batch):
    for task in every_task("float32", batch, n, 2).values():
        expected, roomy = run(task, wave=64)
        results, cramped = run(task, max_blocks=2, seed=1, wave=32)
        assert cramped.launches > roomy.launches
        assert cramped.blocks == roomy.blocks
        assert_identical(results, expected)


@on_every_type
@on_every_layout
def test_buffers_need_only_the_alignment_of_their_real_type(dtype, n):
    for task in every_task(dtype, 2, n, 4).values():
        assert_identical(run(task, misalignment=np.finfo(dtype).bits // 8)[0], task())


def test_a_larger_matrix_is_refused():
    with refused("n = 65 is past a GPU's limit of 64"):
        lu(np.eye(65))
