"""Pads and dots in and around calls, loops, branches and custom derivatives."""

import itertools

import jax
import jax.numpy as jnp
import pytest
from jax import lax

import jax_rocm_ext as jrx
from unpad.programs import (
    arrays,
    assert_same,
    check,
    check_gradients,
    equations,
    gradient_products,
    products,
    traced,
    widen,
)

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


def _scan(f, *args):
    return lax.scan(lambda *_: (None, f(*args)), None, length=2)[1][1]


def _scan_over(f, *args):
    return lax.map(lambda each: f(*each), [jnp.stack([arg, 2 * arg]) for arg in args])[1]


def _while(f, *args):
    shape = jax.eval_shape(f, *args)
    start = 0, jnp.zeros(shape.shape, shape.dtype)
    return lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] + f(*args)), start)[1]


def _cond(f, *args):
    return lax.cond(args[-1][0, 0] > 0, f, lambda *args: -f(*args), *args)


_CALLS = {
    "jit": lambda f, *args: jax.jit(f)(*args),
    "remat": lambda f, *args: jax.checkpoint(f)(*args),
    "scan": _scan,
    "scan-over": _scan_over,
    "while": _while,
    "cond": _cond,
    "nested": lambda f, *args: _scan(jax.checkpoint(lambda *a: _cond(jax.jit(f), *a)), *args),
}
_PLACES = {
    "both-inside": lambda call, x, w: call(lambda x, w: widen(x) @ w, x, w),
    "pad-outside": lambda call, x, w: call(jnp.matmul, widen(x), w),
    "pad-inside": lambda call, x, w: call(lambda x: widen(x), x) @ w,
}


@pytest.mark.parametrize(
    ("call", "place"), [*itertools.product(list(_CALLS)[:-1], _PLACES), ("nested", "pad-outside")]
)
def test_padding_is_followed_through_calls(call, place):
    def fun(x, w):
        return _PLACES[place](_CALLS[call], x, w)

    x, w = arrays((2, 3), (8, 5))
    assert not list(equations(traced(jrx.unpad_dots(fun), x, w), "pad"))
    if call != "while" and place == "pad-outside":
        assert check_gradients(fun, x, w) == (2 * 3 * 5,) * 2
    else:
        assert set(check(fun, x, w)) == {2 * 3 * 5}
        assert call == "while" or gradient_products(fun, x, w) == (2 * 3 * 5,) * 2


def test_gradient_of_a_jit_that_sets_a_slice():
    fun = jax.jit(lambda x, w: jnp.zeros((4, 8), x.dtype).at[1:3, 2:5].set(x) @ w)
    assert check_gradients(fun, *arrays((2, 3), (8, 5))) == (2 * 3 * 5,) * 2


def test_invariant_is_sliced_once_before_its_loop():
    fun = jrx.unpad_dots(lambda xs, w: lax.map(lambda x: widen(x) @ w, xs))
    (scan,) = equations(traced(fun, *arrays((4, 2, 3), (8, 5))), "scan")
    assert not list(equations(scan.params["jaxpr"].jaxpr, "slice"))


@pytest.mark.parametrize("start", [widen, lambda x: jnp.zeros((2, 8), x.dtype)])
def test_carry_that_stays_padded(start):
    def fun(x, w):
        padded = jnp.pad(w, (0, 5))
        return lax.scan(lambda h, _: (h @ padded + widen(x), None), start(x), length=3)[0]

    operands = arrays((2, 3), (3, 3))
    assert check_gradients(fun, *operands) == (2 * 3 * 3,) * 2


_DRIFTS = {
    "fills": lambda h: h + 1,
    "moves-right": lambda h: jnp.pad(h[:, :-1], ((0, 0), (1, 0))),
    "moves-left": lambda h: jnp.pad(h[:, 1:], ((0, 0), (0, 1))),
}


@pytest.mark.parametrize("drift", _DRIFTS.values(), ids=list(_DRIFTS))
def test_carry_whose_padding_changes(drift):
    def fun(x, w):
        start = jnp.pad(x, ((0, 3), (6, 7)))
        last, each = lax.scan(lambda h, _: (drift(h), h[:, :8] @ w), start, length=7)
        return last[:, :2], each, widen(x) @ w

    assert check(fun, *arrays((2, 3), (8, 5)))[-1] == 2 * 3 * 5


def test_carry_is_wanted_on_later_trips():
    def fun(x, w):
        last = lax.fori_loop(0, 7, lambda _, h: _DRIFTS["moves-left"](h), x @ w)
        return widen(last[:, :1]) @ w.T[:8]

    assert check(fun, *arrays((2, 3), (3, 9))) == [2 * 3 * 9, 2 * 1 * 3]


def test_branches_that_pad_differently():
    def fun(index, x, w):
        branches = [widen, lambda x: jnp.pad(x, ((0, 0), (2, 3))), lambda x: 0 * widen(x)]
        return lax.switch(index, branches, x) @ w

    for index in range(2):
        assert check(fun, jnp.int32(index), *arrays((2, 3), (8, 5))) == [2 * 5 * 5]


def test_condition_of_a_loop_reads_the_padding():
    def fun(x, w):
        last = lax.while_loop(lambda h: jnp.exp(-h).sum() > 11, lambda h: 2 * h, widen(abs(x) / 8))
        return last @ w

    assert check(fun, *arrays((2, 3), (8, 5))) == [2 * 3 * 5]


def _with_jvp(f):
    custom = jax.custom_jvp(f)
    custom.defjvp(
        lambda primals, tangents: (custom(*primals), 7 * jax.jvp(f, primals, tangents)[1])
    )
    return custom


def _with_vjp(f):
    custom = jax.custom_vjp(f)
    custom.defvjp(
        lambda *args: (custom(*args), args),
        lambda args, cotangent: jax.vjp(f, *args)[1](7 * cotangent),
    )
    return custom


@pytest.mark.parametrize("place", ["both-inside", "pad-outside"])
@pytest.mark.parametrize("customise", [_with_jvp, _with_vjp])
def test_custom_rule_is_kept(customise, place):
    def fun(x, w):
        return _PLACES[place](lambda f, *args: customise(f)(*args), x, w)

    x, w = arrays((2, 3), (8, 5))
    assert check(fun, x, w) == [2 * 3 * 5]
    # The rule is not the true derivative, so the gradients agree only if it is used.
    _, unpadded_afterwards = check_gradients(fun, x, w)
    assert unpadded_afterwards == 2 * 3 * 5


def test_custom_rule_may_give_the_padding_a_derivative():
    pad = jax.custom_jvp(lambda x: widen(x))
    pad.defjvp(lambda xs, ts: (pad(*xs), jnp.pad(*ts, ((0, 0), (0, 5)), mode="edge")))
    assert check_gradients(lambda x, w: pad(x) @ w, *arrays((2, 3), (8, 5))) == (2 * 8 * 5,) * 2


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
@pytest.mark.parametrize("pad", [widen, lambda x: jnp.zeros((2, 8), x.dtype).at[:, 1:4].set(x)])
def test_vmap_in_either_order(pad, axes):
    def fun(x, w):
        return pad(x) @ w

    shapes = (
        (4,) * (axis == 0) + shape for axis, shape in zip(axes, [(2, 3), (8, 5)], strict=True)
    )
    operands = arrays(*shapes)
    outside = jax.vmap(jrx.unpad_dots(fun), axes)
    assert check(jax.vmap(fun, axes), *operands) == products(outside, *operands) == [4 * 2 * 3 * 5]
    assert_same(*jax.jit(lambda *args: (outside(*args), jax.vmap(fun, axes)(*args)))(*operands))


def test_forward_mode_and_second_derivatives():
    def loss(x, w):
        return jnp.sum((widen(x) @ w) ** 2)

    def curvature(f):
        return lambda *args: jax.jvp(jax.grad(f, (0, 1)), args, args)[1]

    operands = arrays((2, 3), (8, 5))
    assert set(check(curvature(loss), *operands)) == {2 * 3 * 5}
    assert set(products(curvature(jrx.unpad_dots(loss)), *operands)) == {2 * 3 * 5}
    assert_same(*(jax.jit(curvature(f))(*operands) for f in (jrx.unpad_dots(loss), loss)))
