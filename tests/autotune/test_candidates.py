"""Each operation's candidates are timed, agree with each other, and serve the call if they win."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
import scipy.linalg
from conv import oracle
from conv.checks import assert_same, operands, result_and_gradients
from conv.layers import FIRST, Layer
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec
from sharding.programs import line

import jax_rocm_ext as jrx
from jax_rocm_ext._core.autotune import trial
from jax_rocm_ext._ops.sum import contest, native
from jax_rocm_ext._transforms.explain import platforms
from jax_rocm_ext._transforms.explain.api import survey_of

from .programs import TERMS, column_sums, row_of_sum, run

pytestmark = [
    pytest.mark.no_kernel,
    pytest.mark.unoptimised,
    pytest.mark.usefixtures("no_least_convolution", "no_least_solve"),
]

LAYER = Layer((6, 5), (4, 3), (2, 2), inputs=5, outputs=3, batch=14)
A = np.random.default_rng(0).standard_normal((9, 5, 5)) + 6 * np.eye(5)
B = np.random.default_rng(1).standard_normal((9, 5, 2))


def stock_layer(x, w):
    return lax.conv_transpose(x, w, **LAYER.arguments)


@pytest.mark.parametrize(
    ("winner", "is_enabled"),
    [("stock", False), ("overlap-add", False), ("stock", True), ("phases", True), ("kernel", True)],
)
def test_the_winner_of_a_convolution_serves_it(winner, is_enabled, race):
    race.winner, arrays = winner, operands(LAYER, "float32")
    function = functools.partial(result_and_gradients, stock_layer if is_enabled else LAYER)
    with jrx.enabled(None if is_enabled else ()):
        results, rows, called = run(function, *arrays)
        text = jax.jit(function).lower(*arrays).as_text()
    for ours, right in zip(results, oracle.result_and_gradients(LAYER, *arrays), strict=True):
        assert_same(ours, right.astype("float32"))
    assert [row.route for row in rows] == [winner] * 3
    assert called == (winner == "kernel")
    assert ("dot_general" in text) == (winner == "overlap-add")
    if is_enabled:
        assert (text == jax.jit(function).lower(*arrays).as_text()) == (winner == "stock")
    usual = ["stock", "phases", "overlap-add", "kernel"]
    assert sorted(race.entrants) == [["stock", "dilated", *usual[1:]], usual, usual]


def test_a_part_of_a_stock_convolution_with_instances_agrees(race, monkeypatch):
    """Gradients for each sample have groups that divide the batch."""
    limits = trial.Limits(1 << 40, 2000)
    monkeypatch.setattr(trial, "CPU_LIMITS", limits)
    monkeypatch.setattr(trial, "GPU_LIMITS", limits)
    x, w = np.ones((3, 1, 4, 200), np.float32), np.ones((2, 4, 3), np.float32)

    def loss(w, x):
        return (lax.conv(x, w, (2,), "SAME") ** 2).max()

    with jrx.enabled("conv"):
        _, rows, _ = run(jax.vmap(jax.grad(loss), (None, 0)), w, x)
    assert ["% of the call" in row.reason for row in rows if "conv" in row.operation] == [
        True,
        True,
    ]


CALLS = {
    "slogdet": (lambda of: of.slogdet, np.linalg.slogdet, [A]),
    "inv": (lambda of: of.inv, np.linalg.inv, [A.astype("float32")]),
    "solve": (lambda of: of.solve, np.linalg.solve, [A, B]),
    "shared solve": (lambda of: of.solve, np.linalg.solve, [A[:1], B]),
    "cholesky": (lambda of: of.cholesky, np.linalg.cholesky, [A @ A.mT + 0j]),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_factorisation_leaves_the_kernel_that_loses(name, race):
    (function, right, arrays), race.winner = CALLS[name], None
    with jrx.enabled():
        results, (row,), called = run(function(jnp.linalg), *arrays)
    np.testing.assert_allclose(results, right(*arrays), rtol=1e-4, atol=1e-6)
    xla = "library" if name in ("slogdet", "inv") else "stock"
    assert (row.route, called, race.entrants) == (xla, False, [[xla, "kernel"]])


def test_factors_and_their_solves(race):
    def function(a, b):
        return jrx.lu_solve(jrx.lu_factor(a), b, trans=1)

    x, rows, called = run(function, A, B)
    np.testing.assert_allclose(x, scipy.linalg.solve(A.mT, B))
    assert called
    assert [list(row.seconds) for row in rows] == [["stock", "kernel"]] * 2


@pytest.mark.parametrize("dtype", ["bfloat16", "int8", "complex64"])
def test_a_sum_of_few_terms_may_take_slices(dtype, race):
    race.winner, terms = "slices", TERMS.astype(dtype)
    with jrx.enabled():
        total, (row,), called = run(lambda a: a.sum(1), terms)
    np.testing.assert_array_equal(total.astype(dtype), TERMS.sum(1).astype(dtype))
    assert (row.route, called, race.entrants) == ("slices", False, [["stock", "slices", "kernel"]])


def test_a_real_clock_gives_times():
    row = row_of_sum()
    assert list(row.seconds) == ["stock", "kernel"]
    assert all(0 < seconds < 10 for seconds in row.seconds.values())


def test_what_differs_in_shape_type_layout_precision_or_outputs_is_timed_apart():
    def names(function, *arrays):
        entries = survey_of(function, arrays, {}, None).entries
        return {entry.verdicts[0].contest.name for entry in entries}

    x, w, _ = operands(LAYER, "float32")
    layers = [LAYER.but(batch=5), LAYER.but(layout=FIRST), LAYER.but(padding="VALID")]
    found = [
        *(names(layer, *operands(layer, "float32")[:2]) for layer in (LAYER, *layers)),
        names(LAYER, x.astype("float16"), w.astype("float16")),
        names(functools.partial(LAYER, precision="highest"), x, w),
        *(names(function, A) for function in (jrx.det, jrx.slogdet, jrx.inv, jax.jacrev(jrx.det))),
    ]
    assert len(set().union(*found)) == len(found)


def test_one_device_s_share_is_timed(race):
    if routes.platform() != "cpu":
        pytest.skip("it needs four devices")
    sharded = jax.device_put(np.tile(A, (4, 1, 1)), NamedSharding(line(), PartitionSpec("x")))
    with jax.set_mesh(line()):
        assert run(jrx.det, sharded)[1][0].seconds
    assert run(jrx.det, A)[1][0].seconds
    assert len(race.entrants) == 1


def test_a_huge_batch_is_timed_on_a_part_and_a_huge_matrix_not_at_all(race):
    def rows_of(function, *shape):
        with jrx.recording() as rows:
            jax.jit(function).lower(jax.ShapeDtypeStruct(shape, "float32"))
        return rows

    assert "% of the call" in rows_of(column_sums, 1 << 36, 3)[0].reason
    assert not rows_of(jrx.slogdet, 4000, 4000)[0].seconds
    assert len(race.entrants) == 1


def test_a_part_that_is_far_too_short_grows(monkeypatch):
    monkeypatch.setattr(contest.Contest, "cpu_slowdown", 1 << 21)
    monkeypatch.setattr(trial, "_CPU_SECONDS", 1e6)
    assert "% of the call" not in row_of_sum().reason


def test_no_candidate_can_abort_miopen_or_pass_its_indices():
    def contests(layer, dtype):
        types = [jax.ShapeDtypeStruct(shape, dtype) for shape in layer.shapes[:2]]
        with platforms.assumed("rocm"):
            return [x.verdicts[0].contest for x in survey_of(layer, types, {}, "rocm").entries]

    assert all(contests(LAYER, "float32"))
    assert not any(contests(LAYER, "float64") + contests(LAYER.but(batch=1 << 24), "float32"))


@pytest.mark.parametrize(
    "layer",
    [
        Layer((16, 16), (5, 5), (2, 2), 1024, 512, batch=64),
        Layer((2, 2), (5, 5), (2, 2), 2048, 2048, batch=999),
        Layer((500, 511, 257), (3, 3, 3), (2, 2, 2), 8, 1, batch=1, layout=FIRST),
    ],
)
def test_every_candidate_takes_the_part_that_a_gpu_times(layer):
    types = [jax.ShapeDtypeStruct(shape, "bfloat16") for shape in layer.shapes]
    with platforms.assumed("rocm"):
        survey = survey_of(functools.partial(result_and_gradients, layer), types, {}, "rocm")
        for whole in (entry.verdicts[0].contest for entry in survey.entries[:3]):
            part = trial.part_of(whole, "rocm")
            assert part.work < whole.work
            arrays = jax.eval_shape(part.operands)
            forms = (functools.partial(part.compute, each) for each in whole.candidates)
            shapes = {jax.eval_shape(form, *arrays)[0].shape for form in forms}
            assert shapes == {part.shape_of(part.call.result)}


def test_a_trial_runs_on_the_program_s_own_device(monkeypatch):
    used, run_trial, last = [], trial.run, jax.local_devices()[-1]
    monkeypatch.setattr(trial, "run", lambda *args: used.append(args[2]) or run_trial(*args))
    run(column_sums, jax.device_put(TERMS, last))
    jrx.tune(jrx.det, jax.device_put(A, last))
    assert used == [last, last]


def _break(monkeypatch, name, form):
    broken = [
        dataclasses.replace(each, form=form) if each.name == name else each
        for each in contest.CANDIDATES
    ]
    monkeypatch.setattr(contest, "CANDIDATES", broken)


def _raises(message):
    def form(call, a):
        raise RuntimeError(message)

    return form


def _off_by_one_term(call, a):
    return [native.reduce(call, a)[0].at[-1].add(2)]


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (_raises("no launch"), r"'kernel' failed and is dropped \(RuntimeError: no launch\)"),
        (_off_by_one_term, "'kernel' disagrees with 'stock'"),
        (lambda call, a: [a.sum(0) * np.nan], "'kernel' disagrees with 'stock'"),
    ],
    ids=["fails", "wrong", "nan"],
)
def test_a_bad_candidate_is_dropped_with_one_warning(form, message, race, monkeypatch):
    _break(monkeypatch, "kernel", form)
    with pytest.warns(jrx.TuningWarning, match=message) as caught:
        rows = row_of_sum(), run(column_sums, np.tile(TERMS, (2, 1)))[1][0]
    assert len(caught) == 1
    assert [(row.route, list(row.seconds)) for row in rows] == [("stock", ["stock"])] * 2


def test_stock_is_dropped_if_the_others_agree_against_it(race, monkeypatch):
    _break(monkeypatch, "stock", _off_by_one_term)
    with pytest.warns(jrx.TuningWarning, match="'stock' disagrees with 'slices'"):
        run(lambda a: jrx.sum(a, 1), TERMS)
    assert race.entrants == [["slices", "kernel"]]


@pytest.mark.parametrize(
    ("name", "error"), [("stock", "CUBLAS_STATUS_ALLOC_FAILED"), ("kernel", "RESOURCE_EXHAUSTED")]
)
def test_a_full_device_keeps_the_default_and_saves_nothing(name, error, monkeypatch, tmp_path):
    _break(monkeypatch, name, _raises(error))
    with pytest.warns(jrx.TuningWarning, match="the default route holds"):
        assert not row_of_sum().seconds
    assert not row_of_sum().seconds
    assert not list(tmp_path.rglob("*.json"))


def test_the_checks_of_a_program_do_not_reach_a_trial(race):
    strict = {
        "jax_transfer_guard": "disallow",
        "jax_numpy_rank_promotion": "raise",
        "jax_numpy_dtype_promotion": "strict",
        "jax_debug_nans": True,
    }
    usual = {name: jax.config.values[name] for name in strict}
    try:
        for pair in strict.items():
            jax.config.update(*pair)
        jax.jit(lambda a: jrx.cholesky(a)).lower(jax.ShapeDtypeStruct(A.shape, "complex64"))
    finally:
        for pair in usual.items():
            jax.config.update(*pair)
    assert race.entrants == [["stock", "kernel"]]
