"""The arguments of `logsumdet`, its special values, and its fallback."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.det import fallback

from .results import assert_within

pytestmark = pytest.mark.unoptimised

with_fallback = pytest.mark.parametrize(
    "function", [jrx.logsumdet, fallback.logsumdet], ids=["ours", "fallback"]
)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_is_sum(result, blocks, weights, tolerance):
    terms = weights * math.prod(map(np.linalg.det, blocks))
    found = np.asarray(result.sign, complex) * np.exp(np.asarray(result.logabsdet, float))
    assert found.shape == terms.shape[:-1]
    assert_within(found, terms.sum(-1), tolerance * abs(terms).sum(-1))


def test_complex_weights_with_real_blocks_that_broadcast(implementation):
    blocks = normal(2, 1, 5, 4, 4), normal(3, 1, 1, 1), np.zeros((7, 1, 1, 1, 0, 0))
    weights = normal(5) + 1j * normal(3, 5)
    result = jrx.logsumdet(*blocks, weights=weights, implementation=implementation)
    assert type(result) is type(jax.eval_shape(jrx.slogdet, blocks[0]))
    assert_is_sum(result, blocks, weights, 1e-13)


@pytest.mark.no_kernel
def test_real_blocks_are_factored_as_such():
    lowered = jrx.logsumdet.lower(normal(5, 4, 4), weights=1j * normal(5))
    (call,) = (line for line in lowered.as_text().splitlines() if routes.TARGET in line)
    assert "complex" not in call


@pytest.mark.no_kernel
def test_fallback():
    blocks, weights = (normal(2, 5, 4, 4), normal(5, 2, 2)), 1j * normal(5)
    assert_is_sum(jax.jit(fallback.logsumdet)(*blocks, weights=weights), blocks, weights, 1e-13)
    with pytest.raises(NotImplementedError, match="upgrade"):
        fallback.logsumdet(*blocks, implementation="native")


@with_fallback
@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("block", "weights", "promoted"),
    [
        ("int32", None, "int32"),
        ("int64", np.ones(2, "int8"), "int64"),
        ("bool", None, "bool"),
        ("bfloat16", 0.5, "bfloat16"),
        ("float16", np.ones(2, "int32"), "float16"),
        ("float32", np.ones(2), "float64"),
        ("float32", 1j, "complex64"),
        ("complex64", np.ones(2), "complex128"),
    ],
)
def test_types_are_those_of_slogdet(function, block, weights, promoted):
    found = jax.eval_shape(function, jax.ShapeDtypeStruct((2, 4, 4), block), weights=weights)
    assert found == jax.eval_shape(jrx.slogdet, jax.ShapeDtypeStruct((4, 4), promoted))


def test_half_precision_is_computed_in_single():
    a = np.stack([300 * np.eye(4), np.diag([-300, 300, 300, 299])]).astype(np.float16)
    assert jrx.logsumdet(a) == (1, np.float16(3 * np.log(300)))


@with_fallback
@pytest.mark.parametrize(
    ("corners", "weights", "expected"),
    [
        ([0, 0, 0], [1, 2, 3], (0, -np.inf)),
        ([1, 2, 3], [0, 0, 0], (0, -np.inf)),
        ([5, 5, 5], [3, -1, -2], (0, -np.inf)),
        ([1, 1, 1e300], [1, -2, 0], (-1, 0)),
        ([1, 1, np.nan], [1, 1, 0], (np.nan, np.nan)),
        ([1, 1, 0], [1, 1, np.nan], (np.nan, np.nan)),
        ([1, 1, -np.inf], [1, 1, 1], (-1, np.inf)),
        ([1, 1, 1], [1, 1, -np.inf], (-1, np.inf)),
        ([1, np.inf, -np.inf], [1, 1, 1], (np.nan, np.nan)),
    ],
)
def test_special_values(function, corners, weights, expected):
    a = np.stack([np.diag([1, 1, 1, float(x)]) for x in corners])
    np.testing.assert_array_equal(jax.jit(function)(a, weights=np.array(weights, float)), expected)


def test_weights_at_the_ends_of_the_range():
    a = np.stack([np.eye(4)] * 3)
    for weight in (1.5e308, 5e-324):
        sign, log = jrx.logsumdet(a, weights=np.full(3, -weight))
        assert sign == -1
        assert_within(log, np.log(3) + np.log(weight), 1e-12)


@with_fallback
@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("shape", "expected"),
    [((2, 0, 4, 4), (0, -np.inf)), ((2, 3, 0, 0), (1, np.log(3))), ((0, 3, 4, 4), (0, 0))],
    ids=["terms", "order", "batch"],
)
def test_empty_axes(function, shape, expected):
    gradient = jax.grad(lambda a: (function(a)[1].sum(), function(a)), has_aux=True)
    found, results = jax.jit(gradient)(np.ones(shape))
    assert found.shape == shape
    np.testing.assert_allclose(results, [np.full(shape[0], x) for x in expected], 1e-15)


@with_fallback
@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("blocks", "options", "error", "message"),
    [
        ((), {}, TypeError, "at least one block"),
        (([np.ones((2, 3, 3))],), {}, TypeError, r"`blocks\[0\]`.* must be an array, got list"),
        ((np.ones((3, 3)),), {}, ValueError, r"`blocks\[0\]`.* K, n, n\], got \(3, 3\)"),
        ((np.ones((2, 3, 3)), np.ones((2, 3, 4))), {}, ValueError, r"`blocks\[1\]`"),
        ((np.ones((2, 3, 3)), np.ones((4, 0, 0))), {}, ValueError, r"\(4,\) in `blocks\[1\]`"),
        ((np.ones((2, 3, 3)),), {"weights": np.ones(3)}, ValueError, r"\(3,\) in `weights`"),
        ((np.ones((2, 3, 3)),), {"weights": [1, 2]}, TypeError, "`weights`.* must be an array"),
        ((np.ones((2, 3, 3)),), {"implementation": "fast"}, ValueError, "implementation"),
    ],
)
def test_errors_name_the_argument(function, blocks, options, error, message):
    with pytest.raises(error, match=message):
        function(*blocks, **options)


@pytest.mark.no_kernel
def test_strict_promotion():
    a = jnp.ones((2, 2, 2), np.complex64)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        jax.jit(lambda a: jax.jvp(jax.grad(lambda a: jrx.logsumdet(a)[1]), (a,), (a,))).lower(a)
