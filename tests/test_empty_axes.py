"""A zero in each dimension of each family, mapped ones too. No kernel sees such a call."""

import functools
import itertools

import jax
import numpy as np
import pytest
import routes
from conv.checks import result_and_gradients
from conv.layers import FIRST, Layer

import jax_rocm_ext as jrx

pytestmark = [
    pytest.mark.no_kernel,
    pytest.mark.unoptimised,
    pytest.mark.parametrize("choice", [None, "xla", "native"]),
]


def _with_a_zero(shape):
    return [(*shape[:axis], 0, *shape[axis + 1 :]) for axis in range(len(shape))]


def _assert_results(cases):
    """Each case is a function, its operands' shapes, and its results when they hold ones."""
    functions, shapes, expected = zip(*cases, strict=True)

    def call_each(operands):
        return [function(*own) for function, own in zip(functions, operands, strict=True)]

    with routes.kernels_called() as calls:
        found = jax.device_get(jax.jit(call_each)([list(map(np.ones, own)) for own in shapes]))
    assert not calls
    for ours, right in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(ours, right, strict=True)


def test_determinants(choice):
    @jax.vmap
    def every_output(a):
        det = functools.partial(jrx.det, implementation=choice)
        gradient = jax.grad(lambda a: det(a).sum())(a)
        return *jrx.slogdet_and_inv(a, implementation=choice), det(a), gradient

    def case(shape):
        ones = np.ones(shape[:-2])
        return every_output, [shape], (ones, 0 * ones, np.ones(shape), ones, np.ones(shape))

    orders = (1, 2, 5)
    shapes = [(2, 3, 0, 0), *((*batch, n, n) for batch in _with_a_zero((2, 3)) for n in orders)]
    _assert_results(map(case, shapes))


def test_sums(choice):
    def case(shape, axes):
        add = jax.vmap(functools.partial(jrx.sum, axis=axes, implementation=choice))
        return add, [shape], np.ones(shape).sum(tuple(axis + 1 for axis in axes))

    subsets = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    _assert_results(itertools.starmap(case, itertools.product(_with_a_zero((2, 3, 4, 5)), subsets)))


def test_convolutions(choice):
    def case(layer, instances=2):
        convolve = functools.partial(layer, implementation=choice)
        x, w, y = shapes = [(instances, *shape) for shape in layer.shapes]
        function = jax.vmap(functools.partial(result_and_gradients, convolve))
        return function, shapes, list(map(np.zeros, (y, x, w)))

    layer = Layer((3, 4, 2), (2, 3, 1), (2, 2, 1), groups=2, padding=((2, 2),) * 3, layout=FIRST)
    layers = [
        *(layer.but(**{name: 0}) for name in ("batch", "inputs", "outputs")),
        *(layer.but(size=size) for size in _with_a_zero(layer.size)),
        *(layer.but(taps=taps) for taps in [(10, 1, 1), (1, 12, 1), (1, 1, 7)]),  # no result
    ]
    _assert_results([case(layer, instances=0), *map(case, layers)])
