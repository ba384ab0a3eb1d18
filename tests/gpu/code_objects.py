"""Reads what the compiler recorded about each kernel in an AMD code object."""

import dataclasses
import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

from toolchain import MOCKS, built_module, compile_hip, llvm
from tools import lack


@dataclasses.dataclass(frozen=True)
class Processor:
    """Four SIMDs and their LDS: a compute unit on CDNA, and a work-group processor on RDNA."""

    compute_units: int
    registers: int  # vector registers a lane of one SIMD
    register_granule: int  # a wave's share is a multiple of this
    most_waves: int  # on one SIMD
    lds_bytes: int
    lds_granule: int
    barriers: int  # a block of several waves takes one


_CDNA = Processor(1, 512, 8, 8, 64 * 1024, 512, 16)
_RDNA = Processor(2, 1536, 24, 16, 128 * 1024, 1024, 32)
PROCESSORS = {
    "gfx90a": _CDNA,
    "gfx942": _CDNA,
    "gfx950": dataclasses.replace(_CDNA, lds_bytes=160 * 1024, lds_granule=1280),
    "gfx1100": _RDNA,
    "gfx1201": _RDNA,
}
TARGETS = tuple(os.environ.get("JRX_TEST_AMD_TARGETS", ",".join(PROCESSORS)).split(","))


def is_cdna(target: str) -> bool:
    return target.startswith("gfx9")


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str  # such as det_registers<float, 8, false>
    symbol: str
    target: str
    lanes: int  # of a wave
    registers: int  # vector registers, and accumulators
    scratch_bytes: int
    dynamic_stack: bool
    vector_spills: int
    scalar_spills: int
    static_lds_bytes: int
    occupancy: int  # the waves a SIMD that registers allow
    instructions: frozenset[str]
    float_mode: dict[str, int]  # such as {"denorm_mode_32": 3}
    listing: str = dataclasses.field(repr=False)  # lines such as "s_nop 0 @1F00"

    @property
    def family(self) -> str:
        return self.name.partition("<")[0]

    @property
    def has_wide_load(self) -> bool:
        return bool(self.instructions & {"global_load_dwordx4", "global_load_b128"})

    def resident_waves(self, threads: int, dynamic_lds_bytes: int) -> float:
        """On a compute unit, in whole blocks. On RDNA, half of what a pair of them holds."""
        processor = PROCESSORS[self.target]
        waves = _round_up(threads, self.lanes) // self.lanes
        blocks = 4 * self.occupancy // waves
        if lds := _round_up(self.static_lds_bytes + dynamic_lds_bytes, processor.lds_granule):
            blocks = min(blocks, processor.lds_bytes // lds)
        if waves > 1:
            blocks = min(blocks, processor.barriers)
        return blocks * waves / processor.compute_units


def extract(module: Path, folder: Path) -> list[Path]:
    """Writes a module's code objects into the folder. The name of each ends in its target."""
    llvm("objdump", "--offloading", shutil.copy(module, folder))
    return sorted(folder.glob("*amdhsa*"))


@functools.cache
def installed_kernels(target: str) -> list[Kernel]:
    module = built_module("rocm")
    if target not in module.architectures:
        lack(f"_rocm has no code for {target}; add it to JRX_ROCM_ARCHITECTURES")
    with tempfile.TemporaryDirectory() as folder:
        paths = extract(Path(str(module.__file__)), Path(folder))
        paths = [path for path in paths if path.name.endswith(f"--{target}")]
        return [kernel for path in paths for kernel in read_kernels(path, target)]


def compile_mock(source: str, target: str, *flags: str) -> tuple[dict[str, Kernel], str]:
    """Its kernels by name, and what the compiler printed."""
    alone = (f"--offload-arch={target}", "--offload-device-only", "--no-gpu-bundle-output")
    with tempfile.TemporaryDirectory() as folder:
        code_object = Path(folder, "kernels")
        printed = compile_hip(*alone, *flags, "-c", MOCKS / source, "-o", code_object)
        return {kernel.name: kernel for kernel in read_kernels(code_object, target)}, printed


def read_kernels(code_object: Path, target: str) -> list[Kernel]:
    listings, float_modes = _listings(code_object), _float_modes(code_object)
    notes = llvm("readelf", "--notes", code_object)
    entries = re.split(r"^  - ", notes, flags=re.MULTILINE)
    records = [dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)", e, re.MULTILINE)) for e in entries]
    records = [record for record in records if "name" in record]
    symbols = [record["name"] for record in records]
    signatures = llvm("cxxfilt", *symbols).splitlines() if symbols else []
    return [
        Kernel(
            name=_readable(signature),
            symbol=record["name"],
            target=target,
            lanes=int(record["wavefront_size"]),
            registers=int(record["vgpr_count"]),
            scratch_bytes=int(record["private_segment_fixed_size"]),
            dynamic_stack=record["uses_dynamic_stack"] == "true",
            vector_spills=int(record["vgpr_spill_count"]),
            scalar_spills=int(record["sgpr_spill_count"]),
            static_lds_bytes=int(record["group_segment_fixed_size"]),
            occupancy=_occupancy(target, int(record["vgpr_count"]), int(record["sgpr_count"])),
            instructions=frozenset(re.findall(r"^\w+", listings[record["name"]], re.MULTILINE)),
            float_mode=float_modes[record["name"]],
            listing=listings[record["name"]],
        )
        for record, signature in zip(records, signatures, strict=True)
    ]


def _round_up(size: int, granule: int) -> int:
    return size + -size % granule


def _occupancy(target: str, vector_registers: int, scalar_registers: int) -> int:
    processor = PROCESSORS[target]
    share = _round_up(max(vector_registers, 1), processor.register_granule)
    short_of_scalars = is_cdna(target) and scalar_registers > 100
    return min(processor.registers // share, 7 if short_of_scalars else processor.most_waves)


def _listings(code_object: Path) -> dict[str, str]:
    listing = llvm("objdump", "--disassemble", code_object)
    _, *parts = re.split(r"^[0-9a-f]+ <(.+)>:$", listing, flags=re.MULTILINE)
    line = re.compile(r"^\t([^/\n]+)// (\w+):", re.MULTILINE)
    return {
        symbol: "\n".join(f"{text.rstrip()} @{address}" for text, address in line.findall(body))
        for symbol, body in zip(parts[::2], parts[1::2], strict=True)
    }


def _float_modes(code_object: Path) -> dict[str, dict[str, int]]:
    """From each kernel's descriptor, with which the hardware sets up its waves."""
    listing = llvm("objdump", "--disassemble-all", "--section=.rodata", code_object)
    _, *parts = re.split(r"^\.amdhsa_kernel (\S+)$", listing, flags=re.MULTILINE)
    return {
        symbol: {name: int(mode) for name, mode in re.findall(r"amdhsa_float_(\w+) (\d)", body)}
        for symbol, body in zip(parts[::2], parts[1::2], strict=True)
    }


def _readable(signature: str) -> str:
    bare = re.sub(r"^void |\(anonymous namespace\)::|\w+::", "", signature)
    return bare.strip().rpartition("(")[0] or bare.strip()
