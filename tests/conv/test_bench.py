"""The benchmark's rows: every contender does the same work, and a wrong result is noticed."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import conv as targets
from jax_rocm_ext._cli import main
from jax_rocm_ext._core.harness.rows import WrongResultError
from jax_rocm_ext._ops.conv.benchmark import layers as conv_layers
from jax_rocm_ext._ops.conv.benchmark import rows as conv_rows

pytestmark = [pytest.mark.no_kernel, pytest.mark.unoptimised]

SMALL = conv_layers.Layer(2, (3, 4), 4, 6, taps=3, stride=2, groups=2, dilation=3)


def _problem(layout, dtype="float32", layer=SMALL):
    return conv_rows.problem(conv_rows.Row("conv-gradient", dtype, layout, "small", layer))


def test_command_prints_the_rows_asked_for(capsys):
    filters = ["--layer", "tiny", "--kind", "conv", "--dtype", "bfloat16", "--layout", "first"]
    assert main(["bench", "--quick", "--no-torch", "--no-stock", *filters]) == 0
    (row,) = (line.split() for line in capsys.readouterr().out.splitlines() if "tiny" in line)
    assert row[:5] == ["conv", "bfloat16", "first", "tiny", "1"]
    assert [cell == "-" for cell in row[5:9]] == [False, True, True, False]


@pytest.mark.parametrize(("layout", "dtype"), [("last", "float32"), ("first", "bfloat16")])
def test_check_accepts_ours_and_stock_and_no_others(layout, dtype):
    problem = _problem(layout, dtype)
    problem.check(jax.jit(problem.stock)(*problem.operands))
    results = jax.device_get(jax.jit(problem.ours)(*problem.operands))
    problem.check(results)
    for i, right in enumerate(results):
        for wrong in (1.03 * right, np.full_like(right, np.nan), right[1:]):
            with pytest.raises(WrongResultError):
                problem.check([*results[:i], wrong.astype(dtype), *results[i + 1 :]])


@pytest.mark.parametrize("size", [(5,), (3, 4), (2, 3, 2)], ids=len)
def test_pytorch_computes_the_same_in_both_memory_formats(torch, size):
    problem = _problem("first", layer=conv_layers.Layer(2, size, 4, 6, 3, 2, groups=2, dilation=3))
    for operands, channel_stride_is_one in zip(problem.torch_operands, (True, False), strict=True):
        tensors = operands(torch)
        assert (tensors[0].stride(1) == 1) == channel_stride_is_one
        results = [result.detach().cpu().numpy() for result in problem.torch(torch, *tensors)]
        problem.check([result[:, :, 0] for result in results] if len(size) == 1 else results)


def test_an_even_kernel_without_a_stride_is_the_same_for_all(torch):
    problem = _problem("first", layer=conv_layers.Layer(2, (5, 6), 3, 3, 4, 1, groups=3))
    problem.check(jax.jit(problem.ours)(*problem.operands))
    results = problem.torch(torch, *problem.torch_operands[0](torch))
    problem.check([result.detach().cpu().numpy() for result in results])


def test_pytorch_accepts_the_padding_of_every_layer():
    for layer in conv_rows.LAYERS.values():
        assert 0 <= layer.output_padding < max(layer.stride, layer.dilation)


def test_gpu_batches_exceed_a_gibibyte():
    for row in conv_rows.rows(on_gpu=True, sweep=True):
        x, _, y = map(math.prod, row.layer.shapes)
        assert ((x + y) * jnp.dtype(row.dtype).itemsize > 2**30) != row.layer.keeps_batch


def test_a_gpu_runs_each_reported_and_training_layer_as_it_is_met():
    uses = conv_layers.REPORTED | conv_layers.TRAINING
    found = {(r.name, r.dtype, r.layout) for r in conv_rows.rows(on_gpu=True) if r.name in uses}
    assert found == {(name, use.dtype, use.layout) for name, use in uses.items()}


@pytest.mark.parametrize(("goals", "on_gpu"), [(targets.CPU, False), (targets.GPU, True)])
def test_every_target_has_rows(goals, on_gpu):
    assert all(any(map(goal.covers, conv_rows.rows(on_gpu, sweep=not on_gpu))) for goal in goals)
