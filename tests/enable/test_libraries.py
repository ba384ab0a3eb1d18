"""Real libraries, unchanged: each gives stock's values under `enable`, from our kernels."""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fresh_python import output_of

import jax_rocm_ext as jrx

from .programs import (
    MARKS,
    STOCK,
    assert_close,
    check,
    lowered,
    matrices,
    run,
    targets,
    whole_numbers,
)

pytestmark = MARKS


def _check_layers(step, *operands, convolutions):
    step = jax.jit(step)
    check(step, *operands, kernels={"conv"})
    with jrx.enabled():
        program = lowered(step, *operands)
    assert targets(program) == convolutions * ["conv"]
    assert "stablehlo.convolution" not in program


def _filled(shapes):
    """Parameters without the cost of compiling a generator."""
    return jax.tree.map(lambda leaf: whole_numbers(*leaf.shape) / 8, shapes)


def test_flax_linen(library):
    linen = library("flax.linen")
    layers = [
        linen.Conv(4, (3, 3), 2, feature_group_count=2),
        linen.tanh,
        linen.ConvTranspose(3, (4, 4), (2, 2)),
        linen.ConvTranspose(2, (3, 3), (2, 1), "CIRCULAR", transpose_kernel=True),
    ]
    model, x = linen.Sequential(layers), whole_numbers(2, 6, 6, 2)
    parameters = _filled(jax.eval_shape(lambda: model.init(jax.random.key(0), x)))
    step = jax.value_and_grad(lambda p, x: (model.apply(p, x) ** 2).mean(), (0, 1))
    _check_layers(step, parameters, x, convolutions=9)


def test_flax_nnx(library):
    nnx = library("flax.nnx")

    def build():
        rngs = nnx.Rngs(0)
        down = nnx.Conv(2, 4, (3, 3), strides=2, rngs=rngs)
        return nnx.Sequential(down, nnx.tanh, nnx.ConvTranspose(4, 3, (4, 4), (2, 2), rngs=rngs))

    structure, shapes = nnx.split(nnx.eval_shape(build))
    model, x = nnx.merge(structure, _filled(shapes)), whole_numbers(2, 6, 6, 2)
    step = nnx.jit(nnx.value_and_grad(lambda model, x: (model(x) ** 2).mean()))
    check(step, model, x, kernels={"conv"})
    rows = [row for row in jrx.explain(step, model, x) if row.operation.startswith("conv")]
    assert [row.route_if_enabled for row in rows] == 5 * ["kernel"]


def test_equinox(library):
    equinox = library("equinox")

    def build():
        key, nn = jax.random.key(0), equinox.nn
        up = nn.ConvTranspose3d(4, 2, 3, 2, padding=1, output_padding=1, groups=2, key=key)
        return nn.Sequential([up, nn.Conv3d(2, 3, 2, 2, key=key)])

    def step(model, x):
        return equinox.filter_value_and_grad(lambda model: (jax.vmap(model)(x) ** 2).mean())(model)

    _check_layers(
        step, _filled(jax.eval_shape(build)), whole_numbers(2, 4, 3, 3, 3), convolutions=5
    )


def test_folx_forward_laplacian(library, caplog):
    folx = library("folx")
    mixing = whole_numbers(3, 4) / 8

    def log_amplitude(electrons):
        return jnp.linalg.slogdet(jnp.tanh(electrons @ mixing) + matrices(4, 4))[1]

    def laplacian(electrons):
        result = folx.forward_laplacian(log_amplitude)(electrons)
        return result.x, result.jacobian.dense_array, result.laplacian

    check(jax.jit(jax.vmap(laplacian)), whole_numbers(5, 4, 3) / 4, kernels={"det"})
    # It logs each function that it does not recognise, and forms that one's full Hessian.
    assert not caplog.records


@pytest.mark.parametrize(("n", "sparsity"), [(3, 0), (4, 6)])
def test_folx_has_a_rule_for_every_determinant_and_for_sum(n, sparsity, library, caplog):
    folx, a = library("folx"), matrices(n, n)
    det, inverse = np.linalg.det(a), np.linalg.inv(a)
    of_log = -(inverse**2).sum()
    # As det is linear in each entry, the Laplacian of its square is twice the squared gradient.
    of_square = 2 * ((det * inverse) ** 2).sum()
    of_inverse = 2 * inverse @ inverse.T @ inverse

    def everything(a):
        _, logabsdet, inverse = jrx.slogdet_and_inv(a)
        squares = jnp.linalg.det(a) ** 2, jrx.det(a) ** 2
        return *squares, logabsdet, inverse, jrx.inv(a), jrx.sum(a**3, 0)

    with jrx.enabled():
        results, kernels = run(folx.forward_laplacian(everything, sparsity), a)
    right = of_square, of_square, of_log, of_inverse, of_inverse, 6 * a.sum(0)
    assert_close(tuple(result.laplacian for result in results), right)
    assert "det" in kernels
    assert not caplog.records


def test_folx_of_the_gradient_of_det(library, caplog):
    folx, a = library("folx"), matrices(2, 2)
    result = folx.forward_laplacian(lambda a: jax.grad(jrx.det)(a) ** 2)(a)
    assert_close(result.laplacian, np.full((2, 2), 2.0))  # each cofactor is an entry
    assert not caplog.records


def test_roofline_counts_what_it_does_for_stock(library):
    roofline = library("jax.experimental.roofline").roofline

    def count(convolve, total):
        _, result = roofline(lambda x, w: total(convolve(x, w, (2,), "SAME"), 1))(*STOCK["conv"][1])
        return result.unfused_flops

    assert count(jrx.conv_transpose, jrx.sum) == count(jax.lax.conv_transpose, jnp.sum) > 0


@pytest.mark.no_kernel
@pytest.mark.usefixtures("library")
def test_netket_slater():
    """In a process of its own, as importing NetKet sets a global mesh."""
    code = """
        import jax
        import jax.numpy as jnp
        import netket
        import numpy as np
        from enable.programs import check, whole_numbers

        hilbert = netket.hilbert.SpinOrbitalFermions(6, n_fermions=4)
        model = netket.models.Slater2nd(hilbert, param_dtype=complex)
        states = np.array([[1, 1, 1, 1, 0, 0], [0, 1, 1, 0, 1, 1], [1, 0, 1, 1, 0, 1]], np.int8)
        shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), states))
        orbitals = whole_numbers(6, 4) + 1j * whole_numbers(4, 6).T

        @jax.jit
        def amplitudes_and_derivatives(parameters):
            derivatives = jax.jacrev(model.apply, holomorphic=True)(parameters, states)
            return jnp.exp(model.apply(parameters, states)), derivatives

        check(amplitudes_and_derivatives, jax.tree.map(lambda _: orbitals, shapes), kernels={"det"})
        print("checked")
    """
    assert output_of(code, PYTHONPATH=os.pathsep.join(sys.path)).endswith("checked")
