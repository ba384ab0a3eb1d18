"""Programs in which a kernel easily loses to stock JAX. Each is held to stock's speed."""

import dataclasses
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import signal

from jax_rocm_ext._cli.benchmark.harm.program import Operand, Program, matrices
from jax_rocm_ext._cli.benchmark.report import LEVEL

_STEPS = 2000


def _program(
    name: str, kind: str, description: str, function: Callable[..., Any], *operands: Operand
) -> Program:
    return Program(kind, description, lambda _, *xs: function(*xs), operands, False, name, LEVEL)


def _iterated(step: Callable[..., Array]) -> Callable[..., Array]:
    """Each step makes the next one's first operand."""
    return lambda x, *others: lax.fori_loop(0, _STEPS, lambda _, x: step(x, *others), x)


def _smooth(convolve: Callable[..., Array]) -> Callable[..., Array]:
    def smooth(x: Array, w: Array) -> Array:
        return _iterated(lambda x, w: convolve(x, w, "same"))(x, w / w.sum())

    return smooth


def _layer(x: Array, w: Array) -> Array:
    return lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))


def _convolutions() -> Iterator[Program]:
    for length in (32, 4096):
        description = f"convolve of {length} with 3 taps, in a loop"
        operands = Operand((length,)), Operand((3,))
        yield _program(f"stencil-{length}", "filter", description, _smooth(jnp.convolve), *operands)
    yield _program(
        "stencil-2d",
        "filter",
        "convolve2d of 16 x 16 with 3 x 3, in a loop",
        _smooth(signal.convolve2d),
        Operand((16, 16)),
        Operand((3, 3)),
    )
    yield _program(
        "long-filter",
        "filter",
        "convolve of 200,000 with 199,990, valid",
        lambda x, w: jnp.convolve(x, w, "valid"),
        Operand((200_000,)),
        Operand((199_990,)),
    )
    yield _program(
        "large-template",
        "filter",
        "correlate2d of 128 x 128 with 120 x 120, valid",
        lambda x, w: signal.correlate2d(x, w, "valid"),
        Operand((128, 128)),
        Operand((120, 120)),
    )
    for name, description, *shapes in (
        ("colour-mix", "1 x 1 conv of 3 to 3 channels", (4, 256, 256, 3), (1, 1, 3, 3)),
        ("one-position", "7 x 7 conv of 256 to 512 channels", (1, 7, 7, 256), (7, 7, 256, 512)),
    ):
        yield _program(name, "conv", description, _layer, *map(Operand, shapes))


def _sums() -> Iterator[Program]:
    yield _program(
        "sum-of-dot",
        "sum",
        "(a @ b).sum(1) of 4096 x 8 and 8 x 512",
        lambda a, b: (a @ b).sum(1),
        Operand((4096, 8)),
        Operand((8, 512)),
    )
    yield Program(
        "sum",
        "sum(x * x, 1) of (700001, 3, 7)",
        lambda library, x: library.sum(x * x, 1),
        (Operand((700_001, 3, 7), "bfloat16"),),
        is_direct=True,
        name="sum-of-squares",
        least_speed=LEVEL,
    )


def _det(a: Array) -> Array:
    return jnp.linalg.det(a)  # looked up late, as `enable` replaces it


def _logdet(a: Array) -> Array:
    return jnp.linalg.slogdet(a)[1]


_det_gradient = jax.grad(lambda a: _det(a).sum())


def _determinants_in_loops() -> Iterator[Program]:
    for name, kind, function, orders in (
        ("slogdet", "slogdet", _logdet, (1, 2)),
        ("det", "det", _det, (2, 3)),
        ("det-gradient", "det", _det_gradient, (3,)),
    ):
        loop = _iterated(lambda a, function=function: a - 1e-5 * function(a))
        for n in orders:
            description = f"one {name} of n = {n}, in a loop"
            yield _program(f"{name}-loop-{n}", kind, description, loop, matrices(n, n))


def _laplacian(positions: Array, a: Array) -> Array:
    """Each row depends on three coordinates, as an electron's orbitals do."""
    folx = importlib.import_module("folx")

    def of_walker(positions: Array, a: Array) -> Array:
        def amplitude(positions: Array) -> Array:
            return _det(a + 0.1 * jnp.sin(positions @ a[:3]))

        return folx.forward_laplacian(amplitude)(positions).laplacian

    return jax.vmap(of_walker)(positions, a)


def _derivatives_of_det() -> Iterator[Program]:
    for n in (4, 8, 16, 32):
        yield _program(
            f"det-second-{n}",
            "det",
            f"jvp(grad(det)) of n = {n}",
            lambda a, tangent: jax.jvp(_det_gradient, (a,), (tangent,))[1],
            matrices((1 << 18) // n**2, n, n),
            Operand(((1 << 18) // n**2, n, n)),
        )
    hessians = jax.vmap(jax.hessian(lambda a: jnp.log(_det(a) ** 2)))
    description = "vmap(hessian(log det^2)) of n = 3"
    yield _program("det-hessian-3", "det", description, hessians, matrices(4096, 3, 3))
    tiny, description = matrices(512, 32, 32, scale=0.03), "gradient of 512 dets that underflow"
    yield _program("det-underflow", "det", description, _det_gradient, tiny)
    for n in (4, 16) if importlib.util.find_spec("folx") else ():
        operands = Operand((1024 // n, n, 3)), matrices(1024 // n, n, n)
        description = f"folx's Laplacian of det, n = {n}"
        yield _program(f"folx-det-{n}", "det", description, _laplacian, *operands)


def _exported(a: Array) -> Array:
    return jax.export.export(jax.jit(_logdet))(jax.ShapeDtypeStruct(a.shape, a.dtype)).call(a)


def _other_determinants() -> Iterator[Program]:
    yield _program(
        "det-moveaxis",
        "det",
        "det(moveaxis(a, -1, 0)) of (3, 3, 200000)",
        lambda a: _det(jnp.moveaxis(a, -1, 0)),
        Operand((3, 3, 200_000), matrix_axes=(-3, -2)),
    )
    pairs = matrices(200_000, 2, 2)
    yield _program("det-stored-2", "det", "200,000 dets of n = 2", _det, pairs)
    yield _program(
        "slogdet-and-solve",
        "slogdet",
        "slogdet(a) with solve(a, b), n = 1000",
        lambda a, b: (_logdet(a), jnp.linalg.solve(a, b)),
        matrices(1000, 1000),
        Operand((1000,)),
    )
    # It has no kernel, and keeps the safeguards that stock's formula lacks.
    exported = _program("slogdet-exported", "slogdet", "exported, n = 2", _exported, pairs)
    yield dataclasses.replace(exported, least_speed=0.5)


def programs() -> dict[str, Program]:
    groups = _convolutions, _sums, _determinants_in_loops, _derivatives_of_det, _other_determinants
    return {program.name: program for group in groups for program in group()}
