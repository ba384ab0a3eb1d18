"""What only the executor can see of the sum kernels: traffic, grids, alignment and thread order."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from sum.terms import assert_same, exact, total

import jax_rocm_ext as jrx
from executor import configured, counting

# Shape and axes, each with work for several blocks.
CLASSES = {
    "short-rows": ((8191, 3), 1),
    "rows": ((251, 131), 1),
    "long-rows": ((5, 8209), 1),
    "short-groups": ((1021, 4, 5), 1),
    "narrow-columns": ((5, 2731, 3), 1),
    "wide-columns": ((3, 12_301), 0),
    "aligned-columns": ((2, 9, 4096), 1),
    "deep-columns": ((131, 2048), 0),
    "split-columns": ((521, 513), 0),
    "many-slabs": ((37, 3, 1025), 1),
    "alternating-long-rows": ((5, 3, 2053), (0, 2)),
    "alternating": ((3, 1031, 11), (0, 2)),
    "split": ((140_009,), 0),
}
each_class = pytest.mark.parametrize(("shape", "axes"), CLASSES.values(), ids=list(CLASSES))


def run(a, axes, **settings):
    with configured(**settings), counting() as counters:
        result = jax.device_get(jrx.sum(a, axes, implementation="native"))
    return result, counters


def inexact(shape):
    """Terms whose sum depends on their order."""
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@each_class
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sum_touches_little_more_than_its_buffers(dtype, shape, axes):
    a = exact(shape, dtype)
    result, counters = run(a, axes)
    assert_same(result, total(a, axes))
    needed = a.nbytes + result.nbytes
    assert counters.launches <= 2
    assert needed <= counters.bytes_read + counters.bytes_written <= 1.1 * needed


@each_class
def test_work_past_the_grid_limit(shape, axes):
    a = exact(shape, "float32")
    result, counters = run(a, axes, max_blocks=2)
    assert counters.blocks <= 2 * counters.launches
    assert_same(result, total(a, axes))


@each_class
def test_thread_order_changes_no_bit(shape, axes):
    a = inexact(shape)
    assert_same(run(a, axes, seed=1)[0], run(a, axes, seed=2)[0])


@each_class
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
def test_buffers_need_no_vector_alignment(dtype, shape, axes):
    """Eight bytes is what the workspace asks for."""
    a = exact(shape, dtype)
    assert_same(run(a, axes, misalignment=8)[0], total(a, axes))


@pytest.mark.parametrize(
    ("name", "blocks", "launches"), [("deep-columns", 8, 1), ("split-columns", 10, 2)]
)
def test_columns_are_split_only_if_narrow_strips_are_too_few(name, blocks, launches):
    """The executor has two compute units."""
    shape, axes = CLASSES[name]
    _, counters = run(exact(shape, "float32"), axes)
    assert (counters.blocks, counters.launches) == (blocks, launches)


@pytest.mark.parametrize("name", ["wide-columns", "split-columns", "split"])
def test_columns_past_32_bits_are_summed_in_tiles(name):
    shape, axes = CLASSES[name]
    a = exact(shape, "float32")
    assert_same(run(a, axes, max_index=0)[0], total(a, axes))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_rows_may_start_at_any_element(dtype):
    """An odd width gives them every offset within 16 bytes."""
    with jax.enable_x64():
        for shape, axis in ((37, 1031), 0), ((17, 16_411), 1):
            a = exact(shape, dtype)
            assert_same(run(a, axis)[0], total(a, axis))


@pytest.mark.parametrize(("devices", "expected"), [(1, "4096"), (4, "4x1024")])
def test_each_piece_gets_a_workspace_of_one_part_for_64_terms(devices, expected):
    mesh = jax.make_mesh((devices,), ("x",), (AxisType.Auto,))
    a = jax.ShapeDtypeStruct((8, 8192), "float32", sharding=NamedSharding(mesh, PartitionSpec("x")))
    text = jax.jit(lambda a: jrx.sum(a, 1, implementation="native")).lower(a).as_text()
    assert re.findall(r"custom_call.*tensor<(\w+)xui8>", text) == [expected]
