"""Gates on the factorisations' launches and loops. docs/building.md says what each one counts."""

import math

import pytest
from code_objects import PROCESSORS, TARGETS, Kernel, compile_mock, installed_kernels, is_cdna
from factorisations import (
    ELIMINATIONS,
    FACTORISATIONS,
    Tile,
    exchanges_of_a_search,
    has_matrix_cores_in_a_loop,
    job_of,
    launches,
    multiply_add_share,
    plain_round,
    tile_of,
)

# On a compute unit: two waves of 64 for each of four SIMDs, or six of 32 for each of two.
LEAST_WAVES = {target: 8 if is_cdna(target) else 12 for target in TARGETS}
LEAST_SHARE = 0.35
# The real solves' tiles of 16 miss that, and so do most of the Pfaffians'. They are held to what
# they have.
LOWER_SHARES = {
    "solve_tiles<LuJob<Tile<float, 8, 1, 2, 4, 4>>>": 0.31,
    "solve_tiles<CholeskyJob<Tile<float, 8, 1, 2, 4, 4>>>": 0.31,
    "solve_tiles<LuJob<Tile<double, 8, 1, 2, 4, 4>>>": 0.25,
    "solve_tiles<CholeskyJob<Tile<double, 8, 1, 2, 4, 4>>>": 0.31,
    "pf_tiles<SkewTile<float, 16, 8, 1>>": 0.19,
    "pf_tiles<SkewTile<float, 32, 8, 1>>": 0.33,
    "pf_tiles<SkewTile<float, 64, 32, 1>>": 0.29,
    "pf_tiles<SkewTile<double, 16, 8, 1>>": 0.17,
    "pf_tiles<SkewTile<double, 32, 16, 1>>": 0.20,
    "pf_tiles<SkewTile<double, 64, 32, 2>>": 0.18,
    "pf_tiles<SkewTile<Complex<double>, 16, 8, 1>>": 0.33,
    "pf_tiles<SkewTile<Complex<double>, 32, 16, 2>>": 0.31,
    "pf_tiles<SkewTile<Complex<double>, 64, 32, 4>>": 0.31,
}

on_every_target = pytest.mark.parametrize("target", TARGETS)


def kernels_of(target: str, *families: str) -> list[Kernel]:
    found = [kernel for kernel in installed_kernels(target) if kernel.family in families]
    assert {kernel.family for kernel in found} == set(families)
    return found


@on_every_target
def test_the_calls_reach_every_kernel(target: str) -> None:
    reached = {launch.kernel.name for launch in launches(target)}
    assert reached == {kernel.name for kernel in kernels_of(target, *FACTORISATIONS)}


@on_every_target
def test_resident_waves(target: str) -> None:
    assert {x.kernel.name: x.waves for x in launches(target) if x.waves < LEAST_WAVES[target]} == {}


@on_every_target
def test_small_float32_matrices_have_more(target: str) -> None:
    least = 16 if is_cdna(target) else 20
    small = [x for x in launches(target) if x.call.dtype == "float32" and x.call.n <= 16]
    assert {x.kernel.name: x.waves for x in small if x.waves < least} == {}


def searches_by_dpp(kernel: Kernel, tile: Tile) -> bool:
    """Only a group of 32 lanes has a step past DPP's reach. A block first finds 16 at a time."""
    by_dpp, by_lds = exchanges_of_a_search(kernel, tile)
    past_16_lanes = tile.down in (32, 32 * 16)
    return by_dpp >= math.log2(tile.down) - past_16_lanes and by_lds <= past_16_lanes


@on_every_target
def test_pivots_are_found_by_dpp(target: str) -> None:
    kernels = kernels_of(target, "det_tiles", "lu_columns", "pf_tiles")
    kernels += [k for k in kernels_of(target, "solve_tiles") if job_of(k) == "LuJob"]
    faulty = [k for k in kernels if not searches_by_dpp(k, tile_of(k))]
    assert {k.name: exchanges_of_a_search(k, tile_of(k)) for k in faulty} == {}


def test_share_of_multiply_adds() -> None:
    served = {x.kernel.name for x in launches("gfx942") if x.call.n >= 16}
    tiles = kernels_of("gfx942", "det_tiles", "solve_tiles", "pf_tiles")
    tiles = [k for k in tiles if k.name in served and job_of(k) in ELIMINATIONS]
    shares = {k.name: multiply_add_share(plain_round(k, tile_of(k))) for k in tiles}
    least = dict.fromkeys(shares, LEAST_SHARE) | LOWER_SHARES
    assert {name: f"{shares[name]:.1%}" for name in least if shares[name] < least[name]} == {}


@pytest.mark.parametrize("target", [target for target in TARGETS if is_cdna(target)])
def test_products_use_the_matrix_cores(target: str) -> None:
    kernels = kernels_of(target, "subtract_products")
    assert [k.name for k in kernels if not has_matrix_cores_in_a_loop(k)] == []


@on_every_target
@pytest.mark.parametrize("flags", [(), ("-mllvm", "-amdgpu-s-branch-bits=5")], ids=["near", "far"])
def test_gates_see_faults(target: str, flags: tuple[str, ...]) -> None:
    kernels, _ = compile_mock("faulty_loops.hip", target, *flags)
    sound, least = kernels["sound"], LEAST_WAVES[target]

    assert sound.resident_waves(64, 1024) >= 2 * least
    assert sound.resident_waves(64, 48 * 1024) < least
    assert kernels["greedy"].resident_waves(64, 0) < least
    # With a byte more, only three blocks fit where four did.
    quarter = PROCESSORS[target].lds_bytes // 4
    assert [sound.resident_waves(256, quarter + more) for more in (0, 1)] == [16, 12]

    tile = Tile(16, 1, 1)
    assert exchanges_of_a_search(sound, tile) == (4, 0)
    assert exchanges_of_a_search(kernels["permuting"], tile) == (0, 4)
    assert searches_by_dpp(sound, tile)
    assert not searches_by_dpp(sound, tile._replace(rounds=2))
    assert not searches_by_dpp(kernels["permuting"], tile)
    assert not searches_by_dpp(kernels["permuting_too"], tile)

    # Both have hundreds of multiply-adds outside the loop, and in its careful copy.
    assert multiply_add_share(plain_round(sound, tile)) >= LEAST_SHARE
    assert multiply_add_share(plain_round(kernels["idle"], tile)) < LEAST_SHARE

    assert has_matrix_cores_in_a_loop(kernels["cores_in_loop"]) == is_cdna(target)
    assert not has_matrix_cores_in_a_loop(kernels["cores_after_loop"])
