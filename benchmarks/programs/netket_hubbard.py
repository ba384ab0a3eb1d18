"""A step of stochastic reconfiguration: a Slater determinant on a 4 by 4 Hubbard lattice."""

from typing import Any

import netket
from netket.experimental.operator import ParticleNumberAndSpinConservingFermioperator2nd
from netket.operator import fermion

from benchmarks.programs import Program

_REPULSION = 4.0


def build() -> Program:
    lattice = netket.graph.Square(4)
    space = netket.hilbert.SpinOrbitalFermions(lattice.n_nodes, s=1 / 2, n_fermions_per_spin=(7, 7))

    def hop(i: int, j: int, spin: int) -> Any:
        return fermion.create(space, i, spin) @ fermion.destroy(space, j, spin)

    hops = (hop(*pair, s) for i, j in lattice.edges() for pair in ((i, j), (j, i)) for s in (1, -1))
    pairs = (hop(i, i, 1) @ hop(i, i, -1) for i in lattice.nodes())
    hamiltonian = ParticleNumberAndSpinConservingFermioperator2nd.from_fermionoperator2nd(
        _REPULSION * sum(pairs) - sum(hops)
    )

    sampler = netket.sampler.MetropolisFermionHop(space, graph=lattice, n_chains=256)
    model = netket.models.Slater2nd(space, restricted=False)
    state = netket.vqs.MCState(sampler, model, n_samples=2048, seed=0, sampler_seed=0)
    start, precondition = (
        state.sampler_state,
        netket.optimizer.SR(diag_shift=0.01, solver_restart=False),
    )

    def step() -> Any:
        state.sampler_state = start
        state.reset()
        energy, gradient = state.expect_and_grad(hamiltonian)
        return energy.mean, precondition(state, gradient)

    return Program(step)
