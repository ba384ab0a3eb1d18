"""Sharded batches of systems are solved where they lie, and a shared matrix on each device."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from solve.libraries import LAPACK, STOCK, ours
from solve.operands import assert_close, definite, general, sides
from solve.programs import outcome

import jax_rocm_ext as jrx

from .programs import AUTO, EXPLICIT, both_axis_types, compiled, line, mesh, placed

pytestmark = [pytest.mark.unoptimised, pytest.mark.usefixtures("no_least_solve")]

direct_or_enabled = pytest.mark.parametrize("is_enabled", [False, True], ids=["direct", "enabled"])


@pytest.fixture
def functions(is_enabled):
    with jrx.enabled(None if is_enabled else ()):
        yield STOCK if is_enabled else ours()


def _solutions(library, a, b):
    by_lu, by_cholesky = library.lu_factor(a), library.cho_factor(a)
    return library.solve(a, b), library.lu_solve(by_lu, b), library.cho_solve(by_cholesky, b)


def _gradients(solve):
    return jax.grad(lambda a, b: solve(a, b).sum(), (0, 1))


def _right_gradients(a, b):
    """By each pair of the broadcast operands."""
    x = LAPACK.solve(a, b)
    y = LAPACK.solve(a.mT, np.ones_like(x))
    return -y @ x.mT, y


def _assert_placed(results, on, *specs):
    for result, spec in zip(results, specs, strict=True):
        assert result.sharding.is_equivalent_to(NamedSharding(on, spec), result.ndim)


@both_axis_types
def test_a_sharded_batch_needs_no_collective(axis_type):
    a, b, on, spec = definite(2, 4, 3, 3), sides(2, 4, 3, 2), mesh(axis_type), P("x", "y")
    program = compiled(functools.partial(_solutions, ours()), *placed((a, b), on, spec))
    assert (program.collectives, program.kernels) == ([], [a.size // 4] * 5)
    results = program.run()
    _assert_placed(results, on, *3 * [spec])
    assert_close(results, _solutions(LAPACK, a, b))


@both_axis_types
def test_nor_does_it_under_enable(axis_type):
    def each_primitive(a, b):
        factor = jnp.linalg.cholesky(a)
        x = jax.lax.linalg.triangular_solve(factor, b, left_side=True, lower=True)
        return jnp.linalg.solve(a, b), *STOCK.lu_factor(a), x

    a, b, on = definite(8, 3, 3), sides(8, 3, 2), line(axis_type)
    with jrx.enabled():
        program = compiled(each_primitive, *placed((a, b), on, P("x")))
    assert (program.collectives, program.kernels) == ([], [a.size // 4] * 4)
    results = program.run()
    _assert_placed(results, on, *4 * [P("x")])
    x = LAPACK.solve_triangular(LAPACK.cholesky(a), b, lower=True)
    assert_close(results, (LAPACK.solve(a, b), *LAPACK.lu_factor(a), x))


@both_axis_types
def test_nor_do_gradients(axis_type):
    def by_factors(a, b):
        return jrx.cho_solve(jrx.cho_factor(a), b) + jrx.lu_solve(jrx.lu_factor(a), b)

    def gradients(a, b):
        return _gradients(jrx.solve)(a, b), _gradients(by_factors)(a, b)

    a, b, on = definite(16, 3, 3), sides(16, 3, 2), line(axis_type)
    program = compiled(gradients, *placed((a, b), on, P("x")))
    assert program.collectives == []
    assert set(program.kernels) == {a.size // 4}
    by_a, by_b = _right_gradients(a, b)
    of_upper = np.triu(by_a) + np.tril(by_a, -1).mT
    assert_close(program.run(), ((by_a, by_b), (by_a + of_upper, 2 * by_b)))


@both_axis_types
def test_nor_does_the_derivative_of_cholesky_under_enable(axis_type):
    def along_itself(a):
        return jax.jvp(jnp.linalg.cholesky, (a,), (a,))[1]

    a, on = definite(16, 3, 3), line(axis_type)
    with jax.set_mesh(on):
        a_sharded = placed(a, on, P("x"))
        stock = outcome(along_itself, a_sharded)
        with jrx.enabled():
            assert outcome(along_itself, a_sharded)[0] == stock[0]
            if isinstance(stock[0], type):  # jax 0.9 cannot mask a factor over explicit axes
                return
            program = compiled(along_itself, a_sharded)
            result = program.run()
    assert program.collectives == []
    _assert_placed([result], on, P("x"))
    assert_close(result, LAPACK.cholesky(a) / 2)


@both_axis_types
@direct_or_enabled
def test_a_shared_matrix_with_sharded_right_hand_sides(functions, axis_type):
    def both_ways(a, b, vectors):
        return functions.solve(a, b), jax.vmap(functions.solve, (None, 0))(a, vectors)

    a, b, on = general(3, 3), sides(8, 3, 2), line(axis_type)
    program = compiled(both_ways, placed(a, on, P()), *placed((b, b[..., 0]), on, P("x")))
    assert (program.collectives, set(program.kernels)) == ([], {a.size})
    results, x = program.run(), LAPACK.solve(a, b)
    _assert_placed(results, on, P("x"), P("x"))
    assert_close(results, (x, x[..., 0]))


@both_axis_types
@pytest.mark.parametrize("shared", ["a", "b"])
def test_the_gradient_of_what_is_shared_is_one_all_reduce(axis_type, shared):
    a, b, on = general(8, 3, 3), sides(8, 3, 2), line(axis_type)
    specs = (P(), P("x")) if shared == "a" else (P("x"), P())
    a, b = (a[0], b) if shared == "a" else (a, b[0])
    program = compiled(_gradients(jrx.solve), *map(placed, (a, b), (on, on), specs))
    assert [kind for kind, _ in program.collectives] == ["all-reduce"]
    results, (by_a, by_b) = program.run(), _right_gradients(a, b)
    _assert_placed(results, on, *specs)
    assert_close(results, (by_a.sum(0), by_b) if shared == "a" else (by_a, by_b.sum(0)))


@pytest.mark.parametrize("specs", [(P(), P("x")), (P("x"), P())], ids=["sides", "matrices"])
def test_a_whole_batch_beside_a_sharded_one(specs):
    a, b, on = general(16, 3, 3), sides(16, 3, 2), line(EXPLICIT)
    with jax.set_mesh(on):
        results = compiled(_gradients(jrx.solve), *map(placed, (a, b), (on, on), specs)).run()
    _assert_placed(results, on, *specs)
    assert_close(results, _right_gradients(a, b))


@direct_or_enabled
def test_shard_map_with_a_matrix_that_does_not_vary(functions):
    on = line(AUTO)

    @jax.shard_map(mesh=on, in_specs=(P(), P("x")), out_specs=P("x"))
    def solutions(a, b):
        return jax.vmap(lambda b: sum(_solutions(functions, a, b)))(b)

    a, b = definite(3, 3), sides(8, 3, 2)
    x, pull_back = jax.vjp(jax.jit(solutions), a, placed(b, on, P("x")))
    by_a, by_b = pull_back(jnp.ones_like(x))
    right_a, right_b = _right_gradients(a, b)
    # Only the symmetric part does not depend on which triangle a Cholesky factorisation reads.
    found = x, by_a + by_a.T, by_b
    assert_close(found, (3 * LAPACK.solve(a, b), 3 * (right_a + right_a.mT).sum(0), 3 * right_b))


def test_shard_map_with_right_hand_sides_that_do_not_vary(implementation):
    solve = jax.shard_map(
        lambda a, b: ours(implementation).solve(a, b),
        mesh=line(AUTO),
        in_specs=(P("x"), P()),
        out_specs=P("x"),
    )
    a, b = general(64, 3, 3), sides(3, 2)
    by_a, by_b = _right_gradients(a, b)
    assert_close(jax.jit(_gradients(solve))(a, b), (by_a, by_b.sum(0)))


def test_plain_jax_keeps_a_batch_sharded():
    a, b, on = definite(8, 3, 3), sides(8, 3, 2), line(EXPLICIT)
    program = compiled(functools.partial(_solutions, ours("xla")), *placed((a, b), on, P("x")))
    assert program.collectives == []
    assert_close(program.run(), _solutions(LAPACK, a, b))


def test_automatically_sharded_matrix_axes_are_gathered():
    a, b, on = definite(4, 4), sides(4, 2), mesh(AUTO)
    program = compiled(functools.partial(_solutions, ours()), *placed((a, b), on, P("x", "y")))
    assert_close(program.run(), _solutions(LAPACK, a, b))


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    "specs",
    [(P("x"), P()), (P(), P(None, "x")), (P(), P("x")), (P(reduced={"x"}),) * 2],
    ids=["rows", "columns-of-sides", "rows-of-sides", "reduced"],
)
def test_other_explicit_shardings_fare_as_in_stock(specs):
    on = line(EXPLICIT)
    types = [jax.ShapeDtypeStruct((4, 4), "float32", sharding=NamedSharding(on, x)) for x in specs]
    with jax.set_mesh(on):
        stock = outcome(STOCK.solve, *types)
        assert outcome(jrx.solve, *types) == stock
        with jrx.enabled():
            assert outcome(STOCK.solve, *types) == stock
