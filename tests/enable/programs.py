"""Small stock programs, and ways to see what serves them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from jax import lax

import jax_rocm_ext as jrx

MARKS = [
    pytest.mark.unoptimised,
    pytest.mark.usefixtures(
        "no_least_convolution", "no_least_solve", "gpu_kernels_where_xla_is_as_fast"
    ),
]


def whole_numbers(*shape, dtype="float64"):
    """Never zero, and their sums and products are exact in any order."""
    return np.random.default_rng(shape).choice(np.r_[-4:0, 1:5], shape).astype(dtype)


def matrices(*shape, dtype="float64"):
    """Well conditioned."""
    return (whole_numbers(*shape) / 8 + shape[-1] * np.eye(shape[-1])).astype(dtype)


def upsample(x, w):
    return lax.conv_transpose(x, w, (2,), "SAME")


# A function for each name that `enable` takes, its operands, and the family of its kernel.
STOCK = {
    "slogdet": (lambda a: jnp.linalg.slogdet(a)[1], [matrices(3, 4, 4)], "det"),
    "det": (lambda a: jnp.linalg.det(a), [matrices(3, 3, 3)], "det"),
    "inv": (lambda a: jnp.linalg.inv(a), [matrices(3, 4, 4)], "det"),
    "sum": (lambda x: jnp.sum(x, 0), [whole_numbers(256, 128)], "sum"),
    "conv": (upsample, [whole_numbers(2, 5, 3), whole_numbers(3, 3, 4)], "conv"),
    "solve": (lambda a: jnp.linalg.solve(a, a[0]), [matrices(3, 4, 4)], "solve"),
    "lu": (lambda a: lax.linalg.lu(a)[0], [matrices(3, 4, 4)], "solve"),
    "cholesky": (lambda a: jnp.linalg.cholesky(a), [matrices(3, 4, 4)], "solve"),
    "triangular_solve": (lambda a: lax.linalg.triangular_solve(a, a), [matrices(3, 4, 4)], "solve"),
}


def lowered(function, *operands, platform=None):
    platforms = platform and (platform,)
    return jax.jit(function).trace(*operands).lower(lowering_platforms=platforms).as_text()


def targets(program):
    """The family of each of our kernels that a program's text calls."""
    return re.findall(r'(?:custom_call @|custom_call_target=")jax_rocm_ext_([a-z]+)_v', program)


def run(function, *operands):
    """The results, and the families of the kernels that ran."""
    with routes.kernels_called() as calls:
        results = jax.block_until_ready(function(*operands))
    return results, {name.split("_")[0] for name in calls}


def assert_close(results, expected):
    """To the rounding of float64, and of the same types."""

    def compare(result, right):
        assert (result.shape, result.dtype) == (right.shape, right.dtype)
        np.testing.assert_allclose(result, right, rtol=0, atol=1e-12 * np.abs(right).max())

    jax.tree.map(compare, results, expected)


def check(function, *operands, kernels):
    """The function gives stock's results under `enable`, and then alone runs these kernels."""
    expected, before = run(function, *operands)
    with jrx.enabled():
        results, during = run(function, *operands)
    assert (before, during) == (set(), kernels)
    assert_close(results, expected)


def _renumbered(text):
    """With its functions named in order. jax 0.9 also counts those that it has inlined."""
    order = {}
    return re.sub(r"@(\w+)_\d+\(", lambda x: f"@{x[1]}_{order.setdefault(x[0], len(order))}(", text)


def assert_left_stock(function, *operands, platform=None):
    stock = _renumbered(lowered(function, *operands, platform=platform))
    with jrx.enabled():
        assert _renumbered(lowered(function, *operands, platform=platform)) == stock
