"""What may surround an operation. Each function here makes a new program of one."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_rocm_ext._core import compat
from jax_rocm_ext._core.harness.programs import Function, Operand, Program


def _around(program: Program, words: str, function: Function, *operands: Operand) -> Program:
    return dataclasses.replace(
        program,
        description=f"{program.description}, {words}",
        function=function,
        operands=operands or program.operands,
    )


def _produced(program: Program, words: str, make: Callable[..., Array], *of: Operand) -> Program:
    """The first operand is made of others."""

    def function(direct: bool, *operands: Array) -> Any:
        return program.function(direct, make(*operands[: len(of)]), *operands[len(of) :])

    return _around(program, words, function, *of, *program.operands[1:])


def after_square(program: Program) -> Program:
    return _produced(program, "of x * x", lambda x: x * x, program.operands[0])


def after_tanh(program: Program) -> Program:
    return _produced(program, "of tanh(x)", jnp.tanh, program.operands[0])


def after_index(program: Program) -> Program:
    return _produced(program, "of x[1]", lambda x: x[1], program.operands[0].stacked(2))


def after_moveaxis(program: Program) -> Program:
    """The operand is stored with its first axis last."""
    x = program.operands[0]
    axes = (-3, -2) if x.matrix_axes and len(x.shape) > 2 else x.matrix_axes
    stored = dataclasses.replace(x, shape=(*x.shape[1:], x.shape[0]), matrix_axes=axes)
    return _produced(program, "of moveaxis(x, -1, 0)", lambda x: jnp.moveaxis(x, -1, 0), stored)


def after_dot(program: Program, depth: int) -> Program:
    """Matrices keep their own depth, and so stay regular, or definite."""
    x = program.operands[0]
    *rows, columns = x.shape
    if x.matrix_axes:
        alike = dataclasses.replace(x, shape=(columns, columns))
        return _produced(program, "of a @ b", jnp.matmul, x, alike)
    factors = Operand((*rows, depth), x.dtype), Operand((depth, columns), x.dtype, scale=1 / depth)
    return _produced(program, f"of a @ b over {depth}", jnp.matmul, *factors)


def _gradient(program: Program) -> Function:
    def function(direct: bool, *operands: Array) -> Any:
        def loss(operands: tuple[Array, ...]) -> Array:
            result = program.function(direct, *operands)
            return jnp.mean(jnp.real(result * jnp.conj(result)))

        return jax.grad(loss)(operands)

    return function


def gradient(program: Program) -> Program:
    return _around(program, "gradient", _gradient(program))


def second_derivative(program: Program) -> Program:
    def function(direct: bool, *operands: Array) -> Any:
        first = _gradient(program)
        return jax.jvp(lambda *operands: first(direct, *operands), operands, operands)[1]

    return _around(program, "second derivative", function)


def mapped(program: Program, size: int, over_all: bool) -> Program:
    """Over the first operand, or over all."""
    axes = [0 if over_all or index == 0 else None for index in range(len(program.operands))]

    def function(direct: bool, *operands: Array) -> Any:
        return jax.vmap(lambda *operands: program.function(direct, *operands), axes)(*operands)

    pairs = zip(program.operands, axes, strict=True)
    operands = (x if axis is None else x.stacked(size) for x, axis in pairs)
    return _around(program, f"vmap of {size}{' over all' * over_all}", function, *operands)


def looped(program: Program, steps: int) -> Program:
    """Each step waits for the last, and all have the same values."""

    def function(direct: bool, x: Array, *others: Array) -> Any:
        once = jax.jit(lambda x: program.function(direct, x, *others), inline=compat.INLINE)

        def step(_: Array, last: Any) -> Any:
            never = jax.tree.leaves(last)[0].ravel()[0] == -77
            return once(x + never.astype(x.dtype))

        return lax.fori_loop(0, steps, step, jax.tree.map(jnp.zeros_like, once.eval_shape(x)))

    return _around(program, f"loop of {steps}", function)
