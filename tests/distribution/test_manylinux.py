"""A wheel asks no more of a system than its tag says, by auditwheel and by readelf."""

import json
import os
import re
import zipfile

import pytest
from archives import TOOLS, WHEELS, modules_of, run, tags_of

# No GPU runtime is among them, and no libpython.
SYSTEM_LIBRARIES = {
    *("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"),
    *("ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "libstdc++.so.6", "libgcc_s.so.1"),
}

# The C++ runtime that goes with each glibc: that of GCC 6, 8, 10, 11, 12 and 14.
CXX_RUNTIMES = {
    (2, 24): {"GLIBCXX": (3, 4, 22), "CXXABI": (1, 3, 10), "GCC": (4, 8, 0)},
    (2, 27): {"GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)},
    (2, 31): {"GLIBCXX": (3, 4, 28), "CXXABI": (1, 3, 12), "GCC": (7, 0, 0)},
    (2, 34): {"GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)},
    (2, 35): {"GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12, 0, 0)},
    (2, 39): {"GLIBCXX": (3, 4, 33), "CXXABI": (1, 3, 15), "GCC": (14, 0, 0)},
}


def glibc_of(platform):
    match = re.fullmatch(r"manylinux_(\d+)_(\d+)_\w+", platform)
    assert match, f"{platform} is not a manylinux tag"
    return int(match[1]), int(match[2])


def declared_glibc(wheel):
    return min(map(glibc_of, tags_of(wheel)[2]))


def is_provided(version, glibc):
    """Whether every system with that glibc has a symbol version, such as GLIBCXX_3.4.29."""
    newest = {"GLIBC": glibc} | CXX_RUNTIMES[max(key for key in CXX_RUNTIMES if key <= glibc)]
    family, _, number = version.rpartition("_")
    return family in newest and tuple(map(int, number.split("."))) <= newest[family]


@pytest.fixture(params=modules_of(WHEELS[0]))
def headers(request, wheel, tmp_path):
    """A module's dynamic section, and the symbol versions that it needs."""
    with zipfile.ZipFile(wheel) as archive:
        [name] = (n for n in archive.namelist() if n.startswith(f"jax_rocm_ext/_{request.param}."))
        module = archive.extract(name, tmp_path)
    command = ["readelf", "--wide", "--dynamic", "--version-info", module]
    return run(*command, env=os.environ | {"LC_ALL": "C"})


def test_auditwheel_agrees_with_the_tag(wheel):
    report = json.loads(run(TOOLS / "auditwheel", "show", "--json", wheel))
    assert glibc_of(report["overall_tag"]) <= declared_glibc(wheel)
    assert not report["external_libs"]


def test_module_needs_no_newer_symbols_than_the_tag_says(wheel, headers):
    needed = set(re.findall(r"Name: (\S+)\s+Flags", headers.partition("Version needs")[2]))
    assert {"GLIBC", "GLIBCXX"} <= {version.rpartition("_")[0] for version in needed}
    assert [version for version in needed if not is_provided(version, declared_glibc(wheel))] == []


def test_module_links_only_the_systems_libraries(headers):
    needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", headers))
    assert {"libc.so.6"} <= needed <= SYSTEM_LIBRARIES
    assert re.findall(r"\((?:RPATH|RUNPATH)\).*", headers) == []
