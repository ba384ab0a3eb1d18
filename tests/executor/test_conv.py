"""What only the executor can see of the convolutions: traffic, grids and thread order."""

import functools
import math
import re

import jax
import numpy as np
import pytest
import routes
from conv import oracle
from conv.checks import FLOATS, assert_same, exact, operands, program
from conv.layers import FIRST, Layer

from executor import configured, counting
from executor.convolutions import check, run
from jax_rocm_ext._core import lowering
from jax_rocm_ext._ops.conv import native

pytestmark = pytest.mark.unoptimised

# In the four types these reach every instance of the fast kernels. The first three have wide quads.
CLASSES = {
    "depthwise": Layer((7, 9), (3, 2), (2, 2), 1, 1, groups=32, batch=5),
    "thin": Layer((37,), (3,), (2,), 20, 4, groups=2),
    "tiled": Layer((67,), (2,), (2,), 20, 16),
    "depthwise-first": Layer((3, 4, 9), (2, 2, 3), (1, 2, 2), 1, 1, groups=5, layout=FIRST),
    "gaps-first": Layer((53,), (2,), (3,), 3, 5, groups=2, layout=FIRST, transposed=True),
    "tiled-first": Layer((3, 7), (1, 2), (1, 3), 17, 18, layout=FIRST),
    "grouped": Layer((2, 9), (2, 3), (1, 1), 4, 8, groups=9),
    "planar": Layer((5, 11), (3, 3), (2, 2), 2, 3, groups=2, layout=FIRST),
}
each_class = pytest.mark.parametrize("layer", CLASSES.values(), ids=list(CLASSES))


@pytest.fixture
def with_workspace(monkeypatch):
    """Gives a layer's program with so many bytes of workspace for each of its three calls."""

    def compile_with(layer, size):
        monkeypatch.setattr(lowering, "workspace_bytes", lambda *_, **__: size)
        return program.__wrapped__((layer,), "native")

    return compile_with


@each_class
@pytest.mark.parametrize("dtype", FLOATS)
def test_work_past_the_grid_limit(dtype, layer):
    counters = check(layer, dtype, max_blocks=1)
    assert counters.blocks == counters.launches > 3


@each_class
def test_thread_order_and_wave_width_change_no_bit(layer):
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal(shape, np.float32) for shape in layer.shapes]
    first, _ = run(layer, arrays, seed=1, wave=32, cores="plain")
    second, _ = run(layer, arrays, seed=2, wave=64, cores="plain")
    for ours, again in zip(first, second, strict=True):
        assert_same(ours, again)


def depthwise(size, taps, strides, **changes):
    return Layer(size, taps, strides, 1, 1, groups=8, batch=1).but(**changes)


def planes(size, taps, strides, **changes):
    return depthwise(size, taps, strides, groups=3, layout=FIRST).but(**changes)


# Chunks of each length, ragged strips, and more than one stretch or tile along each axis.
WINDOWS = {
    "conv_sliding": (
        depthwise((3, 13), (3, 3), (1, 1)),
        depthwise((4, 12), (7, 7), (1, 1)),
        depthwise((2, 15), (4, 5), (2, 2), groups=48, transposed=True),
        depthwise((70,), (31,), (1,), padding=((30, 0),), batch=2),
        depthwise((45,), (4,), (2,), dilation=(3,), padding=((-2, 14),)),
        depthwise((2, 2, 9), (2, 3, 2), (2, 1, 3)),
        Layer((2, 11), (3, 5), (2, 1), 8, 4, groups=3),
    ),
    "conv_planar": (
        planes((5, 13), (3, 3), (1, 1), groups=150),
        planes((9, 12), (7, 7), (1, 1)),
        planes((6, 15), (4, 5), (2, 2), transposed=True),
        planes((3, 9), (1, 4), (2, 2), padding=((1, 2), (-1, 6))),
        planes((5300,), (6,), (1,), groups=1, padding=((5, 0),)),
        planes((37, 70), (2, 3), (1, 2), groups=1),
        Layer((4, 10), (3, 2), (2, 1), 8, 5, groups=2, layout=FIRST),
    ),
}
each_window = pytest.mark.parametrize(
    ("kernel", "layer"),
    [pytest.param(k, x, id=f"{k}-{i}") for k in WINDOWS for i, x in enumerate(WINDOWS[k])],
)


@each_window
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_windows(dtype, kernel, layer):
    """Planes may start anywhere. No patch takes more than a third of a compute unit's LDS."""
    misalignment = 8 if kernel == "conv_planar" else 0
    with routes.kernels_called() as calls:
        check(layer, dtype, misalignment=misalignment, lds_bytes=21 * 1024)
    assert calls == {kernel: 3}


@pytest.mark.parametrize(
    ("kernel", "layer"),
    [
        ("conv_sliding", depthwise((3, 37), (2, 5), (1, 1), padding="VALID")),
        ("conv_sliding", Layer((13,), (3,), (2,), 4, 4, groups=2, padding="VALID")),
        ("conv_planar", planes((3, 13), (2, 5), (1, 1), padding="VALID")),
        ("conv_planar", planes((13,), (3,), (2,), padding="VALID")),
        ("conv_tiled", Layer((13,), (3,), (2,), 17, 16, groups=2, padding="VALID")),
    ],
)
def test_an_infinity_meets_no_idle_tap_or_position(kernel, layer):
    """These layers have no padding, so a zero that stood for either would show as NaN."""
    x, w, cotangent = (abs(array) for array in operands(layer, "float32"))
    for column in (0, 1, -3, -2, -1, -7):
        spoiled = [x.copy(), w, cotangent.copy()]
        for array in spoiled[::2]:
            np.moveaxis(array, layer.letters[0].index(layer.space[-1]), 0)[column].flat[0] = np.inf
        with routes.kernels_called() as calls:
            outputs, _ = run(layer, spoiled)
        assert calls == {kernel: 3}
        for ours, right in zip(outputs, oracle.result_and_gradients(layer, *spoiled), strict=True):
            assert_same(ours, right.astype(np.float32), column)


# A ragged second tile of rows or of columns, in two groups. The first has vectors in every type.
TILES = {
    "last": Layer((131,), (2,), (1,), 16, 40, groups=2),
    "first": Layer((2, 3), (2, 2), (1, 2), 17, 67, groups=2, batch=1, layout=FIRST),
}


@pytest.mark.parametrize("cores", ["cdna", "rdna3", "rdna4", "nvidia", "plain"])
@pytest.mark.parametrize(("name", "dtype"), [("last", "bfloat16"), ("first", "float16")])
def test_tiles_on_each_form_of_matrix_cores(name, dtype, cores):
    with routes.kernels_called() as calls:
        check(TILES[name], dtype, cores=cores, wave=64 if cores == "cdna" else 32)
    assert calls == {"conv_tiled": 3}


@pytest.mark.parametrize(
    ("cores", "allowed", "rounds"),
    [("nvidia", True, True), ("nvidia", False, False), ("cdna", True, False)],
)
def test_only_nvidia_rounds_to_tf32_and_only_if_allowed(cores, allowed, rounds, monkeypatch):
    """TF32 has no bit for the 2^-12, and float32 holds every sum of one such operand's products."""
    monkeypatch.setattr(native, "allows_tf32", lambda call: allowed)
    layer = CLASSES["tiled"]
    x, w, cotangent = operands(layer, "float32")
    finer = x * np.float32(1 + 2**-12)
    compiled = program.__wrapped__((layer,), "native")
    outputs, _ = run(layer, [finer, w, cotangent], compiled, cores=cores, wave=64)
    expected = oracle.result_and_gradients(layer, x if rounds else finer, w, cotangent)
    for ours, right in zip(outputs, expected, strict=True):
        assert_same(ours, right.astype(np.float32))


@pytest.mark.parametrize("name", ["depthwise", "thin", "tiled", "gaps-first"])
def test_buffers_need_no_vector_alignment(name):
    """Eight bytes is what the workspace asks for."""
    check(CLASSES[name], misalignment=8)


@pytest.mark.parametrize("name", ["depthwise-first", "gaps-first", "tiled-first"])
def test_workspace_of_any_size(name, with_workspace):
    layer = CLASSES[name]
    part = 4 * math.prod(layer.shapes[1])
    none, some, ample = (
        check(layer, compiled=with_workspace(layer, size)).launches
        for size in (0, 3 * part - 1, 64 * part)
    )
    assert none <= some <= ample
    assert ample >= none + 2  # the weights are copied for two of the calls


def weights_gradient(layer, workspace, monkeypatch):
    """As a function of the input and the cotangent, with so many bytes of workspace a weight."""

    def workspace_bytes(platform, target, operands, results, **attributes):
        ((shape, _),) = results
        return workspace * math.prod(shape)

    monkeypatch.setattr(lowering, "workspace_bytes", workspace_bytes)

    def gradient(x, cotangent):
        of_weights = functools.partial(layer, x, implementation="native")
        return jax.vjp(of_weights, np.zeros(layer.shapes[1], x.dtype))[1](cotangent)[0]

    return gradient


# With the shortest chain, each has seven parts.
LONG = {
    "depthwise": Layer((170,), (3,), (1,), 1, 1, groups=64, batch=5),
    "direct-first": Layer((580,), (5,), (1,), 5, 7, batch=3, layout=FIRST),
    "tiled": Layer((7, 5), (1, 2), (1, 2), 17, 16, batch=3),
}


@pytest.mark.parametrize("layer", LONG.values(), ids=list(LONG))
@pytest.mark.parametrize(
    ("dtype", "workspace", "launches"),
    [("float32", 28, 2), ("float32", 20, 6), ("bfloat16", 12, 14), ("float16", 4, 1)],
    ids=["one-round", "short-last-round", "a-part-a-round", "no-room-for-rounds"],
)
def test_a_long_gradient_takes_rounds(dtype, workspace, launches, layer, monkeypatch):
    if layer is LONG["tiled"] and dtype != "float32":  # whose panels hold twice the terms
        layer = layer.but(batch=6)
    x, w, cotangent = operands(layer, dtype)
    gradient = jax.jit(weights_gradient(layer, workspace, monkeypatch))
    with configured(max_chain=1), counting() as counters:
        ours = np.asarray(gradient(x, cotangent))
    assert_same(ours, oracle.result_and_gradients(layer, x, w, cotangent)[2].astype(dtype))
    assert counters.launches == launches


def test_each_instance_has_totals_of_its_own(monkeypatch):
    layer = LONG["tiled"]
    arrays = [exact((2, *shape), "float32", seed) for seed, shape in enumerate(layer.shapes)]
    gradient = jax.jit(jax.vmap(weights_gradient(layer, 16, monkeypatch)))
    with configured(max_chain=1), counting() as counters:
        ours = np.asarray(gradient(arrays[0], arrays[2]))
    assert counters.launches == 8
    for i in range(2):
        right = oracle.result_and_gradients(layer, *(array[i] for array in arrays))[2]
        assert_same(ours[i], right.astype(np.float32))


@pytest.mark.parametrize(
    ("layer", "chain", "workspace"),
    [
        (Layer((2**14,), (1,), (1,), 16, 16, batch=1), 4096, 12),
        (Layer((2**10,), (1,), (1,), 1, 1, groups=256, batch=1), 16, 12),
        (Layer((2**15,), (1,), (1,), 1, 1, batch=1), 16, 0),
    ],
    ids=["tiled", "direct", "no-workspace"],
)
def test_a_large_first_term_swallows_one_chain_at_most(layer, chain, workspace, monkeypatch):
    """Float32 rounds 2^24 + 1 down, so a sum in order would lose every term but the first."""
    x, cotangent = np.ones(layer.shapes[0], np.float32), np.ones(layer.shapes[2], np.float32)
    x[0, 0] = 2**24
    gradient = jax.jit(weights_gradient(layer, workspace, monkeypatch))
    with configured(max_chain=chain, detect_races=False):
        lost = 2**24 + layer.size[0] - 1 - np.asarray(gradient(x, cotangent), np.float64)
    assert abs(lost).max() <= chain


# Blocks read the edges of their neighbours' patches, a tile reads its sources again for each phase,
# and copies of the weights and parts of their gradient are written and read.
TRAFFIC = {
    "depthwise": Layer((16, 32), (4, 4), (2, 2), 1, 1, groups=32, batch=1),
    "depthwise-first": Layer((32, 32), (4, 4), (2, 2), 1, 1, 8, batch=1, layout=FIRST),
    "grouped": Layer((16, 16), (3, 3), (2, 2), 4, 4, groups=8, batch=1),
    "thin": Layer((16, 16), (2, 2), (2, 2), 32, 3, batch=1),
    "tiled": Layer((256,), (2,), (2,), 32, 32, batch=1),
}


@pytest.mark.parametrize("layer", TRAFFIC.values(), ids=list(TRAFFIC))
def test_a_convolution_touches_little_more_than_its_buffers(layer):
    """Each array is the result of one call and an operand of two."""
    counters = check(layer, detect_races=False)
    needed = 4 * sum(map(math.prod, layer.shapes))
    assert 2 * needed <= counters.bytes_read <= 1.6 * 2 * needed
    assert needed <= counters.bytes_written <= 1.5 * needed


@pytest.mark.parametrize(
    ("layer", "dtype", "expected"),
    [
        # Copies of the weights with the result's channels in fours; no gradient is worth splitting.
        (Layer((5,), (3,), (2,), 6, 7, batch=2), "bfloat16", [3 * 6 * 8 * 2, 3 * 8 * 7 * 2, 0]),
        # A part for 64 terms.
        (Layer((320,), (1,), (1,), 4, 4, batch=2), "float64", [128, 128, 10 * 128]),
        # Past the budget, a long sum still gets room for rounds.
        (Layer((4096,), (9,), (1,), 512, 512, batch=1), "float32", [9 << 20, 9 << 20, 27 << 20]),
    ],
)
def test_the_kernels_size_their_workspace(layer, dtype, expected):
    types = [jax.ShapeDtypeStruct(shape, dtype) for shape in layer.shapes]
    text = program.__wrapped__((layer,), "native").lower([types]).as_text()
    assert sorted(map(int, re.findall(r"custom_call.*tensor<(\d+)xui8>", text))) == sorted(expected)
