"""A batch of Kalman filters, which learns the noise of targets that move in space.

Each target has a position and a velocity in three dimensions. It is pushed about at random, and a
sensor measures its position. Every step of every filter takes the Cholesky factor of a 3 x 3 matrix
and solves with it, and the gradient of the likelihood passes through both. The program fits the two
noise levels by maximum likelihood, and checks each likelihood against one that involves no filter.
It then times the gradient with jax_rocm_ext's functions and with JAX's.
"""

import argparse
import functools
import sys
import timeit

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np

import jax_rocm_ext as jrx

# The standard deviations of a target's acceleration and of the sensor's error.
TRUE_NOISE = np.array([0.3, 0.5])
FIRST_GUESS = np.array([0.6, 0.3])
UPDATES = 8
CHECKED = 16  # targets

# A state is the position and then the velocity, and starts as a standard normal vector.
TRANSITION = np.kron([[1, 1], [0, 0.9]], np.eye(3))
PUSH = np.kron([[0.5], [1]], np.eye(3))


def simulate(targets, steps):
    """Each target's sensor, [3, 6], which looks along skewed axes, and its readings, [steps, 3]."""
    normal = np.random.default_rng(0).standard_normal
    sensors = (np.eye(3) + 0.2 * normal((targets, 3, 3))) @ np.eye(3, 6)
    state, readings = normal((targets, 6)), []
    for _ in range(steps):
        error = TRUE_NOISE[1] * normal((targets, 3))
        readings.append(np.einsum("tij,tj->ti", sensors, state) + error)
        state = state @ TRANSITION.T + TRUE_NOISE[0] * normal((targets, 3)) @ PUSH.T
    return sensors.astype(np.float32), np.stack(readings, 1).astype(np.float32)


def log_likelihood(linalg, log_noise, sensor, readings):
    """Of one target's readings, by a Kalman filter."""
    push_variance, error_variance = jnp.exp(2 * log_noise)

    def step(prediction, reading):
        mean, covariance = prediction
        surprise, seen = reading - sensor @ mean, sensor @ covariance
        factor, _ = linalg.cho_factor(seen @ sensor.T + error_variance * jnp.eye(3), lower=True)
        # Whitened, the surprise has unit covariance, so `gain` is its covariance with the state.
        whitened = linalg.solve_triangular(factor, jnp.column_stack([surprise, seen]), lower=True)
        surprise, gain = whitened[:, 0], whitened[:, 1:].T
        log_density = (
            -surprise @ surprise / 2 - jnp.log((2 * np.pi) ** 0.5 * factor.diagonal()).sum()
        )

        mean, covariance = mean + gain @ surprise, covariance - gain @ gain.T
        covariance = TRANSITION @ covariance @ TRANSITION.T + push_variance * PUSH @ PUSH.T
        return (TRANSITION @ mean, (covariance + covariance.T) / 2), log_density

    return jax.lax.scan(step, (jnp.zeros(6), jnp.eye(6)), readings)[1].sum()


def exact_log_likelihood(noise, sensor, readings):
    """The same in float64 NumPy, from the joint normal distribution of all the readings."""
    steps = len(readings)
    # The state is a linear function of independent unit normals: the first state, and each push.
    state, rows = np.eye(6, 6 + 3 * steps), []
    for step in range(steps):
        rows.append(sensor @ state)
        state = TRANSITION @ state + noise[0] * PUSH @ np.eye(3, state.shape[1], 6 + 3 * step)
    mixing, y = np.concatenate(rows), readings.ravel().astype(np.float64)
    covariance = mixing @ mixing.T + noise[1] ** 2 * np.eye(len(y))
    return -(y @ np.linalg.solve(covariance, y) + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2


def compile_filters(linalg, sensors, readings):
    """A function of the noise, which gives each target's log-likelihood and its gradient."""
    of_one = jax.value_and_grad(functools.partial(log_likelihood, linalg))
    of_all, data = jax.jit(jax.vmap(of_one, (None, 0, 0))), jax.device_put((sensors, readings))
    with jax.default_matmul_precision("highest"):  # a GPU would round the covariances to 11 bits
        compiled = of_all.lower(np.zeros(2, np.float32), *data).compile()
    return lambda noise: jax.device_get(compiled(np.log(noise, dtype=np.float32), *data))


def fit(filters):
    """The likeliest noise, and the standard errors of its logarithms.

    Each update is a Newton step, with the covariance of the gradients in place of the Hessian.
    """
    noise = FIRST_GUESS
    print(f"\n{'update':>6}{'push':>10}{'error':>10}{'log-likelihood':>18}")
    for update in range(UPDATES):
        values, scores = filters(noise)
        print(f"{update:6}{noise[0]:10.5f}{noise[1]:10.5f}{values.mean():18.4f}")
        uncertainty = np.linalg.inv(len(scores) * np.cov(scores.T))
        noise = noise * np.exp(np.clip(uncertainty @ scores.sum(0), -0.3, 0.3))
    return noise, np.sqrt(uncertainty.diagonal())


def checks(filters, noise, standard_errors, sensors, readings):
    """What must hold for a correct run, and whether it does."""

    def exact(noise):
        targets = zip(sensors[:CHECKED], readings[:CHECKED], strict=True)
        return np.array([exact_log_likelihood(noise, *target) for target in targets])

    values, scores = (each[:CHECKED] for each in filters(noise))
    nudges = np.exp(1e-4 * np.eye(2))
    slopes = np.stack([exact(noise * nudge) - exact(noise / nudge) for nudge in nudges], 1) / 2e-4
    misses = abs(np.log(noise / TRUE_NOISE)) / standard_errors
    return {
        "the likelihoods are the joint distribution's": np.allclose(values, exact(noise), 1e-5, 0),
        "so are their gradients": abs(scores - slopes).max() < 1e-4 * abs(slopes).max(),
        "the noise is within four standard errors of the true one": misses.max() < 4,
    }


def seconds_of(filters):
    return min(timeit.repeat(lambda: filters(TRUE_NOISE), number=1, repeat=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--targets", type=int, default=2048, help="filters in the batch")
    parser.add_argument("--steps", type=int, default=40, help="readings of each target")
    parser.add_argument("--no-stock", action="store_true", help="skip the run with JAX's functions")
    options = parser.parse_args()
    if options.targets < 32 or not 10 <= options.steps <= 200:
        parser.error("the fit needs at least 32 targets, and the check 10 to 200 steps")

    print(f"{options.targets} filters of {options.steps} steps on {jax.devices()[0].device_kind}")
    data = simulate(options.targets, options.steps)
    filters = compile_filters(jrx, *data)
    verdicts = checks(filters, *fit(filters), *data)
    print()
    for claim, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED':8}{claim}")

    ours = seconds_of(filters)
    print(f"\njax_rocm_ext {1e3 * ours:7.1f} ms for a gradient", flush=True)
    if not options.no_stock:
        stock = seconds_of(compile_filters(jax.scipy.linalg, *data))
        print(f"stock JAX    {1e3 * stock:7.1f} ms, {stock / ours:.1f} times as long")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
