"""A training step of a decoder of four `linen.ConvTranspose` layers, as in DCGAN."""

import functools

import jax

from benchmarks.programs import Program
from jax_rocm_ext._cli.benchmark import enable_programs


def build() -> Program:
    step, operands = enable_programs.flax_decoder()
    return Program(functools.partial(jax.jit(step), *operands))
