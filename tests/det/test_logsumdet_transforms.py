"""`logsumdet` under JAX's transformations, and under folx. Every sum here has singular terms."""

import functools
import importlib.util
import itertools
import math
import sys

import jax
import numpy as np
import pytest
import routes
from jax.experimental import checkify, jet
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.det.sums import interpreters

from .results import assert_within
from .test_logsumdet import exact

# The executor would run no kernel here that it does not in the other tests of `logsumdet`.
pytestmark = [pytest.mark.unoptimised, pytest.mark.no_kernel]

WEIGHTS = np.array([1.0, -2, 3])
TOLERANCE = 1e-13


def terms(*batch, n=3):
    """The second term has rank n - 1, and the third n - 2."""
    a = np.random.default_rng(n).integers(-3, 4, (*batch, 3, n, n)) + 8 * np.eye(n)
    a[..., 1, 0, :] = a[..., 2, :2, :] = 0
    return a


def log_of(a, weights=WEIGHTS, implementation=None):
    return jrx.logsumdet(a, weights=weights, implementation=implementation).logabsdet


def gradient_of(a):
    """In the blocks and the weights, for a batch."""
    factors = ([WEIGHTS[:, None, None], x] for x in a)
    of_weights, of_blocks = zip(*(exact(x, x)[2] for x in factors), strict=True)
    return np.stack(of_blocks).real, np.sum(of_weights, axis=0)[:, 0, 0].real


def taylor_coefficients(a, v, order):
    """Of log S along `a + t * v`, from the polynomial that Leibniz's formula gives for S."""
    n, total = a.shape[-1], np.polynomial.Polynomial([0])
    for k, columns in itertools.product(range(3), itertools.permutations(range(n))):
        lines = (np.polynomial.Polynomial([a[k, i, j], v[k, i, j]]) for i, j in enumerate(columns))
        total += WEIGHTS[k] * round(np.linalg.det(np.eye(n)[list(columns)])) * math.prod(lines)
    x = total / total(0) - 1
    return sum(-((-x) ** k) / k for k in range(1, order + 1)).coef[1 : order + 1]


def test_vmap_of_gradient_factors_each_matrix_once():
    a = terms(7, n=4)
    gradient = jax.vmap(jax.value_and_grad(functools.partial(log_of, implementation="native")), 1)
    compiled = jax.jit(gradient).lower(a.swapaxes(0, 1)).compile()
    with routes.kernels_called() as calls:
        _, found = jax.block_until_ready(compiled(a.swapaxes(0, 1)))
    assert calls.total() == 1
    assert_within(found, gradient_of(a)[0], TOLERANCE)


def test_a_tiny_call_in_a_cpus_loop_is_no_custom_call():
    def descend(a):
        return jax.lax.fori_loop(0, 9, lambda _, a: a - jax.grad(log_of)(a), a)

    a = jax.device_put(terms(n=2), jax.devices("cpu")[0])
    assert routes.TARGET not in jax.jit(descend).lower(a).as_text()


def test_the_value_alone_has_no_repairs():
    program = jrx.logsumdet.lower(terms(n=4)).as_text()
    assert routes.TARGET in program
    assert "stablehlo.case" not in program
    assert "stablehlo.while" not in program


@pytest.mark.parametrize(
    "inner", [jax.jacrev, pytest.param(jax.jacfwd, marks=pytest.mark.full)], ids=["rev", "fwd"]
)
def test_hessian_in_reverse_through_scan(inner):
    a, v = terms(n=2), terms(n=2)[::-1].mT

    def total(a):
        return jax.lax.scan(lambda total, _: (total + log_of(a), None), 0.0, length=2)[0] / 2

    hessian = jax.jit(jax.jacrev(inner(total)))(a)
    expected = exact([WEIGHTS[:, None, None], a], [np.zeros((3, 1, 1)), v])[3][1]
    assert_within(np.tensordot(hessian, v, 3), expected, TOLERANCE)


@pytest.mark.full
def test_whole_hessians_of_a_batch_with_complex_weights():
    a, v, weights = terms(9, n=4), terms(9, n=4)[::-1].mT, WEIGHTS + 1j
    hessians = jax.jit(jax.vmap(jax.hessian(lambda a: log_of(a, weights))))(a)
    for x, step, hessian in zip(a, v, hessians, strict=True):
        expected = exact([weights[:, None, None], x], [np.zeros((3, 1, 1)), step])[3][1]
        assert_within(np.tensordot(hessian, step, 3), expected.real, TOLERANCE)


@pytest.mark.parametrize(("n", "order"), [(2, 2), pytest.param(4, 3, marks=pytest.mark.full)])
def test_jet(n, order):
    a, v = terms(n=n), np.random.default_rng(0).normal(size=(3, n, n))
    series = [v] + [0 * v] * (order - 1)
    _, found = jax.jit(lambda a: jet.jet(log_of, (a,), (series,), factorial_scaled=False))(a)
    assert_within(np.array(found), taylor_coefficients(a, v, order), TOLERANCE)


def test_checkify_reports_a_nan_and_no_singular_term():
    checked = jax.jit(checkify.checkify(jax.grad(log_of), checkify.float_checks))
    assert checked(terms())[0].get() is None
    assert "nan" in checked(np.nan * terms())[0].get()


@pytest.mark.parametrize(
    "shape", ["b, k, 3, 3", pytest.param("b, k, n, n", marks=pytest.mark.full)]
)
def test_export_of_the_gradient(shape):
    block = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape), np.float64)
    weights = jax.ShapeDtypeStruct(block.shape[1:2], np.float64)
    gradient = jax.jit(jax.grad(lambda *x: log_of(*x).sum(), (0, 1)))
    exported = jax.export.export(gradient)(block, weights)
    assert routes.TARGET not in exported.mlir_module()
    a = terms(2)
    for found, expected in zip(exported.call(a, WEIGHTS), gradient_of(a), strict=True):
        assert_within(found, expected, TOLERANCE)


def _mesh(axis_type):
    return Mesh(np.array(jax.devices()[:2]), ("x",), axis_types=(axis_type,))


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
def test_a_sharded_batch_stays_sharded(mode):
    mesh = _mesh(AxisType.Explicit if mode == "explicit" else AxisType.Auto)
    function = log_of
    if mode == "shard_map":
        function = jax.shard_map(log_of, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
    a = jax.device_put(terms(4), NamedSharding(mesh, P("x")))
    with jax.set_mesh(mesh):
        gradient = jax.jit(jax.grad(lambda *x: function(*x).sum(), (0, 1)))
        compiled = gradient.lower(a, WEIGHTS).compile()
        results = compiled(a, WEIGHTS)
    assert "all-gather" not in compiled.as_text()
    assert results[0].sharding.is_equivalent_to(a.sharding, a.ndim)
    for found, expected in zip(results, gradient_of(terms(4)), strict=True):
        assert_within(np.asarray(found), expected, TOLERANCE)


def test_terms_sharded_over_an_explicit_axis_are_refused():
    a = jax.device_put(np.ones((2, 3, 3)), NamedSharding(_mesh(AxisType.Explicit), P("x")))
    with pytest.raises(ValueError, match=r"before K of `blocks\[0\]`"):
        jrx.logsumdet(a)


def test_the_stock_form_agrees_at_regular_terms():
    factors = [WEIGHTS[:, None, None], terms(n=2) + np.eye(2)]
    directions = [np.zeros((3, 1, 1)), terms(n=2).mT]
    stacks = [x.reshape(-1, x.shape[-1]) for x in (*factors, directions[1])]
    form = functools.partial(interpreters._stock, outputs=("1",), along=((1,),))
    _, _, (_, first), (_, second) = exact(factors, directions)
    expected = second + first * np.sum(first * directions[1])
    assert_within(jax.jit(form)(*stacks)[0], expected.reshape(6, 2), TOLERANCE)


def test_explain_names_it():
    assert "logsumdet" in str(jrx.explain(log_of, terms(n=4)))


# As for the tests of `enable`, the environment of Python 3.11 has folx.
if sys.version_info[:2] == (3, 11) or importlib.util.find_spec("folx"):

    @pytest.mark.parametrize(
        ("sparsity", "phase"), [(0, 1), pytest.param(6, 1j, marks=pytest.mark.full)]
    )
    def test_folx_forms_no_hessian_and_is_right_at_singular_terms(sparsity, phase, caplog):
        folx, random = importlib.import_module("folx"), np.random.default_rng(0)
        factors = [WEIGHTS[:, None, None] * phase + 1, terms(n=4)]
        # Each row depends on one coordinate, with these first and second derivatives at zero.
        slopes, bends = ([random.normal(size=x.shape) for x in factors] for _ in range(2))

        def amplitude(x):
            weights, a = (
                f + s * x[: f.shape[-1], None] + b * x[: f.shape[-1], None] ** 2 / 2
                for f, s, b in zip(factors, slopes, bends, strict=True)
            )
            return jrx.logsumdet(a, weights=weights[:, 0, 0], implementation="native")

        laplacian = folx.forward_laplacian(amplitude, sparsity)
        with routes.proof_of("native"):
            sign, log = jax.block_until_ready(laplacian(np.zeros(4)))
        # It logs each function that it does not recognise, and forms that one's full Hessian.
        assert not caplog.records

        def inner(xs, ys):
            return sum(np.sum(x * y) for x, y in zip(xs, ys, strict=True))

        rows = [[s * (np.arange(s.shape[-1]) == i)[:, None] for s in slopes] for i in range(4)]
        right_sign, _, gradient, _ = exact(factors, slopes)
        first = np.array([inner(gradient, row) for row in rows])
        second = inner(gradient, bends) + sum(inner(exact(factors, row)[3], row) for row in rows)
        assert_within(log.dense_jacobian, first.real, TOLERANCE)
        assert_within(log.laplacian, second.real, TOLERANCE)
        if phase != 1:
            expected = right_sign * (1j * second.imag - np.sum(first.imag**2))
            assert_within(sign.laplacian, expected, TOLERANCE)

    @pytest.mark.full
    def test_folx_within_a_gradient_and_around_one(caplog):
        folx = importlib.import_module("folx")
        a, v = terms(), np.random.default_rng(0).normal(size=(3, 3, 3))
        outside = jax.grad(lambda t: folx.forward_laplacian(log_of_line)(t).laplacian)
        within = folx.forward_laplacian(lambda t: (jax.grad(log_of)(a + t * v) * v).sum())

        def log_of_line(t):
            return log_of(a + t * v)

        third = 6 * taylor_coefficients(a, v, 3)[2]
        assert_within(jax.jit(outside)(np.zeros(1)), third, TOLERANCE)
        assert_within(within(np.zeros(1)).laplacian, third, TOLERANCE)
        assert not caplog.records
