"""The command that mends a back end, which `info` gives as the next one to run."""

from collections.abc import Sequence

LIST_PACKAGES = "pip list | grep -iE 'jax|rocm|torch'"


class RemediableError(RuntimeError):
    def __init__(self, message: str, command: str) -> None:
        super().__init__(message)
        self.command = command


def rebuild(platform: str, targets: Sequence[str] = ()) -> str:
    """To be run in a checkout."""
    name = f"JRX_{platform.upper()}"
    settings = [f"{name}=ON"] if platform != "cpu" else []
    if targets:
        settings.append(f"{name}_ARCHITECTURES={','.join(dict.fromkeys(targets))}")
    return " ".join([*settings, "pip install --force-reinstall --no-deps ."])
