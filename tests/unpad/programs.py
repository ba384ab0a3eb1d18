"""Operands, and what a program multiplies."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import check_jaxpr, jaxprs_in_params  # jax.extend has them from 0.10

import jax_rocm_ext as jrx


def arrays(*shapes, dtype="float32", seed=0):
    """Small integers, whose sums of products are exact in any order."""
    generator = np.random.default_rng(seed)
    values = (generator.choice([-3, -2, -1, 1, 2, 3], shape) for shape in shapes)
    return [jax.device_put(value.astype(dtype)) for value in values]


def widen(x, columns=8):
    return jnp.pad(x, ((0, 0), (0, columns - x.shape[1])))


def equations(jaxpr, name):
    """Those of one primitive, in bodies too."""
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == name:
            yield eqn
        for body in jaxprs_in_params(eqn.params):
            yield from equations(body, name)


def traced(fun, *args):
    jaxpr = jax.make_jaxpr(fun)(*args).jaxpr
    check_jaxpr(jaxpr)
    return jaxpr


def products(fun, *args):
    """How many multiplications each dot makes."""
    counts = []
    for eqn in equations(traced(fun, *args), "dot_general"):
        (contracted, _), _ = eqn.params["dimension_numbers"]
        depth = math.prod(eqn.invars[0].aval.shape[axis] for axis in contracted)
        counts.append(depth * math.prod(eqn.outvars[0].aval.shape))
    return counts


def assert_same(actual, expected):
    """The same tree, types and values."""
    assert jax.tree.map(jax.typeof, actual) == jax.tree.map(jax.typeof, expected)
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def check(fun, *args):
    """Compares `unpad_dots(fun)` with `fun`, and returns the multiplications of its dots."""
    unpadded = jrx.unpad_dots(fun)
    assert_same(*jax.jit(lambda *args: (unpadded(*args), fun(*args)))(*args))
    return products(unpadded, *args)


def gradient(fun):
    """The result and every gradient. The weights differ, so that a misplaced cotangent shows."""

    def gradients(*args):
        result, pullback = jax.vjp(fun, *args)
        weights = np.arange(1, result.size + 1, dtype=result.dtype) % 7
        return result, pullback(weights.reshape(result.shape))

    return gradients


def _orders(fun):
    return gradient(jrx.unpad_dots(fun)), jrx.unpad_dots(gradient(fun))


def gradient_products(fun, *args):
    """The largest dot with the gradient taken after `unpad_dots`, and with it taken before."""
    return tuple(max(products(order, *args)) for order in _orders(fun))


def check_gradients(fun, *args):
    """Compares both orders with `gradient(fun)`, and returns their `gradient_products`."""
    contenders = *_orders(fun), gradient(fun)
    *ours, expected = jax.jit(lambda *args: [each(*args) for each in contenders])(*args)
    assert_same(ours, [expected, expected])
    return gradient_products(fun, *args)
