"""The benchmark's rows would notice a wrong result. Nothing here depends on a time."""

import jax
import numpy as np
import pytest

from jax_rocm_ext._cli.benchmark import unpad_rows, unpad_tracing
from jax_rocm_ext._core.harness.rows import WrongResultError
from unpad.programs import products

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


@pytest.mark.parametrize("dtype", ["float32"])
def test_every_row_multiplies_what_slicing_by_hand_does(dtype):
    for row in unpad_rows.rows(on_gpu=False):
        problem = unpad_rows.problem(row)
        ours, by_hand, stock = (
            sorted(products(fun, *problem.operands))
            for fun in (problem.ours, problem.by_hand, problem.stock)
        )
        assert ours == by_hand
        assert max(ours) < min(stock)


@pytest.mark.parametrize("dtype", ["float32"])
def test_check_accepts_our_results_and_no_others(dtype):
    problem = unpad_rows.problem(unpad_rows.Row("unpad-of-grad", "scan"))
    results = list(map(np.asarray, jax.jit(problem.ours)(*problem.operands)))
    problem.check(results)
    for index, result in enumerate(results):
        for wrong in (1.01 * result, np.full_like(result, np.nan)):
            with pytest.raises(WrongResultError):
                problem.check([*results[:index], wrong, *results[index + 1 :]])


@pytest.mark.parametrize("dtype", ["float32"])
def test_tracing_notices_a_dot_that_was_left(monkeypatch, dtype):
    unpad_tracing.measure(8)
    monkeypatch.setattr("jax_rocm_ext.unpad_dots", lambda fun: fun)
    with pytest.raises(WrongResultError):
        unpad_tracing.measure(8)
