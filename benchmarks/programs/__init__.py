"""Whole programs in other people's libraries, with and without `enable()`."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

Step = Callable[[], Any]  # gives the same results each time


@dataclasses.dataclass(frozen=True)
class Program:
    step: Step
    rivals: Mapping[str, Step] = dataclasses.field(default_factory=dict)  # outside JAX
