"""Convolutions at the bound of their 32-bit indices, and past it."""

import functools
import math
import mmap

import jax
import numpy as np
import pytest
import routes
from conv import oracle
from conv.checks import assert_same, exact, operands, program
from conv.layers import FIRST, LAST, Layer

from executor import configured, counting, divide
from executor.convolutions import check, run

pytestmark = pytest.mark.unoptimised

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
