"""The candidates in plain JAX that are not one convolution of XLA's."""

import functools
import math

import jax
import numpy as np
import pytest

from jax_rocm_ext._core import routing
from jax_rocm_ext._ops.conv import overlap_add, phases
from jax_rocm_ext._ops.conv.routes import CANDIDATES

from . import oracle
from .checks import assert_same, operands, result_and_gradients
from .layers import FIRST, Layer, random_layers

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

FORMS = {"phases": phases, "overlap-add": overlap_add}
LAYERS = (
    Layer((5, 4), (2, 3), (2, 3), padding="VALID"),
    Layer((37,), (16,), (4,), inputs=9, outputs=1, batch=1, layout=FIRST, transposed=True),
    Layer((3, 2), (3, 3), (2, 2), batch=23, padding=((-1, 4), (5, 0))),
    Layer((3, 11, 2), (1, 5, 3), (2, 2, 1), layout=FIRST),
    Layer((9,), (2,), (7,), padding=((-3, 9),)),
    Layer((12,), (3,), (2,), padding=((40, -38),)),
    Layer((5, 4), (3, 4), (2, 2), groups=3, transposed=True),
    *(layer.but(dilation=None, groups=1, batch=19) for layer in random_layers(3, seed=20)),
)


@pytest.fixture(params=FORMS)
def served(request, monkeypatch):
    """The form takes every call that it serves. Yields those calls."""
    (candidate,) = (each for each in CANDIDATES if each.name == request.param)
    choose, calls = routing.choose, []

    def choose_form(routes, call, *others):
        if not FORMS[request.param].serves(call):
            return choose(routes, call, *others)
        calls.append(call)
        return candidate

    monkeypatch.setattr(routing, "choose", choose_form)
    return calls


def _all_three(layer, *arrays):
    return jax.jit(functools.partial(result_and_gradients, layer))(*arrays)


def test_results_and_gradients_are_exact(served):
    for layer in LAYERS:
        arrays = operands(layer, "float32")
        expected = oracle.result_and_gradients(layer, *arrays)
        for ours, right in zip(_all_three(layer, *arrays), expected, strict=True):
            assert_same(ours, right.astype("float32"), layer)
    assert len(served) >= 3 * 7


def test_16_bits_are_rounded_once_and_vmap_maps_both_operands(served):
    layer = Layer((30,), (4,), (2,), inputs=200, outputs=3)
    arrays = [np.stack([x, -x]) for x in operands(layer, "bfloat16")]
    results = jax.vmap(functools.partial(_all_three, layer))(*arrays)
    expected = oracle.result_and_gradients(layer, *operands(layer))
    for ours, right in zip(results, expected, strict=True):
        assert_same(ours, np.stack([right, right]).astype("bfloat16"))
    assert served


def test_an_infinite_element_reaches_only_its_own_taps(served):
    layer = Layer((20,), (3,), (2,), inputs=1, outputs=1, batch=1, padding="VALID")
    x, w, cotangent = (abs(array) for array in operands(layer, "float32"))
    x[0, 7], cotangent[0, 21] = np.inf, np.inf
    result, of_x, of_w = _all_three(layer, x, w, cotangent)
    assert [np.flatnonzero(~np.isfinite(a)).tolist() for a in (result, of_x)] == [
        [14, 15, 16],
        [10],
    ]
    assert np.isposinf(of_w).all()
    assert len(served) == 3


@pytest.mark.parametrize("served", ["overlap-add"], indirect=True)
@pytest.mark.parametrize(
    "layer",
    [
        Layer((1000,), (1024,), (256,), inputs=64, outputs=1),
        Layer((64, 64, 32), (3, 3, 3), (2, 2, 2), inputs=4, outputs=1, batch=1),
        Layer((64, 64), (2, 2), (2, 2), inputs=32, outputs=3),
    ],
    ids=["inverse-stft", "thin-3d", "patches"],
)
def test_the_temporary_is_within_twice_the_result(layer, served):
    x, w, _ = (jax.ShapeDtypeStruct(shape, "float32") for shape in layer.shapes)
    compiled = jax.jit(lambda x, w: layer(x, w)).lower(x, w).compile()
    weights = 4 * math.prod(w.shape)  # which may be copied
    assert compiled.memory_analysis().temp_size_in_bytes <= 8 * math.prod(layer.shapes[2]) + weights
    assert served
