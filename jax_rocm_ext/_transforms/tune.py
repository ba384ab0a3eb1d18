"""`tune`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import tqdm

from jax_rocm_ext._core import autotune, stored, tuning
from jax_rocm_ext._core.compat import cluster
from jax_rocm_ext._transforms.explain.api import Survey, survey_of
from jax_rocm_ext._transforms.explain.table import Explanation


def tune(
    fun: Callable[..., Any],
    /,
    *args: Any,
    file: str | os.PathLike[str] | None = None,
    **kwargs: Any,
) -> Explanation:
    """Times the candidates of each call in `fun` now, keeps the winners, and explains the result.

    A GPU would do so at the first compile. This also works on a CPU and where compiles may not time
    anything, and it covers JAX's own operations whether or not `enable()` is on. A call that has a
    saved timing is not timed again. `fun` itself is traced, and never run.

    Args:
        fun: A pure function, as for `explain`.
        *args: Its arguments, in which a `jax.ShapeDtypeStruct` may stand for an array.
        file: A tuning file to add the timings to. Name it in `JRX_TUNING_FILE` for each process of
            a cluster job.
        **kwargs: Its keyword arguments.
    """
    if not callable(fun):
        raise TypeError(f"tune expects a function, got {type(fun).__name__}")
    if not isinstance(file, str | os.PathLike | None):
        raise TypeError(f"file must be a path or None, got {type(file).__name__}")
    if cluster.has_peers():
        raise RuntimeError(
            "tune cannot time in a job of several processes, which must compile alike; call it in "
            "one process with file=..., and name that file in JRX_TUNING_FILE for the job"
        )
    path = None if file is None else Path(file).expanduser()
    if path:
        stored.make_folder_of(path, "pass another file")
    content = tuning.read(path) if path else tuning.Tuning()

    before = survey_of(fun, args, kwargs, None)
    verdicts = (verdict for entry in before.entries for verdict in entry.verdicts)
    calls = {x.contest.name: (x.contest, x.device) for x in verdicts if x.contest and x.device}
    for contest, device in tqdm.tqdm(calls.values(), "tune", leave=False, disable=None):
        if timing := autotune.measure(contest, device):
            content.record(device, contest.name, timing)
    if path:
        tuning.write(path, content)

    after = survey_of(fun, args, kwargs, None)
    if _routes(after) != _routes(before):
        jax.clear_caches()  # of what was compiled with the old routes
    return Explanation(after.platform, after.rows)


def _routes(survey: Survey) -> list[str]:
    return [verdict.route for entry in survey.entries for verdict in entry.verdicts]
