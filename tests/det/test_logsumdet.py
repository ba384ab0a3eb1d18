"""The value, the gradient and the Hessian of `logsumdet`, against the expansion by minors."""

import dataclasses
import functools
import itertools
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx

from .results import assert_within

pytestmark = pytest.mark.unoptimised

_context = mpmath.mp.clone()
_context.prec = 1024  # in which a determinant of these matrices is exact
_exact = np.vectorize(_context.convert, otypes=[object])

TERMS = 3


def _expanded(a, v):
    """The determinant and the cofactors, each with its derivative along `v`."""
    lines = tuple(range(len(a)))

    @functools.cache
    def minor(rows, columns):
        value, slope = _context.mpf(not rows), _context.zero
        for place, j in enumerate(columns):
            x, dx = minor(rows[1:], columns[:place] + columns[place + 1 :])
            value += (-1) ** place * a[rows[0], j] * x
            slope += (-1) ** place * (a[rows[0], j] * dx + v[rows[0], j] * x)
        return value, slope

    cofactors = np.empty((2, *a.shape), object)
    for i, j in np.ndindex(a.shape):
        pair = minor(lines[:i] + lines[i + 1 :], lines[:j] + lines[j + 1 :])
        cofactors[:, i, j] = [(-1) ** (i + j) * x for x in pair]
    return minor(lines, lines), tuple(cofactors)


def _times(x, y):
    return x[0] * y[0], x[0] * y[1] + x[1] * y[0]


def exact(factors, directions):
    """The sign and logarithm of S, the gradient of log S, and its derivative along `directions`.

    Each factor has the shape [K, n, n], and the weights are one of them.
    """
    terms = [
        [_expanded(_exact(a.tolist()), _exact(v.tolist())) for a, v in zip(*term, strict=True)]
        for term in zip(zip(*factors, strict=True), zip(*directions, strict=True), strict=True)
    ]

    def product(term, own=None):
        return functools.reduce(_times, (pair[f == own] for f, pair in enumerate(term)))

    total, slope = map(sum, zip(*map(product, terms), strict=True))
    reciprocal = 1 / total, -slope / total**2
    pairs = [
        np.array([_times(product(term, f), reciprocal) for term in terms], complex).swapaxes(0, 1)
        for f in range(len(factors))
    ]
    return complex(_context.sign(total)), float(_context.log(abs(total))), *zip(*pairs, strict=True)


@dataclasses.dataclass
class Case:
    """The factors of one sum. Its first term stays regular, and far the largest."""

    name: str
    factors: list  # small whole numbers
    exponents: list  # of the power of two by which each row is scaled

    def scaled(self, arrays, power=1):
        return [x * 2.0 ** (power * e) for x, e in zip(arrays, self.exponents, strict=True)]


def _whole(random, dtype, *shape):
    real, imaginary = random.integers(-2, 3, (2, *shape)).astype(float)
    return real + 1j * imaginary if np.dtype(dtype).kind == "c" else real


def _cases(dtype, sizes):
    random, info = np.random.default_rng(sizes), np.finfo(dtype)
    n, m = sizes

    def case(name, ranks=(), terms=(1,)):
        factors = [_whole(random, dtype, TERMS, k, k) for k in (1, *sizes)]
        for x in factors:
            x += np.array([9, 4, -4])[:, None, None] * np.eye(x.shape[-1])
        for (x, rank), k in itertools.product(zip(factors, ranks, strict=False), terms):
            size = x.shape[-1]
            if rank < size:
                x[k] = _whole(random, dtype, size, rank) @ _whole(random, dtype, rank, size)
        return Case(name, factors, [np.zeros((*x.shape[:2], 1)) for x in factors])

    for ranks in itertools.product((1, 0), range(n, max(n - 4, -1), -1), range(m, -1, -1)):
        yield case(f"ranks {ranks}", ranks)
    yield case("all terms but one singular", (1, n - 1, m), terms=(1, 2))
    yield case("zero matrices", (1, 0, 0))

    for lost, gap in itertools.product((1, 2), (1, 1e3)):
        near = case(f"near rank n - {lost}", (1, max(n - lost, 0), m - 1))
        for x in near.factors[1:]:
            x[1] += gap * info.eps * random.normal(size=x[1].shape)
        yield near

    far = 3 * info.maxexp // 4
    for ranks, sign in itertools.product([(1, n, m), (1, n - 1, m), (0, n - 1, m)], (1, -1)):
        every = case(f"ranks {ranks}, all far {sign}", ranks)
        for e in every.exponents:
            e += sign * far
        yield every
    for ranks, sign in itertools.product([(1, n - 1, m - 1), (1, max(n - 2, 0), m)], (1, -1)):
        opposed = case(f"ranks {ranks}, blocks opposed {sign}", ranks)
        step = far // max(sizes)
        opposed.exponents[1][1] += sign * step * m
        opposed.exponents[2][1] -= sign * step * n
        yield opposed
    for rank in (n, n - 1):
        rows = case(f"rank {rank}, uneven rows", (1, rank, m))
        rows.exponents[1][:, 0], rows.exponents[1][:, -1] = -far, far
        yield rows
    line = case("a row of zeros")
    line.factors[1][1, 0] = 0
    yield line
    for sign in (1, -1):
        unseen = case(f"a row of zeros whose direction is far {sign}")
        unseen.factors[1][1, 0] = 0
        unseen.exponents[1][1, 0], unseen.exponents[2][1, 0] = sign * far, -sign * far
        yield unseen
    triangle = case("a triangle with a tiny row and a tiny column")
    triangle.factors[1][1] = np.triu(triangle.factors[1][1])
    triangle.factors[1][1, [0, -1], [0, -1]] = 2.0**-far
    yield triangle


def _split(*parts):
    """The arguments of `logsumdet`, with an empty block for good measure."""
    weights, first, second = parts
    return (first, jnp.zeros((1, 0, 0), first.dtype), second), weights[..., 0, 0]


def _derivatives(logsumdet, factors, directions):
    def logarithm(*factors):
        blocks, weights = _split(*factors)
        sign, log = logsumdet(*blocks, weights=weights)
        return log.sum(), (sign, log)

    # The gradient of the real part of log S is its complex derivative.
    gradient = jax.grad(logarithm, (0, 1, 2), has_aux=True)
    first, second, (sign, log) = jax.jvp(gradient, factors, directions, has_aux=True)
    return sign, log, first, second


@functools.cache
def _program(implementation):
    function = functools.partial(jrx.logsumdet, implementation=implementation)
    return jax.jit(functools.partial(_derivatives, function))


def _batch(dtype, each):
    return tuple(np.stack(x).astype(dtype) for x in zip(*each, strict=True))


@functools.cache
def _problem(dtype, sizes):
    cases, random = list(_cases(dtype, sizes)), np.random.default_rng(0)
    factors = _batch(dtype, (case.scaled(case.factors) for case in cases))
    steps = (case.scaled([_whole(random, dtype, *x.shape) for x in case.factors]) for case in cases)
    return cases, factors, _batch(dtype, steps)


@pytest.mark.parametrize(
    ("how", "dtype", "sizes"),
    [
        ("native", "float32", (4, 2)),
        pytest.param("native", "float64", (6, 4), marks=pytest.mark.full),
        pytest.param("native", "complex64", (3, 1), marks=pytest.mark.full),
        pytest.param("xla", "complex128", (5, 2), marks=[pytest.mark.full, pytest.mark.no_kernel]),
    ],
    ids=str,
)
def test_value_gradient_and_hessian_at_any_rank_and_size(how, dtype, sizes):
    cases, factors, directions = _problem(dtype, sizes)
    with routes.proof_of(how):
        results = jax.device_get(_program(how)(factors, directions))
    for i, case in enumerate(cases):
        given, along, found = jax.tree.map(lambda x, i=i: x[i], (factors, directions, results))
        sign, log, *derivatives = exact(given, along)
        # A logarithm is rounded in proportion to its size, and so the term that it stands for.
        size = math.log(2) * sum(abs(e).sum((1, 2)) for e in case.exponents).max()
        tolerance = np.finfo(dtype).eps * (32 + 2 * size)
        assert_within(found[0], sign, tolerance, f"the sign of {case.name}")
        assert_within(found[1], log, tolerance, f"the logarithm of {case.name}")
        # The Hessian of log S is a difference, of which one part is the gradient times this.
        slope = sum(abs(g * v).sum() for g, v in zip(derivatives[0], along, strict=True))
        first, second = (max(abs(x).max() for x in case.scaled(each)) for each in derivatives)
        for order, scale in enumerate((first, second + first * slope)):
            pairs = zip(case.scaled(found[2 + order]), case.scaled(derivatives[order]), strict=True)
            for f, (ours, right) in enumerate(pairs):
                what = f"derivative {order + 1} in factor {f} of {case.name}"
                assert_within(ours, right, tolerance * scale, what)


def _beside_the_identity(*term):
    """Sums of two terms, of which the first is one. They fill the batch of the test above."""
    _, like, _ = _problem("float32", (4, 2))
    factors = [np.zeros_like(x) for x in like]
    for x, own in zip(factors, term, strict=True):
        x[:, 0], x[:, 1] = np.eye(len(own)), own
    directions = tuple(np.zeros_like(x) for x in like)
    results = _program("native")(tuple(factors), directions)
    sign, log, gradients, _ = jax.tree.map(lambda x: np.asarray(x)[0], results)
    return sign, log, [x[1] for x in gradients]


HUGE = 2.0**100


@pytest.mark.parametrize("dtype", ["float32"])
@pytest.mark.parametrize(
    ("weight", "first", "second", "corner"),
    [
        pytest.param(1, [0, 1 / HUGE, 1 / HUGE, 1], [HUGE, HUGE], 1, id="tiny cofactors"),
        pytest.param(1, [0, HUGE, HUGE, 1], [1 / HUGE, 1 / HUGE], 1, id="huge cofactors"),
        pytest.param(1, [2.0**-140, 2, 3, 4], [1, 1], 24, id="the inverse overflows"),
        pytest.param(1, [0, 0, HUGE, HUGE], [HUGE, HUGE], 0, id="no cofactors"),
        pytest.param(1, [0, HUGE, HUGE, HUGE], [0, HUGE], 0, id="both singular"),
        pytest.param(0, [HUGE] * 4, [HUGE, HUGE], 0, id="no weight"),
    ],
)
def test_a_term_of_zero_whose_factors_are_out_of_range(dtype, weight, first, second, corner):
    sign, log, gradients = _beside_the_identity([[weight]], np.diag(first), np.diag(second))
    assert (sign, log) == (1, 0)
    assert_within(gradients[1], np.diag([corner, 0, 0, 0]), 1e-4 * corner)
    assert_within(gradients[2], 0, 1e-37)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["float32"])
def test_equal_columns_whose_pivots_dwindle_to_the_end_of_the_range(dtype):
    random, n = np.random.default_rng(0), 24
    a = np.empty((64, 2, n, n), dtype)
    a[:, 0], a[:, 1] = np.eye(n), random.normal(size=(64, n, 1))
    v = random.normal(size=a.shape).astype(dtype)
    gradient = jax.grad(lambda a: jrx.logsumdet(a).logabsdet.sum())
    first, second = jax.jit(lambda a: jax.jvp(gradient, (a,), (v,)))(a)
    assert_within(np.stack([first[:, 1], second[:, 1]]), 0, 1e-30)
    assert_within(second[:, 0], -v[:, 0].mT, 1e-5)


@pytest.mark.no_kernel
def test_slogdet_and_logsumexp_fail_on_these_cases():
    def textbook(*blocks, weights):
        signs, logs = zip(*map(jnp.linalg.slogdet, blocks), strict=True)
        return jax.nn.logsumexp(sum(logs), -1, math.prod(signs) * weights, return_sign=True)[::-1]

    cases, factors, directions = _problem("float64", (4, 2))
    gradient = jax.jit(lambda *x: _derivatives(textbook, *x)[2][1])(factors, directions)
    failed = {case.name for case, x in zip(cases, gradient, strict=True) if np.isnan(x).any()}
    assert "a row of zeros" in failed
    assert "ranks (1, 4, 2)" not in failed


@pytest.mark.full
@pytest.mark.no_kernel
@pytest.mark.parametrize("dtype", ["float32"])
def test_a_distant_particle_needs_no_repair(dtype):
    """Its row is small, by another factor in each term, and so is that row of the direction."""
    random = np.random.default_rng(0)
    a, v = random.standard_normal((2, TERMS, 6, 6)) + 3 * np.eye(6)
    scales = np.ones((TERMS, 6, 1))
    scales[:, 2, 0] = 1e-3, 1e-5, 1e-7
    a, v = ((x * scales).astype(dtype) for x in (a, v))
    second = jax.jit(lambda a, v: jax.jvp(jax.grad(lambda a: jrx.logsumdet(a)[1]), (a,), (v,))[1])

    def with_calls(*operands):
        with routes.kernels_called() as calls:
            return np.asarray(second(*operands)), calls

    (found, calls), (_, of_even_rows) = with_calls(a, v), with_calls(a / scales, v / scales)
    assert calls.total() == of_even_rows.total() > 0
    (expected,) = exact([a], [v])[3]
    assert_within(found, expected, 1e-5 * abs(expected).max((0, 2), keepdims=True))
