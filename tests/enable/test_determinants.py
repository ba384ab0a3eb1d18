"""`jnp.linalg.slogdet`, `det` and `inv` under `enable`."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.numpy.linalg import det, inv, slogdet

import jax_rocm_ext as jrx

from .programs import MARKS, STOCK, check, lowered, matrices, run, targets

pytestmark = MARKS

NAMES = ["slogdet", "det", "inv"]


@pytest.mark.parametrize(
    "function",
    [slogdet, det, inv, functools.partial(slogdet, method="lu"), jax.scipy.linalg.inv],
    ids=[*NAMES, "partial", "scipy"],
)
def test_a_name_that_was_taken_earlier_is_reached(function):
    check(lambda a: function(a=a), matrices(3, 4, 4), kernels={"det"})


def test_values_are_ours_where_stock_overflows():
    a = np.float32(1e30) * np.array([[3, 1], [1, 2]], np.float32)
    with jrx.enabled():
        result = slogdet(a)
    assert result.sign == 1
    np.testing.assert_allclose(result.logabsdet, np.linalg.slogdet(a.astype(float))[1], rtol=2e-7)


def _outcome(function, *args, **kwargs):
    try:
        jaxpr, result = jax.make_jaxpr(functools.partial(function, **kwargs), return_shape=True)(
            *args
        )
    except Exception as error:
        return type(error), str(error)
    return jax.tree.structure(result), jaxpr.out_avals


@pytest.mark.parametrize("name", NAMES)
def test_signatures_types_and_errors_are_stock(name):
    def struct(shape, dtype="float32", weak_type=False):
        return jax.ShapeDtypeStruct(shape, dtype, weak_type=weak_type)

    square = struct((4, 4))
    operands = [
        *(struct((4, 4), dtype) for dtype in ("complex64", "int8", "bool", "bfloat16")),
        *(struct((n, n), "float64", weak_type=True) for n in (1, 2, 3, 4)),
        *(struct(shape) for shape in ((), (3,), (3, 4), (0, 0), (0, 4, 4))),
        struct((2, 2), jax.eval_shape(jax.random.key, 0).dtype),
        [[1.0]],
        None,
    ]

    def outcomes():
        function = getattr(jnp.linalg, name)
        return [
            inspect.signature(function),
            function.__doc__,
            *(_outcome(function, a) for a in operands),
            _outcome(function),
            _outcome(function, square, square),
            _outcome(function, square, implementation=1),
            *(_outcome(function, square, method=method) for method in ("qr", "svd")),
        ]

    stock = outcomes()
    with jrx.enabled():
        assert outcomes() == stock


def test_slogdet_is_still_one_jit_of_that_name():
    with jrx.enabled():
        (outer,) = jax.make_jaxpr(jnp.linalg.slogdet)(matrices(4, 4)).eqns
    assert outer.params["name"] == "slogdet"
    assert [eqn.primitive.name for eqn in outer.params["jaxpr"].eqns] == ["jax_rocm_ext_det"]


def test_a_small_det_still_fuses_with_its_operand():
    a = matrices(9, 3, 3, dtype="float32")
    with jrx.enabled():
        assert not targets(lowered(lambda a: jnp.linalg.det(jnp.eye(3, dtype=a.dtype) + a), a))
        assert targets(lowered(lambda a: jnp.linalg.det(a), a)) == ["det"]


def test_without_jit():
    with jrx.enabled(), jax.disable_jit():
        assert run(inv, matrices(3, 4, 4))[1] == {"det"}


def test_export_has_no_kernel_and_our_plain_forms_do_not_recur():
    with jrx.enabled():
        for function, operands, _ in STOCK.values():
            exported = jax.export.export(jax.jit(function), platforms=("cpu", "rocm"))(*operands)
            assert not targets(exported.mlir_module())
        plain = functools.partial(jrx.slogdet_and_inv, implementation="xla")
        assert not targets(lowered(plain, matrices(4, 4)))


def _in_scan(f):
    return lambda *xs: lax.scan(lambda c, _: (c * f(*xs).max(), None), 1.0, length=2)[0]


def _in_custom_jvp(f):
    g = jax.custom_jvp(lambda *xs: xs[0].max())
    g.defjvp(lambda xs, dxs: (g(*xs), f(*xs).max() * dxs[0].ravel()[0]))
    return g


def _in_custom_vjp(f):
    g = jax.custom_vjp(lambda *xs: xs[0].max())
    g.defvjp(lambda *xs: (g(*xs), xs), lambda xs, ct: tuple(ct * f(*xs).max() * x for x in xs))
    return g


def _in_remat(f):
    return jax.checkpoint(lambda *xs: (f(*xs) ** 2).max())


@pytest.mark.parametrize("wrap", [_in_scan, _in_remat, _in_custom_jvp, _in_custom_vjp])
def test_all_operations_are_reached_inside(wrap):
    def everything(a, x, w, left, right):
        stored = lax.optimization_barrier(left @ right)  # XLA keeps a sum that it can fuse
        results = det(lax.stop_gradient(a)), inv(a), STOCK["conv"][0](x, w), stored.sum(0)
        return jnp.concatenate([result.ravel() / 1000 for result in results]) + slogdet(a)[1]

    operands = matrices(4, 4), *STOCK["conv"][1], matrices(256, 2 * 128)[:, :2], np.ones((2, 128))
    check(jax.jit(jax.grad(wrap(everything))), *operands, kernels={"det", "conv", "sum"})
