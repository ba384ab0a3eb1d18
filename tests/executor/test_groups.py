"""What gpu/wave/group.h and shuffle.h compute, and which lanes must take part."""

import numpy as np
import pytest

from executor import configured, run_specimen

THREADS = 256


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16, 32])
@pytest.mark.parametrize(
    "name", ["largest_int32", "largest_uint32", "largest_uint64", "sum_float32", "sum_float64"]
)
def test_every_lane_gets_the_bits_of_a_pairwise_reduction(name, width):
    operation, dtype = name.split("_")
    random = np.random.default_rng(width)
    if operation == "sum":
        combine, values = np.add, random.standard_normal(THREADS).astype(dtype)
    else:
        combine, values = np.maximum, np.frombuffer(random.bytes(8 * THREADS), dtype)[:THREADS]
    expected = values
    while len(expected) > THREADS // width:
        expected = combine(expected[::2], expected[1::2])
    output = run_specimen(name, values.view(np.int32).tolist(), parameter=width)
    assert output == np.repeat(expected, width).view(np.int32).tolist()


@pytest.mark.parametrize("width", [2, 4, 8, 16, 32])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_a_group_goes_alone(width, share):
    random = np.random.default_rng(width)
    groups = random.integers(1, 1000, (THREADS // width, width))
    groups[random.permutation(len(groups)) > share * len(groups)] *= -1
    sums = groups.sum(axis=1, keepdims=True)
    expected = np.where(groups > 0, sums + np.take_along_axis(groups, sums % width, 1), groups)
    assert (groups > 0).any()
    output = run_specimen(f"reduce_{width}_where_positive", groups.ravel().tolist())
    assert output == expected.ravel().tolist()


@pytest.mark.parametrize("width", [2, 4, 8, 16, 32])
@pytest.mark.parametrize("part", ["first lane", "last lane", "first half", "last half"])
def test_a_split_group_is_caught(width, part):
    absent = 1 if "lane" in part else width // 2
    group = [0] * absent + [1] * (width - absent)
    values = [1] * (THREADS - width) + (group if "first" in part else group[::-1])
    with pytest.raises(RuntimeError, match=r"divergent shuffle .*group\.h:\d+ < specimens\.hip"):
        run_specimen(f"reduce_{width}_where_positive", values)


@pytest.mark.parametrize("wave", [32, 64])
@pytest.mark.parametrize("lane", [0, 31])
def test_a_broadcast_reaches_the_whole_wave(wave, lane):
    with configured(wave=wave):
        output = run_specimen("broadcast_in_wave", [lane] * THREADS, parameter=THREADS)
    assert output == [1001 * (i // wave * wave + lane) for i in range(THREADS)]


@pytest.mark.parametrize(
    ("lanes", "present", "message"),
    [
        ([32] * THREADS, THREADS, "broadcast from lane 32"),
        ([-1] * THREADS, THREADS, "broadcast from lane -1"),
        ([3] * (THREADS - 1) + [4], THREADS, "broadcast from both lane 3 and lane 4"),
        ([0] * THREADS, 16, "divergent broadcast"),
    ],
)
def test_a_wrong_broadcast_is_caught(lanes, present, message):
    with pytest.raises(RuntimeError, match=message):
        run_specimen("broadcast_in_wave", lanes, parameter=present)
