"""The list of operations. Each has a folder here, and in it a record in `operation.py`."""

import functools
import importlib
from typing import TYPE_CHECKING

from jax_rocm_ext._core import tuning

if TYPE_CHECKING:
    from jax_rocm_ext._core.operation import Operation

_FOLDERS = ("det", "pfaffian", "solve", "sum", "conv")


@functools.cache
def operations() -> tuple["Operation", ...]:
    records = (importlib.import_module(f"{__name__}.{name}.operation") for name in _FOLDERS)
    return tuple(record.OPERATION for record in records)


@tuning.learn_classes_from
def class_names() -> list[str]:
    """The classes of shapes that a tuning file may name."""
    return [each.name for operation in operations() for each in operation.classes()]
