"""Each form of gpu/wave/matrix.h agrees with the model of its instruction."""

import jax.numpy as jnp
import numpy as np
import pytest

from executor import configured, run_specimen

DTYPES = ["float16", "bfloat16", "float32", "float64"]
WAVES = {"plain": 32, "cdna": 64, "rdna3": 32, "rdna4": 32, "nvidia": 32}


def multiply(a, b, c):
    words = np.concatenate([x.ravel().view(np.int32) for x in (c, a, b)])
    output = run_specimen(f"multiply_{a.dtype}", words.tolist(), parameter=len(c), threads=128)
    return np.array(output, np.int32).view(c.dtype)[: c.size].reshape(c.shape)


def random_matrices(dtype):
    a, b, c = np.random.default_rng(0).standard_normal((3, 5, 16, 16))
    stored = jnp.dtype(dtype)
    return a.astype(stored), b.astype(stored), c.astype(dtype if dtype == "float64" else "float32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("cores", "wave"), [*WAVES.items(), ("plain", 64), ("nvidia", 64)])
def test_products(cores, wave, dtype):
    a, b, c = random_matrices(dtype)
    with configured(cores=cores, wave=wave):
        result = multiply(a, b, c)
    a, b = a.astype(np.float64), b.astype(np.float64)
    bound = 16 * np.finfo(c.dtype).eps * (abs(a) @ abs(b) + abs(c))
    assert (abs(result - (a @ b + c)) <= bound).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("cores", ["cdna", "nvidia"])
def test_the_models_round_like_the_plain_form(cores, dtype):
    matrices = random_matrices(dtype)
    with configured(cores="plain"):
        expected = multiply(*matrices)
    with configured(cores=cores, wave=WAVES[cores]):
        np.testing.assert_array_equal(multiply(*matrices), expected)


def forms(**settings):
    """For each type: the lanes, the depth, and the row of lane 16's second sum."""
    with configured(**settings):
        return [run_specimen(f"describe_cores_{dtype}", range(3), threads=1) for dtype in DTYPES]


def test_the_setting_chooses_the_form():
    plain = [32, 1, 8]
    assert forms(cores="plain") == [plain] * 4
    assert forms(cores="cdna") == [[64, 16, 5], [64, 16, 5], [64, 4, 5], [64, 4, 5]]
    assert forms(cores="rdna3") == [[32, 16, 3], [32, 16, 3], plain, plain]
    assert forms(cores="rdna4") == [[32, 16, 9], [32, 16, 9], plain, plain]
    assert forms(cores="nvidia") == [[32, 16, 4], [32, 16, 4], plain, [32, 4, 4]]
    assert forms(cores="default", wave=64) == forms(cores="cdna")
    assert forms(cores="default", wave=32) == forms(cores="nvidia")
    with pytest.raises(ValueError, match="cores must be"):
        forms(cores="volta")


@pytest.mark.parametrize("cores", ["cdna", "rdna3", "rdna4", "nvidia"])
def test_a_product_needs_its_whole_wave(cores):
    wave = WAVES[cores]
    with configured(cores=cores, wave=wave):
        run_specimen("multiply_own_values", [0] * 256, parameter=wave)
        with pytest.raises(RuntimeError, match=r"divergent product .* specimens\.hip:\d+"):
            run_specimen("multiply_own_values", [0] * 256, parameter=wave - 1)
        with pytest.raises(RuntimeError, match=f"for {wave} lanes in a wave of 16"):
            run_specimen("multiply_own_values", [0] * 256, parameter=256, threads=wave + 16)


def test_cdna_needs_waves_of_64():
    with configured(cores="cdna", wave=32), pytest.raises(RuntimeError, match="in a wave of 32"):
        run_specimen("multiply_own_values", parameter=256)


def test_rdna3_needs_the_same_operands_in_both_halves():
    with configured(cores="rdna3", wave=32):
        run_specimen("multiply_own_values", [i % 16 for i in range(256)], parameter=256)
        with pytest.raises(RuntimeError, match="lanes 0 and 16 give WMMA different operands"):
            run_specimen("multiply_own_values", range(256), parameter=256)
