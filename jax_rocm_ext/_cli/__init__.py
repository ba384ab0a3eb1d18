"""`python -m jax_rocm_ext`. A command is a module with `add_arguments` and `run`."""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Sequence

from jax_rocm_ext._cli import bench, info, selftest, tune
from jax_rocm_ext._cli.console import UserError
from jax_rocm_ext._core.compat import MovedError
from jax_rocm_ext._core.stored import FileError

_COMMANDS = {"info": info, "selftest": selftest, "bench": bench, "tune": tune}

_STATUSES = (
    "The exit status is 0 for success, 1 if a result is wrong, the device has no kernels or a "
    "GPU plugin does not run, and 2 if the command cannot run as asked."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    parser = argparse.ArgumentParser(prog="python -m jax_rocm_ext", epilog=_STATUSES)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        own = commands.add_parser(name, help=summary, description=summary, epilog=_STATUSES)
        command.add_arguments(own)
    options = parser.parse_args(arguments)
    name = f"{parser.prog} {options.command}"
    return status_of(name, functools.partial(_COMMANDS[options.command].run, options))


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
