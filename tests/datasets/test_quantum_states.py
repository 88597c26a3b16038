from functools import reduce
from itertools import combinations

import numpy as np
import pennylane as qp
import pytest
from scipy.integrate import solve_ivp

from pl_qtsne import datasets
from pl_qtsne.errors import InputError


def matrix(terms, n_qubits):
    return qp.matrix(qp.sum(*terms, 0 * qp.I(0)), wire_order=range(n_qubits))


def test_annealing_follows_the_exact_propagator():
    snapshots, signs, couplings = datasets.annealing()
    assert list(snapshots) == [1000, 2000, 3000, 4000] and len(snapshots[4000]) == 200
    assert (
        list(signs == "positive")
        == list(couplings.min(axis=(1, 2)) >= 0)
        == sorted(signs != "negative")
    )
    field = matrix(map(qp.X, range(4)), 4)
    for row in (3, 150):
        pairs = combinations(range(4), 2)
        bonds = matrix([couplings[row, i, j] * qp.Z(i) @ qp.Z(j) for i, j in pairs], 4)
        exact = solve_ivp(
            lambda t, psi, bonds=bonds: -1j * ((1 - t / 40) * field + t / 40 * bonds) @ psi,
            (0, 40),
            np.linalg.eigh(field)[1][:, 0].astype(complex),
            "DOP853",
            [10, 20, 30, 40],
            rtol=1e-9,
            atol=1e-9,
        )
        found = np.array([states.vectors[row] for states in snapshots.values()])
        np.testing.assert_allclose(np.abs(np.vecdot(found, exact.y.T)), 1, atol=1e-7)


def assert_ground_states(states, hamiltonians):
    for vector, hamiltonian in zip(states.vectors, hamiltonians, strict=True):
        lowest = np.linalg.eigvalsh(hamiltonian)[0]
        np.testing.assert_allclose(hamiltonian @ vector, lowest * vector, atol=1e-9)


@pytest.mark.parametrize("n", [2, 5, 8])
def test_chains_are_in_their_ground_states(n):
    xx, yy, zz = (
        np.array([matrix([pauli(k) @ pauli(k + 1)], n) for k in range(n - 1)])
        for pauli in (qp.X, qp.Y, qp.Z)
    )
    field = matrix(map(qp.X, range(n)), n)
    states, fields = datasets.ising_chain(n, [-0.7, 0, 0.02, 1, 3])
    assert_ground_states(states, [-zz.sum(0) - h * field for h in fields])
    np.testing.assert_allclose(states.vectors[1:, ::-1], states.vectors[1:])
    states, deltas = datasets.xxz_chain(n, [-2, -1, -0.9, 1, 9])
    assert_ground_states(states, [(xx + yy + delta * zz).sum(0) for delta in deltas])
    states, couplings = datasets.heisenberg_chains(n, 3, 0)
    assert_ground_states(states, np.tensordot(couplings, xx + yy + zz, 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda: datasets.ising_chain(40),
        lambda: datasets.xxz_chain(4, [np.nan]),
        lambda: datasets.annealing(steps=[4001]),
        lambda: datasets.annealing(time_step=1e-9),
        lambda: datasets.heisenberg_chains(20, 10**7),
    ],
)
def test_what_cannot_be_made_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_cluster_ising_states_are_the_ground_states_of_their_hamiltonian():
    states, _ = datasets.cluster_ising_chain(4, fields=[[0.3, -0.7]])
    words = {"XZII": 1, "ZXZI": 1, "IZXZ": 1, "IIZX": 1, "XXII": -0.7, "IXXI": -0.7, "IIXX": -0.7}
    words |= dict.fromkeys(["XIII", "IXII", "IIXI", "IIIX"], 0.3)
    paulis = {"I": np.eye(2), "X": np.eye(2)[::-1], "Z": np.diag([1, -1])}
    hamiltonian = -sum(c * reduce(np.kron, [paulis[p] for p in w]) for w, c in words.items())
    assert abs(states.vectors[0] @ np.linalg.eigh(hamiltonian)[1][:, 0]) == pytest.approx(1)
