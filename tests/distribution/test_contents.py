"""The archives hold what they should, and nothing else."""

import email
import tarfile
import zipfile
from pathlib import PurePosixPath

from archives import CHECKOUT, modules_of, tags_of
from packaging.metadata import Metadata

FOLDERS = (
    "benchmarks/",
    "cmake/",
    "csrc/",
    "docs/",
    "examples/",
    "jax_rocm_ext/",
    "scripts/",
    "tests/",
)
FILES = {"CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml", "PKG-INFO"}
OPTIONAL_FILES = {".clang-format", ".gitignore", "CONTRIBUTING.md", "mkdocs.yml"}
MODULE_SUFFIXES = {("cp311", "cp311"): "cpython-311-{}-linux-gnu.so", ("cp312", "abi3"): "abi3.so"}


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def dist_info(wheel):
    return "-".join(wheel.name.split("-")[:2]) + ".dist-info"


def test_sdist_holds_the_sources_and_nothing_else(sdist, sources):
    with tarfile.open(sdist) as archive:
        members = {member.name.partition("/")[2]: member for member in archive}
    expected = FILES | {name for name in sources if name.startswith(FOLDERS)}
    assert set(members) - OPTIONAL_FILES == expected
    assert members["scripts/build-wheel"].mode & 0o100
    built = {".so", ".o", ".a", ".pyc", ".whl", ".gz"}
    assert [name for name in members if PurePosixPath(name).suffix in built] == []


def test_wheel_holds_the_package_its_modules_and_nothing_else(wheel, sources):
    python, abi, platforms = tags_of(wheel)
    suffix = MODULE_SUFFIXES[python, abi].format(platforms[0].split("_", 3)[3])
    expected = {
        name for name in sources if name.startswith("jax_rocm_ext/") and name.endswith(".py")
    }
    expected |= {"jax_rocm_ext/py.typed"}
    expected |= {f"jax_rocm_ext/_{name}.{suffix}" for name in modules_of(wheel)}
    records = ("METADATA", "RECORD", "WHEEL", "licenses/LICENSE")
    expected |= {f"{dist_info(wheel)}/{name}" for name in records}
    files = files_of(wheel)
    assert set(files) == expected
    assert files[f"{dist_info(wheel)}/licenses/LICENSE"] == (CHECKOUT / "LICENSE").read_bytes()


def test_wheel_declares_the_tags_in_its_name(wheel):
    python, abi, platforms = tags_of(wheel)
    declared = email.message_from_bytes(files_of(wheel)[f"{dist_info(wheel)}/WHEEL"])
    assert set(declared.get_all("Tag")) == {f"{python}-{abi}-{name}" for name in platforms}


def test_metadata_is_valid_and_the_sdists(wheel, sdist):
    metadata = Metadata.from_email(files_of(wheel)[f"{dist_info(wheel)}/METADATA"], validate=True)
    required = {needed.name for needed in metadata.requires_dist if needed.marker is None}
    assert required == {"jax", "numpy", "tqdm"}
    assert set(metadata.provides_extra) == {"rocm", "cuda", "bench", "test", "docs"}
    with tarfile.open(sdist) as archive:
        record = archive.extractfile(f"{sdist.name.removesuffix('.tar.gz')}/PKG-INFO").read()
    of_sdist = Metadata.from_email(record, validate=True)
    assert (of_sdist.version, of_sdist.requires_dist) == (metadata.version, metadata.requires_dist)
