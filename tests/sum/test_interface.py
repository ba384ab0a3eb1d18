"""jrx.sum takes what jnp.sum takes, and answers with the same types and errors."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_rocm_ext as jrx

from .terms import assert_same, exact

pytestmark = pytest.mark.unoptimised

STOCK = inspect.signature(jnp.sum).parameters
SHAPE = (3, 4, 5)
MASK = exact(SHAPE[1:], "bool")


def _outcome(function, a, **options):
    """The result's type, or the error's."""
    try:
        (result,) = jax.make_jaxpr(functools.partial(function, **options))(a).out_avals
    except (TypeError, ValueError, NotImplementedError) as error:
        return type(error)
    return result.shape, result.dtype, result.weak_type


def _assert_like_stock(cases, implementation):
    """For operands whose sums are exact, so that stock JAX is right too."""

    def sums(function):
        program = jax.jit(lambda arrays: [function(arrays[i], **c[1]) for i, c in enumerate(cases)])
        return jax.device_get(program([a for a, _ in cases]))

    ours = sums(functools.partial(jrx.sum, implementation=implementation))
    for (a, options), result, expected in zip(cases, ours, sums(jnp.sum), strict=True):
        assert_same(result, expected, (np.shape(a), options))


@pytest.mark.no_kernel
def test_parameters_are_those_of_stock():
    ours = inspect.signature(jrx.sum).parameters
    for name, parameter in STOCK.items():
        assert (ours[name].kind, ours[name].default) == (parameter.kind, parameter.default)
    positional = [name for name in STOCK if STOCK[name].kind != inspect.Parameter.KEYWORD_ONLY]
    assert list(ours)[: len(positional)] == positional


@pytest.mark.no_kernel
@pytest.mark.parametrize("x64", [False, True])
def test_result_types(x64):
    names = ["bool", "int8", "uint16", "int32", "bfloat16", "float8_e4m3fn", "float32", "complex64"]
    choices = [
        {},
        {"promote_integers": False},
        {"initial": 2, "keepdims": True},
        *({"dtype": name} for name in ("bool", "int16", "float16", "float32")),
    ]
    with jax.enable_x64(x64):
        for a in [*(np.ones((2, 3), name) for name in names), True, 1, 1.0, jnp.full((2, 3), 1.0)]:
            # A complex operand warns of any real dtype.
            for options in choices[:3] if np.iscomplexobj(a) else choices:
                expected = _outcome(jnp.sum, a, **options)
                assert _outcome(jrx.sum, a, **options) == expected, (a, options)


def test_options(implementation):
    a = exact(SHAPE, "float32")
    choices = [
        {"axis": -1},
        {"axis": (2, -3), "keepdims": True},
        {"axis": [0, 1]},
        {"axis": np.int64(1), "initial": 7},
        {"keepdims": True, "initial": np.float32(-2)},
        {"axis": 1, "where": MASK},
        {"where": MASK, "initial": 3.0},
        {"axis": 0, "dtype": "float64"},
        {"axis": 0, "dtype": "complex64"},
    ]
    masked_nan = np.where(MASK, a, np.float32("nan"))
    cases = [(a, options) for options in choices]
    cases += [(masked_nan, {"axis": 2, "where": MASK}), (a / 4, {"axis": 1, "dtype": "int32"})]
    cases += [(a.astype("bfloat16"), {"axis": 1, "dtype": "float32"})]
    _assert_like_stock(cases, implementation)


def test_integers_wrap_as_stock(implementation):
    cases = [
        (exact(SHAPE, "int8"), {"axis": 1, "promote_integers": False}),
        (exact(SHAPE, "uint16"), {"promote_integers": False, "initial": 9}),
        (exact(SHAPE, "int32"), {"axis": 0, "dtype": "int8"}),
        (exact(SHAPE, "int8"), {"axis": 2, "dtype": "uint32"}),
        (exact(SHAPE, "uint8"), {"axis": 2, "dtype": "int64"}),
        (exact(SHAPE, "int64"), {"axis": 2, "dtype": "int32"}),
        (exact(SHAPE, "bool"), {"axis": 0, "dtype": "float32"}),
    ]
    _assert_like_stock(cases, implementation)


@pytest.mark.no_kernel
@pytest.mark.parametrize("choice", [None, "xla"])
def test_sums_that_have_no_kernel(choice):
    empty = np.ones((3, 0, 2), np.float32)
    cases = [
        (empty, {}),
        (empty, {"axis": 0}),
        (empty, {"axis": 1, "initial": 4, "keepdims": True}),
        (exact(SHAPE, "int8"), {"axis": ()}),
        (np.float32(3), {}),
        (MASK, {"axis": 0, "dtype": bool}),
    ]
    _assert_like_stock(cases, choice)


_ONES = np.ones(SHAPE, np.float32)
_BAD_CALLS = {
    "axis-too-large": (_ONES, {"axis": 3}),
    "axis-too-small": (_ONES, {"axis": -4}),
    "repeated-axis": (_ONES, {"axis": (0, -3)}),
    "fractional-axis": (_ONES, {"axis": 1.5}),
    "unbound-name": (_ONES, {"axis": "batch"}),
    "out": (_ONES, {"out": 0}),
    "list": ([1.0, 2.0], {}),
    "string": ("one", {}),
    "unknown-type": (_ONES, {"dtype": "real"}),
    "array-initial": (_ONES, {"initial": np.ones(2)}),
    "mask-shape": (_ONES, {"where": np.ones(7, bool)}),
    "mask-type": (_ONES, {"where": _ONES}),
}


@pytest.mark.no_kernel
@pytest.mark.parametrize(("a", "options"), _BAD_CALLS.values(), ids=list(_BAD_CALLS))
def test_errors_are_those_of_stock(a, options):
    errors = (TypeError, ValueError, NotImplementedError, NameError, AssertionError, Warning)
    with pytest.raises(errors) as stock:
        jnp.sum(a, **options)
    with pytest.raises(stock.type):
        jrx.sum(a, **options)


@pytest.mark.no_kernel
def test_unknown_implementation():
    with pytest.raises(ValueError, match="implementation must be"):
        jrx.sum(_ONES, implementation="fast")


@pytest.mark.no_kernel
@pytest.mark.parametrize("axis", [("batch",), ("batch", 1)])
def test_axis_names(axis):
    def named(function):
        return jax.vmap(functools.partial(function, axis=axis), axis_name="batch")

    a = exact(SHAPE)
    try:
        expected = named(jnp.sum)(a)
    except (TypeError, ValueError):
        pytest.skip("this JAX takes no axis names here")
    assert_same(named(jrx.sum)(a), expected)


@pytest.mark.no_kernel
@pytest.mark.skipif("out_sharding" not in STOCK, reason="this JAX has no out_sharding")
def test_out_sharding():
    mesh = Mesh(jax.devices()[:2], ("x",), axis_types=(AxisType.Explicit,))
    a = exact((4, 6))
    with jax.set_mesh(mesh):
        operand = jax.device_put(a, NamedSharding(mesh, P("x")))
        result = jrx.sum(operand, 0, out_sharding=P("x"))
    assert result.sharding.spec == P("x")
    assert_same(result, a.sum(0))


@pytest.mark.no_kernel
@pytest.mark.parametrize(("wide", "narrow"), [("float64", "float32"), ("complex128", "complex64")])
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")  # from JAX's sum
def test_64_bit_array_is_narrowed_without_x64(wide, narrow):
    a = jnp.ones((2, 5), wide)
    with jax.enable_x64(False):
        np.testing.assert_array_equal(jrx.sum(a, 0), np.full(5, 2, narrow), strict=True)
