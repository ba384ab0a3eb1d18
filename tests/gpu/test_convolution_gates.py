"""Gates on the convolutions' launches and loops. docs/gpu-convolutions.md says what each counts."""

import re

import pytest
from code_objects import TARGETS, Kernel, compile_mock, installed_kernels, is_cdna
from convolutions import (
    DIRECT,
    TILED,
    WINDOWED,
    is_depthwise,
    largest_launches,
    main_loops,
    product_blocks,
    waits_for_memory,
)
from factorisations import multiply_add_share

LEAST_WAVES = dict.fromkeys(DIRECT, 12) | dict.fromkeys(TILED, 8)
# By the taps of a row that a loop takes at once. A lone tap has nothing to share.
LEAST_SHARES = {1: 0.0, 2: 0.45, 3: 0.5, 4: 0.5}

on_every_target = pytest.mark.parametrize("target", TARGETS)


def kernels_of(target: str, families: set[str]) -> list[Kernel]:
    found = [kernel for kernel in installed_kernels(target) if kernel.family in families]
    assert {kernel.family for kernel in found} == families
    return found


@on_every_target
def test_the_calls_reach_every_kernel(target: str) -> None:
    reached = {kernel.name for kernel, _, _ in largest_launches(target)}
    assert reached == {kernel.name for kernel in kernels_of(target, DIRECT | TILED)}


@on_every_target
def test_resident_waves(target: str) -> None:
    waves = [(k, k.resident_waves(threads, lds)) for k, threads, lds in largest_launches(target)]
    assert {k.name: count for k, count in waves if count < LEAST_WAVES[k.family]} == {}


@on_every_target
def test_tiles_use_the_matrix_cores(target: str) -> None:
    """RDNA's take only the 16-bit types."""
    kernels = kernels_of(target, TILED)
    meant = {k.name for k in kernels if is_cdna(target) or re.search("Half|Bfloat", k.name)}
    assert {k.name for k in kernels if product_blocks(k)} == meant


def test_products_do_not_wait_for_the_next_panel() -> None:
    kernels = kernels_of("gfx942", TILED)
    assert [k.name for k in kernels if any(map(waits_for_memory, product_blocks(k)))] == []


def test_share_of_multiply_adds() -> None:
    for kernel in filter(is_depthwise, kernels_of("gfx942", WINDOWED)):
        shares = [(taps, multiply_add_share(code)) for taps, code in main_loops(kernel)]
        assert max(taps for taps, _ in shares) >= 3, kernel.name
        assert [each for each in shares if each[1] < LEAST_SHARES[each[0]]] == [], kernel.name


def test_gates_see_faults() -> None:
    kernels, _ = compile_mock("faulty_convolutions.hip", "gfx942")

    def share(name: str) -> float:
        ((_, code),) = main_loops(kernels[name])
        return multiply_add_share(code)

    # Both have many more multiply-adds in the loop around their main loop.
    assert share("reloading") < LEAST_SHARES[3] <= share("reusing")

    assert not product_blocks(kernels["reusing"])
    assert [*map(waits_for_memory, product_blocks(kernels["waiting"]))] == [True]
    assert [*map(waits_for_memory, product_blocks(kernels["from_lds"]))] == [False]
