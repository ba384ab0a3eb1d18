"""Reads what the compiler recorded about each kernel in an AMD code object."""

import dataclasses
import math
import re
import shutil
from pathlib import Path

from toolchain import llvm


@dataclasses.dataclass(frozen=True)
class RegisterFile:
    size: int  # vector registers a lane of one SIMD
    granule: int  # a wave's share is a multiple of this
    most_waves: int


REGISTER_FILES = {
    "gfx90a": RegisterFile(512, 8, 8),
    "gfx942": RegisterFile(512, 8, 8),
    "gfx1100": RegisterFile(1536, 24, 16),
}


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str  # such as det_rows<float, 8, false>
    scratch_bytes: int
    dynamic_stack: bool
    vector_spills: int
    scalar_spills: int
    static_lds_bytes: int
    occupancy: int  # the waves a SIMD that registers allow
    instructions: frozenset[str]
    float_mode: dict[str, int]  # such as {"denorm_mode_32": 3}

    @property
    def family(self) -> str:
        return self.name.partition("<")[0]

    @property
    def has_wide_load(self) -> bool:
        return bool(self.instructions & {"global_load_dwordx4", "global_load_b128"})


def extract(module: Path, folder: Path) -> list[Path]:
    """Writes a module's code objects into the folder. The name of each ends in its target."""
    llvm("objdump", "--offloading", shutil.copy(module, folder))
    return sorted(folder.glob("*amdhsa*"))


def read_kernels(code_object: Path, target: str) -> list[Kernel]:
    instructions, float_modes = _instructions(code_object), _float_modes(code_object)
    notes = llvm("readelf", "--notes", code_object)
    entries = re.split(r"^  - ", notes, flags=re.MULTILINE)
    records = [dict(re.findall(r"^(?:    )?\.(\w+): +(\S+)", e, re.MULTILINE)) for e in entries]
    records = [record for record in records if "name" in record]
    symbols = [record["name"] for record in records]
    signatures = llvm("cxxfilt", *symbols).splitlines() if symbols else []
    return [
        Kernel(
            name=_readable(signature),
            scratch_bytes=int(record["private_segment_fixed_size"]),
            dynamic_stack=record["uses_dynamic_stack"] == "true",
            vector_spills=int(record["vgpr_spill_count"]),
            scalar_spills=int(record["sgpr_spill_count"]),
            static_lds_bytes=int(record["group_segment_fixed_size"]),
            occupancy=_occupancy(target, int(record["vgpr_count"]), int(record["sgpr_count"])),
            instructions=instructions[record["name"]],
            float_mode=float_modes[record["name"]],
        )
        for record, signature in zip(records, signatures, strict=True)
    ]


def _occupancy(target: str, vector_registers: int, scalar_registers: int) -> int:
    file = REGISTER_FILES[target]
    share = math.ceil(max(vector_registers, 1) / file.granule) * file.granule
    short_of_scalars = target.startswith("gfx9") and scalar_registers > 100
    return min(file.size // share, 7 if short_of_scalars else file.most_waves)


def _instructions(code_object: Path) -> dict[str, frozenset[str]]:
    listing = llvm("objdump", "--disassemble", code_object)
    _, *parts = re.split(r"^[0-9a-f]+ <(.+)>:$", listing, flags=re.MULTILINE)
    return {
        symbol: frozenset(re.findall(r"^\t(\w+)", body, re.MULTILINE))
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
