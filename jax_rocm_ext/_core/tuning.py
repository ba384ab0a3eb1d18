"""The tuning file. By device and version of JAX, it *pins* classes of shapes to the kernel or to
XLA, and holds what `tune` has measured of classes and of single calls."""

import dataclasses
import difflib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import jax
from jax import Device

from jax_rocm_ext._core import devices, stored

Side = Literal["native", "xla"]

_FORMAT = stored.Format("jax_rocm_ext tuning", 2)

_class_names: Callable[[], Sequence[str]] = tuple


class TuningWarning(RuntimeWarning):
    """Part of the tuning file has no effect, or a candidate went wrong while it was timed."""


@dataclasses.dataclass(frozen=True)
class Timing:
    winner: str
    seconds: Mapping[str, float]  # of a call, by candidate
    share: float = 1  # of the work, that was timed

    @classmethod
    def parse(cls, entry: Any) -> "Timing":
        """Raises ValueError unless the entry is as `stored` gives it."""
        match entry:
            case {"winner": str(winner), "seconds": dict(seconds)}:
                numbers = [*seconds.values(), share := entry.get("share", 1)]
                if winner in seconds and all(
                    type(x) in (int, float) and 0 < x < 1e9 for x in numbers
                ):
                    return cls(winner, dict(seconds), share)
        raise ValueError('must have positive "seconds" by candidate, and one of those as "winner"')

    def stored(self) -> dict[str, Any]:
        seconds = {name: float(f"{x:.4g}") for name, x in self.seconds.items()}
        return {"winner": self.winner, "seconds": seconds, "share": float(f"{self.share:.4g}")}


@dataclasses.dataclass
class Tuning:
    """The innermost keys of both tables are names of classes, or in `measured` also of calls."""

    # By device and JAX version. Version 1 has only these.
    pins: dict[str, dict[str, dict[str, Side]]] = dataclasses.field(default_factory=dict)
    # By platform, and then the same.
    measured: dict[str, dict[str, dict[str, dict[str, Any]]]] = dataclasses.field(
        default_factory=dict
    )

    def pins_of(self, device: Device) -> dict[str, Side]:
        """All that the file says, also of classes that are not known."""
        return self.pins.get(devices.model_of(device), {}).get(jax.__version__, {})

    def measured_on(self, device: Device) -> dict[str, Any]:
        models = self.measured.get(devices.platform_of(device), {})
        return models.get(devices.model_of(device), {}).get(jax.__version__, {})

    def record(self, device: Device, name: str, timing: Timing | None) -> None:
        """Replaces an entry, or with None deletes it."""
        models = self.measured.setdefault(devices.platform_of(device), {})
        own = models.setdefault(devices.model_of(device), {}).setdefault(jax.__version__, {})
        own.pop(name, None)
        if timing:
            own[name] = timing.stored()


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


def read(file: Path) -> Tuning:
    """An empty one if there is no such file. Raises `FileError` if it is damaged."""
    if not os.path.exists(file):
        return Tuning()

    def entries(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, dict):
            raise _FORMAT.damaged(file, f'"{name}" must hold an object')
        for key, inner in value.items():
            yield from entries(inner, key, depth - 1) if depth > 1 else [(key, inner)]

    content = _FORMAT.read(file)
    if "measured" in content:
        content.setdefault("devices", {})
    for name, side in entries(content.get("devices"), "devices", 3):
        if side not in ("native", "xla"):
            raise _FORMAT.damaged(file, f'"{name}" must be "native" or "xla", not {side!r}')
    for name, entry in entries(content.setdefault("measured", {}), "measured", 4):
        try:
            Timing.parse(entry)
        except ValueError as error:
            raise _FORMAT.damaged(file, f'"{name}" {error}') from None
    return Tuning(content["devices"], content["measured"])


def write(file: Path, tuning: Tuning) -> None:
    _FORMAT.write(file, {"devices": tuning.pins, "measured": tuning.measured})
    _read_once.cache_clear()


def slips_in(tuning: Tuning, device: Device) -> Iterator[str]:
    """Each thing that seems meant for this device and version and has no effect, with a remedy."""
    model = devices.model_of(device)
    models, versions, pins = tuning.pins, tuning.pins.get(model, {}), tuning.pins_of(device)
    classes = _class_names() if pins else ()
    for level, keys in ((models, [model]), (versions, [jax.__version__]), (pins, classes)):
        for key in getattr(level, "repeated", ()):
            if key in keys:
                yield f"{key!r} stands more than once, and only the last holds; merge them"
    for level, right in ((models, model), (versions, jax.__version__)):
        for key in level:
            if key != right and _letters(key) == _letters(right):
                yield f"the entry {key!r} is ignored; write {right!r}"
    for name in pins:
        if name not in classes:
            close = difflib.get_close_matches(name.lower(), classes, 1)
            remedy = f"write {close[0]!r}" if close else f"choose from {', '.join(classes)}"
            yield f"the class {name!r} is unknown and ignored; {remedy}, or delete it"


def _letters(name: str) -> str:
    return "".join(name.lower().split())


@functools.cache
def _read_once(file: Path) -> Tuning:
    try:
        return read(file)
    except stored.FileError as error:
        warn_once(f"{error}. Using the default routes; mend the file or delete it.")
        return Tuning()


@functools.cache
def warn_once(message: str) -> None:
    warnings.warn(message, TuningWarning, stacklevel=2)


def pin(platform: str, shape_class: str) -> Side | None:
    tuning = _read_once(path())
    device = devices.first_of(platform) if tuning.pins else None
    if device is None:
        return None
    for slip in slips_in(tuning, device):
        warn_once(f"In {path()}, {slip}.")
    return tuning.pins_of(device).get(shape_class)


def measured(platform: str, device: Device | None, name: str) -> Timing | None:
    """For a device that is absent, what all devices of its platform agree on."""
    tuning = _read_once(path())
    if not (models := tuning.measured.get(platform)):
        return None
    if device:
        tables = [tuning.measured_on(device)]
    else:
        tables = [versions.get(jax.__version__, {}) for versions in models.values()]
    return unanimous([Timing.parse(table[name]) for table in tables if name in table])


def unanimous(timings: Sequence[Timing | None]) -> Timing | None:
    return timings[0] if len({each and each.winner for each in timings}) == 1 else None
