"""Loads a GPU back end in a process of its own, since a process binds to one runtime for good."""

import ctypes
import dataclasses
import json
import math
import mmap
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import jax
import numpy as np
from toolchain import MOCKS, built_module, compile_library
from tools import run, setting

from jax_rocm_ext._core import backends

MOCK_STREAM = "0x57"
DTYPES = ("float32", "float64", "complex64", "complex128")

SOLVES = ("lu", "cholesky", "solve", "substitute")
PFAFFIANS = ("pf", "log_gradient")

Types = list[tuple[str, tuple[int, ...]]]


class Call(NamedTuple):
    dtype: str
    batch: int
    n: int
    output: str = "det"  # one of the determinant's, of SOLVES or of PFAFFIANS
    device: int = 0
    count: int = 1  # right-hand sides a matrix


@dataclasses.dataclass
class Outcome:
    problem: str  # from backends.load
    runtimes: list[str]  # every libamdhip64 in the process
    errors: list[str]  # for each call; empty if it succeeded
    printed: list[str] = dataclasses.field(default_factory=list)

    @property
    def launches(self) -> list[dict[str, str]]:
        return [launch for launches in self.launches_by_call for launch in launches]

    @property
    def launches_by_call(self) -> list[list[dict[str, str]]]:
        calls: list[list[dict[str, str]]] = []
        for line in self.printed:
            if line == "call":
                calls.append([])
            elif line.startswith("launch "):
                calls[-1].append(dict(word.split("=") for word in line.split()[1:]))
        return calls


def mock_hip_runtime(folder: Path, hip_path: str | None = None) -> Path:
    folder.mkdir(exist_ok=True)
    headers = f"-I{hip_path or setting('JRX_ROCM_PATH')}/include"
    return compile_library(folder / "libamdhip64.so.7", headers, MOCKS / "hip_runtime.cc")


def served_gpu() -> str:
    """A device that `_rocm` has code for."""
    return next(name for name in built_module("rocm").architectures if "generic" not in name)


def play(
    platform: str,
    folder: Path,
    *,
    libraries: Sequence[str | Path] = (),
    global_libraries: Sequence[str | Path] = (),
    jax_uses: Sequence[int] = (0,),
    calls: Sequence[Call] = (),
    **environment: str,
) -> Outcome:
    """Opens the libraries as JAX's plugin would, loads the back end and calls its handler.

    `jax_uses` numbers the GPUs that JAX has, the default first.
    """
    package = Path(str(built_module(platform).__file__)).parent
    stream = folder / "stream.so"
    if calls:
        compile_library(stream, f"-I{jax.ffi.include_dir()}", MOCKS / "stream.cc")
    opened = [(path, os.RTLD_LOCAL) for path in libraries]
    opened += [(path, os.RTLD_GLOBAL) for path in global_libraries]
    script, report = folder / "script.json", folder / "outcome.json"
    script.write_text(json.dumps([platform, opened, jax_uses, stream, calls], default=str))
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1"}
    path = os.pathsep.join(map(str, (package.parent, Path(__file__).parents[1])))
    # Unbuffered, or what Python prints could land within one of the mock's lines.
    printed = run(sys.executable, "-u", __file__, report, script, PYTHONPATH=path, **environment)
    return Outcome(**json.loads(report.read_text()) | {"printed": printed.splitlines()})


def call_on_mock(calls: Sequence[Call], folder: Path, **environment: str) -> Outcome:
    machine = {"MOCK_GPUS": served_gpu()} | environment
    return play("rocm", folder, libraries=[mock_hip_runtime(folder)], calls=calls, **machine)


def _forward_to(handler: object, stream: ctypes.CDLL) -> None:
    get_pointer = ctypes.pythonapi.PyCapsule_GetPointer
    get_pointer.argtypes, get_pointer.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    ctypes.c_void_p.in_dll(stream, "gpu_handler").value = get_pointer(handler, None)


def _untouched(dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    """Zeros that take no memory. They start on a page, so JAX does not copy them."""
    count = math.prod(shape)
    pages = mmap.mmap(-1, count * np.dtype(dtype).itemsize + 1)
    return np.frombuffer(pages, dtype, count).reshape(shape)


def _describe(call: Call, module: ModuleType) -> tuple[str, Types, Types, dict[str, object]]:
    """The call's FFI target, operands, results and attributes."""
    matrices = call.dtype, (call.batch, call.n, call.n)
    if call.output in SOLVES:
        sides = call.dtype, (call.batch, call.n, call.count)
        indices = "int32", (call.batch, call.n)
        system = {"factors": "lu", "transposed": False, "conjugated": False, "by_rows": False}
        return f"jax_rocm_ext_{call.output}_v1", *{
            "lu": ([matrices], [matrices, indices, indices], {}),
            "cholesky": ([matrices], [matrices], {"reads": "both", "upper": False}),
            "solve": ([matrices, sides], [sides], {}),
            "substitute": ([matrices, sides, indices], [sides], system),
        }[call.output]
    if call.output in PFAFFIANS:
        result = (call.dtype, (call.batch,)) if call.output == "pf" else matrices
        attributes = {"outputs": call.output, "skew_symmetrize": True}
        return "jax_rocm_ext_pfaffian_v1", [matrices], [result], attributes
    target = "jax_rocm_ext_det_v1"
    results = {call.output: (call.dtype, (call.batch,)) if call.output == "det" else matrices}
    asked = [*results.values(), ("uint8", ())], {"outputs": f"{call.output},workspace"}
    if size := module.workspace_bytes[target]([matrices], *asked):
        results["workspace"] = ("uint8", (size,))
    return target, [matrices], [*results.values()], {"outputs": ",".join(results)}


def _error_of(call: Call, module: ModuleType, stream: ctypes.CDLL) -> str:
    os.environ["MOCK_CURRENT_GPU"] = str(call.device)
    ctypes.CDLL(None).puts(b"call")  # in order with what the mock prints
    target, operands, results, attributes = _describe(call, module)
    _forward_to(module.targets[target], stream)
    types = [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in results]
    arrays = [_untouched(*operand) for operand in operands]
    try:
        jax.block_until_ready(jax.ffi.ffi_call("on_gpu", types)(*arrays, **attributes))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        return str(error)
    return ""


def _main(report: str, script: str) -> None:
    platform, opened, jax_uses, stream, calls = json.loads(Path(script).read_text())
    for path, mode in opened:
        ctypes.CDLL(path, mode)
    gpus = [SimpleNamespace(local_hardware_id=index) for index in jax_uses]
    backends.local_devices = lambda platform: gpus
    backends.prove_registration = lambda target, device: print("proved", target)
    problem = backends.load(platform).problem
    module = built_module(platform)
    if calls:
        stream = ctypes.CDLL(stream)
        jax.ffi.register_ffi_target("on_gpu", jax.ffi.pycapsule(stream.call_with_stream))
    errors = [_error_of(Call(*call), module, stream) for call in calls]
    words = Path("/proc/self/maps").read_text().split()
    runtimes = sorted({word for word in words if "/libamdhip64" in word})
    outcome = Outcome(problem, runtimes, errors)
    Path(report).write_text(json.dumps(dataclasses.asdict(outcome)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
