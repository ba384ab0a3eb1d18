"""Variational Monte Carlo for free spinless fermions in a two-dimensional harmonic trap.

The trial state is a Slater determinant of oscillator orbitals of frequency w, in a trap of
frequency 1. Its energy is E0 (w + 1/w) / 2, where E0 is the sum of the filled levels. The program
starts from a wrong w, optimises it by stochastic reconfiguration, and checks what it finds against
that formula. It does so with jax_rocm_ext's slogdet and with JAX's, and prints both times.

With --pairing the last level is only partly filled, by pairs that spread over all of its orbitals.
That state is a Pfaffian. The level is degenerate, so the same formula holds.
"""

import argparse
import dataclasses
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import jax_rocm_ext as jrx

FIRST_FREQUENCY = 0.5
BURN_IN_MOVES = 400
MOVES = 40  # between updates of the frequency
UPDATES = 16
IMAGINARY_TIME_STEP = 0.25


@dataclasses.dataclass(frozen=True)
class Slater:
    """The trial state with the lowest `shells` levels filled. Positions have shape [n, 2]."""

    shells: int
    signed_log: Callable  # slogdet

    @property
    def quanta(self):
        return [(i, level - i) for level in range(self.shells) for i in range(level + 1)]

    @property
    def particles(self):
        return len(self.quanta)

    def exact_energy(self, frequency):
        return (
            sum(i + j + 1 for i, j in self.quanta[: self.particles])
            * (frequency + 1 / frequency)
            / 2
        )

    def orbitals(self, frequency, position):
        """Every orbital at one particle's position: a row of the Slater matrix."""
        x = jnp.sqrt(frequency) * position
        hermite = [jnp.ones_like(x), 2**0.5 * x]
        for k in range(2, self.shells):
            hermite.append((2 / k) ** 0.5 * x * hermite[-1] - (1 - 1 / k) ** 0.5 * hermite[-2])
        envelope = jnp.exp(-(x[0] ** 2 + x[1] ** 2) / 2)
        return envelope * jnp.stack([hermite[i][0] * hermite[j][1] for i, j in self.quanta])

    def log_of_orbitals(self, matrix):
        return self.signed_log(matrix)[1]

    def log_amplitude(self, frequency, positions):
        return self.log_of_orbitals(jax.vmap(self.orbitals, (None, 0))(frequency, positions))

    def local_energy(self, frequency, positions):
        """H psi / psi, from one factorisation.

        psi is linear in each row of orbitals, and a row depends on one particle. So its Laplacian
        over psi is the gradient of log|psi| contracted with the Laplacians of the orbitals.
        """

        def row_and_laplacian(position):
            hessian = jax.jacfwd(jax.jacfwd(self.orbitals, 1), 1)(frequency, position)
            return self.orbitals(frequency, position), hessian[:, 0, 0] + hessian[:, 1, 1]

        matrix, laplacians = jax.vmap(row_and_laplacian)(positions)
        gradient = jax.grad(self.log_of_orbitals)(matrix)
        return (jnp.sum(positions**2) - jnp.sum(gradient * laplacians)) / 2

    def local_energy_from_hessian(self, frequency, positions):
        """The same, by differentiating log|psi| twice in all coordinates. Slower, and general."""

        def log_amplitude(x):
            return self.log_amplitude(frequency, x.reshape(positions.shape))

        x = positions.ravel()
        laplacian = jnp.trace(jax.hessian(log_amplitude)(x))
        return (jnp.sum(x**2) - laplacian - jnp.sum(jax.grad(log_amplitude)(x) ** 2)) / 2


@dataclasses.dataclass(frozen=True)
class Pairing(Slater):
    """The last level has about a third as many pairs as orbitals. `signed_log` is slogpf."""

    @property
    def particles(self):
        return len(self.quanta) - self.shells + 2 * max(self.shells // 3, 1)

    def log_of_orbitals(self, matrix):
        """Each orbital of the last level pairs with the next. Those below border the matrix."""
        unpaired, paired = matrix[:, : -self.shells], matrix[:, -self.shells :]
        pairs = paired[:, :-1] @ paired[:, 1:].T
        corner = jnp.zeros(2 * unpaired.shape[1:], matrix.dtype)
        return self.signed_log(jnp.block([[pairs - pairs.T, unpaired], [-unpaired.T, corner]]))[1]


def stock_slogpf(a):
    """JAX has no Pfaffian. Its modulus is a root of the determinant, and its sign is lost."""
    return None, jnp.linalg.slogdet(a).logabsdet / 2


def metropolis(state, frequency, walkers, key, moves):
    """Samples |psi|^2, moving all particles of a walker at once."""
    log_amplitudes = jax.vmap(lambda positions: state.log_amplitude(frequency, positions))
    reach = 2 / (state.shells**1.5 * jnp.sqrt(frequency))

    def move(index, carry):
        walkers, current = carry
        step_key, accept_key = jax.random.split(jax.random.fold_in(key, index))
        proposals = walkers + jax.random.uniform(step_key, walkers.shape, None, -reach, reach)
        proposed = log_amplitudes(proposals)
        accept = jax.random.uniform(accept_key, current.shape) < jnp.exp(2 * (proposed - current))
        walkers = jnp.where(accept[:, None, None], proposals, walkers)
        return walkers, jnp.where(accept, proposed, current)

    return jax.lax.fori_loop(0, moves, move, (walkers, log_amplitudes(walkers)))[0]


def optimise(state, walkers, key):
    """The last walkers, and the frequency, the energy and its standard error before each update."""

    def update(carry, index):
        frequency, walkers = carry
        moves = jnp.where(index == 0, BURN_IN_MOVES, MOVES)
        walkers = metropolis(state, frequency, walkers, jax.random.fold_in(key, index), moves)
        energies = jax.vmap(state.local_energy, (None, 0))(frequency, walkers)
        # Stochastic reconfiguration of log w, in which the score is w d log|psi| / dw.
        scores = frequency * jax.vmap(jax.grad(state.log_amplitude), (None, 0))(frequency, walkers)
        force = jnp.mean((scores - scores.mean()) * (energies - energies.mean()))
        updated = frequency * jnp.exp(-IMAGINARY_TIME_STEP * force / scores.var())
        error = energies.std() / len(walkers) ** 0.5
        walkers *= jnp.sqrt(frequency / updated)  # which keeps them in equilibrium
        return (updated, walkers), (frequency, energies.mean(), error)

    (_, walkers), history = jax.lax.scan(update, (FIRST_FREQUENCY, walkers), jnp.arange(UPDATES))
    return walkers, history


def timed_run(state, walker_count, sharded):
    """The results of `optimise`, and its seconds without compilation."""
    shape = (walker_count, state.particles, 2)
    walkers = np.random.default_rng(0).standard_normal(shape, np.float32) * state.shells**0.5
    # rbg is the faster generator on one device, but each of several would draw all the numbers.
    key = jax.random.key(0, impl="threefry2x32" if sharded else "rbg")
    if sharded:
        mesh = jax.sharding.Mesh(jax.devices(), ("walkers",))
        walkers = jax.device_put(walkers, jax.NamedSharding(mesh, jax.P("walkers")))
    compiled = jax.jit(optimise, static_argnums=0).lower(state, walkers, key).compile()
    began = time.perf_counter()
    walkers, history = jax.device_get(compiled(walkers, key))
    return walkers, history, time.perf_counter() - began


def checks(state, walkers, history):
    """What must hold for a correct run, and whether it does."""
    frequency, energy, error = history
    ground = state.exact_energy(1.0)
    rounding = 1e-5 * ground
    on_curve = abs(energy - state.exact_energy(frequency)) < 5 * error + rounding
    # Second derivatives of log|psi| cancel near a node, so the median walker is judged.
    from_hessian = jax.jit(jax.vmap(state.local_energy_from_hessian, (None, 0)))(1.0, walkers[:32])
    return {
        "every energy is within five standard errors of the exact one": on_curve.all(),
        "the frequency converged to the trap's": abs(frequency[-1] - 1) < 1e-3,
        f"the last energy is the ground state's, {ground:g}": abs(energy[-1] / ground - 1) < 1e-4,
        "the Hessian of log|psi| gives it too": np.median(abs(from_hessian / ground - 1)) < 1e-3,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shells", type=int, default=4, choices=range(2, 7), help="filled levels")
    parser.add_argument("--walkers", type=int, default=2048, help="parallel Markov chains")
    parser.add_argument("--pairing", action="store_true", help="take the Pfaffian state")
    parser.add_argument("--no-stock", action="store_true", help="skip the run with JAX's slogdet")
    parser.add_argument("--sharded", action="store_true", help="use every device")
    options = parser.parse_args()
    devices = jax.device_count() if options.sharded else 1
    if options.walkers % devices:
        parser.error(f"the walkers must divide evenly among {devices} devices")
    if options.walkers < 32:
        parser.error("the statistics need at least 32 walkers")

    state, stock = Slater(options.shells, jrx.slogdet), Slater(options.shells, jnp.linalg.slogdet)
    if options.pairing:
        state, stock = Pairing(options.shells, jrx.slogpf), Pairing(options.shells, stock_slogpf)
    device = jax.devices()[0].device_kind
    print(f"{state.particles} fermions and {options.walkers} walkers on {devices} x {device}")
    walkers, history, seconds = timed_run(state, options.walkers, options.sharded)
    print(f"\n{'update':>6}{'frequency':>12}{'energy':>12}{'error':>10}{'exact':>12}")
    for index in range(0, UPDATES, 3):
        frequency, energy, error = (column[index] for column in history)
        exact = state.exact_energy(frequency)
        print(f"{index:6}{frequency:12.5f}{energy:12.5f}{error:10.5f}{exact:12.5f}")

    print()
    verdicts = checks(state, walkers, history)
    for claim, holds in verdicts.items():
        print(f"{'ok' if holds else 'FAILED':8}{claim}")

    print(f"\njax_rocm_ext {seconds:6.2f} s", flush=True)
    if not options.no_stock:
        *_, stock_seconds = timed_run(stock, options.walkers, options.sharded)
        print(f"stock JAX    {stock_seconds:6.2f} s, {stock_seconds / seconds:.1f} times as long")
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
