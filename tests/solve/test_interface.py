"""Parameters, broadcasting, promotion, warnings and errors, against the twins in JAX."""

import inspect
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.solve import fallback

from .libraries import LAPACK, STOCK, Library, ours
from .operands import assert_as_lapack, assert_close, definite, dominant, general, sides
from .programs import outcome, struct
from .results import only_triangle

pytestmark = pytest.mark.unoptimised

# Before, the twins in jax.scipy.linalg refuse to broadcast, and `lu_solve` to promote.
_TWINS_BROADCAST = jax.__version_info__ >= (0, 10)


FACTORISATIONS = {
    "cholesky": lambda library, a: library.cholesky(a),
    "cho_factor": lambda library, a: library.cho_factor(a)[0],
    "lu_factor": lambda library, a: library.lu_factor(a),
}
SOLVES = {
    "solve": lambda library, a, b: library.solve(a, b),
    "solve_triangular": lambda library, a, b: library.solve_triangular(a, b),
    "cho_solve": lambda library, a, b: library.cho_solve((a, True), b),
    "lu_solve": lambda library, a, b: library.lu_solve((a, np.zeros(a.shape[:-1], "int32")), b),
}


def _of(library, call, *operands):
    return outcome(lambda *xs: call(library, *xs), *operands)


@pytest.mark.no_kernel
@pytest.mark.parametrize("name", Library._fields)
def test_parameters_are_the_twins_and_implementation(name):
    def parameters(function):
        return [
            (x.name, x.kind, x.default) for x in inspect.signature(function).parameters.values()
        ]

    own = ("implementation", inspect.Parameter.KEYWORD_ONLY, None)
    assert parameters(getattr(jrx, name)) == [*parameters(getattr(STOCK, name)), own]


@pytest.mark.no_kernel
@pytest.mark.parametrize("call", FACTORISATIONS.values(), ids=list(FACTORISATIONS))
def test_types_and_errors_of_a_factorisation(call):
    operands = [
        *(struct(2, 3, 3, dtype=x) for x in ("float64", "complex64", "int8", "bool")),
        *(struct(3, 3, dtype=x, weak_type=True) for x in ("float64", "int64")),
        *(struct(*shape) for shape in ((), (3,), (3, 4), (2, 4, 3), (0, 0), (0, 3, 3))),
        struct(2, 2, dtype=jax.eval_shape(jax.random.key, 0).dtype),
        [[1.0]],
        None,
    ]
    for a in operands:
        assert _of(ours(), call, a) == _of(STOCK, call, a), a


@pytest.mark.no_kernel
@pytest.mark.parametrize("name", SOLVES)
def test_types_and_errors_of_a_solve(name):
    shapes = [
        *(((3, 3), b) for b in ((), (3,), (4,), (3, 2), (2, 3))),
        *(((2, 3, 3), b) for b in ((2, 3, 4), (4, 3, 4), (2, 4))),
        *((a, (3,)) for a in ((3,), (3, 4), (4, 3))),
    ]
    types = [("float64", "float64")]
    if _TWINS_BROADCAST or name == "solve":
        shapes += [((2, 3, 3), (3,)), ((5, 1, 3, 3), (2, 3, 4)), ((3, 3), (2, 3, 4))]
    if _TWINS_BROADCAST or name != "lu_solve":
        types += [("int32", "bool"), ("float64", "complex64"), ("float16", "bfloat16")]
    pairs = [(struct(*a), struct(*b)) for a, b in shapes]
    pairs += [(struct(3, 3, dtype=a), struct(3, dtype=b)) for a, b in types]
    for weak in [(True, True), (True, False), (False, True)]:
        a, b = ({"dtype": "float64", "weak_type": each} for each in weak)
        pairs.append((struct(3, 3, **a), struct(3, **b)))
    for pair in pairs:
        assert _of(ours(), SOLVES[name], *pair) == _of(STOCK, SOLVES[name], *pair), pair


@pytest.mark.no_kernel
@pytest.mark.parametrize("name", SOLVES)
def test_a_stack_of_vectors_is_read_and_warned_of_as_by_the_twin(name):
    """A warning comes only while tracing, so each library has a batch of its own."""
    for library, batch in [(STOCK, 11), (ours(), 13)]:
        types, said = _of(library, SOLVES[name], struct(batch, 3, 3), struct(batch, 3))
        if name == "solve":
            assert types is ValueError
            assert "batched 1-dimensional solve" in said
        else:
            assert [each.shape for each in types] == [(batch, 3)]
            assert [category for category, _ in said] == [FutureWarning] * _TWINS_BROADCAST


@pytest.mark.no_kernel
def test_bad_options():
    a, b, pivots = np.eye(3), np.ones(3), np.arange(3)
    with pytest.raises(ValueError, match="Invalid 'trans' value H"):
        jrx.solve_triangular(a, b, trans="H")
    with pytest.raises(ValueError, match="'trans' value must be 0, 1, or 2, got T"):
        jrx.lu_solve((a, pivots), b, trans="T")
    for call, operands in [
        *((call, [a]) for call in FACTORISATIONS.values()),
        *((call, [a, b]) for call in SOLVES.values()),
        (lambda library: library.lu_solve((a, pivots[:2]), b), []),
    ]:
        with pytest.raises(ValueError, match="implementation must be None, 'native' or 'xla'"):
            call(ours("lapack"), *operands)


@pytest.mark.no_kernel
def test_what_only_the_twin_computes_is_left_to_it_unless_a_kernel_is_demanded():
    oblong, lu, b = sides(3, 2), dominant(3, 3), sides(3)
    for call, reason in [
        (lambda library: library.lu_factor(oblong), "not square"),
        (lambda library: library.lu_solve((lu, np.int32([2, 1])), b), "one pivot a row"),
    ]:
        assert_close(call(ours()), call(STOCK))
        with pytest.raises(NotImplementedError, match=reason):
            call(ours("native"))


def test_every_option(implementation):
    def program(library, a, h, lower_half, upper_half, b):
        lu = library.lu_factor(a)
        triangles = itertools.product("NTC", (False, True), (False, True))
        return (
            [library.cholesky(h, upper=upper) for upper in (False, True)],
            [library.cholesky(lower_half, upper=x, symmetrize_input=False) for x in (False, True)],
            library.cho_solve(library.cho_factor(upper_half), b),
            library.cho_solve(library.cho_factor(lower_half, True), b),
            [library.lu_solve(lu, b, trans) for trans in range(3)],
            [library.solve_triangular(h, b, *options) for options in triangles],
        )

    # Neither Hermitian nor real on its diagonal, so it matters what is read.
    a, h = (make(2, 5, 5, dtype="complex128") for make in (general, dominant))
    halves = (only_triangle(h, lower) for lower in (True, False))
    assert_as_lapack(program, ours(implementation), a, h, *halves, sides(2, 5, 2, dtype=a.dtype))


def test_batches_broadcast(implementation):
    def program(library, pairs):
        return [
            (
                library.solve(a, b),
                library.lu_solve(library.lu_factor(a), b, 1),
                library.cho_solve((t, False), b),
            )
            for a, t, b in pairs
        ]

    shapes = [((), (4,)), ((2,), (4,)), ((), (2, 3, 4, 2)), ((2, 1, 3), (1, 5, 1, 4, 2))]
    pairs = [(general(*a, 4, 4), dominant(*a, 4, 4), sides(*b)) for a, b in shapes]
    assert_as_lapack(program, ours(implementation), pairs)


@pytest.mark.filterwarnings("ignore:.*batched 1D solves:FutureWarning")
def test_a_stack_of_vectors(implementation):
    a, b = dominant(4, 4, 4), sides(4, 4)
    found = jrx.solve_triangular(a, b, implementation=implementation)
    assert_close(found, LAPACK.solve_triangular(a, b[..., None])[..., 0])


def test_pivots_broadcast(implementation):
    def program(library, lu, pivots, b):
        return library.lu_solve((lu[0], pivots), b), library.lu_solve((lu, pivots[0]), b)

    pivots = np.array([[2, 1, 2], [0, 2, 2]])
    assert_as_lapack(program, ours(implementation), dominant(2, 3, 3), pivots, sides(3))


def _all_of(library, a, b):
    return [call(library, a) for call in FACTORISATIONS.values()], [
        call(library, a, b) for call in SOLVES.values()
    ]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_are_computed_in_float32_and_rounded_once(dtype):
    def narrowed(x):
        return x.astype(dtype) if x.dtype == np.float32 else x

    @jax.jit
    def both_ways(a, b):
        wide = _all_of(ours("native"), a.astype("float32"), b.astype("float32"))
        return _all_of(ours("native"), a, b), jax.tree.map(narrowed, wide)

    found, expected = both_ways(definite(2, 4, 4).astype(dtype), sides(2, 4, 2).astype(dtype))
    assert jax.tree.all(jax.tree.map(lambda x, y: x.dtype == y.dtype, found, expected))
    np.testing.assert_equal(*jax.tree.map(lambda x: np.asarray(x, float), (found, expected)))


def test_integers_and_mixed_types_are_promoted(implementation):
    a, b = np.array([[0, 2], [4, 1]]), np.complex64([2j, 9])
    assert_close(jrx.solve(a, b, implementation=implementation), np.complex64([2.25 - 0.25j, 1j]))


@pytest.mark.no_kernel
def test_strict_promotion_is_no_obstacle():
    def total(a, b):
        results = jax.tree.leaves(_all_of(ours("xla"), a, b))
        return sum(x.real.sum() for x in results if x.dtype == a.dtype)

    a, b = struct(2, 3, 3, dtype="complex64"), struct(3, dtype="complex64")
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        lowered = jax.jit(jax.grad(total, (0, 1))).lower(a, b)
    assert [(x.shape, x.dtype) for x in lowered.out_info] == [(x.shape, x.dtype) for x in (a, b)]


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    ("a", "b", "x"),
    [
        ((2, 0, 0), (2, 0, 3), (2, 0, 3)),
        ((0, 3, 3), (3,), (0, 3)),
        ((3, 3), (0, 3, 2), (0, 3, 2)),
        ((2, 3, 3), (2, 3, 0), (2, 3, 0)),
    ],
    ids=["order", "batch", "batch-of-sides", "count"],
)
def test_empty_axes(a, b, x):
    @jax.jit
    def program(a, b):
        factors, solutions = _all_of(ours("native"), a, b)
        gradients = jax.grad(lambda a, b: jrx.solve(a, b).sum(), (0, 1))(a, b)
        return factors if a.size == 0 else None, solutions, gradients

    with routes.kernels_called() as calls:
        factors, solutions, gradients = jax.device_get(program(np.ones(a), np.ones(b)))
    assert not calls
    assert_close((solutions, gradients), (4 * [np.zeros(x)], (np.zeros(a), np.zeros(b))))
    if 0 in a:
        assert_close(factors, [np.zeros(a), np.zeros(a), (np.zeros(a), np.zeros(a[:-1], "int32"))])


def test_lists_and_unused_parameters_are_taken_as_in_jax():
    a, b, unused = [[4.0, 2], [2, 2]], [2.0, 0], {"check_finite": False}
    library = ours()
    cho = library.cho_factor(jnp.array(a), overwrite_a=True, **unused)
    lu = library.lu_factor(a, overwrite_a=True, **unused)
    assert cho[1] is False
    for x in (
        library.cho_solve(cho, b, overwrite_b=True, **unused),
        library.lu_solve((lu[0], [0, 1]), b, overwrite_b=True, **unused),
        library.solve_triangular(lu[0], [2.0, -1], overwrite_b=True, debug=[], **unused),
    ):
        assert_close(x, np.array([1.0, -1]))


@pytest.mark.no_kernel
@pytest.mark.parametrize("name", Library._fields)
def test_on_a_jax_that_has_moved_a_name_each_function_is_its_twin(name):
    """tests/test_moved_names.py checks that such a JAX gets these."""
    function = getattr(fallback, name)
    assert function.__wrapped__ is getattr(STOCK, name)
    with pytest.raises(NotImplementedError, match="needs an upgrade"):
        function(implementation="native")
