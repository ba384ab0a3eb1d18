"""`jnp.linalg.solve`, and all that is built on JAX's LU, Cholesky and triangular solve."""

import functools
import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from jax import lax
from jax.numpy.linalg import solve
from jax.scipy import linalg, stats
from solve.libraries import LAPACK
from solve.operands import assert_close, definite, dominant, general, sides
from solve.programs import calls_in, compiled, factorisations_in, outcome, struct
from solve.programs import lowered as lower
from solve.results import only_triangle

import jax_rocm_ext as jrx

from .programs import MARKS, assert_left_stock, check, lowered, run

pytestmark = MARKS


def _check(function, *operands, tasks):
    """It has stock's values under `enable`, from these targets and from none of LAPACK's."""
    expected = jax.device_get(compiled(function, *operands)(*operands))
    with jrx.enabled():
        program = compiled(function, *operands)
        results, kernels = run(program, *operands)
    assert set(calls_in(program)) == tasks
    assert "solve" in kernels
    assert_close(results, expected)


def test_a_name_that_was_taken_earlier_is_reached():
    check(lambda a, b: solve(b=b, a=a), general(3, 4, 4), sides(4), kernels={"solve"})


def test_every_parameter_of_the_primitives():
    names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"

    def program(a, halves, b):
        choices = itertools.product((False, True), repeat=len(names))
        options = [dict(zip(names, each, strict=True)) for each in choices]
        solutions = [
            lax.linalg.triangular_solve(halves[x["lower"]], b if x["left_side"] else b.mT, **x)
            for x in options
        ]
        return lax.linalg.lu(a), lax.linalg.cholesky(halves[1], symmetrize_input=False), solutions

    a, h = (make(2, 4, 4, dtype="complex128") for make in (general, definite))
    halves = [only_triangle(h, lower) for lower in (False, True)]
    _check(
        program, a, halves, sides(2, 4, 3, dtype=a.dtype), tasks={"lu", "cholesky", "substitute"}
    )


@pytest.mark.parametrize("left_side", [False, True])
def test_sides_that_vmap_or_the_program_transposes(left_side):
    def program(a, b):
        options = {"left_side": left_side, "conjugate_a": True}
        of_one = functools.partial(lax.linalg.triangular_solve, a, **options)
        return jax.vmap(of_one)(b), of_one(b[0].T)

    a, b = dominant(4, 4, dtype="complex128"), sides(3, 4, 4, dtype="complex128")
    _check(program, a, b, tasks={"substitute"})


def test_what_jax_builds_on_them():
    def program(a, h, b):
        return (
            linalg.lu(a),
            linalg.lu_solve(linalg.lu_factor(a), b, 1),
            linalg.solve(a, b),
            linalg.solve(h, b, assume_a="pos"),
            jnp.linalg.cholesky(h, upper=True),
            jnp.linalg.tensorsolve(a.reshape(4, 2, 2), b),
        )

    tasks = {"lu", "cholesky", "solve", "substitute"}
    _check(program, general(4, 4), definite(4, 4), sides(4), tasks=tasks)


def test_derivatives_are_stocks():
    def total(a, h, b):
        x = solve(a, b[..., None])[..., 0] + linalg.lu_factor(a)[0][..., 0]
        return stats.multivariate_normal.logpdf(x, b, h).sum()

    operands = general(2, 3, 3), dominant(2, 3, 3), sides(2, 3)
    gradient = jax.value_and_grad(total, (0, 1, 2))
    _check(gradient, *operands, tasks={"lu", "cholesky", "substitute"})


def test_a_failure_gives_what_stock_gives():
    def program(a):
        return jnp.linalg.cholesky(a), linalg.lu_factor(a), jnp.isfinite(solve(a, a[0])).all((1, 2))

    a = np.stack([np.diag([4.0, 1]), np.diag([1.0, -1]), np.ones((2, 2)), np.zeros((2, 2))])
    expected = jax.device_get(jax.jit(program)(a))
    with jrx.enabled():
        results, kernels = run(jax.jit(program), a)
    assert kernels == {"solve"}
    np.testing.assert_equal(jax.device_get(results), expected)


@pytest.mark.no_kernel
def test_signatures_types_and_errors_are_stock():
    square, weak = struct(4, 4), {"dtype": "float64", "weak_type": True}
    pairs = [
        *((struct(4, 4, dtype=x), struct(4, dtype=x)) for x in ("int8", "bool", "bfloat16")),
        *((square, struct(4, dtype=x)) for x in ("complex128", "float16")),
        *((struct(4, 4, dtype=x), struct(4, **weak)) for x in ("float32", "int32")),
        (struct(4, 4, **weak), struct(4, **weak)),
        *((square, struct(*shape)) for shape in ((), (3,), (2, 4), (0, 4, 1), (4, 0))),
        *((struct(*shape), struct(2, 4, 1)) for shape in ((4,), (3, 4), (3, 4, 4), (5, 1, 4, 4))),
        (struct(2, 4, 4), struct(2, 4)),
        (struct(4, 4, dtype=jax.eval_shape(jax.random.key, 0).dtype), square),
        ([[1.0]], [1.0]),
        (square, None),
        (square,),
        (square, square, square),
    ]

    def outcomes():
        return [
            inspect.signature(solve),
            solve.__doc__,
            *(outcome(solve, *pair) for pair in pairs),
            outcome(functools.partial(solve, implementation=1), square, square),
        ]

    stock = outcomes()
    with jrx.enabled():
        assert outcomes() == stock


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("function", "a", "reason"),
    [
        (lax.linalg.lu, struct(5, 4), "not square"),
        (lax.linalg.cholesky, struct(0, 4, 4), "empty"),
        (lambda a: linalg.solve_triangular(a, a), struct(4, 4, dtype="bfloat16"), "in bfloat16"),
        (lambda a: solve(a, a), struct(2000, 2000), "so large a matrix"),
    ],
    ids=["oblong", "empty", "narrow", "large"],
)
def test_what_stays_stock_is_lowered_as_without_us(function, a, reason):
    assert_left_stock(function, a)
    with jrx.enabled():
        assert reason in jrx.explain(function, a)[0].reason


@pytest.mark.no_kernel
def test_a_platform_without_kernels_keeps_stocks_program():
    def program(a):
        return jnp.linalg.cholesky(a), linalg.lu_solve(linalg.lu_factor(a), a)

    assert_left_stock(program, struct(9, 4, 4), platform="tpu")


@pytest.mark.no_kernel
def test_our_plain_forms_are_not_taken_over():
    plain = functools.partial(jrx.solve, implementation="xla")
    with jrx.enabled():
        program = lowered(jax.grad(lambda a: plain(a, a).sum()), struct(9, 4, 4))
    assert set(calls_in(program)) == {"stock lu", "stock substitute"}


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("function", "b"),
    [(solve, struct(999, 6, 2)), (jax.vmap(solve), struct(999, 6))],
    ids=["matrices", "vmap-of-vectors"],
)
def test_a_value_alone_is_one_kernel_without_a_temporary(function, b):
    with jrx.enabled():
        program = compiled(function, struct(999, 6, 6), b)
    assert calls_in(program) == {"solve": 1}
    assert program.memory_analysis().temp_size_in_bytes == 0


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("function", "task"),
    [(solve, "lu"), (lambda a, b: stats.multivariate_normal.logpdf(b, 0 * b, a), "cholesky")],
)
def test_a_value_with_its_gradient_costs_one_factorisation(function, task):
    both = jax.vmap(jax.value_and_grad(lambda a, b: function(a, b).sum(), (0, 1)))
    with jrx.enabled():
        assert factorisations_in(lower(both, struct(64, 6, 6), struct(64, 6))) == {task: 1}


def test_several_solves_with_one_larger_matrix_share_its_factors():
    def program(a, b):
        return solve(a, solve(a, b)), linalg.lu_factor(a)

    a, b = general(40, 40), sides(40)
    with jrx.enabled():
        shared = compiled(program, a, b)
    assert factorisations_in(shared) == {"lu": 1}
    assert_close(shared(a, b), (LAPACK.solve(a, LAPACK.solve(a, b)), LAPACK.lu_factor(a)))


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("ops", "other", "n", "task"),
    [
        ((), linalg.lu_factor, 50, "stock lu"),
        (None, linalg.lu_factor, 50, "lu"),
        (None, lambda a: solve(a, a[0]), 300, "stock lu"),
    ],
    ids=["off", "on", "on-large"],
)
def test_slogdet_shares_the_programs_lu(ops, other, n, task):
    if routes.backend().is_gpu:
        pytest.skip("only a CPU shares an LU")
    a = general(n, n)
    with jrx.enabled(ops):
        program = compiled(lambda a: (jrx.slogdet(a), other(a)), a)
    # The determinant's own kernel is there for matrices that need scaling.
    assert factorisations_in(program) == {task: 1, "det": 1}
    results, kernels = run(program, a)
    assert "det" not in kernels
    assert_close(tuple(results[0]), tuple(np.linalg.slogdet(a)))


def test_solve_can_be_transposed_and_run_without_jit():
    a, b = general(4, 4), sides(4)
    with jrx.enabled():
        (x,) = jax.jit(jax.linear_transpose(functools.partial(solve, a), b))(b)
        with jax.disable_jit():
            y, kernels = run(solve, a, b)
    assert kernels == {"solve"}
    assert_close((x, y), (LAPACK.solve(a.T, b), LAPACK.solve(a, b)))


@pytest.mark.no_kernel
def test_export_with_symbolic_shapes():
    batch, n = jax.export.symbolic_shape("batch, n")
    a, b = general(2, 4, 4), sides(2, 4, 1)
    for order in (4, n):
        types = struct(batch, order, order, dtype=a.dtype), struct(batch, order, 1, dtype=a.dtype)
        with jrx.enabled():
            exported = jax.export.export(solve)(*types)
        assert set(calls_in(exported.mlir_module())) == {"stock lu", "stock substitute"}
        assert_close(exported.call(a, b), LAPACK.solve(a, b))


@pytest.mark.parametrize("function", [solve, jrx.solve], ids=["enabled", "direct"])
def test_folx_applies_its_rule_for_solve(library, caplog, function):
    """With A = M + diag(x), y = A^-1 b has the second derivative 2 A^-1 e_i A^-1_ii y_i by x_i."""
    m, b, x = general(4, 4), sides(4), sides(4, seed=1) / 8
    laplacian = library("folx").forward_laplacian(lambda x: function(m + jnp.diag(x), b))
    with jrx.enabled():
        result, kernels = run(jax.jit(laplacian), x)
    inverse = np.linalg.inv(m + np.diag(x))
    y = inverse @ b
    assert_close((result.x, result.laplacian), (y, 2 * inverse @ (np.diag(inverse) * y)))
    assert kernels == {"solve"}
    assert "hessian" not in caplog.text.lower()


def test_folx_takes_our_factorisations_as_it_takes_stocks(library):
    def laplacian(cholesky, solve_triangular, x):
        def function(x):
            return solve_triangular(cholesky(definite(3, 3) + jnp.outer(x, x)), x, lower=True)

        result = library("folx").forward_laplacian(function)(x)
        return result.x, result.laplacian

    ours, stock = (
        jax.device_get(jax.jit(functools.partial(laplacian, *functions))(sides(3)))
        for functions in [
            (jrx.cholesky, jrx.solve_triangular),
            (jnp.linalg.cholesky, linalg.solve_triangular),
        ]
    )
    assert_close(ours, stock)
