"""Check every class of kernel on the default device against float64 NumPy."""

import argparse
import collections
import functools

from jax_rocm_ext._cli import console, info, plugins, setting, verdict
from jax_rocm_ext._core import devices
from jax_rocm_ext._core.harness.checks import Check
from jax_rocm_ext._ops import operations


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="list the checks that pass too")


def every_check() -> list[Check]:
    return [check for operation in operations() for check in operation.checks()]


def _report(fault: plugins.Fault) -> None:
    info.print_versions(fault)
    info.print_fault("FAILED", fault)
    print(f"Next: {fault.command}")


def run(options: argparse.Namespace) -> int:
    plugins.start_jax()
    try:
        device = setting.default_device()
    except console.UserError as failure:
        _report(plugins.failed_start(str(failure)))
        raise
    if fault := verdict.fault_of(device):
        _report(fault)
        return 1
    info.print_versions(None)
    platform = devices.platform_of(device)
    module = setting.backend_of(device).module
    assert module is not None
    info.print_section(f"Back end {platform}", info.describe(platform))

    errors, failures = collections.defaultdict(list), 0
    checks = every_check()
    print()
    for check in console.progress(checks, "selftest"):
        kernels, error, problem = check.attempt(module)
        errors[kernels].append(error)
        failures += bool(problem)
        if problem or options.verbose:
            console.say(f"{'FAILED' if problem else 'ok':8}{check.title} ({kernels}) {problem}")

    print(f"{'kernel':28}{'checks':>8}{'worst error / tolerance':>26}")
    worst = functools.partial(max, key=lambda error: (error != error, error))  # NaN is the worst
    for kernels, found in sorted(errors.items()):
        print(f"{kernels:28}{len(found):8}{worst(found):26.3f}")
    if failures:
        print(f"\nFAILED: {failures} of {len(checks)} checks. Paste all of this into a bug report.")
    else:
        print(f"\nAll {len(checks)} checks passed.")
    return 1 if failures else 0
