"""A GPU plugin that is installed and does not run is a failure, with its cause and its remedy."""

import jax
import pytest
from fresh_python import python

from jax_rocm_ext._cli import plugins

pytestmark = pytest.mark.no_kernel

NO_GPU = "No AMD GPUs were found, skipping ROCm plugin initialization"
NO_LIBRARY = "Failed to open xla_rocm_plugin.so: libamd_smi.so.26: cannot open shared object file"


def install(folder, name, version=jax.__version__, error=NO_GPU):
    """A plugin that fails as it starts."""
    record = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (record / "entry_points.txt").write_text("[jax_plugins]\nfailing = failing_plugin\n")
    (folder / "failing_plugin.py").write_text(f"def initialize(): raise ValueError({error!r})\n")


def command(name, folder, **environment):
    environment = {"JAX_PLATFORMS": "", "CUDA_VISIBLE_DEVICES": ""} | environment
    return python("-m", "jax_rocm_ext", name, path=[folder], **environment)


@pytest.mark.parametrize(
    ("name", "error", "next_command"),
    [
        ("jax-rocm7-pjrt", NO_GPU, "rocminfo"),
        ("jax-rocm7-pjrt", NO_LIBRARY, plugins.INSTALL["rocm"]),
        ("jax-rocm7-plugin", NO_GPU, plugins.INSTALL["rocm"]),
        ("jax_cuda13_pjrt", "cuInit(0) failed", "nvidia-smi"),
    ],
)
def test_info_leads_with_the_cause(name, error, next_command, tmp_path):
    install(tmp_path, name, error=error)
    process = command("info", tmp_path)
    first, second, *_, verdict, last = process.stdout.splitlines()
    summary = f"{name} {jax.__version__} is installed, but JAX runs on the CPU."
    assert (first, second) == (f"PROBLEM: {summary}", f"  JAX says: {error}")
    assert (verdict, last) == (f"Verdict: {summary}", f"Next: {next_command}")
    assert (process.returncode, "Traceback" in process.stderr) == (1, False)


def test_selftest_fails(tmp_path):
    install(tmp_path, "jax-rocm7-pjrt")
    process = command("selftest", tmp_path)
    assert process.returncode == 1
    assert "FAILED: jax-rocm7-pjrt" in process.stdout
    assert NO_GPU in process.stdout


@pytest.mark.parametrize(("name", "platform"), [("selftest", "rocm"), ("info", "cuda")])
def test_a_platform_that_was_asked_for_and_cannot_start(name, platform, tmp_path):
    install(tmp_path, "jax-rocm7-pjrt", error=NO_LIBRARY)
    process = command(name, tmp_path, JAX_PLATFORMS=platform)
    assert process.returncode != 0
    assert NO_LIBRARY in process.stdout
    assert process.stdout.endswith(f"Next: {plugins.INSTALL[platform]}\n")


def test_what_jax_says_of_an_unknown_plugin_is_passed_on(tmp_path):
    install(tmp_path, "another-plugin", error="it broke")
    assert "JAX says: it broke" in command("info", tmp_path).stdout


@pytest.mark.parametrize("setting", ["JAX_PLATFORMS", "JAX_PLATFORM_NAME", "JAX_DEFAULT_DEVICE"])
def test_the_cpu_may_be_asked_for(setting, tmp_path):
    install(tmp_path, "jax-rocm7-pjrt")
    process = command("info", tmp_path, **{setting: "cpu"})
    assert process.returncode == 0
    assert process.stdout.endswith("Next: python -m jax_rocm_ext selftest\n")


@pytest.mark.parametrize(
    ("version", "remedy"),
    [
        (f"{jax.__version__}.post1", None),
        (f"{jax.__version__}+rocm7.14.1", None),
        ("0.10.99+rocm10.0.0", "pip install jax==0.10.99 jaxlib==0.10.99"),
        ("0.7.1", plugins.INSTALL["rocm"]),
    ],
)
def test_a_plugin_for_another_jax(version, remedy, tmp_path, monkeypatch):
    install(tmp_path, "jax-rocm7-pjrt", version)
    monkeypatch.syspath_prepend(tmp_path)
    fault = plugins.mismatch("rocm")
    assert (fault and fault.command) == remedy
