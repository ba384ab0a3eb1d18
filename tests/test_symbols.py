"""No AVX code can reach a processor without it, by the symbols of the CPU module's objects.

The linker keeps one copy of an inline function that several objects define. If the copy from an AVX
object won, the baseline would call it.
"""

import os
import platform
import re
from pathlib import Path

import pytest
from tools import run, setting

pytestmark = [
    pytest.mark.no_kernel,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 has several sets"),
]


def escapes(path, instruction_set):
    """The functions with AVX instructions that code outside the set may call, or the loader."""
    namespace = f"{len(instruction_set)}{instruction_set}"
    symbols = (line.split() for line in run("nm", "--defined-only", path).splitlines())
    reachable = {
        name
        for _, kind, name in symbols
        if (kind in "TW" and namespace not in name) or name.startswith("_GLOBAL__sub_I")
    }
    return {name for name in reachable if _has_avx(path, name)}


def _has_avx(path, function):
    code = run("objdump", f"--disassemble={function}", "--no-show-raw-insn", path)
    # An initialiser may have its AVX in a function that it calls.
    return function.startswith("_GLOBAL__sub_I") or bool(re.search(r":\t[vk]\w+", code))


@pytest.mark.parametrize("instruction_set", ["avx2", "avx512"])
def test_no_function_with_avx_is_shared(instruction_set):
    folder = Path(setting("JRX_TEST_BUILD_DIR"), "CMakeFiles", f"jrx_{instruction_set}.dir")
    objects = list(folder.rglob("*.o"))
    assert any(path.name == "simd.cc.o" for path in objects)
    assert {path: found for path in objects if (found := escapes(path, instruction_set))} == {}


def test_a_shared_function_and_an_initialiser_are_seen(tmp_path):
    source, built = tmp_path / "faulty.cc", tmp_path / "faulty.o"
    source.write_text(
        """
        __attribute__((noinline)) inline float shared(float x) { return x * x; }
        __attribute__((noinline)) inline int harmless(int x) { return x * x; }
        extern float outside;
        namespace avx2 {
        float at_load = outside * 3;
        float own(float x, int i) { return shared(x) + harmless(i); }
        }
        """,
        encoding="utf-8",
    )
    run(os.environ.get("CXX", "c++"), "-O2", "-mavx2", "-fPIC", "-c", source, "-o", built)
    assert sorted(name[:10] for name in escapes(built, "avx2")) == ["_GLOBAL__s", "_Z6sharedf"]
