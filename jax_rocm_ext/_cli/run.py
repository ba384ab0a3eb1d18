"""Run a script or a module as python does, with enable() on, and then list what was compiled."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._ops import operations

EPILOG = "The exit status is the script's own, or 2 if it cannot be started as asked."

_STARTUP = Path(__file__).with_name("startup")
_NAMES = [name for each in operations() for hook in each.hooks for name in hook.names]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--ops NAME ...] [--report FILE] (script.py | -m module) ..."
    parser.allow_abbrev = False
    parser.add_argument("--ops", metavar="NAME", help=f"only these, of {', '.join(_NAMES)}")
    parser.add_argument("--report", metavar="FILE", type=Path, help="also write the table there")


def split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The command's own arguments, and all from the script or `-m` onwards, which is not parsed."""
    own, rest = [], list(arguments)
    while rest and rest[0].startswith("-") and rest[0] != "-" and rest[0][:2] not in ("-m", "-c"):
        if (option := rest.pop(0)) == "--":
            break
        own.append(option)
        if option in ("--ops", "--report") and rest:
            own.append(rest.pop(0))
        while option == "--ops" and rest and rest[0] in _NAMES:
            own[-1] += f",{rest.pop(0)}"
    return own, rest


def run(options: argparse.Namespace) -> int:
    """Becomes a new Python, which nothing has touched but `startup/sitecustomize.py`."""
    if not options.program:
        raise UserError("name a script, or a module after -m")
    ops = None if options.ops is None else options.ops.split(",")
    if unknown := [name for name in ops or () if name not in _NAMES]:
        raise UserError(f"--ops has no operation {unknown[0]!r}; choose from {', '.join(_NAMES)}")
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise UserError("it cannot work under python -E, -I or -S; leave that flag out")
    report = options.report and str(options.report.absolute())
    if report:
        try:
            Path(report).open("a").close()
        except OSError as error:
            raise UserError(f"cannot write --report {options.report}: {error.strerror}") from None

    given = _first_environment()
    path = given.get("PYTHONPATH")
    settings = {"ops": ops, "report": report, "path": path}
    environment = given | {
        "JRX_RUN": json.dumps(settings),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(_STARTUP), path))),
    }
    os.execve(sys.executable, [sys.executable, *_python_options(), *options.program], environment)


def _first_environment() -> dict[str, str]:
    """As this process got it, before JAX and the commands added to it."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (each.partition("=") for each in entries) if name}


def _python_options() -> list[str]:
    """Those that came before `-m jax_rocm_ext`, such as `-u` or `-X faulthandler`."""
    *options, module = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    # The flag may end a run of others, and have the module's name attached.
    last = options.pop() if module == "jax_rocm_ext" else module.removesuffix("jax_rocm_ext")
    return options if last == "-m" else [*options, last.removesuffix("m")]
