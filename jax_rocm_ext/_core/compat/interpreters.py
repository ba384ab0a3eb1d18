"""Rules for the interpreters of jaxprs that keep a table of the primitives they know.

`import jax` loads none of them, so a primitive enters a table when the program imports it. Most
rules interpret the primitive's *stock form*: the same call in JAX's own operations. Whatever works
with those then works with ours.
"""

import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from jax_rocm_ext._core import backends, import_hooks, switch
from jax_rocm_ext._core.compat import Primitive, by_derivatives, patches

Form = Callable[..., Any]  # takes and returns what the primitive's `bind` does


class _Operation(NamedTuple):
    primitive: Primitive
    stock: Form
    for_folx: Form
    is_multilinear: bool


def register(
    primitive: Primitive, stock: Form, *, for_folx: Form | None = None, multilinear: bool = False
) -> None:
    """Makes a primitive known to all of them.

    Args:
        primitive: One of ours.
        stock: Its stock form, which is traced with `enable` off.
        for_folx: Another stock form, if folx needs one.
        multilinear: The primitive is linear in each operand, so `jet` can keep its kernels.
    """
    operation = _Operation(primitive, _as_stock(stock), _as_stock(for_folx or stock), multilinear)
    for name, add_rule in _TABLES.items():
        _when_imported(name, primitive, functools.partial(add_rule, operation))


def register_by_derivatives(
    primitive: Primitive,
    stock: Form | None = None,
    laplacian: Callable[..., Any] = by_derivatives.laplacian,
) -> None:
    """As `register`, for a primitive on matrices whose own derivatives serve `jet` and folx.

    Args:
        primitive: One of ours.
        stock: Its stock form, without which only `checkify` knows it besides those two.
        laplacian: The rule for folx, if there is a better one than the default.
    """
    rules: dict[str, Callable[[Any], None]] = {}
    if stock:
        operation = _Operation(primitive, _as_stock(stock), _as_stock(stock), False)
        rules = {name: functools.partial(add, operation) for name, add in _TABLES.items()}
    rules["jax._src.checkify"] = functools.partial(_check_for_nan, primitive)
    rules["jax.experimental.jet"] = functools.partial(by_derivatives.add_to_jet, primitive)
    rules["folx"] = functools.partial(by_derivatives.add_to_folx, primitive, laplacian)
    for name, add_rule in rules.items():
        _when_imported(name, primitive, add_rule)


def _as_stock(form: Form) -> Form:
    def stock(*operands: Any, **params: Any) -> Any:
        with switch.operations(frozenset()):
            return form(*operands, **params)

    return stock


def _when_imported(name: str, primitive: Primitive, add_rule: Callable[[Any], None]) -> None:
    def try_to(module: Any) -> None:
        """This runs within the program's own `import`, which must not fail on our account."""
        try:
            add_rule(module)
        except patches.MOVED as error:
            warnings.warn(
                f"{name} gets no rule for {primitive}, as its internals are not those that "
                f"jax_rocm_ext knows ({type(error).__name__}: {error}); upgrade jax_rocm_ext",
                backends.FallbackWarning,
                stacklevel=2,
            )

    import_hooks.when_imported(name, try_to)


def _check_for_nan(primitive: Primitive, checkify: Any) -> None:
    checkify.error_checks[primitive] = functools.partial(checkify.nan_error_check, primitive)


def _jet(op: _Operation, jet: Any) -> None:
    def of_stock(primals: Sequence[Any], series: Sequence[Any], **params: Any) -> Any:
        form = functools.partial(op.stock, **params)
        _, terms = jet.jet(form, primals, series, factorial_scaled=False)
        return op.primitive.bind(*primals, **params), terms

    def of_product(primals: Sequence[Any], series: Sequence[Any], **params: Any) -> Any:
        """The product of the operands' Taylor polynomials, up to their degree."""
        factors = [[primal, *terms] for primal, terms in zip(primals, series, strict=True)]
        by_degree: list[list[Any]] = [[] for _ in factors[0]]
        for choice in itertools.product(*map(enumerate, factors)):
            degrees, operands = zip(*choice, strict=True)
            if sum(degrees) < len(by_degree):
                by_degree[sum(degrees)].append(op.primitive.bind(*operands, **params))
        primal, *terms = (functools.reduce(operator.add, each) for each in by_degree)
        return primal, terms

    jet.jet_rules[op.primitive] = of_product if op.is_multilinear else of_stock


def _sparsify(op: _Operation, transform: Any) -> None:
    sparsify = transform.sparsify_raw

    def rule(environment: Any, *operands: Any, **params: Any) -> Any:
        return sparsify(functools.partial(op.stock, **params))(environment, *operands)[0]

    transform.sparse_rules_bcoo[op.primitive] = transform.sparse_rules_bcsr[op.primitive] = rule


def _roofline(op: _Operation, roofline: Any) -> None:
    @roofline.register_roofline(op.primitive)
    def rule(_: Any, *operands: Any, **params: Any) -> Any:
        types = (jax.ShapeDtypeStruct(each.shape, each.dtype) for each in operands)
        return roofline.roofline(functools.partial(op.stock, **params))(*types)[1]


def _triton(op: _Operation, lowering: Any) -> None:
    rule = lowering.lower_fun(op.stock, multiple_results=op.primitive.multiple_results)
    lowering.register_lowering(op.primitive)(rule)


def _mosaic_tpu(op: _Operation, lowering: Any) -> None:
    options = {"multiple_results": op.primitive.multiple_results}
    rule = lowering.lower_fun(op.stock, **options if jax.__version_info__ < (0, 10) else {})
    lowering.register_lowering_rule(op.primitive)(rule)


def _folx(op: _Operation, folx: Any) -> None:
    def rule(operands: Sequence[Any], params: dict[str, Any], sparsity_threshold: int) -> Any:
        form = functools.partial(op.for_folx, **params)
        return folx.forward_laplacian(form, sparsity_threshold, disable_jit=True)(*operands)

    folx.register_function(op.primitive, rule)


_TABLES = {
    "jax._src.checkify": lambda op, checkify: _check_for_nan(op.primitive, checkify),
    "jax.experimental.jet": _jet,
    "jax.experimental.sparse.transform": _sparsify,
    "jax.experimental.roofline": _roofline,
    "jax._src.pallas.triton.lowering": _triton,
    "jax._src.pallas.mosaic.lowering": _mosaic_tpu,
    "folx": _folx,
}
