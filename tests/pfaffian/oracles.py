"""Pfaffians and their derivatives by the expansion in minors, in integers, and by pfapack."""

import functools
import itertools

import numpy as np
from det.matrices import wide
from pfapack.pfaffian import pfaffian


def skew(upper):
    upper = np.triu(upper, 1)
    return upper - upper.mT


def gaussian(count, n, dtype, seed=0):
    """In 64 bits, with the values that `dtype` holds, and with Pfaffians near one."""
    real, imaginary = np.random.default_rng([seed, n]).standard_normal((2, count, n, n))
    entries = (real + 1j * imaginary) / 2**0.5 if np.dtype(dtype).kind == "c" else real
    return skew(entries * (np.e / max(n, 1)) ** 0.5).astype(dtype).astype(wide(dtype))


def integers(n, rank, seed=0):
    """Of this rank at most, with small entries."""
    b = np.random.default_rng([seed, n, rank]).integers(-1, 2, (n, rank))
    return b @ skew(np.eye(rank, k=1, dtype=int) * (np.arange(rank) % 2)) @ b.T


def by_pfapack(a):
    """Householder's method, which shares nothing with ours."""
    return np.array([pfaffian(each, method="H") for each in a])


def exact(a, *directions):
    """The Pfaffian of a skew matrix of integers, or its mixed derivative along such matrices."""
    matrices = [np.asarray(x).astype(int).tolist() for x in (a, *directions)]

    @functools.cache
    def expand(indices, unused):
        if not indices:
            return int(not unused)
        return sum(
            (-1) ** (k + 1) * entry * expand(indices[1:k] + indices[k + 1 :], unused - {which})
            for k in range(1, len(indices))
            for which in (0, *unused)
            if (entry := matrices[which][indices[0]][indices[k]])
        )

    return expand(tuple(range(len(a))), frozenset(range(1, len(matrices))))


def exact_gradient(a, *directions):
    """That of the Pfaffian of the skew part, or its mixed derivative."""
    gradient = np.zeros(np.shape(a))
    for i, j in itertools.combinations(range(len(a)), 2):
        minors = (np.delete(np.delete(x, (i, j), 0), (i, j), 1) for x in (a, *directions))
        gradient[i, j] = (-1) ** (i + j + 1) * exact(*minors) / 2
    return gradient - gradient.T
