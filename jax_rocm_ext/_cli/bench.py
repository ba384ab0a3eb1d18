"""Time jax_rocm_ext beside stock JAX, PyTorch and the hardware's limits."""

import argparse
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import jax

from jax_rocm_ext._cli import console, setting
from jax_rocm_ext._cli.benchmark import (
    comparison,
    enable_rows,
    first_call_rows,
    plots,
    pytorch,
    records,
    report,
    rivals,
    unpad_rows,
    unpad_tracing,
)
from jax_rocm_ext._cli.benchmark.harm import generator, search
from jax_rocm_ext._cli.benchmark.machine import Machine
from jax_rocm_ext._cli.benchmark.measure import measure
from jax_rocm_ext._core import devices, stored
from jax_rocm_ext._core.harness.rows import Result, Table, WrongResultError
from jax_rocm_ext._ops import operations

# Seconds of timed calls for each contender of a row. A GPU's times are steadier.
_CPU_BUDGET = 0.4
_GPU_BUDGET = 0.1
_QUICK_BUDGET = 0.05

TABLES: dict[str, Table] = {
    **{operation.name: operation.benchmark() for operation in operations()},
    "unpad": unpad_rows.TABLE,
    "enable": enable_rows.TABLE,
    "first-call": first_call_rows.TABLE,
}
_FILTERS = [each for table in TABLES.values() for each in table.filters]
# It follows the table of `unpad`, and is not saved.
TRACING = "unpad-tracing"
# It has programs in place of rows, and runs only when it is named.
_HARM = "harm"

Results = dict[str, dict[Any, Result]]  # by operation and row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = [kind for table in TABLES.values() for kind in table.kinds]
    kinds = list(dict.fromkeys([*kinds, *generator.KINDS]))
    dtypes = sorted({dtype for table in TABLES.values() for dtype in table.dtypes})
    rows = parser.add_argument_group("rows").add_argument
    rows("--quick", action="store_true", help="fewer rows and fewer calls")
    rows("--op", nargs="+", choices=[*TABLES, _HARM], help="only these operations")
    rows("--kind", nargs="+", choices=kinds, metavar="KIND", help="only these of %(choices)s")
    rows("--dtype", nargs="+", choices=dtypes, metavar="TYPE", help="only these of %(choices)s")
    for name, argument in {each.name: each.argument for each in _FILTERS}.items():
        rows(f"--{name}", nargs="+", **argument)
    swept = " and ".join(_swept())
    rows("--sweep", action="store_true", help=f"add shapes to {swept}, or to those of --op")

    harm = parser.add_argument_group("programs of --op harm").add_argument
    harm("--program", nargs="+", help="only these: numbers, ranges such as 1-50, names, or named")
    harm("--seed", type=int, help="draws other programs for the same numbers; by default 0")

    rival = parser.add_argument_group("rivals").add_argument
    rival("--no-stock", action="store_true", help="leave stock JAX out")
    rival("--no-torch", action="store_true", help="leave PyTorch out")
    for name in _libraries(TABLES):
        rival(f"--no-{name}", action="store_true", help=f"leave {name} out")

    files = parser.add_argument_group("files").add_argument
    files("--json", type=Path, metavar="FILE", help="save the results")
    files("--compare", type=Path, metavar="FILE", help="compare with results that --json saved")
    files("--markdown", type=Path, metavar="FILE", help="write that comparison for a pull request")
    files("--plot", type=Path, metavar="FILE", help="draw the results, as .svg, .png or .pdf")


def _swept() -> list[str]:
    return [name for name, table in TABLES.items() if table.is_swept_by_default]


def _libraries(tables: Iterable[str]) -> list[str]:
    return sorted({name for table in tables for name in TABLES[table].libraries})


def _passes_filters(row: Any, table: Table | None, options: argparse.Namespace) -> bool:
    values = dict.fromkeys(each.name for each in _FILTERS) | {"kind": row.kind, "dtype": row.dtype}
    values |= {each.name: each.value_of(row) for each in table.filters} if table else {}
    filters = [(value, getattr(options, name)) for name, value in values.items()]
    if options.quick and table:
        if not any(allowed for _, allowed in filters):
            return row.is_headline and row.dtype == "float32"
        if not options.kind and row.kind in table.long_kinds:
            return False
    return all(allowed is None or value in allowed for value, allowed in filters)


def _wanted_rows(options: argparse.Namespace, on_gpu: bool) -> dict[str, list[Any]]:
    """By operation, leaving out those that have none."""
    wanted = {}
    for name in options.op or (_swept() if options.sweep else TABLES):
        table = TABLES.get(name)
        every_row = (
            table.rows(on_gpu, options)
            if table
            else search.programs(options.program, options.seed or 0, options.quick)
        )
        wanted[name] = [row for row in every_row if _passes_filters(row, table, options)]
    if not any(wanted.values()):
        raise console.UserError("no row of the benchmark matches these filters")
    return {name: rows for name, rows in wanted.items() if rows}


def _check_harm(options: argparse.Namespace) -> None:
    if _HARM not in (options.op or ()):
        if options.program or options.seed is not None:
            raise console.UserError("--program and --seed choose programs, so they need --op harm")
    elif options.no_stock:
        raise console.UserError("--op harm compares with stock JAX, so leave out --no-stock")


def _check_files(options: argparse.Namespace) -> None:
    """Before the minutes of timing."""
    if options.markdown and not options.compare:
        raise console.UserError("--markdown writes a comparison, so it needs --compare FILE")
    if options.plot:
        if options.no_stock:
            raise console.UserError("--plot compares with stock JAX, so leave out --no-stock")
        plots.check(options.plot)
    for path in filter(None, (options.json, options.markdown, options.plot)):
        is_special = os.path.exists(path) and not os.path.isfile(path)
        if is_special or not os.access(path.resolve().parent, os.W_OK | os.X_OK):
            raise console.UserError(f"cannot write {path}; name a file in a writable folder")


def _run_operation(
    name: str,
    rows: list[Any],
    machine: Machine,
    torch: ModuleType | None,
    loaded: Mapping[str, ModuleType],
    with_stock: bool,
    budget: float,
) -> dict[Any, Result]:
    """Prints one operation's table. Returns the rows whose results were right."""
    table = TABLES[name]
    libraries = {each: loaded[each] for each in table.libraries if each in loaded}
    columns = [*libraries, *table.yardsticks]
    report.print_heading(table, machine, columns)
    results = {}
    for row in console.progress(rows, name):
        try:
            # 64-bit mode widens stock JAX's indices, so narrow types run without it.
            with jax.enable_x64(row.dtype in ("float64", "complex128")):
                problem = table.problem(row)
                problem = problem if with_stock else dataclasses.replace(problem, stock=None)
                results[row] = measure(problem, machine, torch, libraries, budget)
        except WrongResultError as error:
            console.say(f"{row}  WRONG: {error}")
        else:
            report.print_row(str(row), results[row], machine, columns)
    return results


def _setting(machine: Machine, torch: ModuleType | None) -> dict[str, str]:
    return {
        "device": devices.model_of(machine.device),
        "kernels": setting.kernels_of(machine.device),
        "jax": jax.__version__,
        "jax_rocm_ext": devices.version("jax_rocm_ext"),
        "torch": str(torch.__version__) if torch else "none",
    }


def _publish(
    options: argparse.Namespace,
    current: records.Run,
    previous: records.Run | None,
    results: Results,
) -> None:
    if options.json:
        records.write(options.json, current)
    if previous:
        print(f"\n{comparison.as_text(current, previous)}")
        if options.markdown:
            stored.write_atomically(options.markdown, comparison.as_markdown(current, previous))
    if options.plot and current.records:
        tables = [(table, results[name]) for name, table in TABLES.items() if name in results]
        plots.draw(options.plot, current, tables)


def run(
    options: argparse.Namespace,
    after_table: Callable[[str, Mapping[Any, Result]], None] = lambda *_: None,
) -> int:
    """Fails if a result is wrong."""
    _check_harm(options)
    _check_files(options)
    if _HARM in (options.op or ()):
        search.widen_thread_pool()
    previous = options.compare and records.read(options.compare)
    machine = Machine(setting.default_device())
    wanted = _wanted_rows(options, machine.is_gpu)
    programs = wanted.pop(_HARM, None)

    torch = None if options.no_torch or not wanted else pytorch.load(machine.is_gpu)
    loaded = rivals.load(name for name in _libraries(wanted) if not getattr(options, f"no_{name}"))
    budget = _QUICK_BUDGET if options.quick else _GPU_BUDGET if machine.is_gpu else _CPU_BUDGET
    described = _setting(machine, torch)
    described |= {name: getattr(each, "__version__", "unknown") for name, each in loaded.items()}
    print(", ".join(f"{name}: {value}" for name, value in described.items()))
    results = {}
    for name, rows in wanted.items():
        results[name] = _run_operation(
            name, rows, machine, torch, loaded, not options.no_stock, budget
        )
        after_table(name, results[name])
    is_right = all(len(results[name]) == len(rows) for name, rows in wanted.items())
    if "unpad" in wanted and not (options.kind or options.quick):
        tracing = unpad_tracing.run()
        after_table(TRACING, tracing)
        is_right &= len(tracing) == len(unpad_tracing.SIZES)
    if programs:
        results[_HARM], are_right = search.run(programs, lists_all=bool(options.program))
        is_right &= are_right
    _publish(options, records.Run(described, records.of(results)), previous, results)
    return 0 if is_right and setting.backend_of(machine.device).module else 1
