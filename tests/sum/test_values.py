"""Every class of shapes that the planner knows, in every type and on every route."""

import functools

import jax
import pytest
import routes

import jax_rocm_ext as jrx

from .terms import assert_same, exact, total

pytestmark = pytest.mark.unoptimised

DTYPES = [
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
]

# Shape and axes. The first three differ most for plain JAX.
CLASSES = (
    ((67, 3), 1),  # short rows, many to a tile
    ((2, 1501, 3), 1),  # narrow rows, folded
    ((5, 7, 9), (0, 2)),
    ((43, 49), 1),  # rows long enough for whole vectors
    ((37, 4, 5), 1),  # short groups with an inner axis
    ((2, 4099), 1),  # long rows
    ((3, 4101), 0),  # wide columns in several tiles
    ((2, 2, 4099), (0, 2)),
    ((2, 3, 4, 5, 3), (0, 2, 4)),  # more than one call
)

# Widths below one vector, and on either side of each threshold.
EDGES = (
    *(((35, width), 1) for width in (1, 2, 4, 7, 8, 16, 17, 47, 48)),
    *(((3, width), 1) for width in (2048, 2049, 4096, 4097)),
    *(((301, width), 0) for width in (2, 5, 16, 33)),
    *(((5, width), 0) for width in (1024, 1025, 2048, 2049)),
    ((1031, 2), 1),
    ((3, 32, 64), 1),
    ((3, 33, 63), 1),
    ((2, 3, 1027), 1),
    ((9, 131, 11), (0, 2)),
    ((3, 5, 7, 2), (1, 3)),
    ((3, 1, 4, 1, 5), (0, 1, 4)),
    ((2, 3, 2, 3, 2, 3), (0, 2, 4)),
    ((1,), 0),
    ((7,), 0),
    ((33, 35, 31), None),
)

# Few results from over 2^18 terms, which threads or blocks share.
SPLIT = (((87_391, 3), 0), ((262_147,), 0), ((257, 1031), 0), ((43, 3, 2053), (0, 2)))

# Shapes of 4 MiB of float32 and more, which a CPU reads in several streams.
STREAMED = (
    ((530_003, 2), 1),  # rows of one lane or two
    ((270_001, 4), 1),
    ((100_003, 11), 1),  # short rows
    ((3511, 301), 1),  # long rows
    ((15_013, 71), 1),
    ((90_001, 4, 3), 1),  # narrow groups
    ((30_011, 4, 9), 1),
    ((887, 70, 17), 1),  # slabs, several to a tile
    ((97, 1201, 9), 1),  # slabs of several chains
    ((211, 5003), 1),
    ((3, 120_011, 3), 1),  # runs that are cut into eighths
    ((701, 1501), 0),
    ((67, 17_011), 0),  # wide lines
)


@functools.cache
def _program(cases, implementation):
    """One program for all the cases, which the instruction sets share."""

    def sums(arrays):
        pairs = zip(arrays, cases, strict=True)
        return [jrx.sum(a, axes, implementation=implementation) for a, (_, axes) in pairs]

    return jax.jit(sums)


def _check(cases, route, dtype):
    arrays = [exact(shape, dtype) for shape, _ in cases]
    with routes.kernels_called() as calls:
        results = jax.device_get(_program(cases, route.implementation)(arrays))
    if route.implementation == "native":
        assert calls["sum"] >= len(cases)
    for case, a, result in zip(cases, arrays, results, strict=True):
        assert_same(result, total(a, case[1]), case)


def _is_thorough(route, dtype):
    """Plain JAX is slow to compile, and its choices of form hardly depend on the type."""
    return route.implementation == "native" or dtype == "float32"


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_class(route, dtype):
    _check(CLASSES if _is_thorough(route, dtype) else CLASSES[:3], route, dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex128", "int8"])
def test_edges(route, dtype):
    _check(EDGES if _is_thorough(route, dtype) else EDGES[-1:], route, dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex128", "int8", "uint64"])
def test_split_sums(route, dtype):
    _check(SPLIT if dtype == "float32" else SPLIT[:1], route, dtype)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int8"])
def test_streamed_sums(route, dtype):
    if route.implementation != "native" or routes.backend().is_gpu:
        pytest.skip("only the CPU's kernel has streams")
    longer = {"bfloat16": 2, "int8": 4}.get(dtype, 1)
    _check(tuple(((longer * n, *rest), axes) for (n, *rest), axes in STREAMED), route, dtype)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_integers_widen_to_64_bits(route, dtype):
    with jax.enable_x64():
        _check(CLASSES if _is_thorough(route, dtype) else CLASSES[:1], route, dtype)
