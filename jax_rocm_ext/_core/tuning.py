"""What `python -m jax_rocm_ext tune` found: by device and JAX version, each class's faster side."""

import difflib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, cast

import jax
from jax import Device

from jax_rocm_ext._core import devices, stored

Winner = Literal["native", "xla"]
Winners = dict[str, Winner]  # by class of shapes
Tunings = dict[str, dict[str, Winners]]  # by device, then by JAX version

_FORMAT = stored.Format("jax_rocm_ext tuning", 1)

_class_names: Callable[[], Sequence[str]] = tuple


class TuningWarning(RuntimeWarning):
    """The tuning file is damaged or part of it has no effect, so default routes are taken."""


def learn_classes_from(names: Callable[[], Sequence[str]]) -> Callable[[], Sequence[str]]:
    """The list of operations says which classes exist. It is asked only once a file has some."""
    global _class_names
    _class_names = names
    return names


def path() -> Path:
    if named := os.environ.get("JRX_TUNING_FILE"):
        return Path(os.path.expanduser(named))
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "jax_rocm_ext", "tuning.json")


def read(file: Path) -> Tunings:
    """Nothing if there is no such file. Raises `FileError` if it is damaged."""
    if not os.path.exists(file):
        return {}

    def entries(value: Any, name: str) -> Any:
        if not isinstance(value, dict):
            raise _FORMAT.damaged(file, f'"{name}" must hold an object')
        return value.items()

    tunings = _FORMAT.read(file).get("devices")
    for device, versions in entries(tunings, "devices"):
        for version, classes in entries(versions, device):
            for name, side in entries(classes, version):
                if side not in ("native", "xla"):
                    raise _FORMAT.damaged(file, f'"{name}" must be "native" or "xla", not {side!r}')
    return cast(Tunings, tunings)


def winners_in(tunings: Tunings, device: Device) -> Winners:
    """All that the file says of this device and version, also of classes that are not known."""
    return tunings.get(devices.model_of(device), {}).get(jax.__version__, {})


def slips_in(tunings: Tunings, device: Device) -> Iterator[str]:
    """Each thing that seems meant for this device and version and has no effect, with a remedy."""
    model = devices.model_of(device)
    versions, winners = tunings.get(model, {}), winners_in(tunings, device)
    classes = _class_names() if winners else ()
    for level, keys in ((tunings, [model]), (versions, [jax.__version__]), (winners, classes)):
        for key in getattr(level, "repeated", ()):
            if key in keys:
                yield f"{key!r} stands more than once, and only the last holds; merge them"
    for level, right in ((tunings, model), (versions, jax.__version__)):
        for key in level:
            if key != right and _letters(key) == _letters(right):
                yield f"the entry {key!r} is ignored; write {right!r}"
    for name in winners:
        if name not in classes:
            close = difflib.get_close_matches(name.lower(), classes, 1)
            remedy = f"write {close[0]!r}" if close else f"choose from {', '.join(classes)}"
            yield f"the class {name!r} is unknown and ignored; {remedy}, or delete it"


def _letters(name: str) -> str:
    return "".join(name.lower().split())


def save(device: Device, winners: Winners) -> None:
    """Keeps what the file says of other devices and versions."""
    tunings = read(path())
    tunings.setdefault(devices.model_of(device), {})[jax.__version__] = winners
    _FORMAT.write(path(), {"devices": tunings})


@functools.cache
def _read_once(file: Path) -> Tunings:
    try:
        return read(file)
    except stored.FileError as error:
        _warn_once(f"{error}. Using the default routes; mend the file or delete it.")
        return {}


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, TuningWarning, stacklevel=2)


def winner(platform: str, shape_class: str) -> Winner | None:
    tunings = _read_once(path())
    device = devices.first_of(platform) if tunings else None
    if device is None:
        return None
    for slip in slips_in(tunings, device):
        _warn_once(f"In {path()}, {slip}.")
    return winners_in(tunings, device).get(shape_class)
