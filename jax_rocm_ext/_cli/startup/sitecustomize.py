"""What the command `run` adds to a Python, which imports this file as it starts.

It leaves the path and the environment as they would have been, and waits for the program's own
`import jax`, before which the program may still set JAX's variables.
"""

import atexit
import contextlib
import importlib
import importlib.util
import json
import os
import sys
import types
from typing import Any

_FOLDER = os.path.dirname(__file__)
_PACKAGE = os.path.dirname(os.path.dirname(_FOLDER))

_settings = json.loads(os.environ.pop("JRX_RUN"))
_patches = contextlib.ExitStack()
_process = os.getpid()
_table: object = "The program did not import JAX."


def _load(name: str, *path: str) -> Any:
    spec: Any = importlib.util.spec_from_file_location(name, os.path.join(_PACKAGE, *path))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _enable(_: types.ModuleType) -> None:
    global _table
    # The command may have found the package in its working folder, where a script does not look.
    package = sys.modules.get("jax_rocm_ext") or _load("jax_rocm_ext", "__init__.py")
    importlib.import_module("jax_rocm_ext._transforms.enable").enable(_settings["ops"])
    recorder = importlib.import_module(f"{package.__name__}._transforms.explain.recorder")
    _table = recorder.record_all_threads(_patches)


@atexit.register  # as the first, so that it runs last
def _report() -> None:
    if os.getpid() != _process:
        return
    said = f"\njax_rocm_ext: {_table}\n"
    if _settings["report"]:
        try:
            with open(_settings["report"], "w", encoding="utf-8") as file:
                print(_table, file=file)
        except OSError as error:
            said += f"jax_rocm_ext: cannot write {_settings['report']}: {error.strerror}\n"
    with contextlib.suppress(OSError, ValueError, AttributeError):  # the program may have closed it
        sys.stdout.flush()
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(said.encode())


def _step_aside() -> None:
    sys.path.remove(_FOLDER)
    os.environ.pop("PYTHONPATH")
    if _settings["path"] is not None:
        os.environ["PYTHONPATH"] = _settings["path"]
    own = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, own)


# By its file, as the package would import JAX.
_load("jax_rocm_ext_startup", "_core", "import_hooks.py").when_imported("jax", _enable)
_step_aside()
