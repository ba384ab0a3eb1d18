"""Chooses the programs of a run, tries each, and sums up."""

import collections
import os
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

from jax_rocm_ext._cli import console
from jax_rocm_ext._cli.benchmark import report
from jax_rocm_ext._cli.benchmark.harm import generator, trial
from jax_rocm_ext._cli.benchmark.harm.trial import Outcome
from jax_rocm_ext._core.harness.programs import Program
from jax_rocm_ext._core.harness.rows import LEVEL, Result

_COUNT, _QUICK_COUNT = 2000, 100
_LEAST_THREADS = 4


def widen_thread_pool() -> None:
    """Before JAX starts. Stock's batched solves wait for the pool, and two can fill a small one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if (cores or 1) < _LEAST_THREADS:
        os.environ.setdefault("PJRT_NPROC", str(_LEAST_THREADS))


def programs(wanted: Sequence[str] | None, seed: int, quick: bool) -> Iterator[Program]:
    """`wanted` holds names, numbers, ranges of numbers, or the word "named" for all names."""
    by_name = {program.name: program for each in generator.SEARCHES for program in each.named()}
    for word in wanted or ("named", f"1-{_QUICK_COUNT if quick else _COUNT}"):
        if numbers := re.fullmatch(r"(\d+)(?:-(\d+))?", word):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            yield from (generator.program(seed, number) for number in range(first, last + 1))
        elif word == "named":
            yield from by_name.values()
        elif word in by_name:
            yield by_name[word]
        else:
            raise console.UserError(
                f"--program has no {word!r}; give a number, a range such as 1-50, named, or one of "
                + ", ".join(by_name)
            )


def _speed(outcome: Outcome) -> float:
    """Over stock's. The same program has the same speed."""
    return (outcome.result and outcome.result.times_stock) or 1.0


def _is_slow(program: Program, outcome: Outcome) -> bool:
    return _speed(outcome) < program.least_speed


def _line(program: Program, outcome: Outcome) -> str:
    if outcome.wrong:
        return f"{'WRONG':>30}  {program}: {outcome.wrong}"
    if outcome.result is None:
        return f"{'skipped' if outcome.skipped else 'the same program':>30}  {program}"
    times = (report.number(seconds, 1e3) for seconds in (outcome.result.ours, outcome.result.stock))
    return f"{report.cells(*times, report.number(_speed(outcome)))}  {program}"


def _print_kinds(outcomes: Mapping[Program, Outcome]) -> None:
    headings = "programs", "the same", "compared", "skipped", "wrong", "slow", "geo. mean", "worst"
    print(f"\n{'kind':16}{report.cells(*headings)}")
    for kind in (*generator.KINDS, "all"):
        own = {program: x for program, x in outcomes.items() if kind in (program.kind, "all")}
        if not own:
            continue
        marks = (
            (True, x == Outcome(), x.is_compared, x.skipped, x.wrong, _is_slow(program, x))
            for program, x in own.items()
        )
        counts = (str(sum(map(bool, column))) for column in zip(*marks, strict=True))
        speeds = list(map(_speed, own.values()))
        figures = map(report.number, (statistics.geometric_mean(speeds), min(speeds)))
        print(f"{kind:16}{report.cells(*counts, *figures)}")


def _print_findings(outcomes: Mapping[Program, Outcome]) -> None:
    skipped = collections.defaultdict(list)
    for program, outcome in outcomes.items():
        if outcome.skipped:
            skipped[outcome.skipped].append(program.name)
    for reason, names in skipped.items():
        print(f"\nValues of {len(names)} not compared, as {reason}: {' '.join(names)}")

    harmed = [pair for pair in outcomes.items() if pair[1].wrong or _is_slow(*pair)]
    print(
        f"\nWrong, or under 0.8 of stock's speed ({LEVEL} if named, and 0.5 if exported): "
        f"{len(harmed) or 'none'}"
    )
    for pair in sorted(harmed, key=lambda pair: (pair[0].kind, _speed(pair[1]))):
        print(_line(*pair))


def run(chosen: Sequence[Program], lists_all: bool) -> tuple[dict[Program, Result], bool]:
    """The times of the programs that were timed, and whether all values were right."""
    print(
        "\nTimes are medians in ms. Ours is the program under enable(), unless called directly.\n"
    )
    print(f"{report.cells('ours', 'stock', 'x stock')}  program", flush=True)
    outcomes = {}
    for program in console.progress(chosen, "harm"):
        outcome = outcomes[program] = trial.run(program)
        if lists_all or not program.name.isdigit() or outcome.wrong or _is_slow(program, outcome):
            console.say(_line(program, outcome))
    _print_kinds(outcomes)
    _print_findings(outcomes)
    results = {program: x.result for program, x in outcomes.items() if x.result}
    return results, not any(outcome.wrong for outcome in outcomes.values())
