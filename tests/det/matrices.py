"""Seeded test matrices. Each generator returns a batch in float64 or complex128."""

import zlib

import numpy as np
import pytest

DTYPES = ("float32", "float64", "complex64", "complex128")

# Each type meets each kernel. A shape costs one compilation a route.
_ORDERS = {
    "float32": (1, 2, 3, 4, 7, 16, 33, 100, 131),
    "float64": (1, 2, 3, 5, 24, 48),
    "complex64": (1, 2, 4, 12, 35),
    "complex128": (2, 3, 9, 40, 98),
}
SHAPES = [(dtype, n) for dtype, orders in _ORDERS.items() for n in orders]
# Plain JAX has the same code for every n from 3, and takes seconds to compile.
_XLA_ORDERS = {
    "float32": (1, 2, 3, 4, 33),
    "float64": (2, 5),
    "complex64": (1, 2),
    "complex128": (9,),
}


def is_worth_compiling(route, dtype, n):
    return route.implementation != "xla" or n in _XLA_ORDERS[dtype]


def on_shapes(smallest=1, real=False):
    """Parametrises a test by `dtype` and `n`."""
    shapes = [(dtype, n) for dtype, n in SHAPES if n >= smallest]
    shapes = [(dtype, n) for dtype, n in shapes if not (real and is_complex(dtype))]
    select = pytest.mark.only_routes.with_args(is_worth_compiling)
    return lambda test: select(pytest.mark.parametrize(("dtype", "n"), shapes)(test))


def is_complex(dtype):
    return np.dtype(dtype).kind == "c"


def wide(dtype):
    return np.complex128 if is_complex(dtype) else np.float64


def generator(*seed):
    return np.random.default_rng(zlib.crc32(repr(seed).encode()))


def sample_size(n):
    """Many matrices where they are cheap."""
    return 38 if n <= 8 else 5 if n <= 32 else 2


def ldexp(x, exponent):
    """`np.ldexp` for complex numbers too, and silent on overflow."""
    with np.errstate(over="ignore"):
        result = np.ldexp(x.real, exponent).astype(x.dtype)
        if np.iscomplexobj(x):
            result.imag = np.ldexp(x.imag, exponent)
    return result


def gaussian(rng, dtype, *shape):
    real = rng.standard_normal(shape)
    return real + 1j * rng.standard_normal(shape) if is_complex(dtype) else real


def small_integers(rng, dtype, *shape):
    return np.round(1.5 * gaussian(rng, dtype, *shape))


def with_singular_values(rng, dtype, values):
    count, n = values.shape
    left, right = np.linalg.qr(gaussian(rng, dtype, 2, count, n, n)).Q
    signs = rng.choice([-1, 1], (count, n))
    return left * (signs * values)[:, None, :] @ right


def well_conditioned(rng, dtype, n, count=None):
    """Dense, with a condition number of at most 2 and a determinant near 1 in size."""
    values = 2 ** rng.uniform(-0.5, 0.5, (count or sample_size(n), n))
    return with_singular_values(rng, dtype, values)


def shuffled(rng, batch):
    """Each matrix with its rows and its columns in a random order."""
    n = batch.shape[-1]
    return np.stack([a[rng.permutation(n)][:, rng.permutation(n)] for a in batch])


def sparse(rng, dtype, n, count=None):
    """Well-conditioned, though most entries are zero or tiny.

    Scaling its column can make any tiny entry the largest of its row, and likewise for rows. So
    the sizes alone tell nothing about which entries are safe pivots.
    """
    count = count or sample_size(n)
    entries = gaussian(rng, dtype, count, n, n)
    entries /= np.abs(entries)
    tiny = ldexp(entries, -rng.integers(8, 3 * np.finfo(dtype).nmant, entries.shape))
    a = tiny * (rng.random(entries.shape) < rng.uniform(0, min(1, 6 / n), (count, 1, 1)))
    # A diagonal that dominates two more entries a row.
    rows = np.arange(n)
    for offset, size in ((2, 0.2), (1, 0.4)):
        band = (slice(None), rows, (rows + offset) % n)
        a[band] += size * entries[band] * (rng.random((count, n)) < 0.6)
    a[:, rows, rows] = entries[:, rows, rows] * rng.uniform(1, 1.4, (count, n))
    return shuffled(rng, a)


def _hardness(dtype, count):
    """The reciprocals of condition numbers, from mild to the edge of singularity."""
    eps = float(np.finfo(dtype).eps)
    return np.geomspace(eps**0.4, 30 * eps, count)[:, None, None]


def _turned(rng, dtype, a):
    """Real matrices, with phases on their rows and columns if the type is complex."""
    phases = np.exp(2j * np.pi * rng.random(a.shape[:-1])) if is_complex(dtype) else np.ones((1, 1))
    return a * phases[:, :, None] * phases[:, None, :].conj()


def _with_jitter(rng, dtype, a):
    size = np.linalg.norm(a, 2, axis=(1, 2), keepdims=True)
    return _turned(rng, dtype, a + size * _hardness(dtype, len(a)) * np.eye(a.shape[-1]))


def kernel(rng, dtype, n, count):
    x = np.sort(rng.uniform(0, min(5, n / 4), (count, n)))
    return _with_jitter(rng, dtype, np.exp(-((x[:, :, None] - x[:, None, :]) ** 2) / 2))


def hilbert(rng, dtype, n, count):
    shift = rng.uniform(1, 2, (count, 1, 1))
    return _with_jitter(rng, dtype, 1 / (np.add.outer(range(n), range(n)) + shift))


def vandermonde(rng, dtype, n, count):
    """In blocks of as many nodes as the type can tell apart."""
    size = min(n, np.finfo(dtype).nmant // 2)
    block, place = np.divmod(np.arange(n), size)
    nodes = 2 * (place + rng.uniform(0.25, 0.75, (count, n))) / size - 1
    return _turned(rng, dtype, nodes[:, :, None] ** place * (block[:, None] == block))


def graded_values(rng, dtype, n, count):
    return with_singular_values(rng, dtype, _hardness(dtype, count)[:, 0] ** np.linspace(0, 1, n))


def normal_equations(rng, dtype, n, count):
    features = with_singular_values(
        rng, dtype, _hardness(dtype, count)[:, 0] ** np.linspace(0, 0.5, n)
    )
    return features.conj().mT @ features


def graded_rows(rng, dtype, n, count):
    exponents = np.linspace(0, -np.finfo(dtype).nmant, n).astype(int)
    return ldexp(gaussian(rng, dtype, count, n, n), exponents[:, None])


def graded_hessenberg(rng, dtype, n, count):
    """Its inverse has a small residual only with the pivots that its rows' scale suggests."""
    a = np.tril(gaussian(rng, dtype, count, n, n), 1) / (2 * n**0.5) + np.eye(n)
    return ldexp(a, np.linspace(0, -np.finfo(dtype).nmant, n).astype(int)[:, None])


ILL_CONDITIONED = (
    kernel,
    hilbert,
    vandermonde,
    normal_equations,
    graded_values,
    graded_rows,
    graded_hessenberg,
)


def exponent_range(dtype):
    """Powers of two that keep entries near 1 finite, and leave subnormal ones a few bits."""
    info = np.finfo(dtype)
    return info.minexp - info.nmant + 9, info.maxexp - 2


def any_exponents(rng, dtype, count, n):
    """Over the whole finite range for the first matrix, and over less of it for later ones."""
    low, high = exponent_range(dtype)
    reach = np.linspace(1, 0.1, count)[:, None]
    return np.round(reach * rng.integers(low, high + 1, (count, n))).astype(int)


def extreme_exponents(rng, dtype, count, n):
    """Subnormal, barely normal, 1, and nearly overflowing."""
    low, high = exponent_range(dtype)
    return rng.choice([low, np.finfo(dtype).minexp, 0, high], (count, n))


def embedded(rng, block, n):
    """The identity with `block` spread over some rows and columns: the same determinant."""
    places = np.sort(rng.choice(n, len(block), replace=False))
    a = np.eye(n, dtype=block.dtype)
    a[np.ix_(places, places)] = block
    return a
