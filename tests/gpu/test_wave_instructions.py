"""The primitives of gpu/wave compile to the instructions that they are meant to."""

import re

import pytest
from toolchain import MOCKS, compile_hip

WMMA = {"float16": ["v_wmma_f32_16x16x16_f16"], "bfloat16": ["v_wmma_f32_16x16x16_bf16"]}
MFMA = {
    "float16": ["v_mfma_f32_16x16x16_f16"],
    "bfloat16": ["v_mfma_f32_16x16x16_bf16"],
    "float32": ["v_mfma_f32_16x16x4_f32"] * 4,
    "float64": ["v_mfma_f64_16x16x4_f64"] * 4,
}
PRODUCTS = {
    "gfx90a": {
        "float16": ["v_mfma_f32_16x16x4f32"] * 4,  # which keeps subnormal numbers
        "bfloat16": ["v_mfma_f32_16x16x16bf16_1k"],
        "float32": ["v_mfma_f32_16x16x4f32"] * 4,
        "float64": ["v_mfma_f64_16x16x4f64"] * 4,
    },
    "gfx942": MFMA,
    "gfx950": MFMA,
    "gfx1100": WMMA,
    "gfx1201": WMMA,
}


def instructions(source: str, target: str, pattern: str) -> dict[str, list[str]]:
    """Those that match, for each kernel that has any."""
    flags = (f"--offload-arch={target}", "--offload-device-only", "-S", "-o", "-")
    listing = compile_hip(*flags, MOCKS / source)
    kernels = re.findall(r"^(\w+): +; @\1$(.*?)^\.Lfunc_end", listing, re.MULTILINE | re.DOTALL)
    found = {name: re.findall(rf"^\t({pattern})\b", body, re.MULTILINE) for name, body in kernels}
    return {name: matches for name, matches in found.items() if matches}


@pytest.mark.parametrize("target", PRODUCTS)
def test_products_use_the_matrix_cores(target: str) -> None:
    found = instructions("matrix_products.hip", target, r"v_mfma\w+|v_wmma\w+|scratch_\w+")
    assert found == {f"product_{dtype}": meant for dtype, meant in PRODUCTS[target].items()}


@pytest.mark.parametrize("target", PRODUCTS)
def test_16_lanes_reduce_without_lds(target: str) -> None:
    assert instructions("group_reductions.hip", target, r"\w+_dpp|v_readlane\w+|ds_\w+") == {
        "largest_int": ["v_max_i32_dpp"] * 4,
        "sum_float": ["v_add_f32_dpp"] * 4,
        "sum_double": ["v_mov_b32_dpp"] * 8,
        "broadcast": ["v_readlane_b32"],
    }
