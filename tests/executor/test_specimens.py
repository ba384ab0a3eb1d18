"""The executor runs correct kernels correctly, and catches each kind of wrong one."""

import subprocess
import sys
from pathlib import Path

import pytest

from executor import configured, counting, run_specimen

POISON = -1


def caught(message):
    return pytest.raises(RuntimeError, match=message)


@pytest.mark.parametrize("threads", [1, 33, 256, 1024])
def test_a_barrier_waits_for_the_whole_block(threads):
    output = run_specimen(
        "reverse", range(2 * threads), blocks=2, threads=threads, lds_bytes=4 * threads
    )
    assert output == [*reversed(range(threads)), *reversed(range(threads, 2 * threads))]


@pytest.mark.parametrize("name", ["sum_ints", "sum_floats", "sum_doubles"])
def test_xor_shuffles_stay_within_their_group(name):
    assert run_specimen(name) == [64 * (i // 8) + 28 for i in range(256)]


def test_a_shuffle_counts_lanes_from_the_start_of_the_group():
    output = run_specimen("broadcast_in_groups_of_eight", parameter=3)
    assert output == [i // 8 * 8 + 3 for i in range(256)]


def test_results_start_as_poison():
    assert run_specimen("idle") == [POISON] * 256


def test_lds_starts_as_poison_in_every_block():
    assert run_specimen("read_lds_at", range(3), blocks=3, threads=1) == [POISON] * 3


def test_the_seed_decides_the_order_of_blocks_waves_and_lanes():
    def order(seed):
        with configured(wave=32, seed=seed):
            return run_specimen("record_order", range(1025), blocks=4)[:-1]

    orders = [order(seed) for seed in range(16)]
    assert order(0) == orders[0]
    assert all(sorted(each) == list(range(1024)) for each in orders)
    firsts = [each[0] for each in orders]
    assert len({first // 256 for first in firsts}) > 1
    assert len({first % 256 // 32 for first in firsts}) > 1
    assert len({first % 32 for first in firsts}) > 1


def test_a_missing_barrier_is_reported_with_its_line():
    with caught(r"missing barrier: .* LDS offset \d+ .* at specimens\.hip:\d+"):
        run_specimen("reverse_without_barrier")


def test_a_missing_barrier_also_gives_wrong_results():
    with configured(detect_races=False):
        assert run_specimen("reverse_without_barrier").count(POISON) == 128


@pytest.mark.parametrize("writer", range(4))
def test_a_missing_barrier_after_reads_is_caught_whichever_thread_runs_first(writer):
    with caught("missing barrier"):
        run_specimen("overwrite_while_others_read", parameter=writer, threads=4)


@pytest.mark.parametrize(("name", "verb"), [("read_at", "read"), ("write_at", "write")])
@pytest.mark.parametrize("index", [-1, 256, 2**32])
def test_a_global_overrun_is_caught(name, verb, index):
    run_specimen(name, parameter=255)
    with caught(f"global overrun: {verb} of 4 bytes"):
        run_specimen(name, parameter=index)


def test_a_vector_that_straddles_the_end_is_caught():
    with caught("global overrun: read of 16 bytes at offset 16 of an operand of 28"):
        run_specimen("copy_vectors_from", range(7), parameter=4, threads=1)


def test_a_write_to_an_operand_is_caught():
    with caught("write to an operand"):
        run_specimen("write_operand")


@pytest.mark.parametrize("index", [-1, 5])
def test_an_lds_overrun_is_caught(index):
    run_specimen("read_lds_at", parameter=4, threads=1, lds_bytes=20)
    with caught(f"LDS overrun: read of 4 bytes at offset {4 * index} of 20"):
        run_specimen("read_lds_at", parameter=index, threads=1, lds_bytes=20)


@pytest.mark.parametrize(
    ("call", "report"),
    [
        ("'read_private_at', parameter=4", "AddressSanitizer: stack-buffer-overflow"),
        ("'copy_vectors_from', parameter=1, threads=1", "requires 16 byte alignment"),
        ("'sum_ints', [2**30] * 256", "signed integer overflow"),
    ],
)
def test_the_sanitizers_end_the_process(call, report):
    process = subprocess.run(
        [sys.executable, "-c", f"import executor; executor.run_specimen({call})"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert process.returncode != 0
    assert report in process.stderr
    assert "specimens.hip" in process.stderr


def test_assuming_a_wave_of_32_fails_at_64():
    intended = [1] * 32 + [0] * 224
    with configured(wave=32):
        assert run_specimen("assume_wave_of_32") == intended
    with configured(wave=64):
        assert run_specimen("assume_wave_of_32") == [1] * 64 + [0] * 192


def test_assuming_a_wave_of_64_fails_at_32():
    with configured(wave=64):
        assert run_specimen("assume_wave_of_64") == [i // 64 * 64 for i in range(256)]
    with configured(wave=32), caught("shuffle of width 64 in a wave of 32"):
        run_specimen("assume_wave_of_64")


@pytest.mark.parametrize("source", [-1, 8])
def test_a_shuffle_from_outside_the_group_is_caught(source):
    with caught(f"shuffle from lane {source} of a group of 8"):
        run_specimen("broadcast_in_groups_of_eight", parameter=source)


@pytest.mark.parametrize("name", ["exit_before_barrier", "barrier_in_each_branch"])
@pytest.mark.parametrize("split", [pytest.param(5, id="lanes"), pytest.param(128, id="waves")])
def test_a_divergent_barrier_is_caught(name, split):
    run_specimen(name, parameter=256)
    with caught(r"divergent barrier .* at specimens\.hip:\d+"):
        run_specimen(name, parameter=split)


@pytest.mark.parametrize("name", ["shuffle_in_one_branch", "shuffle_in_each_branch"])
def test_a_divergent_shuffle_is_caught(name):
    run_specimen(name, parameter=8)  # Whole groups may part.
    with caught(r"divergent shuffle .* at specimens\.hip:\d+"):
        run_specimen(name, parameter=12)


@pytest.mark.parametrize(
    ("name", "launch", "message"),
    [
        ("idle", {"threads": 0}, "1 to 1024 threads a block"),
        ("idle", {"threads": 1025}, "1 to 1024 threads a block"),
        ("idle_within_128", {"threads": 129}, "1 to 128 threads a block"),
        ("idle", {"lds_bytes": 49153}, "a block with 49153 bytes of LDS"),
        ("idle", {"blocks": 2**22, "threads": 1024}, "1 to 4294967295 threads in all"),
    ],
)
def test_a_launch_past_the_hardware_limits_is_refused(name, launch, message):
    with caught(message):
        run_specimen(name, **launch)


def test_limits_can_be_lowered():
    with configured(max_blocks=3, lds_bytes=1024):
        run_specimen("idle", blocks=3, lds_bytes=1024)
        with caught("1 to 3 blocks, not 4"):
            run_specimen("idle", blocks=4)
        with caught("0 to 1024 bytes of LDS"):
            run_specimen("idle", lds_bytes=1025)


def test_a_line_counts_once_for_each_block_that_touches_it():
    with counting() as counters:
        run_specimen("read_at", blocks=4, threads=64)
    assert (counters.launches, counters.blocks) == (1, 4)
    assert (counters.bytes_read, counters.bytes_written) == (4 * 128, 1024)


@pytest.mark.parametrize(("misalignment", "lines"), [(0, 8), (16, 9)])
def test_vector_accesses_are_counted(misalignment, lines):
    with configured(misalignment=misalignment), counting() as counters:
        assert run_specimen("copy_vectors_from", threads=64) == list(range(256))
    assert counters.bytes_read == counters.bytes_written == lines * 128


def test_struct_copies_are_counted_and_bounded():
    with counting() as counters:
        assert run_specimen("copy_structs", range(96), threads=32) == list(range(96))
    assert counters.bytes_read == counters.bytes_written == 384
    with caught("global overrun"):
        run_specimen("copy_structs", range(95), threads=32)
