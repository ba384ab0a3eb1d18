"""The unrolled products in the derivatives of many small matrices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

import jax_rocm_ext as jrx
from jax_rocm_ext._ops.solve.products import matmul

from .operands import assert_close, definite, sides
from .programs import lowered, struct

pytestmark = [pytest.mark.unoptimised, pytest.mark.no_kernel]


def _has_dot(function, *operands, platform="cpu"):
    return "dot_general" in lowered(function, *operands, platform=platform).as_text()


def test_value_and_derivatives():
    a, da = (sides(17, 3, 5, dtype="complex128", seed=seed) for seed in (0, 1))
    b, db = (sides(17, 5, 2, dtype="complex128", seed=seed) for seed in (0, 1))

    @jax.jit
    def program(a, b):
        value, pull_back = jax.vjp(matmul, a, b)
        return jax.jvp(matmul, (a, b), (da, db)), pull_back(value)

    assert not _has_dot(program, a, b)
    c = a @ b
    assert_close(program(a, b), ((c, da @ b + a @ db), (c @ b.mT, a.mT @ c)))


@pytest.mark.parametrize(("axes", "is_shared"), [((1, 0), False), ((None, 0), True)])
def test_vmap_and_its_gradient(axes, is_shared):
    a, b = sides(17, 4, 4), sides(2, 17, 4, 4)
    mapped = a if is_shared else np.stack([a, a], 1)
    function = jax.value_and_grad(lambda a, b: jax.vmap(matmul, axes)(a, b).sum())
    assert _has_dot(function, mapped, b) == is_shared
    by_a = np.ones((4, 4)) @ b.mT
    expected = (a @ b).sum(), by_a.sum(0) if is_shared else by_a.swapaxes(0, 1)
    assert_close(jax.jit(function)(mapped, b), expected, 500)


def _of_cholesky(cholesky):
    return jax.grad(lambda a: jnp.sin(cholesky(a)).sum())


@pytest.mark.parametrize(
    ("shape", "platform", "is_unrolled"),
    [((16, 12, 12), "cpu", True), ((16, 13, 13), "cpu", False), ((15, 4, 4), "cpu", False),
     ((16, 4, 4), "tpu", False)],
)  # fmt: skip
def test_only_many_small_ones_on_a_cpu_are_unrolled(shape, platform, is_unrolled):
    has_dot = functools.partial(_has_dot, platform=platform)
    assert has_dot(_of_cholesky(jrx.cholesky), struct(*shape)) != is_unrolled
    with jrx.enabled("cholesky"):
        assert has_dot(_of_cholesky(jnp.linalg.cholesky), struct(*shape)) != is_unrolled


def test_enable_leaves_a_programs_own_products_alone():
    def square_of_factor(a):
        factor = jnp.linalg.cholesky(a)
        return jnp.matmul(factor, factor.mT, precision="highest")

    def dots():
        gradient = jax.grad(lambda a: square_of_factor(a).sum())
        return lowered(gradient, struct(16, 4, 4), platform="cpu").as_text().count(".dot_general ")

    of_stock = dots()
    with jrx.enabled():
        assert dots() == of_stock - 1


@pytest.mark.parametrize("is_enabled", [False, True], ids=["direct", "enabled"])
def test_both_modes_under_vmap(is_enabled):
    cholesky = jnp.linalg.cholesky if is_enabled else jrx.cholesky

    @jax.vmap
    def program(a, da):
        gradient = jax.grad(lambda a: jnp.log(cholesky(a).diagonal()).sum())(a)
        return *jax.jvp(cholesky, (a,), (da,)), gradient

    a, da = definite(16, 3, 3), sides(16, 3, 3)
    with jrx.enabled(None if is_enabled else ()):
        assert not _has_dot(program, a, da)
        factor, change, gradient = jax.device_get(jax.jit(program)(a, da))
    half = change @ factor.mT
    assert_close((half + half.mT, gradient), ((da + da.mT) / 2, np.linalg.inv(a) / 2))


def test_the_gradient_of_a_normal_density_under_enable():
    covariances, x = definite(19, 5, 5), sides(19, 5)
    gradient = jax.grad(lambda a: stats.multivariate_normal.logpdf(x, np.zeros(5), a).sum())
    with jrx.enabled():
        found = jax.jit(gradient)(covariances)
    y = np.linalg.solve(covariances, x[..., None])
    assert_close(found, (y @ y.mT - np.linalg.inv(covariances)) / 2)


def test_explain_has_no_row_for_a_product():
    rows = jrx.explain(_of_cholesky(jrx.cholesky), struct(16, 4, 4))
    assert {row.operation for row in rows} == {"cholesky", "triangular_solve"}
