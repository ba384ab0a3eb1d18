"""Runs a layer and its gradients on the executor."""

import jax
from conv import oracle
from conv.checks import assert_same, operands, program

from executor import configured, counting


def run(layer, arrays, compiled=None, **settings):
    """The result and both gradients."""
    compiled = compiled or program((layer,), "native")
    with configured(**settings), counting() as counters:
        (outputs,) = jax.device_get(compiled([arrays]))
    return outputs, counters


def check(layer, dtype="float32", compiled=None, **settings):
    arrays = operands(layer, dtype)
    outputs, counters = run(layer, arrays, compiled, **settings)
    for ours, right in zip(outputs, oracle.result_and_gradients(layer, *arrays), strict=True):
        assert_same(ours, right.astype(dtype))
    return counters
