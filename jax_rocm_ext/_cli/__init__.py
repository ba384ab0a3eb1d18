"""`python -m jax_rocm_ext`. A command is a module with `add_arguments` and `run`."""

import argparse
import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence

from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._core.compat import MovedError
from jax_rocm_ext._core.stored import FileError

_COMMANDS = ("info", "selftest", "bench", "tune", "run")

_STATUSES = (
    "The exit status is 0 for success, 1 if a result is wrong, the device has no kernels or a "
    "GPU plugin does not run, and 2 if the command cannot run as asked."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="python -m jax_rocm_ext", epilog=_STATUSES)
    commands = parser.add_subparsers(dest="command", required=True)
    # Only the one that is named is loaded, which spares a script under `run` the wait.
    named = [name for name in _COMMANDS if name in arguments[:1]] or _COMMANDS
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in named}
    for name, command in modules.items():
        summary, epilog = command.__doc__, getattr(command, "EPILOG", _STATUSES)
        command.add_arguments(
            commands.add_parser(name, help=summary, description=summary, epilog=epilog)
        )
    own, program = modules["run"].split(arguments[1:]) if named == ["run"] else (arguments[1:], [])
    options = parser.parse_args([*arguments[:1], *own], argparse.Namespace(program=program))
    run = functools.partial(modules[options.command].run, options)
    return status_of(f"{parser.prog} {options.command}", run)


def status_of(name: str, command: Callable[[], int]) -> int:
    """Runs a command, and turns its errors into a line and an exit status."""
    # Leaves other programs, and PyTorch in this one, their share of a GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return command()
    except (UserError, FileError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 2
    except MovedError as error:
        print(f"{name}: {error} in this JAX; upgrade jax_rocm_ext", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # whatever read the output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
