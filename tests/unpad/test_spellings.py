"""The ways in which people write a padded dot, and those that must be left alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jax_rocm_ext as jrx
from jax_rocm_ext._transforms.unpad import candidates
from unpad.programs import (
    arrays,
    check,
    check_gradients,
    equations,
    gradient_products,
    products,
    traced,
    widen,
)

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]


def _zeros(*shape):
    return jnp.zeros(shape, "float32")


# Each pads 2x3 to a matrix of 8 columns.
_PADS = {
    "jnp.pad": widen,
    "jnp.pad-both-axes": lambda x: jnp.pad(x, ((3, 1), (1, 4))),
    "jnp.pad-values": lambda x: jnp.pad(x, ((3, 1), (1, 4)), constant_values=((0, 0), (0.0, 0))),
    "lax.pad": lambda x: lax.pad(x, np.float32(0), ((1, 0, 2), (1, 2, 1))),
    "negative-zero": lambda x: jnp.pad(x, ((0, 0), (0, 5)), constant_values=-0.0),
    "concatenate": lambda x: jnp.concatenate([_zeros(2, 1), x, _zeros(2, 4)], axis=1),
    "concatenate-several": lambda x: jnp.hstack([x[:, 1:], x[:, :1], _zeros(2, 5)]),
    "numpy-zeros": lambda x: jnp.hstack([x, np.zeros((2, 5), "float32")]),
    "block": lambda x: jnp.block([[x, _zeros(2, 5)], [_zeros(4, 3), _zeros(4, 5)]]),
    "stack": lambda x: jnp.stack([widen(x), _zeros(2, 8)]),
    "set": lambda x: _zeros(2, 8).at[:, 2:5].set(x),
    "set-both-axes": lambda x: _zeros(5, 8).at[1:3, -3:].set(x),
    "set-strided": lambda x: _zeros(5, 8).at[::4, 1:6:2].set(x),
    "set-at-an-index": lambda x: _zeros(3, 2, 8).at[1, :, :3].set(x),
    "add": lambda x: _zeros(2, 8).at[:, :3].add(x),
    "dynamic_update_slice": lambda x: lax.dynamic_update_slice(_zeros(4, 8), x, (1, 7)),
    "chain": lambda x: jnp.pad(jnp.pad(x, 1), ((0, 2), (2, 1))),
    "transposes": lambda x: jnp.pad(x.T, ((0, 5), (1, 0))).T,
    "casts": lambda x: widen(x.astype("bfloat16")).astype("float16").astype("float32"),
    "reshape": lambda x: widen(x).reshape(2, 1, 8),
    "scaled": lambda x: -0.5 * widen(x) / 4,
}


# One for each primitive that a pad becomes in a derivative.
_TRANSPOSES = ("lax.pad", "concatenate", "stack", "set-strided", "dynamic_update_slice")


@pytest.mark.parametrize("pad", _PADS)
def test_pad_is_seen_with_its_gradients(pad):
    def fun(x, w):
        return _PADS[pad](x) @ w

    x, w = arrays((2, 3), (8, 5))
    if pad in _TRANSPOSES:
        assert check_gradients(fun, x, w) == (2 * 3 * 5,) * 2
    else:
        assert check(fun, x, w) == [2 * 3 * 5]
        assert gradient_products(fun, x, w) == (2 * 3 * 5,) * 2


_DOTS = {
    "on-the-right": lambda p, w: w.T @ p.T,
    "einsum": lambda p, w: jnp.einsum("ik,kj->ji", p, w),
    "einsum-batched": lambda p, w: jnp.einsum("ik,kj->kij", p, w),
    "tensordot": lambda p, w: jnp.tensordot(w, p, (0, 1)),
    "matmul-of-stacks": lambda p, w: p[None] @ w[None],
    "dot": jnp.dot,
}


@pytest.mark.parametrize("dot", _DOTS.values(), ids=list(_DOTS))
def test_dot_is_seen(dot):
    assert check(lambda x, w: dot(widen(x), w), *arrays((2, 3), (8, 5))) == [2 * 3 * 5]


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "float64", "complex64"])
def test_types(dtype):
    operands = arrays((2, 3), (8, 5), dtype=dtype)
    assert check(lambda x, w: jnp.pad(x, ((1, 1), (0, 5))) @ w, *operands) == [2 * 3 * 5]


def test_large_zeros_that_are_closed_over():
    zeros = jax.device_put(np.zeros((2, 40_000), "float32"))
    operands = arrays((2, 3), (40_003, 1))
    assert check(lambda x, w: jnp.concatenate([x, zeros], 1) @ w, *operands) == [2 * 3]


def test_blocks_set_one_after_another():
    def fun(x, y, w):
        return _zeros(9, 8).at[:2, :3].set(x).at[2:4, 3:4].set(y) @ w

    assert check(fun, *arrays((2, 3), (2, 1), (8, 5))) == [4 * 4 * 5]


def test_padded_result_feeds_the_next_dot():
    def fun(x, a, b):
        return jnp.maximum(jnp.pad(x, ((0, 4), (0, 0))) @ widen(a), 0) @ b

    operands = arrays((2, 3), (3, 3), (8, 3))
    assert check_gradients(fun, *operands) == (2 * 3 * 3,) * 2


def test_pad_of_two_dots_leaves_neither_gradient_padded():
    def fun(x, a, b):
        padded = widen(x)
        return padded @ a + padded @ b

    assert check_gradients(fun, *arrays((2, 3), (8, 5), (8, 5))) == (2 * 3 * 5,) * 2


@pytest.mark.parametrize("pad", [_PADS["jnp.pad"], _PADS["negative-zero"]])
def test_pad_stays_for_its_other_users(pad):
    def fun(x, w):
        padded = pad(x)
        return padded @ w, 1 / padded

    assert check(fun, *arrays((2, 3), (8, 5))) == [2 * 3 * 5]


def test_window_of_a_pad_keeps_the_sign_of_its_zeros():
    def fun(x, w):
        return widen(x) @ w, 1 / _PADS["negative-zero"](x)[:, 1:6]

    assert check(fun, *arrays((2, 3), (8, 5))) == [2 * 3 * 5]


def test_pad_without_other_users_is_gone():
    jaxpr = traced(jrx.unpad_dots(lambda x, w: widen(x) @ w), *arrays((2, 3), (8, 5)))
    assert not list(equations(jaxpr, "pad"))


def test_precision_and_element_type_carry_over():
    def fun(x, w):
        return jnp.dot(widen(x), w, precision="highest", preferred_element_type="float32")

    operands = arrays((2, 3), (8, 5), dtype="bfloat16")
    assert check(fun, *operands) == [2 * 3 * 5]
    ours, original = (
        next(equations(traced(f, *operands), "dot_general")) for f in (jrx.unpad_dots(fun), fun)
    )
    assert ours.params == original.params


_NOT_ZERO, _UNKNOWN, _UNEVEN = "not a constant zero", "position", "evenly spaced"
# Each takes a 2x3 matrix and a traced zero. A reason of None means that there is no candidate.
_LEFT = {
    "ones": (lambda x, _: jnp.pad(x, ((0, 0), (0, 5)), constant_values=1), _NOT_ZERO),
    "tiny": (lambda x, _: lax.pad(x, np.float32(1e-45), ((0, 0, 0), (0, 5, 0))), _NOT_ZERO),
    "traced": (lambda x, v: jnp.pad(x, ((0, 0), (0, 5)), constant_values=v), _NOT_ZERO),
    "set-in-ones": (lambda x, _: (_zeros(2, 8) + 1).at[:, :3].set(x), None),
    "set-in-full": (lambda x, _: jnp.full((2, 8), 2, x.dtype).at[:, :3].set(x), _NOT_ZERO),
    "traced-start": (lambda x, v: lax.dynamic_update_slice(_zeros(2, 8), x, (v, v)), _UNKNOWN),
    "uneven": (lambda x, _: _zeros(2, 8).at[:, np.array([0, 1, 5])].set(x), _UNEVEN),
    "repeated": (lambda x, _: _zeros(2, 8).at[:, np.array([1, 1, 1])].add(x), _UNEVEN),
    "descending": (lambda x, _: _zeros(2, 8).at[:, np.array([2, 1, 0])].set(x), _UNEVEN),
    "out-of-bounds": (lambda x, _: _zeros(2, 8).at[:, np.array([6, 7, 8])].set(x), _UNEVEN),
    "merged": (lambda x, _: widen(x, 4).reshape(1, 8), "lost in a reshape"),
    "edge": (lambda x, _: jnp.pad(x, ((0, 0), (0, 5)), mode="edge"), None),
    "shifted": (lambda x, _: widen(x) + 1, None),
    "times-infinity": (lambda x, _: widen(x) * np.inf, None),
    "over-zero": (lambda x, _: widen(x) / 0, None),
    "cast-without-zero": (lambda x, _: widen(x).astype(jnp.float8_e8m0fnu).astype(x.dtype), None),
}


@pytest.mark.parametrize(("pad", "reason"), _LEFT.values(), ids=list(_LEFT))
def test_what_is_not_proven_is_left_as_it_was(pad, reason):
    def fun(x, value, w):
        return pad(x, value) @ w

    x, w = arrays((2, 3), (8, 5))
    arguments = x, jnp.int32(0), w
    assert str(traced(jrx.unpad_dots(fun), *arguments)) == str(traced(fun, *arguments))
    found = candidates(jax.make_jaxpr(fun)(*arguments))
    assert [(c.rewritten, c.operations_saved) for c in found] == [(False, 0)] * bool(reason)
    assert all(reason in candidate.reason for candidate in found)


def test_zeros_round_a_pad_of_ones_are_still_skipped():
    def fun(x, w):
        return widen(jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)) @ w

    assert check(fun, *arrays((2, 3), (8, 5))) == [2 * 4 * 5]


def test_one_element_padded_on_a_contracted_and_a_free_axis():
    x, w = arrays((1, 1), (32, 32))

    def fun(x, w):
        return jnp.pad(x, (0, 31)) @ w

    expected = np.pad(np.asarray(x, "float64"), (0, 31)) @ np.asarray(w)
    np.testing.assert_array_equal(jrx.unpad_dots(fun)(x, w), expected)
    assert products(jrx.unpad_dots(fun), x, w) == [32]


@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_only_what_faced_padding_alone_stops_making_nan(special):
    def fun(x, y):
        return jnp.pad(x, (0, 1)) @ y

    x = jnp.array([2.0, 3.0])
    assert np.isnan(fun(x, jnp.array([1, 1, special])))
    assert jrx.unpad_dots(fun)(x, jnp.array([1, 1, special])) == 5
    np.testing.assert_array_equal(jrx.unpad_dots(fun)(x, jnp.array([1, special, 1])), special)


def test_empty_overlap_and_empty_operand():
    def disjoint(x, y):
        return widen(x) @ jnp.pad(y, ((5, 0), (0, 0)))

    assert check(disjoint, *arrays((2, 3), (3, 5))) == []
    assert check(lambda x, w: widen(x) @ w, *arrays((2, 0), (8, 5))) == []
    assert check(lambda x, w: widen(x) @ w, *arrays((0, 3), (8, 5))) == [0]


def _permuted(values):
    if jax.__version_info__ < (0, 10):
        pytest.skip("this JAX has no broadcast that permutes")
    return lax.broadcast_in_dim(values, (*values.shape[::-1], 1), (1, 0))[..., 0]


_LOOKALIKES = {
    "apply-on-padding": lambda x, w: widen(x, 8).at[:, -1].apply(jnp.exp) @ w,
    "apply-on-zeros": lambda x, w: _zeros(2, 8).at[:, 1:3].apply(jnp.cos) @ w,
    "permuted-indices": lambda x, w: (
        _zeros(5, 8).at[_permuted(np.array([[0, 1], [3, 4]]))[0]].set(w.T[:2]) @ w
    ),
    "permuted-constant": lambda x, w: widen(x, 8) @ w + _permuted(np.arange(8.0).reshape(4, 2)),
}


@pytest.mark.parametrize("fun", _LOOKALIKES.values(), ids=list(_LOOKALIKES))
def test_what_only_looks_like_zeros_or_a_plain_broadcast_keeps_its_value(fun):
    x, w = arrays((2, 3), (8, 4))
    np.testing.assert_allclose(jax.jit(jrx.unpad_dots(fun))(x, w), jax.jit(fun)(x, w), 1e-5, 1e-5)


def test_a_loop_with_a_mapped_test_keeps_its_padded_batch():
    def solve(v, w):
        return lax.while_loop(
            lambda c: c[0] < 3, lambda c: (c[0] + 1, jnp.tanh(c[1] @ w)), (v[0], v)
        )[1]

    def fun(x, w):
        return jax.vmap(solve, (0, None))(jnp.pad(x, ((0, 2), (0, 2))), w)[:4]

    x, w = arrays((4, 3), (5, 5))
    np.testing.assert_allclose(jax.jit(jrx.unpad_dots(fun))(x, w), jax.jit(fun)(x, w), 1e-5, 1e-5)


def test_constant_results_are_arrays_without_jit():
    def fun(x, w):
        return widen(x, 8) @ w, jnp.zeros(()), jnp.asarray(2)

    operands = arrays((2, 3), (8, 4))
    results = jrx.unpad_dots(fun)(*operands)
    assert all(isinstance(each, jax.Array) for each in results)
    assert list(map(jax.typeof, results)) == list(map(jax.typeof, fun(*operands)))
