"""The checks of `selftest`: each class of shapes and each type, at sizes that fill no tile."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx

# One for each kernel and bucket of sizes, within the LDS of every GPU.
_ORDERS = (2, 3, 4, 7, 13, 29, 53)
_SUMS = {
    "rows": ((251, 131), (1,)),
    "short groups": ((1021, 4, 5), (1,)),
    "narrow columns": ((5, 7311, 3), (1,)),
    "wide columns": ((7, 12_301), (0,)),
    "alternating axes": ((3, 1031, 11), (0, 2)),
    "all axes": ((400_009,), (0,)),
}
# Groups, and channels a group of the input and of the result.
_LAYERS = {"depthwise": (37, 1, 1), "grouped": (9, 4, 3), "thin": (1, 67, 3), "wide": (1, 35, 70)}
_SPACES = {1: (150,), 2: (11, 13), 3: (3, 4, 5)}
_FLOATS = ("float32", "float64", "bfloat16", "float16")


@dataclasses.dataclass(frozen=True)
class Check:
    title: str
    run: Callable[[], float]  # gives the largest error over its tolerance, or NaN


def _random(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    values = real + 1j * imaginary if dtype.startswith("complex") else real
    return (40 * values if dtype.startswith("int") else values).astype(jnp.dtype(dtype))


def _widened(array: Any) -> np.ndarray:
    return np.asarray(array).astype(np.complex128 if np.iscomplexobj(array) else np.float64)


def _excess(found: Any, expected: np.ndarray, tolerance: Any) -> float:
    return float(np.max(np.abs(_widened(found) - expected) / tolerance))


def _determinants(n: int, batch: int, dtype: str) -> float:
    """Every third matrix has rows of unlike size, and so is balanced first."""
    unscaled = _random((batch, n, n), dtype)
    powers = np.random.default_rng(n).integers(-30, 30, (batch, n, 1))
    scale = 2.0 ** np.where(np.arange(batch)[:, None, None] % 3 == 1, powers, 0)
    a = (unscaled * scale).astype(dtype)
    functions = [
        functools.partial(f, implementation="native") for f in (jrx.slogdet_and_inv, jrx.slogdet)
    ]
    (sign, logabsdet, inverse), alone = jax.jit(lambda a: [f(a) for f in functions])(a)

    wide = _widened(unscaled)
    right_sign, right_log = np.linalg.slogdet(wide)
    right_log, right_inverse = right_log + np.log(scale).sum((1, 2)), np.linalg.inv(wide)
    tolerance = 16 * np.sqrt(n) * np.finfo(dtype).eps * np.linalg.cond(wide)
    inverse_tolerance = (tolerance * np.abs(right_inverse).max((1, 2)))[:, None, None]
    return np.max(
        [
            _excess([sign, alone.sign], right_sign, tolerance),
            _excess([logabsdet, alone.logabsdet], right_log, tolerance * (1 + abs(right_log))),
            _excess(_widened(inverse) * scale.swapaxes(1, 2), right_inverse, inverse_tolerance),
        ]
    )


def _ill_conditioned(n: int, batch: int, dtype: str) -> np.ndarray:
    """Kernel, Hilbert, Vandermonde, normal-equation and graded matrices in turn, each with the
    jitter that keeps it just short of singular."""
    index = np.arange(n)
    nodes = 2 * (index + 0.5) / n - 1
    vandermonde = nodes[:, None] ** index
    families = [
        np.exp(-3 * np.subtract.outer(nodes, nodes) ** 2),
        1 / (np.add.outer(index, index) + 1),
        vandermonde,
        vandermonde.T @ vandermonde / n,
        _widened(_random((n, n), dtype)) * np.geomspace(1, np.finfo(dtype).eps, n)[:, None],
    ]
    jitter = 16 * n * np.finfo(dtype).eps * np.eye(n)
    return np.resize(np.stack(families) + jitter, (batch, n, n)).astype(dtype)


def _residuals(n: int, batch: int, dtype: str) -> float:
    """As LAPACK's tests, which hold at any condition. The gradient solves the transposed system."""

    @jax.jit
    def inverse_and_gradient(a: jax.Array) -> tuple[jax.Array, jax.Array]:
        gradient = jax.grad(lambda a: jrx.slogdet(a, implementation="native").logabsdet.sum())
        return jrx.inv(a, implementation="native"), gradient(a)

    def excess(a: np.ndarray, x: np.ndarray) -> float:
        sizes = np.linalg.norm(a, axis=(1, 2), keepdims=True) * np.linalg.norm(x, axis=1)[:, None]
        return _excess(a @ x, np.eye(n), 8 * np.finfo(dtype).eps * sizes)

    a = _ill_conditioned(n, batch, dtype)
    wide, inverse, gradient = map(_widened, (a, *inverse_and_gradient(a)))
    return np.max([excess(wide, inverse), excess(wide.mT, gradient)])


def _det_alone(n: int, dtype: str) -> float:
    """Of matrices that follow each other in memory, and of interleaved ones."""
    a = _random((37, n, n), dtype)
    det = functools.partial(jrx.det, implementation="native")
    found = det(a), jax.jit(lambda a: det(a.transpose(2, 0, 1)))(a.transpose(1, 2, 0))
    expected = np.linalg.det(_widened(a))
    tolerance = 16 * np.finfo(dtype).eps * np.linalg.cond(_widened(a)) * abs(expected)
    return _excess(found, expected, tolerance)


def _cofactors(dtype: str) -> float:
    """Every second matrix is singular. The cofactors of its row of zeros are as they were."""
    a = _random((37, 5, 5), dtype)
    wide = _widened(a)
    expected = np.linalg.det(wide)[:, None, None] * np.linalg.inv(wide).mT
    tolerance = 64 * np.finfo(dtype).eps * np.linalg.cond(wide) * np.abs(expected).max((1, 2))
    a[::2, 0] = expected[::2, 1:] = 0

    @jax.jit
    def gradient(a: jax.Array) -> jax.Array:
        det, pull_back = jax.vjp(functools.partial(jrx.det, implementation="native"), a)
        return pull_back(jnp.ones_like(det))[0]

    return _excess(gradient(a), expected, tolerance[:, None, None])


def _rounding(expected: np.ndarray, magnitudes: np.ndarray, dtype: Any) -> np.ndarray:
    """What one rounding of a result and a sum in 32 bits or more may lose."""
    if not jnp.issubdtype(dtype, jnp.inexact):
        return np.array(0.5)
    own, summing = jnp.finfo(dtype), jnp.finfo(jnp.promote_types(dtype, np.float32))
    step = float(own.eps) * (abs(expected) + float(own.tiny))
    return step + 8 * float(summing.eps) * magnitudes


def _sum(shape: tuple[int, ...], axes: tuple[int, ...], dtype: str) -> float:
    a = _random(shape, dtype)
    found = jrx.sum(a, axes, implementation="native")
    expected = _widened(a).sum(axes)
    return _excess(found, expected, _rounding(expected, abs(_widened(a)).sum(axes), found.dtype))


def _convolved(x: np.ndarray, w: np.ndarray, cotangent: np.ndarray) -> list[np.ndarray]:
    """By the definition, at stride 2: the result and both gradients.

    Activations are `[batch, *space, groups, channels]`, and weights `[*taps, inputs, groups,
    outputs]`.
    """
    y, dx, dw = map(np.zeros_like, (cotangent, x, w))
    space = x.shape[1:-2]
    for tap in np.ndindex(w.shape[:-3]):
        along = (slice(k, k + 2 * n, 2) for k, n in zip(tap, space, strict=True))
        reached = (slice(None), *along)
        y[reached] += np.einsum("...gi,igo->...go", x, w[tap])
        dx += np.einsum("...go,igo->...gi", cotangent[reached], w[tap])
        flat = (a.reshape(-1, *a.shape[-2:]) for a in (x, cotangent[reached]))
        dw[tap] = np.einsum("pgi,pgo->igo", *flat)
    return [y, dx, dw]


def _convolutions(layer: tuple[int, ...], rank: int, channels_first: bool, dtype: str) -> float:
    (groups, inputs, outputs), space = layer, _SPACES[rank]
    x = _random((3, *space, groups, inputs), dtype)
    w = _random((*(3,) * rank, inputs, groups, outputs), dtype)
    cotangent = _random((3, *(2 * n + 1 for n in space), groups, outputs), dtype)
    axis, names = 1 if channels_first else -1, "HWD"[:rank]
    layout = f"NC{names}" if channels_first else f"N{names}C"
    convolve = functools.partial(
        jrx.conv_transpose,
        strides=(2,) * rank,
        padding="VALID",
        dimension_numbers=(layout, f"{names}IO", layout),
        feature_group_count=groups,
        implementation="native",
    )

    @jax.jit
    def with_gradients(cotangent: jax.Array, x: jax.Array, w: jax.Array) -> tuple[jax.Array, ...]:
        y, pull_back = jax.vjp(convolve, x, w)
        return y, *pull_back(cotangent)

    def laid_out(fine: np.ndarray, coarse: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        fine, coarse, weights = (a.reshape(*a.shape[:-2], -1) for a in (fine, coarse, weights))
        activations = (np.moveaxis(a, -1, axis) for a in (fine, coarse))
        return [*activations, np.flip(weights, tuple(range(rank)))]

    wide = list(map(_widened, (x, w, cotangent)))
    results = with_gradients(*laid_out(cotangent, x, w))
    references = laid_out(*_convolved(*wide)), laid_out(*_convolved(*map(np.abs, wide)))
    return np.max(
        [
            _excess(found, expected, _rounding(expected, magnitudes, dtype))
            for found, expected, magnitudes in zip(results, *references, strict=True)
        ]
    )


def every_check() -> Iterator[Check]:
    for dtype in ("float32", "float64", "complex64", "complex128"):
        for n, batch in [*zip(_ORDERS, itertools.repeat(37)), (_ORDERS[-1], 1)]:
            title = f"slogdet and inv of {dtype}[{batch}, {n}, {n}]"
            yield Check(title, functools.partial(_determinants, n, batch, dtype))
            title = f"residuals of ill-conditioned {dtype}[{batch}, {n}, {n}]"
            yield Check(title, functools.partial(_residuals, n, batch, dtype))

    for dtype, n in (("float32", 3), ("complex128", 2)):
        yield Check(f"det of {dtype}[37, {n}, {n}]", functools.partial(_det_alone, n, dtype))
    for dtype in ("float64", "complex64"):
        yield Check(f"gradient of det of {dtype}[37, 5, 5]", functools.partial(_cofactors, dtype))

    for dtype in (*_FLOATS, "complex64", "int8", "int64"):
        for name, (shape, axes) in _SUMS.items():
            yield Check(f"sum of {dtype} over {name}", functools.partial(_sum, shape, axes, dtype))

    cases = itertools.product(_FLOATS, _LAYERS, (False, True))
    for (dtype, name, first), rank in zip(cases, itertools.cycle(_SPACES)):
        title = f"{name} {rank}-D convolutions of {dtype}, channels {'first' if first else 'last'}"
        yield Check(title, functools.partial(_convolutions, _LAYERS[name], rank, first, dtype))
