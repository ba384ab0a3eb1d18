"""One primitive for the sum S and for its derivatives of every order.

Its operands are the factors, and then the parts of any directions. The parameter `along` has, for
each direction, the numbers of the factors for which it has a part. The outputs are:

- without directions, `sign` and `logabsdet`;
- with them, and alone, `ratio`: the derivative of S along all of them, divided by S;
- the number of a factor: the gradient of that derivative in this factor, divided by S.

Such quotients are in range if the derivatives of log S are, which cannot be said of a term's single
factors. The gradients are symmetric in the directions and the cotangent, so the primitive is its
own transpose.

All operands have one type. `real` says which factors have no imaginary part, and so are factored
as real matrices.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad, mlir

from jax_rocm_ext._core import compat, matrix_primitive
from jax_rocm_ext._core.compat import auto_insert_reshard, program
from jax_rocm_ext._core.matrix_primitive import Form, Signature, real_scalar, scalar
from jax_rocm_ext._core.products import inner
from jax_rocm_ext._core.routing import Implementation
from jax_rocm_ext._ops.det.primitive import factor
from jax_rocm_ext._ops.det.sums import expansions, leibniz
from jax_rocm_ext._ops.det.sums.arguments import unstacked
from jax_rocm_ext._ops.det.sums.leibniz import Along
from jax_rocm_ext._ops.det.sums.scaled import Scaled

Direction = Mapping[int, Any]  # its parts, by the number of the factor

_SCALARS = {"sign": scalar, "logabsdet": real_scalar}


def bind(
    factors: Sequence[Array], *directions: Direction, outputs: Iterable[str | int], **params: Any
) -> list[Array]:
    parts = (part for direction in directions for part in direction.values())
    return sum_p.bind(
        *auto_insert_reshard(*factors, *parts),
        outputs=tuple(map(str, outputs)),
        along=tuple(map(tuple, directions)),
        **params,
    )


def split(operands: Sequence[Any], along: Along) -> tuple[Sequence[Any], list[Direction]]:
    """The factors and the directions."""
    count = len(operands) - sum(map(len, along))
    parts = iter(operands[count:])
    return operands[:count], [{f: next(parts) for f in moved} for moved in along]


class _Signature(Signature):
    """Has an output for each operand, however many there are."""

    def result_types(self, *operands: ShapedArray, **params: Any) -> list[ShapedArray]:
        like = {str(f): lambda *_, x=x: (x.shape[-2:], x.dtype) for f, x in enumerate(operands)}
        return Signature(self.operands, {**self.outputs, **like}).result_types(*operands, **params)


def _choose(
    _platform: str,
    ctx: mlir.LoweringRuleContext,
    *_operands: mlir.ir.Value,
    outputs: tuple[str, ...],
    along: Along,
    real: tuple[bool, ...],
    implementation: Implementation | None,
) -> Form:
    in_loop = program.is_in_control_flow()
    compute = functools.partial(factor, implementation=implementation, in_loop=in_loop)
    may_gather = compat.partitions(ctx) == 1

    def evaluate(*operands: Array) -> list[Array]:
        count = operands[0].shape[-2]
        matrices, directions = split([unstacked(x, count) for x in operands], along)

        moves = [
            {i: direction[f] for i, direction in enumerate(directions) if f in direction}
            for f in range(len(matrices))
        ]
        weights = expansions.of_weights(matrices[0], moves[0])
        blocks = {
            f: expansions.factored(
                compute, a, is_real=real[f], moves=bool(moves[f]), has_cofactors=str(f) in outputs
            )
            for f, a in enumerate(matrices)
            if f > 0
        }
        terms = leibniz.product(
            [weights.values[()], *(Scaled(x.sign, x.log) for x in blocks.values())]
        )
        whole = terms.sum()
        is_second = len(along) + any(name.isdigit() for name in outputs) == 2
        expand = functools.partial(
            expansions.of_block,
            compute,
            shares=(terms / whole).size() if is_second else None,
            may_gather=may_gather,
        )
        factors = [
            weights,
            *(
                expand(matrices[f], x, moves[f], has_cofactors=str(f) in outputs)
                for f, x in blocks.items()
            ),
        ]

        def result(name: str, zero: Array) -> Array:
            if name in _SCALARS:
                sign, log = whole.signed_log()
                return (sign if name == "sign" else log)[..., 0]
            if name == "ratio":
                x = leibniz.ratio(factors, whole, along)
                return zero if x is None else jnp.broadcast_to(x, zero.shape)
            x = leibniz.gradient(factors, whole, int(name), along)
            if x is None:
                return zero
            return jnp.broadcast_to(x.reshape(*x.shape[:-3], *zero.shape[-2:]), zero.shape)

        return list(map(result, outputs, _of_no_terms(*operands, outputs=outputs)))

    return evaluate


def _of_no_terms(*operands: Array, outputs: Sequence[str]) -> list[Array]:
    batch = jnp.broadcast_shapes(*(x.shape[:-2] for x in operands))
    zero = jnp.zeros_like(operands[0], shape=batch)
    scalars = {"sign": zero, "ratio": zero, "logabsdet": zero.real - jnp.inf}
    return [
        scalars[name]
        if name in scalars
        else jnp.zeros_like(zero, shape=batch + operands[int(name)].shape[-2:])
        for name in outputs
    ]


def _given(parts: Direction) -> Direction:
    return {f: x for f, x in parts.items() if not isinstance(x, ad.Zero)}


def _jvp(
    primals: Sequence[Array],
    tangents: Sequence[Any],
    *,
    outputs: tuple[str, ...],
    along: Along,
    **params: Any,
) -> tuple[list[Array], list[Any]]:
    if outputs == ("ratio",):
        return _jvp_of_ratio(primals, tangents, along, **params)
    factors, directions = split(primals, along)
    of_factors, of_directions = split(tangents, along)
    step = _given(dict(enumerate(of_factors)))
    gradients = [name for name in outputs if name not in _SCALARS]

    def evaluate(names: Iterable[str | int], *directions: Direction) -> dict[str, Array]:
        once = list(dict.fromkeys(map(str, names)))
        results = bind(factors, *directions, outputs=once, **params) if once else []
        return dict(zip(once, results, strict=True))

    if directions:
        values, first = evaluate(outputs, *directions), evaluate(step)
    else:
        values = first = evaluate([*outputs, *step])  # from one factorisation

    terms = [
        evaluate(gradients, *directions[:i], change, *directions[i + 1 :])
        for i, change in enumerate(map(_given, of_directions))
        if change
    ]
    if step:
        of_log = functools.reduce(jnp.add, (inner(first[str(f)], x) for f, x in step.items()))
        terms.append(evaluate(gradients, *directions, step))
        terms.append({name: values[name] * -of_log[..., None, None] for name in gradients})

    def tangent(name: str) -> Any:
        if name == "logabsdet":
            return of_log.real
        if name != "sign":
            return functools.reduce(jnp.add, (each[name] for each in terms))
        if jnp.iscomplexobj(of_log):
            return values[name] * (of_log - of_log.real.astype(of_log.dtype))
        return ad.Zero(jax.typeof(values[name]).to_tangent_aval())

    return [values[name] for name in outputs], list(map(tangent, outputs))


def _jvp_of_ratio(
    primals: Sequence[Array], tangents: Sequence[Any], along: Along, **params: Any
) -> tuple[list[Array], list[Any]]:
    """As that of a gradient's inner product with the last direction, which can be transposed."""

    def ratio(moved: Direction) -> list[Array]:
        factors, (*others, last) = split([moved.get(i, x) for i, x in enumerate(primals)], along)
        gradients = bind(factors, *others, outputs=last, **params)
        return [functools.reduce(jnp.add, map(inner, gradients, last.values()))]

    step = _given(dict(enumerate(tangents)))
    return jax.jvp(ratio, ({i: primals[i] for i in step},), (step,))


def _transpose(
    cotangents: Sequence[Any], *operands: Any, outputs: tuple[str, ...], along: Along, **params: Any
) -> list[Array | None]:
    factors, directions = split(operands, along)
    (linear,) = (x for x in directions if any(map(ad.is_undefined_primal, x.values())))
    wanted = [f for f, x in linear.items() if ad.is_undefined_primal(x)]
    cotangent = _given(dict(zip(map(int, outputs), cotangents, strict=True)))
    if not cotangent:
        return [None] * len(operands)
    others = (cotangent if x is linear else x for x in directions)
    results = iter(bind(factors, *others, outputs=wanted, **params))
    return [
        matrix_primitive.summed_to(next(results), x.aval.shape)
        if ad.is_undefined_primal(x)
        else None
        for x in operands
    ]


_SIGNATURE = _Signature(("weights", "a block"), {**_SCALARS, "ratio": scalar})
sum_p = matrix_primitive.define("jax_rocm_ext_logsumdet", _SIGNATURE, _choose, _of_no_terms)
ad.primitive_jvps[sum_p] = _jvp
ad.primitive_transposes[sum_p] = _transpose
