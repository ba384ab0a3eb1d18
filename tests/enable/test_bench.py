"""The benchmark's programs are taken over, and it would notice a wrong result."""

import sys

import jax
import numpy as np
import pytest

from jax_rocm_ext._cli.benchmark import enable_rows, measure
from jax_rocm_ext._core.harness.rows import WrongResultError

from .programs import MARKS, lowered, targets

pytestmark = MARKS


def _families(kind):
    with jax.enable_x64(False):
        problem = enable_rows.problem(enable_rows.Row(kind))
        assert not targets(lowered(problem.stock, *problem.operands))
        with problem.our_setting():
            return set(targets(lowered(problem.ours, *problem.operands)))


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("kind", ["flax-decoder", "equinox-decoder"])
def test_decoders_reach_a_kernel(kind):
    assert "conv" in _families(kind)


@pytest.mark.parametrize("kind", ["mlp", "transformer-block", "resnet-block-strided"])
def test_only_convolutions_reach_their_kernel(kind):
    assert ("conv" in _families(kind)) == kind.startswith("resnet")


def test_check_accepts_our_results_and_no_others():
    with jax.enable_x64(False):
        problem = enable_rows.problem(enable_rows.Row("slater-gradient"))
        ours, stock = measure._compile(problem).values()
        assert [targets(each.start.func.as_text()) for each in (ours, stock)] == [["det"], []]
        values, drift = jax.device_get(ours.start())
        problem.check((values, drift))
        for wrong in (1.001 * drift, np.full_like(drift, np.nan)):
            with pytest.raises(WrongResultError):
                problem.check((values, wrong))


def test_a_missing_library_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "flax", None)
    assert "flax-decoder is left out: pip install flax" in enable_rows.notes()
    kinds = {row.kind for row in enable_rows.rows()}
    assert "mlp" in kinds
    assert "flax-decoder" not in kinds
