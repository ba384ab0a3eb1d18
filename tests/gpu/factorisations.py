"""Measures the factorisations in the installed `_rocm` module. As a script, prints a table.

PYTHONPATH=tests python tests/gpu/factorisations.py gfx942
"""

import collections
import functools
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from code_objects import Kernel, installed_kernels
from control_flow import Instruction, Loop, best_trip, count, innermost_loops, loops, producers
from scenario import DTYPES, SOLVES, Call, call_on_mock

FACTORISATIONS = {
    *("det_registers", "det_tiles", "det_complete", "det_prepare", "det_right_sides", "det_finish"),
    *("lu_columns", "solve_triangle", "subtract_products", "solve_registers", "solve_tiles"),
    *("pf_registers", "pf_tiles"),
}
ELIMINATIONS = {"det_tiles", "pf_tiles", "LuJob", "CholeskyJob"}  # as `job_of` names them

_ORDERS = (*range(1, 131), 256, 257, 1024, 1025, 4096)
# The first and the last of each kernel. Its threads and its LDS do not depend on the order.
_SOLVE_ORDERS = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64)
_PFAFFIAN_ORDERS = (2, 4, 6, 8, 10, 16, 18, 32, 34, 64)

_RECIPROCAL = r"v_(s_)?rcp_f(32|64)"
_MULTIPLY_ADD = r"v_(pk_|dual_)?fma(c|ak|mk)?_f(32|64)"
_INTEGER_MAXIMUM = r"v_(dual_)?max3?_[iu]32"


class Launch(NamedTuple):
    kernel: Kernel
    threads: int
    lds_bytes: int
    call: Call

    @property
    def waves(self) -> float:
        return self.kernel.resident_waves(self.threads, self.lds_bytes)


@functools.cache
def _plans() -> set[tuple[str, int, int, Call]]:
    """The host's code makes them, and does not know the target."""
    outputs = ("det", "inverse", "cofactors")
    calls = [Call(dtype, 1, n, output) for dtype in DTYPES for n in _ORDERS for output in outputs]
    calls += [Call(dtype, 1, n, task) for dtype in DTYPES for n in _SOLVE_ORDERS for task in SOLVES]
    calls += [Call(dtype, 1, n, "pf") for dtype in DTYPES for n in _PFAFFIAN_ORDERS]
    with tempfile.TemporaryDirectory() as folder:
        outcome = call_on_mock(calls, Path(folder))
    assert set(outcome.errors) == {""}
    return {
        (launch["kernel"], int(launch["threads"]), int(launch["lds_bytes"]), call)
        for call, launches in zip(calls, outcome.launches_by_call, strict=True)
        for launch in launches
    }


def launches(target: str) -> list[Launch]:
    kernels = {kernel.symbol: kernel for kernel in installed_kernels(target)}
    return [Launch(kernels[symbol], *rest) for symbol, *rest in _plans()]


class Tile(NamedTuple):
    down: int  # the threads that search a panel
    across: int
    depth: int  # a panel's columns
    reciprocals: int = 1  # for each pivot
    rounds: int = 1  # of the search for a pivot


def tile_of(kernel: Kernel) -> Tile:
    if kernel.family == "pf_tiles":
        ((down, across),) = re.findall(r"SkewTile<[\w<>]+, \d+, (\d+), (\d+)>", kernel.name)
        return Tile(int(down), int(across), depth=1)  # a pair of columns has one pivot
    (sizes,) = re.findall(r"Tile<[\w<>]+, (\d+), (\d+), \d+, \d+, (\d+)>", kernel.name)
    tile = Tile(*map(int, sizes))
    if job_of(kernel) == "LuJob":
        # A round for each word of an entry's size, and one for the row's label.
        rounds = 3 if "double" in kernel.name else 2
        return tile._replace(reciprocals=2 if "Complex" in kernel.name else 1, rounds=rounds)
    return tile


def job_of(kernel: Kernel) -> str:
    """What a `solve_tiles` does, such as "LuJob". For any other kernel, its family."""
    return kernel.name.split("<")[kernel.family == "solve_tiles"]


def elimination_loop(kernel: Kernel) -> Loop:
    """The loop that takes the pivots' reciprocals, however it may search for them."""
    # A Pfaffian's lies within the loop that tries a matrix again.
    every = innermost_loops if kernel.family == "pf_tiles" else loops
    found = [loop for loop in every(kernel.listing) if count(_RECIPROCAL, loop.instructions)]
    assert len(found) == 1, f"{kernel.name} takes reciprocals in {len(found)} loops"
    return found[0]


def exchanges_of_a_search(kernel: Kernel, tile: Tile) -> tuple[float, float]:
    """How many of a round's integer maxima take a value by DPP, and how many by a permute."""
    code = elimination_loop(kernel).instructions
    sources = producers(_INTEGER_MAXIMUM, code)
    by_dpp = count(_INTEGER_MAXIMUM + r"\w*_dpp", code) + sources.count("v_mov_b32_dpp")
    by_lds = sum(bool(re.match(r"ds_(b?permute|swizzle)", name)) for name in sources)
    rounds = count(_RECIPROCAL, code) / tile.reciprocals * tile.rounds
    return by_dpp / rounds, by_lds / rounds


def plain_round(kernel: Kernel, tile: Tile) -> list[Instruction]:
    """The longest way through a panel of each thread across, for rows without weights.

    Weights take more exchanges. Only the first panel of an odd order is stored in parts, and only
    the last panel of a round moves the registers along. A Pfaffian has no weights or partial panel.
    """

    def trip(is_last: bool) -> list[Instruction]:
        def merit(way: list[Instruction]) -> tuple[int, ...]:
            rare = count(r"\w+_dpp$", way), count(r"global_store_dword(x2)?$", way)
            if kernel.family == "pf_tiles":
                rare = 0, 0
            moves = 0 if is_last else count("v_mov_b64", way)
            return -rare[0], -rare[1], count(_MULTIPLY_ADD, way), -moves, len(way)

        return best_trip(
            elimination_loop(kernel), _RECIPROCAL, tile.depth * tile.reciprocals, merit
        )

    return trip(False) * (tile.across - 1) + trip(True)


def multiply_add_share(trip: list[Instruction], pairs_count_twice: bool = True) -> float:
    """A pair is a packed instruction."""
    chosen = [i for i in trip if re.match(_MULTIPLY_ADD, i.name)]
    if pairs_count_twice:
        return (len(chosen) + count("v_pk_", chosen)) / (len(trip) + count("v_pk_", trip))
    return len(chosen) / len(trip)


def has_matrix_cores_in_a_loop(kernel: Kernel) -> bool:
    return any(count("v_mfma", loop.instructions) for loop in loops(kernel.listing))


def _print_table(target: str) -> None:
    by_kernel = collections.defaultdict(list)
    for launch in sorted(launches(target), key=lambda x: (x.call.dtype, x.call.n, x.kernel.name)):
        by_kernel[launch.kernel.name].append(launch)
    print("| Kernel | n | Threads | LDS | Registers | Waves | Multiply-adds | With a pair as one |")
    print("|---" * 8 + "|")
    for name, own in sorted(by_kernel.items(), key=lambda item: item[1][0].kernel.family):
        worst = min(own, key=lambda launch: (launch.waves, -launch.lds_bytes))
        kernel, shares = worst.kernel, ["", ""]
        if job_of(kernel) in ELIMINATIONS:
            trip = plain_round(kernel, tile_of(kernel))
            shares = [f"{multiply_add_share(trip, twice):.1%}" for twice in (True, False)]
        sizes = worst.threads, worst.lds_bytes, kernel.registers, f"{worst.waves:g}"
        cells = f"`{name}`", f"{own[0].call.n} to {own[-1].call.n}", *sizes, *shares
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    _print_table(*sys.argv[1:])
