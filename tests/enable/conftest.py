"""The tests of other libraries always run on Python 3.11, and elsewhere if those are installed."""

import importlib.util
import sys

import pytest

import jax_rocm_ext as jrx

_LIBRARIES = ("flax", "equinox", "folx", "netket", "numpyro", "dynamax", "lrux")


def pytest_collection_modifyitems(config, items):
    if sys.version_info[:2] != (3, 11) and not all(map(importlib.util.find_spec, _LIBRARIES)):
        config.hook.pytest_deselected(items=[i for i in items if "library" in i.fixturenames])
        items[:] = [item for item in items if "library" not in item.fixturenames]


@pytest.fixture
def library():
    return importlib.import_module


@pytest.fixture(autouse=True)
def _stock_afterwards():
    yield
    jrx.disable()
