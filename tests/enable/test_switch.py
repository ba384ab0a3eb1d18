"""Turning `enable` on and off."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import pytest
from fresh_python import output_of
from jax._src.interpreters import ad, mlir
from jax._src.numpy import linalg

import jax_rocm_ext as jrx

from .programs import MARKS, STOCK, assert_close, lowered, run, targets

pytestmark = MARKS


_TARGETS = {"lu": "lu", "cholesky": "cholesky", "triangular_solve": "substitute"}
_LOWERED = {"sum", "conv", *_TARGETS}


def _enabled_now():
    """Stock's `inv` has a `solve` in it, and that an LU, so only a name's own target tells."""
    return {
        name
        for name, (function, operands, family) in STOCK.items()
        if _TARGETS.get(name, family) in targets(lowered(function, *operands))
    }


def _state_of_jax():
    primitives = jax.lax.reduce_sum_p, jax.lax.conv_general_dilated_p
    primitives += tuple(getattr(jax.lax.linalg, f"{name}_p") for name in _TARGETS)
    tables = [mlir._platform_specific_lowerings[name] for name in ("cpu", "cuda", "rocm")]
    tables += [mlir._lowerings, ad.primitive_jvps]
    functions = jnp.linalg.slogdet, jnp.linalg.det, jnp.linalg.inv, jnp.linalg.solve
    return (
        [table.get(primitive) for table in tables for primitive in primitives],
        [primitive in mlir._uncacheable_primitives for primitive in primitives],
        [(f, f.__wrapped__.__code__, dict(vars(f.__wrapped__))) for f in functions],
    )


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f], ids=["jit", "eager"])
@pytest.mark.parametrize("name", STOCK)
def test_functions_that_ran_earlier_follow_the_switch(name, wrap):
    function, operands, family = STOCK[name]
    function, operands = wrap(function), jax.device_put(operands)
    expected, _ = run(function, *operands)
    for switch, kernels in 2 * [(jrx.disable, set()), (jrx.enable, {family})]:
        switch()
        for _ in range(2):  # the second call takes JAX's fast path
            results, called = run(function, *operands)
            assert called == kernels
        assert_close(results, expected)


def test_one_disable_undoes_any_number_of_enables():
    before = _state_of_jax()
    jrx.disable()
    jrx.enable()
    once = _state_of_jax()
    jrx.enable()
    assert _state_of_jax() == once != before
    jrx.disable()
    assert _state_of_jax() == before


def test_switching_back_traces_nothing_again():
    traces = []
    function = jax.jit(lambda: traces.append(None))
    for switch in 2 * [jrx.enable, jrx.disable]:
        switch()
        function()
    assert len(traces) == 2


@pytest.mark.parametrize("ops", [*STOCK, ["inv", "conv"], {"sum"}, (), None], ids=str)
def test_ops_names_the_whole_set(ops):
    jrx.enable()
    jrx.enable(ops=ops)
    assert _enabled_now() == ({ops} if isinstance(ops, str) else set(STOCK if ops is None else ops))


@pytest.mark.parametrize(
    ("ops", "error"), [("qr", ValueError), (["sum", jnp.sum], ValueError), (True, TypeError)]
)
def test_bad_ops_change_nothing(ops, error):
    jrx.enable("inv")
    with pytest.raises(error, match=r"'slogdet', 'det', 'inv', 'solve', .*'sum', 'conv'"):
        jrx.enable(ops)
    with pytest.raises(error), jrx.enabled(ops):
        pass
    assert _enabled_now() == {"inv"}


def test_blocks_nest_and_survive_an_exception():
    before = _state_of_jax()
    jrx.enable("inv")
    with jrx.enabled(["sum", "conv"]):
        with jrx.enabled("det"):
            assert _enabled_now() == {"det"}
        with pytest.raises(ZeroDivisionError), jrx.enabled():
            raise ZeroDivisionError
        with jrx.enabled(()):
            assert _enabled_now() == set()
        assert _enabled_now() == {"sum", "conv"}
    assert _enabled_now() == {"inv"}
    jrx.disable()
    assert _state_of_jax() == before


def test_enable_and_disable_act_inside_a_block_too():
    with jrx.enabled():
        jrx.disable()
        assert _enabled_now() == set()
        jrx.enable("sum")
        assert _enabled_now() == {"sum"}
    assert _enabled_now() == {"sum"}


def test_a_block_inside_a_jit_reaches_the_determinants_and_warns_of_the_rest():
    function, operands, _ = STOCK["inv"]
    assert targets(lowered(jrx.enabled("inv")(function), *operands)) == ["det"]
    with pytest.warns(jrx.FallbackWarning, match="outermost jit"):
        lowered(jrx.enabled()(function), *operands)


def test_enabled_decorates():
    assert jrx.enabled("conv")(_enabled_now)() == {"conv"}
    assert _enabled_now() == set()


def test_enable_is_for_all_threads_and_a_block_for_its_own():
    with ThreadPoolExecutor(1) as other:
        with jrx.enabled():
            assert other.submit(_enabled_now).result() == set()
        other.submit(jrx.enable, "sum").result()
        assert _enabled_now() == {"sum"}


def test_threads_keep_their_blocks_while_others_come_and_go():
    before, barrier = _state_of_jax(), threading.Barrier(len(STOCK), timeout=600)

    def observe(name):
        seen = []
        barrier.wait()
        for ops in ({name}, {name, "sum"}, set(), {name}):
            with jrx.enabled(ops):
                seen.append(_enabled_now() == ops)
        return seen

    with ThreadPoolExecutor(len(STOCK)) as pool:
        assert list(pool.map(observe, STOCK)) == [[True] * 4] * len(STOCK)
    assert _state_of_jax() == before


@pytest.mark.parametrize(
    ("module", "name", "lost"),
    [
        (mlir, "_uncacheable_primitives", _LOWERED),
        (mlir, "_platform_specific_lowerings", _LOWERED),
        (jax.lax, "reduce_sum_p", {"sum"}),
        (jax.lax.linalg, "cholesky_p", {"cholesky"}),
        (linalg, "inv", {"inv"}),
        (linalg, "solve", {"solve"}),
        (jnp.linalg, "det", {"det"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_name_that_has_moved_leaves_its_operation_stock(monkeypatch, module, name, lost):
    before = _state_of_jax()
    with monkeypatch.context() as future:
        future.delattr(module, name)
        with pytest.warns(jrx.FallbackWarning, match=name) as warnings:
            jrx.enable()
    (warning,) = warnings
    assert set(re.findall(r"'(\w+)'", str(warning.message).partition(" stock")[0])) == lost
    assert _enabled_now() == set(STOCK) - lost
    jrx.disable()
    assert _state_of_jax() == before


def test_a_table_of_another_form_leaves_its_operation_stock(monkeypatch):
    before = _state_of_jax()
    with monkeypatch.context() as future:
        future.setitem(mlir._platform_specific_lowerings["cuda"], jax.lax.reduce_sum_p, object())
        with pytest.warns(jrx.FallbackWarning, match="'sum' stock"):
            jrx.enable("sum")
    assert _state_of_jax() == before


def test_a_warning_that_is_an_error_enables_nothing(monkeypatch):
    before = _state_of_jax()
    with monkeypatch.context() as future:
        future.delattr(jax.lax, "reduce_sum_p")
        with pytest.raises(jrx.FallbackWarning):
            jrx.enable()
    assert _state_of_jax() == before


def test_a_primitive_with_a_new_parameter_stays_stock():
    function, operands, _ = STOCK["conv"]
    (equation,) = jax.make_jaxpr(function)(*operands).eqns

    def future(x, w):
        return equation.primitive.bind(x, w, **equation.params, window_reversal=True)

    with jrx.enabled(), pytest.warns(jrx.FallbackWarning, match="window_reversal"):
        assert not targets(lowered(future, *operands))


def test_importing_changes_nothing_and_enable_starts_no_back_end():
    code = """
        import sys
        import jax.numpy as jnp
        from jax._src import xla_bridge
        from jax._src.interpreters import mlir

        def state():
            tables = mlir._lowerings, *mlir._platform_specific_lowerings.values()
            rules = {(p, id(rule)) for table in tables for p, rule in table.items()}
            functions = jnp.linalg.slogdet, jnp.linalg.det, jnp.linalg.inv, jnp.linalg.solve
            return rules | {(f, f.__wrapped__.__code__) for f in functions}

        before = state()
        from jax_rocm_ext import *
        print(before <= state(), {p.name[:12] for p, _ in state() - before})
        enable()
        print(xla_bridge.backends_are_initialized(), "jax_rocm_ext._cpu" in sys.modules)
    """
    assert output_of(code).splitlines() == ["True {'jax_rocm_ext'}", "False False"]
