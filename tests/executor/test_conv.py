"""What only the executor can see of the convolutions: traffic, grids, bounds and thread order."""

import functools
import math
import mmap
import re

import jax
import numpy as np
import pytest
import routes
from conv import oracle
from conv.checks import FLOATS, assert_same, exact, operands, program
from conv.layers import FIRST, LAST, Layer

from executor import configured, counting, divide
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


def run(layer, arrays, compiled=None, **settings):
    """The result and both gradients."""
    compiled = compiled or program((layer,), "native")
    with configured(**settings), counting() as counters:
        (outputs,) = jax.device_get(compiled([arrays]))
    return outputs, counters


def check(layer, dtype="float32", compiled=None, **settings):
    arrays = operands(layer, dtype)
    outputs, counters = run(layer, arrays, compiled, **settings)
    for ours, right in zip(outputs, oracle.result_and_gradients(layer, *arrays), strict=True):
        assert_same(ours, right.astype(dtype))
    return counters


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


SMALL = {
    "float32": Layer((2, 3, 4), (2, 1, 2), (1, 2, 3), 1, 2, groups=2, dilation=(2, 1, 2)),
    "float64": Layer((5, 3), (3, 2), (2, 2), 2, 1, 2, layout=FIRST, padding=((-1, 2), (3, 0))),
    "bfloat16": Layer((150,), (3,), (2,), 1, 1, groups=2, transposed=True),
    "float16": Layer((4,), (2,), (4,), 3, 2, layout=("NC*", "IO*", "N*C"), dilation=(6,)),
}


@pytest.mark.parametrize(("dtype", "layer"), SMALL.items(), ids=list(SMALL))
def test_64_bit_kernels(dtype, layer):
    with routes.kernels_called() as calls:
        counters = check(layer, dtype, max_index=0, max_blocks=5)
    assert calls == {"conv_large": 3}
    assert counters.blocks > math.prod(layer.shapes[1])  # only they have a block for each weight


def test_64_bit_kernels_with_instances():
    layer = SMALL["bfloat16"]
    arrays = [exact((2, *shape), "float32", seed) for seed, shape in enumerate(layer.shapes)]
    outputs, _ = run(layer, arrays, jax.vmap(program((layer,), "native")), max_index=0)
    for i in range(2):
        expected = oracle.result_and_gradients(layer, *(array[i] for array in arrays))
        for ours, right in zip(outputs, expected, strict=True):
            assert_same(ours[i], right.astype(np.float32))


def test_instances_past_the_bound_take_turns_on_the_fast_kernels():
    layer = Layer((3,), (2,), (2,), 16, 16, batch=1)
    arrays = [exact((9, *shape), "float32", seed) for seed, shape in enumerate(layer.shapes)]
    with routes.kernels_called() as calls:
        outputs, _ = run(layer, arrays, jax.vmap(program((layer,), "native")), max_index=4400)
    assert arrays[1].size > 4400
    assert calls == {"conv_tiled": 3}
    for i in range(9):
        expected = oracle.result_and_gradients(layer, *(array[i] for array in arrays))
        for ours, right in zip(outputs, expected, strict=True):
            assert_same(ours[i], right.astype(np.float32))


def test_lanes_stop_sharing_sums_before_the_bound_is_passed():
    layer = Layer((8,), (8,), (8,), 32, 1, batch=16)
    x, w, _ = operands(layer, "float32")
    blocks = []
    for bound in (2**31 - 1, 1400):
        with configured(max_index=bound), counting() as counters:
            assert_same(layer(x, w, "native"), oracle.result(layer, x, w).astype(np.float32))
        blocks.append((counters.launches, counters.blocks))
    assert blocks[0][0] == blocks[1][0]
    assert blocks[0][1] > blocks[1][1]


def test_a_strip_of_the_gradient_takes_no_step_past_its_end():
    """That step would overflow, which the executor's sanitizer reports."""
    check(Layer((1000,), (1,), (2**21,), 1, 1, batch=1, padding=((0, 5 - 999 * 2**21),)))


def test_the_bound_takes_a_wide_layer_from_the_tiled_kernel():
    layer = Layer((3,), (2,), (2,), 16, 16, batch=1)
    x, w, _ = operands(layer, "float32")
    for bound, kernel in ((2**31 - 1, "conv_tiled"), (w.size - 1, "conv_large")):
        with configured(max_index=bound), routes.kernels_called() as calls:
            assert_same(layer(x, w, "native"), oracle.result(layer, x, w).astype(np.float32))
        assert calls == {kernel: 1}


@pytest.mark.parametrize("step", [2**27, 2**29, 2**31 - 1, 2**32, 2**40])
def test_strides_around_the_bound(step):
    """Small arrays, whose coordinates alone are large."""
    layer = Layer((3,), (3,), (step,), dilation=(step,), padding=((0, 2),))
    assert layer.result_size == (3,)
    check(layer)


def test_division_at_its_edges():
    top = 2**31 - 1
    generator = np.random.default_rng(0)
    near_powers = [2**bit + offset for bit in range(32) for offset in (-1, 0, 1)]
    random = (2 ** generator.uniform(0, 31, 300)).astype(int).tolist()
    for divisor in {d for d in (*range(1, 200), *near_powers, *random) if 0 < d <= top}:
        # The error grows with the dividend, and tells most just before a multiple.
        last = top // divisor
        multiples = [0, 1, last - 1, last, *generator.integers(0, last, 4, endpoint=True).tolist()]
        around = [m * divisor + offset for m in multiples for offset in (-1, 0, 1)]
        dividends = [n for n in (*around, top - 1, top) if 0 <= n <= top]
        assert divide(dividends, divisor) == [divmod(n, divisor) for n in dividends], divisor


def lazy_zeros(shape):
    """Only the pages that are written take memory."""
    pages = mmap.mmap(-1, 2 * math.prod(shape), mmap.MAP_PRIVATE)
    return np.frombuffer(pages, np.float16).reshape(shape)


def without_a_copy(array):
    return jax.device_put(array, may_alias=True)


# Few positions with a long stride make a fine array past 2^31 elements cheap to run in full. The
# last has coordinates of that size, so it takes the 64-bit kernels at the real bound.
SPARSE = {
    "depthwise": Layer((3, 5), (2, 2), (2**13, 2**13), 1, 1, groups=4, batch=1),
    "direct-first": Layer((3, 5), (2, 2), (2**13, 2**13), 2, 5, batch=1, layout=FIRST),
    "sliding": Layer((3, 5), (2, 2), (2**13, 2**12), 1, 1, groups=8, batch=1),
    "tiled": Layer((3, 3), (1, 2), (2**11, 2**12), 16, 16, batch=5),
    "64-bit": Layer((3,), (2,), (2**29 + 1,), 1, 1, groups=2, batch=1),
}


@pytest.mark.parametrize("name", SPARSE)
def test_more_than_2_to_the_31_elements(name):
    """The same layer with strides as short as its kernel has the same terms, without the gaps."""
    dense = SPARSE[name].but(strides=SPARSE[name].taps, padding="VALID")
    layer = SPARSE[name].but(padding=tuple((taps - 1,) * 2 for taps in dense.taps))
    x, w, cotangent = operands(dense, "float16")
    places = {
        letter: np.add.outer(stride * np.arange(size), np.arange(taps)).ravel()
        for letter, size, taps, stride in zip(
            layer.space, layer.size, layer.taps, layer.strides, strict=True
        )
    }
    axes = zip(layer.letters[2], layer.shapes[2], strict=True)
    reached = np.ix_(
        *(places[letter] if letter in places else range(size) for letter, size in axes)
    )
    fine = lazy_zeros(layer.shapes[2])
    fine[reached] = cotangent
    assert fine.size > 2**31

    (y, dx, dw), _ = run(layer, [x, w, without_a_copy(fine)], sampled_blocks=4)
    right = [a.astype(np.float16) for a in oracle.result_and_gradients(dense, x, w, cotangent)]
    ends = np.s_[[0, 1, -2, -1],] if name == "64-bit" else np.s_[:]  # it has a thread an element
    assert_same(y[reached].ravel()[ends], right[0].ravel()[ends])
    assert_same(dx, right[1])
    assert_same(dw, right[2])


@pytest.mark.parametrize(
    ("kernel", "inputs", "outputs", "groups", "layout"),
    [
        ("conv_direct", 3, 32, 1, LAST),
        ("conv_sliding", 1, 1, 32, LAST),
        ("conv_planar", 1, 1, 32, FIRST),
        ("conv_tiled", 16, 32, 1, LAST),
    ],
)
def test_the_last_blocks_of_a_dense_result_past_2_to_the_31(
    kernel, inputs, outputs, groups, layout
):
    tail = Layer((4, 4), (2, 2), (2, 2), inputs, outputs, groups, batch=1, layout=layout)
    layer = tail.but(batch=2**20 + 8)
    assert math.prod(layer.shapes[2]) > 2**31
    last, w, _ = operands(tail, "float16")
    x = lazy_zeros(layer.shapes[0])
    x[-1:] = last
    forward = jax.jit(functools.partial(layer, implementation="native"))
    with configured(sampled_blocks=4), routes.kernels_called() as calls:
        y = np.asarray(forward(without_a_copy(x), w))
    assert calls == {kernel: 1}
    assert_same(y[-1:], oracle.result(tail, last, w).astype(np.float16))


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
