"""`recording` gives the rows of `explain` for code that really runs, and changes no program."""

import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from enable.programs import MARKS, matrices, whole_numbers
from jax import lax

import jax_rocm_ext as jrx

pytestmark = [*MARKS, pytest.mark.no_kernel]

A, TERMS = matrices(9, 5, 5), whole_numbers(256, 128)


def program(a, terms):
    jnp.linalg.svd(a)
    looped = lax.fori_loop(0, 3, lambda _, a: jrx.inv(a), a)
    padded = jnp.pad(a[0], ((0, 0), (0, 251))) @ terms
    return looped, terms.sum(0), lax.linalg.lu(a)[1], jnp.linalg.eigh(a), jnp.linalg.qr(a), padded


@pytest.mark.parametrize("ops", [(), None], ids=["off", "on"])
def test_rows_are_those_of_explain_and_the_program_is_the_same(ops):
    function = jax.jit(program)
    with jrx.enabled(ops):
        expected = jax.block_until_ready(function(A, TERMS))
        text = function.lower(A, TERMS).as_text()
        with jrx.recording() as rows, routes.kernels_called() as calls:
            results = [jax.block_until_ready(function(A, TERMS)) for _ in range(2)]
            assert function.lower(A, TERMS).as_text() == text
        explanation = jrx.explain(function, A, TERMS)
    assert list(rows) == list(explanation)
    assert str(rows) == str(explanation)
    names = ["inv", "sum over [0]", "lu", "eigh", "qr", "padded dot"]
    assert [row.operation for row in rows] == names
    assert (rows[3].route, rows[3].shapes) == ("stock", (A.shape,))
    assert calls.total() == 2 * (3 if ops == () else 5)
    jax.tree.map(np.testing.assert_array_equal, results[1], expected)


def test_a_driver_keeps_its_state_and_no_tracer():
    class Driver:
        def step(self):
            self.last = jrx.det(A)
            return float(jnp.linalg.eigvalsh(A[0])[0])

    with jrx.recording() as rows:
        assert not rows
        (driver := Driver()).step()
        assert [row.operation for row in rows] == ["det", "eigh"]
    np.testing.assert_allclose(driver.last, np.linalg.det(A), rtol=1e-5)
    jrx.inv(A)
    assert len(rows) == 2


def test_blocks_nest_and_see_neither_explain_nor_other_threads():
    lower = jax._src.interpreters.mlir.lower_jaxpr_to_module
    with jrx.recording() as outer:
        jrx.det(A)
        with pytest.raises(KeyError), jrx.recording() as inner:  # noqa: PT012
            jrx.inv(A)
            raise KeyError
        jrx.explain(jrx.slogdet, A)
        thread = threading.Thread(target=jrx.slogdet, args=(A[:3],))
        thread.start()
        thread.join()
    assert [[row.operation for row in rows] for rows in (outer, inner)] == [["det", "inv"], ["inv"]]
    assert jax._src.interpreters.mlir.lower_jaxpr_to_module is lower


def test_linear_algebra_that_stays_stock_is_counted_by_calls():
    def function(a, b):
        eigenvalues = jax.jit(jnp.linalg.eigvalsh)
        solve = lambda _, b: jnp.linalg.lstsq(a, b)[0]  # noqa: E731
        return eigenvalues(a), eigenvalues(a + 1), lax.custom_linear_solve(a.dot, b, solve, solve)

    rows = [row for row in jrx.explain(function, A[0], A[0, 0]) if "no kernel for" in row.reason]
    assert [(row.operation, row.count) for row in rows] == [("eigh", 2), ("svd", 1)]


def test_a_composite_and_an_export_with_a_symbolic_batch():
    def padded(x):
        return jnp.pad(x, ((0, 0), (0, 4))) @ jnp.ones((8, 3))

    with jrx.recording() as rows:
        lax.composite(lambda a: jrx.det(a), "my.det")(A)
        x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), "float32")
        assert "jax_rocm_ext.entry" not in jax.export.export(jax.jit(padded))(x).mlir_module()
    assert [row.operation for row in rows] == ["det", "padded dot"]
