"""`tune` saves each class's winner, and dispatch and `explain` follow it."""

import functools
import json
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._cli import main, tune
from jax_rocm_ext._core import backends, devices, tuning
from jax_rocm_ext._core.autotune import timing, trial
from jax_rocm_ext._core.tuning import Timing
from jax_rocm_ext._ops import class_names, operations
from jax_rocm_ext._ops.sum import native
from jax_rocm_ext._transforms.explain import platforms

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

SAMPLES = {name: each for op in operations() for name, each in op.samples().items()}
OF_GPUS = [name for name in SAMPLES if "/patches/" in name or "/long-sums/" in name]
VERSION_1 = Path(__file__).with_name("tuning-v1.json")
VERSION_2 = Path(__file__).with_name("tuning-v2.json")
MATRICES = np.random.default_rng(0).standard_normal((5, 4, 4), np.float32)


@pytest.fixture
def file(tmp_path, monkeypatch):
    path = tmp_path / "folder" / "tuning.json"
    path.parent.mkdir()
    monkeypatch.setenv("JRX_TUNING_FILE", str(path))
    return path


def route_of(sample, platform=None, dtype="float32"):
    operands = (jax.ShapeDtypeStruct(shape, dtype) for shape in sample.shapes(1))
    (row,) = jrx.explain(sample.function, *operands, platform=platform)
    return row


def slogdet_runs_a_kernel():
    with routes.kernels_called() as calls:
        logabsdet = jax.jit(lambda a: jrx.slogdet(a).logabsdet)(MATRICES)
        assert np.allclose(logabsdet, np.linalg.slogdet(MATRICES)[1], atol=1e-4)
    return bool(calls)


def test_every_class_has_samples_and_may_stand_in_a_file():
    assert list(SAMPLES) == class_names()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_gpu_times_every_sample_for_its_own_class(name):
    (job,) = (job for job in tune.jobs(None, ["float32"]) if job.shape_class == name)
    with platforms.assumed("rocm"):
        contests = list(tune.contests_of(job, "rocm"))
    assert len(contests) == len(SAMPLES[name])
    assert all(trial.part_of(each, "rocm") for each in contests)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - OF_GPUS))
def test_a_class_follows_its_own_entry(name, file):
    routes.pin({other: "xla" if other == name else "native" for other in SAMPLES})
    assert not route_of(SAMPLES[name][0]).is_kernel


def test_native_passes_a_pin_by(file):
    routes.pin({"det/n3-8": "xla"})
    assert jrx.explain(functools.partial(jrx.slogdet, implementation="native"), MATRICES)[
        0
    ].is_kernel


@pytest.mark.parametrize(("entries", "is_kernel"), [({}, False), ({"det/n129-up": "native"}, True)])
def test_a_file_from_before_a_class_was_split_holds_for_both_parts(entries, is_kernel, file):
    routes.pin({"det/n33-up": "xla", **entries})
    assert not route_of(SAMPLES["det/n33-up"][0]).is_kernel
    assert route_of(SAMPLES["det/n129-up"][0]).is_kernel == is_kernel


@pytest.mark.parametrize(
    "name", ["sum/rows", "conv/wide/fine", "conv/patches/coarse", "det/n129-up"]
)
def test_a_gpu_takes_a_kernel_that_won(name, file, monkeypatch):
    (sample, *_), device = SAMPLES[name], jax.devices()[0]
    assert not route_of(sample, platform="rocm").is_kernel
    monkeypatch.setattr(devices, "first_of", lambda platform: device)
    routes.pin({name: "native"})
    row = route_of(sample, platform="rocm")
    assert row.is_kernel
    assert f"tune found the kernel faster for {name}" in row.reason


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.usefixtures("no_least_convolution")
def test_enable_runs_the_side_that_was_timed_and_explain_agrees(stride, file):
    def layer(x, w):
        return jax.lax.conv_transpose(x, w, (stride,), "SAME")

    x, w = np.ones((2, 9, 4), np.float32), np.ones((4, 4, 3), np.float32)
    routes.pin({name: "xla" for name in SAMPLES if name.startswith("conv")})
    with jrx.enabled():
        (row,) = jrx.explain(layer, x, w, platform="cpu")
        lowered = jax.jit(layer).trace(x, w).lower(lowering_platforms=("cpu",)).as_text()
    assert not row.is_kernel
    assert "custom_call" not in lowered
    assert lowered.count("stablehlo.convolution") == stride  # one for each phase


def test_a_winning_kernel_that_cannot_load_is_passed_by(file):
    routes.pin({"det/n3-8": "native"})
    with backends.imagined(routes.platform(), backends.Backend(problem="broken")):
        assert not route_of(SAMPLES["det/n3-8"][0]).is_kernel


@pytest.mark.parametrize("other", [None, "device", "version"])
def test_programs_follow_the_entry_of_this_device_and_version(other, file):
    model = "another" if other == "device" else devices.model_of(jax.devices()[0])
    version = "0.0.1" if other == "version" else jax.__version__
    content = json.loads(VERSION_1.read_text()) | {
        "devices": {model: {version: {"det/n3-8": "xla"}}}
    }
    file.write_text(json.dumps(content, indent=1), "utf-8-sig", newline="\r\n")
    assert slogdet_runs_a_kernel() == (other is not None)


def write_devices(file, devices_text):
    """MODEL and VERSION stand for those of this process."""
    model = devices.model_of(jax.devices()[0])
    text = devices_text.replace("MODEL", model).replace("VERSION", jax.__version__)
    file.write_text(f'{{"format": "jax_rocm_ext tuning", "version": 1, "devices": {{{text}}}}}')


HOLDS = '"solve/n1-8": "xla"'
SLIPS = {
    "class": (
        '"MODEL": {"VERSION": {"det/n9_32": "xla", HOLDS}}',
        "'det/n9_32' is unknown and ignored; write 'det/n9-32'",
    ),
    "capitals": ('"MODEL": {"VERSION": {"SUM/ROWS": "xla", HOLDS}}', "write 'sum/rows'"),
    "unlike-any": ('"MODEL": {"VERSION": {"\\ud800": "xla", HOLDS}}', "choose from det/n1-2, "),
    "class-twice": ('"MODEL": {"VERSION": {"solve/n1-8": "native", HOLDS}}', "more than once"),
    "version-twice": ('"MODEL": {"VERSION": {}, "VERSION": {HOLDS}}', "more than once"),
    "device-twice": ('"MODEL": {}, "MODEL": {"VERSION": {HOLDS}}', "more than once"),
    "spaced-device": ('"MODEL ": {}, "MODEL": {"VERSION": {HOLDS}}', " ' is ignored; write"),
    "spaced-version": ('"MODEL": {" VERSION": {}, "VERSION": {HOLDS}}', "is ignored; write"),
}


@pytest.mark.parametrize(("text", "message"), SLIPS.values(), ids=list(SLIPS))
def test_a_slip_is_named_once_and_the_rest_holds(text, message, file, capsys):
    write_devices(file, text.replace("HOLDS", HOLDS))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert not route_of(SAMPLES["solve/n1-8"][0]).is_kernel
        assert route_of(SAMPLES["det/n9-32"][0]).is_kernel
    (warning,) = caught
    assert warning.category is jrx.TuningWarning
    assert str(file) in str(warning.message)
    assert message in str(warning.message)
    main(["info"])
    printed = capsys.readouterr().out
    assert f"1 class in {file}" in printed
    assert message in printed


def test_info_says_why_nothing_is_tuned(file, capsys):
    main(["info"])
    assert f"there is no {file}" in capsys.readouterr().out
    file.write_text(VERSION_1.read_text())
    main(["info"])
    assert "it has 'Example GPU', jax '0.10.2'" in capsys.readouterr().out


def test_tune_names_an_unknown_class_and_keeps_it(file, monkeypatch, capsys):
    write_devices(file, '"MODEL": {"VERSION": {"of/a-later-release": "xla"}}')
    monkeypatch.setattr(tune, "_time", lambda job, device: {})
    assert main(["tune"]) == 0
    assert "'of/a-later-release' is unknown" in capsys.readouterr().err
    assert tuning.read(file).pins_of(jax.devices()[0]) == {"of/a-later-release": "xla"}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "[" * 100_000,
        VERSION_1.read_text()[:60],
        VERSION_1.read_text().replace('"xla"', '"fast"'),
        VERSION_1.read_text().replace('"devices"', '"other"'),
        VERSION_1.read_text().replace('"version": 1', '"version": 3'),
        VERSION_2.read_text().replace("0.00021", "NaN"),
        VERSION_2.read_text().replace('"winner": "kernel"', '"winner": "native"'),
        VERSION_2.read_text().replace('"rocm": {', '"rocm": {"x": [], '),
    ],
    ids=[
        "empty",
        "list",
        "deep",
        "cut",
        "winner",
        "no-devices",
        "newer",
        "seconds",
        "no-candidate",
        "measured",
    ],
)
def test_a_damaged_file_gets_one_warning_and_is_kept(text, file, capsys):
    file.write_text(text)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert slogdet_runs_a_kernel()
        assert route_of(SAMPLES["det/n9-32"][0]).is_kernel
    assert [(each.category, str(file) in str(each.message)) for each in caught] == [
        (jrx.TuningWarning, True)
    ]
    assert main(["tune"]) == 2
    assert str(file) in capsys.readouterr().err
    assert file.read_text() == text


def test_a_file_of_version_2_holds_for_a_device_that_is_absent(file):
    file.write_text(VERSION_2.read_text().replace("0.10.2", jax.__version__))
    (of_call,) = jrx.explain(
        lambda a: jrx.sum(a, 0), jax.ShapeDtypeStruct((4096, 65536), "float32"), platform="rocm"
    )
    assert (of_call.route, of_call.seconds) == ("kernel", {"stock": 0.00031, "kernel": 0.00021})
    assert route_of(SAMPLES["sum/rows"][0], "rocm", "bfloat16").is_kernel
    assert not route_of(SAMPLES["sum/rows"][0], "rocm", "float32").is_kernel
    assert not route_of(SAMPLES["sum/rows"][0], "cuda", "bfloat16").is_kernel


def test_tune_tells_types_and_gradients_apart_and_keeps_other_entries(file, monkeypatch):
    file.write_text(VERSION_1.read_text())
    routes.pin({"det/n3-8": "native", "sum/rows": "xla"})
    few = [job for job in tune.jobs(["det"], ["float32", "float64"]) if "n3-8" in job.shape_class]
    monkeypatch.setattr(tune, "jobs", lambda *_: few)
    speeds = {"float32": 2, "float32 gradient": 0.5, "float64": 0.5, "float64 gradient": 0.95}

    def run(contest, sides, device):
        return Timing("xla", {"xla": speeds[contest.kind], "kernel": 1}), {}

    monkeypatch.setattr(trial, "run", run)
    command, before = ["tune", "--op", "det", "--dtype", "float32", "float64"], file.read_text()
    assert main([*command, "--dry-run"]) == 0
    assert file.read_text() == before
    assert main(command) == 0
    assert "det/n3-8" in tuning.read(file).pins_of(jax.devices()[0])
    assert main(command[:3]) == 0
    saved = tuning.read(file)
    assert saved.pins_of(jax.devices()[0]) == {"sum/rows": "xla"}
    assert saved.pins["Example GPU"] == {"0.10.2": {"conv/wide/fine": "native", "sum/rows": "xla"}}
    assert "det/n3-8 float64 gradient" not in saved.measured_on(jax.devices()[0])
    value, _, gradient, _ = SAMPLES["det/n3-8"]
    found = [route_of(x, dtype=t).is_kernel for t in ("f4", "f8") for x in (value, gradient)]
    assert found == [True, False, False, True]
    assert route_of(gradient).reason == "tune found XLA faster for det/n3-8 float32 gradient"


@pytest.mark.parametrize(("error", "status"), [(0, 0), (1000, 1)])
def test_tune_times_both_sides_and_saves_only_if_they_agree(error, status, file, monkeypatch):
    file.parent.rmdir()
    kernel, (job, *_) = native.reduce, tune.jobs(["sum"], ["float32"])
    monkeypatch.setattr(native, "reduce", lambda *operands: [kernel(*operands)[0] + error])
    monkeypatch.setattr(tune, "jobs", lambda *_: [job])
    monkeypatch.setattr(timing, "_BUDGET", 0)
    with routes.kernels_called() as calls:
        assert main(["tune"]) == status
    assert calls["sum"]
    assert file.exists() == (status == 0)


def test_tune_refuses_filters_that_leave_nothing(capsys):
    assert main(["tune", "--op", "det", "--dtype", "float16"]) == 2
    assert "--dtype" in capsys.readouterr().err
