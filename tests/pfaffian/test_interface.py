"""Shapes, types, errors and transforms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import routes
from jax import export
from jax.experimental import checkify
from jax.sharding import PartitionSpec as P
from sharding.programs import both_axis_types, compiled, line, placed

import jax_rocm_ext as jrx

from .oracles import by_pfapack, exact_gradient, gaussian, integers

pytestmark = [pytest.mark.unoptimised, pytest.mark.no_kernel]

PAIR = np.array([[0, 2], [-2, 0]])


def test_an_odd_order_is_singular():
    a = np.ones((2, 3, 3), np.complex128)
    sign, logabspf, inverse = jrx.slogpf_and_inv(a)
    assert (sign.dtype, logabspf.dtype) == (np.complex128, np.float64)
    np.testing.assert_array_equal([sign, logabspf, jrx.pf(a)], [[0, 0], [-np.inf] * 2, [0, 0]])
    assert np.isnan(inverse).all()
    np.testing.assert_array_equal(jax.grad(lambda a: jrx.slogpf(a)[1].sum())(a), 0)


def test_empty_matrices_and_batches():
    a = np.ones((2, 0, 0))
    np.testing.assert_array_equal([*jrx.slogpf(a), jrx.pf(a)], [[1, 1], [0, 0], [1, 1]])
    assert jax.hessian(jrx.pf)(a[0]).shape == (0,) * 4
    assert [x.shape for x in jrx.slogpf_and_inv(np.ones((0, 4, 4)))] == [(0,), (0,), (0, 4, 4)]


@pytest.mark.parametrize("given", ["int8", "int32", "int64", "float16", "bfloat16"])
def test_types_are_those_of_slogdet(given):
    a = jnp.asarray(PAIR, given)
    assert jrx.slogpf(a).logabspf.dtype == jax.eval_shape(jrx.slogdet, a).logabsdet.dtype
    assert jrx.pf(a) == 2


def test_errors():
    with pytest.raises(ValueError, match=r"slogpf\(\) must have shape \[..., n, n\], got \(2, 3\)"):
        jrx.slogpf(np.ones((2, 3)))
    with pytest.raises(TypeError, match="pf requires an array for `a`"):
        jrx.pf(PAIR.tolist())
    with pytest.raises(ValueError, match="implementation must be"):
        jrx.pf(PAIR, implementation="fast")
    with pytest.raises(ValueError, match=r"give the symbolic size as 2\*m"):
        jax.eval_shape(jrx.pf, jax.ShapeDtypeStruct(export.symbolic_shape("n, n"), "float32"))


def test_vmap_and_scan():
    a = gaussian(6, 6, "float64")
    stacked = np.moveaxis(a.reshape(2, 3, 6, 6), 1, -1)
    found = jax.lax.map(jax.checkpoint(jax.vmap(jrx.pf, -1)), stacked)
    np.testing.assert_allclose(found.ravel(), by_pfapack(a))


@pytest.mark.parametrize(("n", "dtype"), [(2, "complex64"), (4, "float32")])
@pytest.mark.skipif("routes.backend().is_gpu", reason="of a CPU's loops")
def test_a_step_of_a_loop_takes_no_call_at_any_size(n, dtype):
    def results(a):
        pf, pull_back = jax.vjp(jrx.pf, a)
        gradient = jax.grad(lambda a: jrx.slogpf(a).logabspf)(a)
        return *jrx.slogpf_and_inv(a), pf, pull_back(jnp.ones_like(pf))[0], gradient

    a = (gaussian(5, n, dtype) * np.array([1, 3, 1e-15, 1e15, 0])[:, None, None]).astype(dtype)
    with routes.proof_of("xla"):
        found = jax.block_until_ready(jax.jit(functools.partial(jax.lax.map, results))(a))
    for each, expected in zip(found, jax.jit(jax.vmap(results))(a), strict=True):
        np.testing.assert_allclose(each, expected, rtol=1e-5)


def test_rank_promotion_may_be_forbidden():
    a = np.ones((3, 2, 8, 8))
    with jax.numpy_rank_promotion("raise"):
        assert "while" in jax.jit(jax.hessian(jrx.pf)).lower(a[0, 0]).as_text()
        assert jax.eval_shape(jrx.logsumdet, a, a[..., :0, :0], weights=np.ones(2))[1].shape == (3,)


def test_checkify():
    checked = checkify.checkify(jrx.slogpf_and_inv, checkify.float_checks)
    assert checked(PAIR)[0].get() is None
    assert "jax_rocm_ext_pfaffian" in checked(0 * PAIR)[0].get()


def test_explain():
    (row,) = jrx.explain(jrx.slogpf, np.ones((5, 6, 6)))
    assert (row.operation, row.route) == ("slogpf", "kernel")


@pytest.mark.full
def test_export_with_symbolic_sizes():
    def derivatives(a, v):
        return jax.jvp(jax.grad(lambda a: jrx.pf(a).sum()), (a,), (v,))

    kind = jax.ShapeDtypeStruct(export.symbolic_shape("b, 2*m, 2*m"), "float64")
    exported = export.export(jax.jit(derivatives))(kind, kind)
    a, v = integers(6, 4), integers(6, 6)
    first, second = exported.call(a[None] * 1.0, v[None] * 1.0)
    np.testing.assert_allclose(first[0], exact_gradient(a), atol=1e-12)
    np.testing.assert_allclose(second[0], exact_gradient(a, v), atol=1e-12)


@both_axis_types
def test_a_batch_stays_sharded(axis_type):
    a, mesh = gaussian(8, 6, "float64"), line(axis_type)
    gradient = jax.vmap(jax.value_and_grad(jrx.pf))
    mapped = jax.shard_map(gradient, mesh=mesh, in_specs=P("x"), out_specs=P("x"))
    for function in gradient, mapped:
        program = compiled(function, placed(a, mesh, P("x")))
        assert (program.collectives, program.kernels) == ([], [2 * 6 * 6])
        np.testing.assert_allclose(program.run()[0], by_pfapack(a))


@pytest.mark.parametrize("platform", ["rocm", "cuda", "tpu"])
def test_lowers_for_an_absent_device(platform):
    function = jax.jit(functools.partial(jrx.slogpf, implementation="xla"))
    lowered = function.trace(np.ones((3, 6, 6))).lower(lowering_platforms=(platform,))
    assert "custom_call" not in lowered.as_text()
