"""`explain` lists each operation, and agrees with the program that is compiled."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from enable.programs import MARKS, STOCK, lowered, matrices, targets, upsample, whole_numbers
from jax import lax

import jax_rocm_ext as jrx
from jax_rocm_ext._core import backends

pytestmark = MARKS


def struct(*shape, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype)


def _routes(explanation):
    return [(row.operation, row.route, row.count) for row in explanation]


@pytest.fixture
def without_gpu_modules(monkeypatch):
    load, missing = backends._load, backends.Backend(problem="not built")
    monkeypatch.setattr(backends, "_load", lambda name: load(name) if name == "cpu" else missing)


@pytest.fixture
def unbuilt(monkeypatch):
    """An installation that has no kernels at all."""
    monkeypatch.setattr(backends, "_load", lambda name: backends.Backend(problem="not built"))


def test_table():
    def function(a, x):
        return jax.vmap(jrx.slogdet)(a), jrx.sum(x * x, 1)

    explanation = jrx.explain(function, struct(7, 5, 4, 4), struct(512, 128))
    assert str(explanation).splitlines() == [
        f"On {routes.platform()}:",
        "operation     shape         dtype    count  route   reason",
        "slogdet       [7, 5, 4, 4]  float32  1      kernel  one pass over memory, and no call for "
        "each matrix",
        "sum over [1]  [512, 128]    float32  1      fused   a kernel would end fusion with the "
        "code that makes the operand",
    ]
    assert len(explanation) == 2
    first = explanation[0]
    assert (first.shapes, first.dtype, first.is_kernel) == (((7, 5, 4, 4),), np.float32, True)


def test_a_program_without_any():
    explanation = jrx.explain(jnp.sin, 1.0)
    assert not explanation
    assert "no operation" in str(explanation)


def _mixed(a, x, w, terms):
    twice = jax.jit(lambda a: jnp.linalg.inv(a))
    results = [
        twice(twice(a)),
        jrx.det(a + 1),
        upsample(x, w) ** 2,
        jrx.conv_transpose(x, w, (3,), "VALID"),
        terms.sum(0),
        (terms * terms).sum(0),
    ]
    return functools.reduce(jnp.add, map(jnp.max, results))


@pytest.mark.parametrize("ops", [(), None, ("sum", "inv")], ids=str)
def test_agrees_with_the_kernels_that_run(ops):
    operands = matrices(2, 3, 3), *STOCK["conv"][1], whole_numbers(256, 128)
    function = jax.jit(jax.value_and_grad(_mixed, (1, 2)))
    with jrx.enabled(ops):
        with routes.kernels_called() as calls:
            jax.block_until_ready(function(*operands))
        # JAX has now cached the trace and the lowering.
        explanation = jrx.explain(function, *operands)
        assert jrx.explain(function, *operands) == explanation
        assert "jax_rocm_ext.entry" not in function.lower(*operands).as_text()
    assert sum(row.count for row in explanation if row.is_kernel) == calls.total() > 0
    assert any(row.route_if_enabled for row in explanation) == (ops is not None)


@pytest.mark.parametrize("name", STOCK)
def test_stock_operations_are_listed_on_or_off(name):
    function, operands, _ = STOCK[name]
    (off,) = jrx.explain(function, *operands)
    assert not targets(lowered(function, *operands))
    with jrx.enabled():
        (on,) = jrx.explain(function, *operands)
    assert (on.route, on.is_kernel, on.route_if_enabled) == ("kernel", True, None)
    assert (off.route, off.is_kernel, off.route_if_enabled) == ("stock", False, "kernel")
    assert off.operation.startswith(name)
    assert off.reason.startswith("enable() is off")


def test_nothing_is_compiled_or_run(caplog):
    calls = []

    def function(a):
        jax.debug.callback(calls.append, jrx.slogdet(a).sign)

    with jax.log_compiles(), routes.kernels_called() as kernels:
        explanation = jrx.explain(function, struct(2**30, 4, 4))
    assert _routes(explanation) == [("slogdet", "kernel", 1)]
    assert not calls
    assert not kernels
    assert "XLA compilation" not in caplog.text


def test_dead_operations_are_left_out():
    def body(a):
        jrx.det(a)
        jnp.linalg.slogdet(a)
        return jrx.slogdet_and_inv(a)[2]

    def function(a):
        jrx.sum(a)
        return lax.while_loop(lambda a: a[0, 0] > 0, body, a)

    (row,) = jrx.explain(function, struct(4, 4))
    assert "inv" in row.operation


def test_a_function_counts_once_for_each_call():
    @jax.checkpoint
    def looped(a):
        return lax.fori_loop(0, 5, lambda _, a: jrx.inv(a), a)

    explanation = jrx.explain(lambda a: jrx.inv(looped(looped(a))), struct(4, 4))
    assert _routes(explanation) == [("inv", "kernel", 3)]


def test_an_operation_of_several_calls_is_one_row():
    explanation = jrx.explain(lambda x: jrx.sum(x, (0, 2)), struct(64, 4, 64, 4))
    assert _routes(explanation) == [("sum over [0, 2]", "kernel", 1)]


def test_static_and_keyword_arguments():
    def function(x, axis, *, fun):
        return {"label": fun, "total": getattr(jrx, fun)(x["terms"], axis)}

    plain = jrx.explain(function, {"terms": struct(512, 128)}, 1, fun="sum")
    jitted = jax.jit(jrx.sum, static_argnames="axis")
    assert jrx.explain(jitted, struct(512, 128), axis=1) == plain
    assert _routes(plain) == [("sum over [1]", "kernel", 1)]


@pytest.mark.parametrize(
    ("function", "operands", "name", "reason"),
    [
        (jrx.inv, [struct(0, 4, 4)], "empty", "nothing to compute"),
        (functools.partial(jrx.inv, implementation="xla"), [struct(2, 2)], "library", "was passed"),
        (
            upsample,
            [struct(1, 4, 2, dtype="int8"), struct(2, 2, 2, dtype="int8")],
            "unusual",
            "floats",
        ),
        (lambda x: x.sum(dtype="int8"), [struct(9)], "stock", "no kernel adds in int8"),
        (lambda x, w: lax.conv(x, w, (1,), "SAME"), 2 * [struct(2, 2, 3)], "unstrided", "faster"),
    ],
)
def test_reasons(function, operands, name, reason):
    with jrx.enabled():
        (row,) = jrx.explain(function, *operands)
    assert row.route == name
    assert reason in row.reason


@pytest.mark.usefixtures("without_gpu_modules")
@pytest.mark.parametrize("platform", ["rocm", "cuda"])
def test_a_gpu_that_is_elsewhere(platform):
    if backends.jax_runs_on(platform):
        pytest.skip("this GPU is here")

    def function(small, large, terms, x, w):
        dense = lax.conv(x, x, (1,), "SAME")
        return *map(jnp.linalg.inv, (small, large)), terms.sum(), upsample(x, w), dense

    operands = struct(8, 8), struct(200, 200), struct(2**20), struct(2, 5, 3), struct(3, 3, 4)
    expected = ["kernel", "few-large", "xla-gpu", "unstrided-gpu", "library"]
    explanation = jrx.explain(function, *operands, platform=platform)
    assert sorted(row.route_if_enabled for row in explanation) == sorted(expected)
    assert explanation.platform == platform
    assert f"no {platform} kernels" in str(explanation)
    assert backends.load(platform).module is None


@pytest.mark.usefixtures("unbuilt")
def test_missing_kernels_of_this_machine_are_the_reason():
    (row,) = jrx.explain(jrx.inv, struct(2, 2))
    assert (row.is_kernel, row.reason) == (False, "not built")


def test_a_platform_without_kernels():
    (row,) = jrx.explain(jrx.inv, struct(2, 2), platform="tpu")
    assert not row.is_kernel
    assert "no kernels for platform 'tpu'" in row.reason


def test_bad_arguments():
    with pytest.raises(ValueError, match="'cpu', 'rocm', 'cuda', 'tpu', got 'gpu'"):
        jrx.explain(jrx.det, struct(2, 2), platform="gpu")
    with pytest.raises(TypeError, match="expects a function"):
        jrx.explain(struct(2, 2))
    with pytest.raises(ValueError, match="must have shape"):
        jrx.explain(jnp.linalg.slogdet, struct(2, 3))


def _padded_dots(x, w):
    return [jnp.pad(x, ((0, 0), (0, 6)), constant_values=fill) @ w for fill in (0, 1)]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_padded_dots(wrap):
    operands, unpadded = (struct(3, 2), struct(8, 5)), wrap(jrx.unpad_dots(_padded_dots))
    jax.eval_shape(unpadded, *operands)
    with jrx.enabled():
        before, after = (jrx.explain(f, *operands) for f in (wrap(_padded_dots), unpadded))
    saved = 2 * 3 * 6 * 5
    assert [(row.route, row.operations_saved) for row in before] == [("stock", saved), ("stock", 0)]
    assert [(row.route, row.operations_saved) for row in after] == [
        ("unpadded", saved),
        ("stock", 0),
    ]
    assert before[0].reason.startswith(f"unpad_dots would save {saved} operations")
    assert before[1] == after[1]
    assert "zero" in after[1].reason
