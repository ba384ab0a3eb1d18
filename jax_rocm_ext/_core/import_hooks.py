"""Acts on a module that the program may import, earlier or later, without importing it."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_actions: dict[str, list[Callable[[ModuleType], None]]] = {}


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action(module)` now if the module is loaded, and whenever it has been loaded anew."""
    _actions.setdefault(name, []).append(action)
    if sys.modules.get(name) is not None:
        action(importlib.import_module(name))  # which waits for a thread that is still loading it


class _Finder:
    """Leaves all finding to the finders after it, and looks at no module but those asked for."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            # Python 3.11 still allows a finder without this method.
            spec: Any = (
                finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            )
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec.loader)
                return spec
        return None


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in _actions[module.__name__]:
            action(module)


sys.meta_path.insert(0, _Finder())
