"""How the time to trace a function from unpad_dots grows with the size of the program."""

import gc
import time
from collections.abc import Callable
from typing import Any

import jax
from jax import lax

import jax_rocm_ext
from jax_rocm_ext._core.harness.rows import Result, WrongResultError

SIZES = (1_000, 10_000, 100_000)
_LAYER_EQUATIONS = 4
_X, _W = (jax.ShapeDtypeStruct(shape, "float32") for shape in ((2, 3), (8, 3)))


def _program(equations: int) -> Callable[..., Any]:
    def layers(x: Any, w: Any) -> Any:
        for _ in range(equations // _LAYER_EQUATIONS):
            x = lax.tanh(lax.dot(lax.neg(lax.pad(x, 0.0, ((0, 0, 0), (0, 5, 0)))), w))
        return x

    return layers


def _trace(fun: Callable[..., Any]) -> tuple[float, list[tuple[int, ...]]]:
    """The seconds that it takes, and the left operand's shape in each dot."""
    gc.collect()
    began = time.perf_counter()
    closed = jax.make_jaxpr(fun)(_X, _W)
    seconds = time.perf_counter() - began
    dots: Any = (eqn for eqn in closed.eqns if eqn.primitive is lax.dot_general_p)
    return seconds, [eqn.invars[0].aval.shape for eqn in dots]


def measure(equations: int) -> Result:
    """Seconds an equation."""
    stock, _ = _trace(_program(equations))
    ours, shapes = _trace(jax_rocm_ext.unpad_dots(_program(equations)))
    if shapes != [_X.shape] * (equations // _LAYER_EQUATIONS):
        raise WrongResultError("not every dot was rewritten")
    return Result(ours / equations, stock / equations, None, 0, 0)


def run() -> dict[int, Result]:
    """Prints the table, and returns the sizes whose programs were rewritten."""
    print("\nTracing a program with a padded dot in every four equations.\n")
    print(f"{'equations':>10}{'ours, s':>10}{'stock, s':>10}{'ours, us each':>16}", flush=True)
    measure(_LAYER_EQUATIONS)  # fills JAX's caches
    results = {}
    for size in SIZES:
        try:
            result = results[size] = measure(size)
        except WrongResultError as error:
            print(f"{size:10}  WRONG: {error}")
            break
        ours, stock = size * result.ours, size * (result.stock or 0)
        print(f"{size:10}{ours:10.3g}{stock:10.3g}{1e6 * result.ours:16.0f}", flush=True)
    return results
