"""A JAX that has moved a private name loses only the features that need it, with one warning."""

import json

import jax
import pytest
from fresh_python import output_of

from jax_rocm_ext._core import compat

pytestmark = pytest.mark.no_kernel

DETERMINANTS, CONVOLUTIONS = {"slogdet", "enabled slogdet"}, {"conv", "enabled conv"}
SOLVES = {"solve", "enabled solve", "cholesky", "enabled cholesky"}
OPERATIONS = DETERMINANTS | CONVOLUTIONS | SOLVES | {"sum", "enabled sum", "pfaffian"}
LOST = {
    **dict.fromkeys(
        ("JaxprEqn", "Literal", "Var", "jaxpr_as_fun", "new_jaxpr_eqn", "no_effects", "pvary_p"),
        frozenset({"unpad_dots"}),
    ),
    **dict.fromkeys(("sdy", "stablehlo", "lower_per_platform"), OPERATIONS),
    "auto_insert_reshard": CONVOLUTIONS | SOLVES,
    "canonicalize_precision": {"conv"},
    "SlogdetResult": DETERMINANTS,
    "promote_dtypes_inexact": DETERMINANTS | SOLVES,
    "ensure_arraylike": DETERMINANTS | SOLVES | {"sum", "conv"},
}

# JAX itself still needs the name, so only this package's look-ups miss it.
PROGRAM = """
    import json, pkgutil, warnings
    import jax, jax.numpy as jnp, numpy as np
    from jax import lax

    def resolve(place, resolve=pkgutil.resolve_name):
        if place in {places!r}:
            raise AttributeError(place)
        return resolve(place)

    pkgutil.resolve_name = resolve
    import jax_rocm_ext as jrx

    shapes = (99, 4, 4), (4, 999, 32), (3, 32, 32)
    a, x, w = (np.random.default_rng(0).random(shape, "f4") for shape in shapes)
    padded = lambda x, w: jnp.pad(x, ((0, 0), (0, 28))) @ w
    calls = dict(
        slogdet=(lambda of, a: of.slogdet(a + 3 * np.eye(4))[1], jnp.linalg, a),
        sum=(lambda of, x: of.sum(x, 1), jnp, x),
        conv=(lambda of, x, w: of.conv_transpose(x, w, (2,), "SAME"), lax, x, w),
        solve=(lambda of, a: of.solve(a - 9 * np.eye(4), np.ones(4)), jnp.linalg, a),
        cholesky=(lambda of, a: of.cholesky(a + 9 * np.eye(4)), jnp.linalg, a),
    )
    lost = []

    def check(feature, ours, stock, *operands):
        lowered = jax.jit(ours).lower(*operands)
        np.testing.assert_allclose(lowered.compile()(*operands), stock, rtol=1e-4)
        text = lowered.as_text()
        target = "@jax_rocm_ext_" + feature.split()[-1].replace("slogdet", "det")
        if "stablehlo.pad" in text if feature == "unpad_dots" else target not in text:
            lost.append(feature)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name, (call, twin, *operands) in calls.items():
            stock = call(twin, *operands)
            check(name, lambda *xs: call(jrx, *xs), stock, *operands)
            with jrx.enabled():
                check(f"enabled {{name}}", lambda *xs: call(twin, *xs), stock, *operands)
        pair = np.float32([[0, 5], [1, 0]])
        check("pfaffian", jax.grad(lambda a: jrx.slogpf(a)[1]), (pair - pair.T) / 16, pair)
        check("unpad_dots", jrx.unpad_dots(padded), padded(a[0], w[0]), a[0], w[0])
        jrx.explain(lambda a: jrx.slogdet(a), a)
    print(json.dumps([lost, [f"{{each.category.__name__}}: {{each.message}}" for each in caught]]))
"""


def _without(places):
    lost, warnings = json.loads(output_of(PROGRAM.format(places=list(places))))
    return set(lost), warnings


@pytest.mark.full
@pytest.mark.parametrize("name", compat.PLACES)
def test_a_name_that_is_gone(name):
    lost, (warning,) = _without(compat.PLACES[name])
    assert lost == LOST[name]
    assert warning.startswith("FallbackWarning")
    assert name in warning


@pytest.mark.skipif(jax.__version_info__ < (0, 10), reason="its jax.extend lacks some")
def test_names_that_jax_extend_still_has_cost_nothing():
    moved = [first for first, *others in compat.PLACES.values() if "jax.extend" in str(others)]
    assert _without(moved) == (set(), [])


def test_a_program_that_cannot_be_found_is_reported_once():
    code = """
        import warnings
        import jax, numpy as np
        from jax._src.interpreters import mlir
        import jax_rocm_ext as jrx

        function = mlir.lower_jaxpr_to_module
        function.__code__ = function.__code__.replace(co_name="renamed")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(jrx.det(2 * np.eye(4)), jrx.det(2 * np.eye(5)), len(caught), caught[0].message)
    """
    printed = output_of(code)
    assert printed.startswith("16.0 32.0 1 ")
    assert "lower_jaxpr_to_module" in printed
