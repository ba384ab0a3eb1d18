"""Rounding, special values and repeatability, with a layer for each kernel."""

import functools
import hashlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fresh_python import output_of

from . import oracle
from .checks import FLOATS, OUTPUTS, assert_same, operands, program
from .layers import FIRST, Layer
from .test_kernels import LARGE

pytestmark = pytest.mark.unoptimised

# Wide, thin, grouped and depthwise.
LAYERS = (
    Layer((9,), (4,), (2,), 17, 19, groups=2),
    Layer((9,), (3,), (2,), 35, 3, groups=2, layout=FIRST, transposed=True),
    Layer((9,), (4,), (2,), 3, 3, groups=11, transposed=True),
    Layer((9,), (5,), (2,), 1, 1, groups=19, layout=FIRST),
)
# Each of the three outputs of some layer has over 500 terms.
LONG_SUMS = (
    Layer((2,), (3,), (1,), 300, 17, batch=1),
    Layer((300,), (2,), (2,), 1, 1, groups=5),
    Layer((2,), (260,), (1,), 2, 2, groups=5, batch=1, padding="VALID"),
    Layer((2,), (520,), (1,), 1, 1, groups=3, batch=1, padding="VALID"),
    Layer((260,), (1,), (1,), 17, 16),
)


def _for_route(layers, route):
    """Plain JAX compiles slowly, and has one form for all classes of channels."""
    return layers if route.implementation == "native" else layers[:1]


def _random(layer, dtype):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape).astype(dtype) for shape in layer.shapes]


def _outputs(layers, route, arrays):
    return jax.device_get(program(layers, route.implementation)(arrays))


@functools.cache
def _positive(layer, dtype):
    """Operands whose terms cannot cancel, and the outputs that they should give."""
    arrays = [abs(array) + array.dtype.type(0.25) for array in _random(layer, dtype)]
    return arrays, oracle.result_and_gradients(layer, *arrays)


@pytest.mark.parametrize("dtype", FLOATS)
def test_error_is_one_rounding_and_that_of_a_wide_sum(route, dtype):
    """With positive terms, a 16-bit accumulator would miss this bound many times over."""
    layers = _for_route(LONG_SUMS, route)
    arrays = [_positive(layer, dtype)[0] for layer in layers]
    accumulator = np.finfo(np.promote_types(jnp.dtype(dtype), np.float32))
    # The errors of a thousand additions walk at random.
    bound = float(jnp.finfo(dtype).eps) / 2 + 16 * float(accumulator.eps)
    for layer, found in zip(layers, _outputs(layers, route, arrays), strict=True):
        for name, ours, right in zip(OUTPUTS, found, _positive(layer, dtype)[1], strict=True):
            message = f"the {name} of {layer}"
            np.testing.assert_allclose(ours.astype(np.float64), right, bound, err_msg=message)


@pytest.mark.kernels_only
@pytest.mark.parametrize("dtype", ["float16"])
def test_float16_products_neither_overflow_nor_vanish(route, dtype):
    layers = _for_route(LAYERS, route)
    for scales in ((2.0**-24, 2.0**13, 2.0**-24), (2.0**-13, 2.0**-13, 2.0**-13), (2.0**6,) * 3):
        arrays = [list(map(np.multiply, operands(layer, dtype), scales)) for layer in layers]
        _assert_exact(layers, route, arrays)


def _assert_exact(layers, route, arrays):
    for layer, given, found in zip(layers, arrays, _outputs(layers, route, arrays), strict=True):
        expected = oracle.result_and_gradients(layer, *given)
        for name, ours, right in zip(OUTPUTS, found, expected, strict=True):
            with np.errstate(over="ignore"):
                assert_same(ours, right.astype(given[0].dtype), f"the {name} of {layer}")


def _spoil(layer, array, position, value, channel):
    """In the middle of the second sample, where no tap meets the padding."""
    axes = layer.letters[position]
    index = {"N": 1, "C": channel, "H": array.shape[axes.index("H")] // 2}
    array[tuple(map(index.get, axes))] = value


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("position", [0, 2], ids=["input", "cotangent"])
def test_nan_and_infinity_reach_only_what_depends_on_them(route, dtype, position):
    """The first and last channels are those that a partial vector of a neighbour could read."""
    layers = _for_route(LAYERS, route)
    for value, channel in ((np.nan, 0), (np.inf, -1), (-np.inf, 0), (np.nan, -1)):
        arrays = [operands(layer, dtype) for layer in layers]
        for layer, given in zip(layers, arrays, strict=True):
            _spoil(layer, given[position], position, value, channel)
        _assert_exact(layers, route, arrays)


@pytest.mark.parametrize("dtype", ["float32"])
def test_nan_at_the_end_of_a_sample_spares_the_next(route, dtype):
    layers = _for_route(LAYERS, route)
    for sample in (0, 1):
        arrays = [operands(layer, dtype) for layer in layers]
        for x, _, cotangent in arrays:
            x[sample] = cotangent[sample] = np.nan
        outputs = _outputs(layers, route, arrays)
        for layer, given, (y, dx, _) in zip(layers, arrays, outputs, strict=True):
            right_y, right_dx, _ = oracle.result_and_gradients(layer, *given)
            assert_same(y, right_y.astype(dtype), layer)
            assert_same(dx, right_dx.astype(dtype), layer)


@pytest.mark.parametrize("dtype", ["float32"])
def test_nan_in_the_kernel_spares_other_channels(route, dtype):
    """As in `lax`, it may multiply the zeros that pad its own."""
    layers = _for_route(LAYERS, route)
    arrays = [operands(layer, dtype) for layer in layers]
    for _, w, _ in arrays:
        w[-1, -1, -1] = np.nan
    for layer, given, found in zip(layers, arrays, _outputs(layers, route, arrays), strict=True):
        expected = oracle.result_and_gradients(layer, *given)
        for ours, right in zip(found[:2], expected[:2], strict=True):
            ours, right = (np.moveaxis(a, layer.letters[0].index("C"), 0) for a in (ours, right))
            assert_same(ours[:-1], right[:-1].astype(dtype), layer)
            assert np.isnan(ours[np.isnan(right)]).all()


@pytest.mark.parametrize("dtype", ["float64"])
def test_adjoint_identity(route, dtype):
    """<y, cotangent> = <x, its gradient> = <w, its gradient>, for real-valued data."""
    layers = _for_route(LAYERS, route)
    arrays = [_random(layer, dtype) for layer in layers]
    for (x, w, cotangent), (y, dx, dw) in zip(arrays, _outputs(layers, route, arrays), strict=True):
        rounding = 2**-48 * np.vdot(abs(y), abs(cotangent))
        assert abs(np.vdot(x, dx) - np.vdot(y, cotangent)) < rounding
        assert abs(np.vdot(w, dw) - np.vdot(y, cotangent)) < rounding


def digests():
    """Of the outputs of large layers on the CPU."""
    for layers in LARGE.values():
        with jax.default_device(jax.devices("cpu")[0]):
            outputs = program(layers, "native")([_random(layer, "float32") for layer in layers])
        for output in jax.tree.leaves(outputs):
            yield hashlib.sha256(np.asarray(output).tobytes()).hexdigest()[:8]


_ON_ONE_CORE = f"""
    import os, sys
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    sys.path.append({str(Path(__file__).parents[1])!r})
    from conv.test_accuracy import digests
    print(*digests())
"""


@pytest.mark.no_kernel
@pytest.mark.parametrize("dtype", ["float32"])
def test_the_number_of_threads_changes_no_bit(dtype):
    """XLA starts a thread for each core, and at least one for each of the suite's four devices."""
    assert output_of(_ON_ONE_CORE, JAX_NUM_CPU_DEVICES="1").split() == list(digests())
