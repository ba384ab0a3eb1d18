"""The ways in which a call can be served on JAX's default device, and proof of which one was."""

import contextlib
import dataclasses
import functools
from collections import Counter

import jax

from jax_rocm_ext._core import backends, devices, tuning

TARGET = "jax_rocm_ext_det_v1"
SUM_TARGET = "jax_rocm_ext_sum_v1"


@functools.cache
def platform():
    """The default device's platform, as lowering rules name it."""
    return devices.platform_of(jax.devices()[0])


def backend():
    loaded = backends.load(platform())
    assert loaded.module is not None, f"the tests need the native module: {loaded.problem}"
    return loaded


def pin(sides):
    """Makes these the tuning file's pins for the default device, by class."""
    content = tuning.read(tuning.path())
    content.pins.setdefault(devices.model_of(jax.devices()[0]), {})[jax.__version__] = sides
    tuning.write(tuning.path(), content)


@contextlib.contextmanager
def kernels_called():
    """Yields a Counter that holds, after the block, the calls that each kernel served in it."""
    calls = Counter()
    before = Counter(backend().module.kernel_calls())
    yield calls
    calls.update(Counter(backend().module.kernel_calls()) - before)


@contextlib.contextmanager
def proof_of(implementation):
    """Fails unless "native" ran a kernel in the block and "xla" ran none."""
    with kernels_called() as calls:
        yield
    if implementation is not None:
        assert bool(calls) == (implementation == "native"), f"{implementation} called {calls}"


@dataclasses.dataclass(frozen=True)
class Route:
    implementation: str | None
    instruction_set: str | None = None
    alone: bool = False  # one matrix a call, which changes a CPU's kernel beyond n = 4

    def __str__(self):
        parts = (self.implementation or "default", self.instruction_set, self.alone and "alone")
        return "-".join(filter(None, parts))

    def serves(self, n):
        return n > 4 or not self.alone

    def repeats_native(self, n):
        """From n = 4 the default route compiles to the same program as the native one, or on a GPU
        for a large n as plain JAX."""
        return self.implementation is None and n >= 4

    def has_best_instruction_set(self):
        name = self.instruction_set
        return name is None or name == backend().module.instruction_sets()[0]

    def batch(self, n):
        """Matrices a call: one full SIMD vector and a partial one, or fewer for the executor."""
        if self.alone:
            return 1
        return 19 if n <= 8 or not backend().is_gpu else 5 if n <= 32 else 2

    @contextlib.contextmanager
    def selected(self):
        """The instruction set is read at each call, so compiled programs follow it."""
        if self.instruction_set is None:
            yield
            return
        module = backend().module
        previous = module.instruction_set()
        module.use_instruction_set(self.instruction_set)
        try:
            yield
        finally:
            module.use_instruction_set(previous)


def every_route(matrices=True):
    """Only operations on `matrices` have routes for one of them alone."""
    if backend().is_gpu:
        native = [Route("native")]
    else:
        names = backend().module.instruction_sets()
        modes = (False, True) if matrices else (False,)
        native = [Route("native", name, alone) for name in names for alone in modes]
    return [Route("xla"), Route(None), *native]
