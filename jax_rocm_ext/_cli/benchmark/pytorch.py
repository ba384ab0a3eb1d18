"""PyTorch as a contender, where it is installed."""

from collections.abc import Sequence
from types import ModuleType

import jax

from jax_rocm_ext._cli.benchmark.timing import Contender
from jax_rocm_ext._core.harness.rows import Operands, TorchFunction

# OpenMP's threads spin for about this many seconds after a call, on the next contender's cores.
_OPENMP_SPIN = 0.02


def load(on_gpu: bool) -> ModuleType | None:
    """The torch module, if it is installed and can run on the same device as JAX."""
    try:
        import torch
    except ImportError:
        return None
    return torch if not on_gpu or torch.cuda.is_available() else None


def sharing(arrays: Sequence[jax.Array]) -> Operands:
    """Tensors on the very memory that the other contenders read."""
    return lambda torch: [torch.from_dlpack(array) for array in arrays]


def contender(torch: ModuleType, function: TorchFunction, operands: Operands) -> Contender:
    tensors = operands(torch)
    function(torch, *tensors)  # the first call picks and loads kernels, which JAX does in compiling
    if tensors[0].is_cuda:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        return Contender(lambda: function(torch, *tensors), lambda _: torch.cuda.synchronize())
    return Contender(lambda: function(torch, *tensors), lambda _: None, rest=_OPENMP_SPIN)
