"""Gates on the machine code of every kernel in the installed `_rocm` module."""

import os
import re
from pathlib import Path

import pytest
from code_objects import TARGETS, Kernel, compile_mock, extract, installed_kernels, is_cdna
from factorisations import FACTORISATIONS
from toolchain import MOCKS, built_module, compile_hip

# Waves a SIMD. With fewer than two, nothing runs while a wave waits for memory.
LEAST_OCCUPANCY = {target: 2 if is_cdna(target) else 6 for target in TARGETS}

# Subnormal numbers are kept, and results are rounded to nearest, at all three widths.
IEEE_MODE = {"denorm_mode_32": 3, "denorm_mode_16_64": 3, "round_mode_32": 0, "round_mode_16_64": 0}

FAMILIES_WITH_WIDE_LOADS = {
    "conv_planar",
    "conv_planar_weights",
    "conv_tiled",
    "conv_tiled_weights",
    "det_registers",
    "det_tiles",
    "lu_columns",
    "pf_registers",
    "pf_tiles",
    "solve_registers",
    "solve_tiles",
    "subtract_products",
    *("sum_columns", "sum_groups", "sum_tiles"),
}
# Four channels to a load, which for a 16-bit type is 64 bits.
FAMILIES_WITH_QUADS = {"conv_direct", "conv_direct_weights", "conv_sliding", "conv_sliding_weights"}
FAMILIES = {
    *FAMILIES_WITH_WIDE_LOADS,
    *FAMILIES_WITH_QUADS,
    *FACTORISATIONS,
    *("conv_large", "conv_large_weights", "conv_clear", "conv_pack", "conv_add_parts"),
}


@pytest.fixture(scope="module", params=TARGETS)
def target(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module")
def kernels(target: str) -> list[Kernel]:
    found = installed_kernels(target)
    assert {kernel.family for kernel in found} == FAMILIES
    return found


def test_module_holds_the_targets_that_it_names(tmp_path: Path) -> None:
    code_objects = extract(Path(str(built_module("rocm").__file__)), tmp_path)
    held = {path.name.rpartition("amdhsa--")[2] for path in code_objects}
    assert held == set(built_module("rocm").architectures)


def test_no_scratch(kernels: list[Kernel]) -> None:
    assert {k.name: k.scratch_bytes for k in kernels if k.scratch_bytes or k.dynamic_stack} == {}


def test_no_vector_spills(kernels: list[Kernel]) -> None:
    assert {k.name: k.vector_spills for k in kernels if k.vector_spills} == {}


def test_no_scalar_spills(kernels: list[Kernel]) -> None:
    assert {k.name: k.scalar_spills for k in kernels if k.scalar_spills} == {}


def test_no_lds_beyond_what_a_launch_asks_for(kernels: list[Kernel]) -> None:
    """`launch` checks only that part against the limit."""
    assert {k.name: k.static_lds_bytes for k in kernels if k.static_lds_bytes} == {}


def test_occupancy(kernels: list[Kernel], target: str) -> None:
    assert {k.name: k.occupancy for k in kernels if k.occupancy < LEAST_OCCUPANCY[target]} == {}


def test_loads_are_128_bits_wide(kernels: list[Kernel]) -> None:
    meant = [kernel for kernel in kernels if kernel.family in FAMILIES_WITH_WIDE_LOADS]
    assert [kernel.name for kernel in meant if not kernel.has_wide_load] == []


def test_a_quad_is_loaded_whole(kernels: list[Kernel]) -> None:
    def loads_quads(kernel: Kernel) -> bool:
        takes_eight = re.match(r"conv_sliding.*true>", kernel.name)  # of a depthwise layer
        if re.search("<(Half|Bfloat)", kernel.name) and not takes_eight:
            return bool(kernel.instructions & {"global_load_dwordx2", "global_load_b64"})
        return kernel.has_wide_load

    assert [k.name for k in kernels if k.family in FAMILIES_WITH_QUADS and not loads_quads(k)] == []


def test_float_mode(kernels: list[Kernel]) -> None:
    assert {k.name: k.float_mode for k in kernels if k.float_mode != IEEE_MODE} == {}


def test_float16_is_rounded_to_nearest(kernels: list[Kernel]) -> None:
    """The executor cannot see this. The instruction that converts two at once rounds to zero."""
    used = {name for kernel in kernels for name in kernel.instructions}
    assert any(name.startswith("v_cvt_f16_f32") for name in used)
    assert [name for name in used if "rtz" in name] == []


@pytest.mark.parametrize(
    "other", ["gfx908", "gfx1030", "gfx10-1-generic", "gfx11-generic", "gfx12-generic"]
)
def test_launch_bounds_leave_other_targets_as_many_registers(other: str) -> None:
    alone = f"--offload-arch={other}", "--offload-device-only", "-S", "-o", os.devnull
    report = compile_hip(
        *alone, "-Rpass-analysis=kernel-resource-usage", MOCKS / "faulty_kernels.hip"
    )
    spills = dict(re.findall(r"Function Name: (\w+).*?VGPRs Spill: (\d+)", report, re.DOTALL))
    assert (spills["two_waves"], spills["four_waves"]) == ("0", "0")
    assert spills["spilling"] != "0"


def test_gates_see_faults(target: str) -> None:
    flags = "-fgpu-flush-denormals-to-zero", "-Rpass-analysis=kernel-resource-usage"
    kernels, report = compile_mock("faulty_kernels.hip", target, *flags)

    assert kernels["sound"].has_wide_load
    assert not kernels["narrow"].has_wide_load
    assert kernels["indexed"].scratch_bytes > 0
    assert kernels["spilling"].vector_spills > 0
    assert kernels["static_lds"].static_lds_bytes == 256
    assert kernels["sound"].float_mode == IEEE_MODE | {"denorm_mode_32": 0}
    assert kernels["greedy"].occupancy < LEAST_OCCUPANCY[target]

    reported = re.findall(r"Function Name: (\w+).*?waves/SIMD\]: (\d+)", report, re.DOTALL)
    assert {name: kernel.occupancy for name, kernel in kernels.items()} == {
        name: int(waves) for name, waves in reported
    }
