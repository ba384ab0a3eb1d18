"""Calls an FFI target without the checks that the package makes first."""

import jax
import pytest
import routes


def call_target(target, operands, results, aliases=None, **attributes):
    """Each of `results` gives a shape and a type. `aliases` maps operands to results."""
    routes.backend()  # registers the target
    types = [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results]
    call = jax.ffi.ffi_call(target, types, input_output_aliases=aliases)
    return jax.device_get(jax.jit(lambda *arrays: call(*arrays, **attributes))(*operands))


def refused(message):
    return pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message)
