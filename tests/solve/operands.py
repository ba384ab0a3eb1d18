"""Seeded operands that are well conditioned, and a comparison that suits them."""

import jax
import numpy as np
from det.matrices import gaussian, generator

from .libraries import LAPACK, adjoint


def sides(*shape, dtype="float64", seed=0):
    return gaussian(generator(shape, seed), dtype, *shape).astype(dtype)


def dominant(*shape, dtype="float64"):
    """Each triangle is well conditioned, and stands for a positive definite matrix."""
    n = shape[-1]
    off_diagonal = sides(*shape, dtype=dtype, seed=1) / (2 * n)
    return (off_diagonal + 2 * np.eye(n)).astype(dtype)


def general(*shape, dtype="float64"):
    """Each matrix needs exchanges of rows of its own, and none of them is a near thing."""
    order = generator(shape).random(shape[:-1]).argsort()
    return np.take_along_axis(dominant(*shape, dtype=dtype), order[..., None], -2)


def definite(*shape, dtype="float64"):
    a = dominant(*shape, dtype=dtype)
    return a + adjoint(a)


def assert_close(results, expected, roundoffs=50):
    """Of the same shapes and types, and within so many roundoffs of the largest entry."""

    def compare(path, result, right):
        right, where = np.asarray(right), jax.tree_util.keystr(path)
        eps = np.finfo(right.dtype).eps if right.dtype.kind in "fc" else 0
        atol = roundoffs * eps * np.abs(right).max(initial=0) if eps else 0
        np.testing.assert_allclose(result, right, 0, atol, False, where, strict=True)

    jax.tree.map_with_path(compare, jax.device_get(results), expected)


def assert_as_lapack(program, library, *operands):
    """`program(library, *operands)` is compiled whole."""
    assert_close(jax.jit(program, static_argnums=0)(library, *operands), program(LAPACK, *operands))
