"""Tells which route each operation takes, by lowering the program and reading what was chosen."""

from jax_rocm_ext._transforms.explain.api import explain
from jax_rocm_ext._transforms.explain.recorder import Recording, recording
from jax_rocm_ext._transforms.explain.table import Explanation, Row

__all__ = ["Explanation", "Recording", "Row", "explain", "recording"]
