"""Tests that take `torch` always run on Python 3.11, and on other versions if it is installed."""

import importlib
import importlib.util
import sys

import jax
import pytest
import routes


def pytest_configure(config):
    config.addinivalue_line("markers", "kernels_only: runs on the native routes alone")


def _applies(item, expects_torch):
    if item.get_closest_marker("kernels_only"):
        given = item.callspec.params
        route = given["route"] if "route" in given else routes.Route(given["implementation"])
        return route.implementation == "native"
    return expects_torch or "torch" not in item.fixturenames


def pytest_collection_modifyitems(config, items):
    expects_torch = sys.version_info[:2] == (3, 11) or importlib.util.find_spec("torch") is not None
    config.hook.pytest_deselected(items=[i for i in items if not _applies(i, expects_torch)])
    items[:] = [item for item in items if _applies(item, expects_torch)]


@pytest.fixture(autouse=True)
def _small_layers_stand_for_large_ones(request):
    """But for the default among all routes, which so covers what a user's small layers get."""
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if given.get("route") != routes.Route(None):
        request.getfixturevalue("no_least_convolution")


@pytest.fixture(autouse=True)
def _every_bit_of_float32():
    """By default an NVIDIA GPU rounds it to TF32, which the bounds here do not allow for."""
    if routes.platform() != "cuda":
        yield
        return
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture
def torch():
    torch = importlib.import_module("torch")
    torch.set_num_threads(1)  # its threads would spin on the cores of parallel workers
    return torch
