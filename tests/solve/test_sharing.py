"""A matrix is factored once, however many right-hand sides, solves and derivatives need it."""

import re

import jax
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.solve.routes import MAX_DEFAULT_ORDER

from .libraries import LAPACK, ours
from .operands import assert_close, general, sides
from .programs import calls_in, compiled, factorisations_in, lowered, struct

pytestmark = pytest.mark.unoptimised


def _operand_of(target, program):
    """The number of elements in the first operand of the one call of this target."""
    (shape,) = re.findall(rf"@\w*{target}\w*\(.* : \(tensor<([\dx]+)x", program.as_text())
    return np.prod(list(map(int, shape.split("x"))))


@pytest.mark.no_kernel
@pytest.mark.parametrize("choice", ["native", "xla"])
def test_a_shared_matrix_is_factored_once_and_never_copied(choice):
    solve = ours(choice).solve
    for function, b in [(solve, struct(99, 6, 2)), (jax.vmap(solve, (None, 0)), struct(99, 6))]:
        program = lowered(function, struct(6, 6), b)
        assert _operand_of("_lu_" if choice == "native" else "getrf", program) == 36
        assert not re.search(r"99x(1x)*6x6x", program.as_text())


def _by_lu(a, b):
    return jrx.lu_solve(jrx.lu_factor(a), b)


def _by_cholesky(a, b):
    return jrx.cho_solve(jrx.cho_factor(a), b)


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("solve", "task"), [(jrx.solve, "lu"), (_by_lu, "lu"), (_by_cholesky, "cholesky")]
)
def test_a_value_with_its_gradient_costs_one_factorisation(solve, task):
    both = jax.value_and_grad(lambda a, b: (solve(a, b) ** 2).sum(), (0, 1))
    program = lowered(both, struct(64, 6, 6), struct(64, 6, 1))
    assert factorisations_in(program) == {task: 1}


@pytest.mark.no_kernel
def test_a_hessian_costs_one_factorisation_of_one_matrix():
    hessian = jax.hessian(lambda a, b: (jrx.solve(a, b) ** 2).sum())
    program = lowered(hessian, struct(24, 24), struct(24))
    assert factorisations_in(program) == {"lu": 1}
    assert _operand_of("_lu_", program) == 24**2


def _thrice(solve, a, b):
    return solve(a, solve(a, b[0])), jax.vmap(solve, (None, 0))(a, b)


def test_several_solves_with_one_larger_matrix_share_its_factors():
    a, b = general(40, 40), sides(2, 40)
    program = compiled(lambda a, b: _thrice(jrx.solve, a, b), a, b)
    assert factorisations_in(program) == {"lu": 1}
    x = LAPACK.solve(a, b.T).T
    assert_close(program(a, b), (LAPACK.solve(a, x[0]), x))


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("shape", "task"), [((5,), "lu"), ((4,), "solve"), ((16, 16), "solve"), ((16, 17), "lu")]
)
def test_a_loop_stores_factors_unless_they_cost_next_to_nothing(shape, task):
    def loop(a, b):
        return jax.lax.fori_loop(0, 9, lambda _, b: jrx.solve(a, b), b)

    program = lowered(loop, struct(*shape, shape[-1]), struct(*shape, 1))
    assert factorisations_in(program) == {task: 1}


@pytest.mark.no_kernel
def test_solves_that_are_left_to_the_library_share_its_factors():
    if routes.platform() != "cpu":
        pytest.skip("LAPACK is the library of a CPU")
    program = compiled(lambda a, b: _thrice(jrx.solve, a, b), struct(999, 999), struct(2, 999))
    assert factorisations_in(program) == {"stock lu": 1}


@pytest.mark.no_kernel
@pytest.mark.parametrize("n", [MAX_DEFAULT_ORDER, MAX_DEFAULT_ORDER + 1])
def test_slogdet_shares_the_lu_of_a_solve_that_is_left_to_the_library(n):
    if routes.platform() != "cpu":
        pytest.skip("only a CPU shares an LU")
    rows = jrx.explain(lambda a: (jrx.slogdet(a), jrx.solve(a, a[0])), struct(n, n))
    expected = ["shared", "large"] if n > MAX_DEFAULT_ORDER else ["kernel", "kernel"]
    assert [row.route for row in rows] == expected


@pytest.mark.no_kernel
def test_the_smallest_matrices_are_factored_again_rather_than_stored():
    program = compiled(
        lambda a, b: jrx.solve(a, jrx.solve(a, b)), struct(999, 3, 3), struct(999, 3, 1)
    )
    assert calls_in(program) == {"solve": 2}
