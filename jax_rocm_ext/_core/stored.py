"""The files that users keep: JSON objects that name their format and its version."""

import collections
import dataclasses
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any


class FileError(Exception):
    """A file cannot be read or written. The message names it."""


class Object(dict[str, Any]):
    """A JSON object. Of a key that is `repeated` in the file, the last value holds."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        counts = collections.Counter(key for key, _ in pairs)
        self.repeated = [key for key, count in counts.items() if count > 1]


@dataclasses.dataclass(frozen=True)
class Format:
    """Every release reads every earlier version of a format."""

    name: str
    version: int

    def read(self, path: Path) -> Object:
        try:
            # From bytes, `loads` knows byte-order marks.
            content = json.loads(path.read_bytes(), object_pairs_hook=Object)
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise self.damaged(path, str(error)) from None
        if not isinstance(content, Object) or content.get("format") != self.name:
            raise self.damaged(path, f'it has no "format": "{self.name}"')
        version = content.get("version")
        if type(version) is not int or version < 1:
            raise self.damaged(path, '"version" must be a positive integer')
        if version > self.version:
            raise FileError(
                f"{path} has format version {version}, and this jax_rocm_ext reads up to "
                f"{self.version}; upgrade it"
            )
        return content

    def write(self, path: Path, content: dict[str, Any]) -> None:
        header = {"format": self.name, "version": self.version}
        write_atomically(path, json.dumps(header | content, indent=2, allow_nan=False) + "\n")

    def damaged(self, path: Path, reason: str) -> FileError:
        return FileError(f"{path} is not a valid {self.name} file: {printable(reason)}")


def printable(text: object) -> str:
    """JSON can hold half of a surrogate pair, which no terminal or file takes."""
    return str(text).encode(errors="backslashreplace").decode()


def make_folder_of(path: Path, remedy: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make a folder for {path}: {error.strerror}; {remedy}") from None


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, whenever this process stops."""
    target = path.resolve()  # a link stays a link
    if os.path.exists(target) and not os.path.isfile(target):
        raise FileError(f"cannot write {path}: it is not a regular file")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        try:
            with draft.open("x", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from None
