"""The records of the operations are whole, and all that the rest of the package knows of them."""

import ast
from pathlib import Path

import pytest

import jax_rocm_ext
from jax_rocm_ext._ops import operations

pytestmark = pytest.mark.no_kernel

PACKAGE = Path(jax_rocm_ext.__file__).parent
LAYERS = ["_core", "_ops", "_transforms", "_cli"]


def test_every_folder_is_listed():
    folders = {path.parent.name for path in PACKAGE.glob("_ops/*/operation.py")}
    assert folders == {operation.name for operation in operations()}


@pytest.mark.parametrize("operation", operations(), ids=lambda operation: operation.name)
def test_every_part_loads(operation):
    assert operation.routes()
    assert [each.is_native for each in operation.candidates()][-1:] in ([], [True])
    assert operation.checks()
    assert operation.benchmark().kinds
    assert list(operation.samples()) == [each.name for each in operation.classes()]
    assert all(name.startswith(f"{operation.name}/") for name in operation.samples())
    assert all(callable(hook.install()) for hook in operation.hooks)
    assert not operation.harm or operation.harm().kinds


def _imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_point_one_way_and_name_no_other_operation():
    names = {operation.name for operation in operations()}
    for path in PACKAGE.glob("_*/**/*.py"):
        layer, folder, *_ = path.relative_to(PACKAGE).parts
        for package, target, inner, *_ in ([*parts, "", ""] for parts in _imports(path)):
            if package == "jax_rocm_ext" and target in LAYERS:
                assert LAYERS.index(target) <= LAYERS.index(layer), path
                assert target != "_ops" or inner not in names or inner == folder, path
            is_private = (package, target) in (("jax", "_src"), ("jax", "extend"))
            assert folder == "compat" or not (is_private or package == "jaxlib"), path
