"""When a compile times a call, and which saved results hold."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import jax
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._cli import main
from jax_rocm_ext._core import devices, tuning
from jax_rocm_ext._core.autotune import cache, contest
from jax_rocm_ext._core.tuning import Timing

from .programs import TERMS, column_sums, row_of_sum

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

NAME = "sum of float32[32768, 3] over [0] in float32"


@pytest.fixture(autouse=True)
def _stock_wins(race):
    race.winner = "stock"


def test_a_call_is_timed_once_also_across_processes(race, restart, capsys):
    first = row_of_sum()
    assert (first.route, first.seconds) == ("stock", {"stock": 1e-3, "kernel": 2e-3})
    assert row_of_sum() == first
    restart()
    assert row_of_sum() == first == jrx.explain(column_sums, TERMS)[0]
    assert len(race.entrants) == 1
    assert "it was the fastest: stock 1 ms, kernel 2 ms" in str(jrx.explain(column_sums, TERMS))
    main(["info"])
    assert f"1 saved in {cache.folder_of(jax.devices()[0])}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("owner", "name"), [(devices, "model_of"), (devices, "driver_of"), (cache, "_versions")]
)
def test_another_device_driver_or_version_times_again(owner, name, race, restart, monkeypatch):
    row_of_sum()
    restart()
    monkeypatch.setattr(owner, name, lambda *_: "another")
    row_of_sum()
    assert len(race.entrants) == 2


@pytest.mark.parametrize("damage", ["", "{", '{"format": 1}', "winner", "seconds"])
def test_a_damaged_result_is_timed_again(damage, race, restart, tmp_path):
    row_of_sum()
    (file,) = tmp_path.rglob("*.json")
    content = json.loads(file.read_text())
    file.write_text(json.dumps(content | {damage: 7}) if damage in content else damage)
    restart()
    assert row_of_sum().seconds
    assert len(race.entrants) == 2
    assert json.loads(file.read_text()) == content


def test_the_runner_up_serves_if_the_winner_is_no_candidate(race):
    saved = Timing("other", {"stock": 3, "other": 1, "kernel": 2})
    cache.write(jax.devices()[0], NAME, saved)
    assert (row_of_sum().route, race.entrants) == ("kernel", [])


def test_a_folder_that_cannot_be_written_is_no_error(race, monkeypatch):
    monkeypatch.setenv("JRX_CACHE_DIR", os.devnull)
    assert row_of_sum().route == row_of_sum().route == "stock"
    assert len(race.entrants) == 1


def test_writers_never_show_a_reader_half_a_result():
    device = jax.devices()[0]

    def write_and_read(index):
        own = Timing(str(index), dict.fromkeys(map(str, range(index, 400)), 1.0))
        cache.write(device, "call", own)
        found = cache.read(routes.platform(), device, "call")
        return len(found.seconds) + int(found.winner)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(40))) == {400}
    assert len(list(cache.folder_of(device).iterdir())) == 1


def test_threads_that_compile_at_once_time_once(race):
    def lower(_):
        return jax.jit(lambda a: column_sums(a)).lower(TERMS).as_text()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lower, range(4)))) == 1
    assert len(race.entrants) == 1


BARS = {
    "switch": ("JRX_AUTOTUNE", "0"),
    "level": ("XLA_FLAGS", "--xla_gpu_autotune_level=4 --xla_gpu_autotune_level=0"),
    "deterministic": ("XLA_FLAGS", "--xla_gpu_deterministic_ops"),
    "exclude": ("XLA_FLAGS", "--a= --xla_gpu_exclude_nondeterministic_ops=True --b"),
}


@pytest.mark.parametrize("bar", BARS.values(), ids=list(BARS))
def test_where_timing_is_barred_saved_results_hold(bar, race, restart, monkeypatch):
    jax.devices()  # XLA has then read its flags
    with monkeypatch.context() as barred:
        barred.setenv(*bar)
        assert not row_of_sum().seconds
    row_of_sum()
    restart()
    monkeypatch.setenv(*bar)
    assert row_of_sum().route == "stock"
    assert len(race.entrants) == 1


def test_flags_that_are_off_bar_nothing_and_a_jit_has_its_own(monkeypatch):
    jax.devices()
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=false --xla_gpu_autotune_level=3")
    assert not row_of_sum(compiler_options={"xla_gpu_deterministic_ops": True}).seconds
    assert row_of_sum().seconds


def test_only_a_gpu_times_by_default(monkeypatch):
    monkeypatch.setenv("JRX_AUTOTUNE", "yes please")
    with pytest.warns(jrx.TuningWarning, match="set it to 0 or 1"):
        assert bool(row_of_sum().seconds) == (routes.platform() != "cpu")


def test_small_calls_forced_routes_exports_and_explain_time_nothing(race, monkeypatch):
    for implementation in ("native", "xla"):
        jax.jit(lambda a, x=implementation: jrx.sum(a, 0, implementation=x)).lower(TERMS)
    jax.export.export(jax.jit(lambda a: column_sums(a)))(TERMS)
    assert jrx.explain(column_sums, TERMS)[0].reason.endswith("the first compile will time it")
    monkeypatch.setattr(contest, "MIN_WORK", TERMS.size + 1)
    row_of_sum()
    assert not race.entrants


def test_an_absent_device_follows_what_all_of_its_platform_agree_on(race):
    absent = next(name for name in ("rocm", "cuda") if name != routes.platform())

    def route_after(machine, winner):
        folder = cache.root() / absent / cache._versions() / machine
        folder.mkdir(parents=True)
        cache._FORMAT.write(
            folder / cache._file(NAME), {"call": NAME, **Timing(winner, {winner: 1}).stored()}
        )
        return jrx.explain(column_sums, TERMS, platform=absent)[0].route

    assert jrx.explain(column_sums, TERMS, platform=absent)[0].route == "xla-gpu"
    assert route_after("a", "kernel") == route_after("b", "kernel") == "kernel"
    assert route_after("c", "stock") == "xla-gpu"


def test_a_pin_wins_over_a_timing_and_that_over_a_measured_class(race, monkeypatch):
    content = tuning.Tuning()
    content.record(jax.devices()[0], "sum/narrow-columns float32", Timing("kernel", {"kernel": 1}))
    tuning.write(tuning.path(), content)
    assert row_of_sum().route == "stock"
    routes.pin({"sum/narrow-columns": "native"})
    assert row_of_sum().route == "kernel"
    assert len(race.entrants) == 1


def test_a_pin_that_a_route_does_not_heed_bars_no_timing(race):
    routes.pin({"solve/n33-up": "native"})
    jax.jit(lambda a: jrx.cholesky(a)).lower(jax.ShapeDtypeStruct((257, 257), "float32"))
    assert len(race.entrants) == (not routes.backend().is_gpu)


def test_tune_times_ahead_and_its_file_serves_another_machine(race, restart, tmp_path, monkeypatch):
    monkeypatch.setenv("JRX_AUTOTUNE", "0")
    cleared, file = [], tmp_path / "new" / "job.json"
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    shape = jax.ShapeDtypeStruct(TERMS.shape, TERMS.dtype)
    rows = jrx.tune(lambda a, axis: a.sum(axis), shape, axis=0, file=file)
    assert (rows[0].route_if_enabled, list(rows[0].seconds)) == ("stock", ["stock", "kernel"])
    assert jrx.tune(column_sums, shape, file=str(file))[0].route == "stock"
    assert len(race.entrants) == len(cleared) == 1

    restart()
    monkeypatch.setenv("JRX_CACHE_DIR", str(tmp_path / "elsewhere"))
    assert not row_of_sum().seconds
    monkeypatch.setenv("JRX_TUNING_FILE", str(file))
    assert row_of_sum().route == "stock"


def test_tune_refuses_bad_arguments_before_it_times(race, tmp_path):
    (damaged := tmp_path / "damaged.json").write_text("{")
    with pytest.raises(TypeError, match="expects a function"):
        jrx.tune(TERMS)
    with pytest.raises(TypeError, match="file must be a path"):
        jrx.tune(column_sums, TERMS, file=3)
    for file in (damaged, damaged / "below"):
        with pytest.raises(Exception, match=r"damaged\.json"):
            jrx.tune(column_sums, TERMS, file=file)
    assert not race.entrants
