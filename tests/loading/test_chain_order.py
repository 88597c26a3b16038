from functools import cache, reduce

import numpy as np
import pennylane as qp
import pytest
from scipy import sparse
from scipy.sparse.linalg import eigsh

from pl_qtsne import States
from pl_qtsne.loading.order import chain_order, ordered_mps
from pl_qtsne.mps.information import mps_pair_information, vector_pair_information
from pl_qtsne.mps.tensors import amplitudes, bond_dimension

PAULIS = {"X": [[0, 1], [1, 0]], "Y": [[0, -1j], [1j, 0]], "Z": [[1, 0], [0, -1]]}


@cache
def word(n, first, letters):
    inner = reduce(np.kron, [PAULIS[letter] for letter in letters])
    after = sparse.eye(2 ** (n - first - len(letters)))
    return sparse.kron(sparse.kron(sparse.eye(2**first), inner), after, "csr").real


def heisenberg(n, rng):
    couplings = rng.uniform(0.5, 1.5, n - 1)
    terms = (j * word(n, k, 2 * p) for k, j in enumerate(couplings) for p in "XYZ")
    return eigsh(sum(terms), 1, which="SA", v0=rng.normal(size=2**n))[1][:, 0]


def moved(vector, order):
    return vector.reshape([2] * len(order)).transpose(order).ravel()


def chain_of(site, n):
    return [site[:1], *[site] * (n - 2), site.sum(axis=2, keepdims=True)]


def cluster(n):
    return chain_of(np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]]], float), n)


def markov(n, flip):
    """Amplitudes of a classical Ising chain, which is nearly a GHZ state if flips are rare."""
    return chain_of(np.sqrt([[1 - flip, flip], [flip, 1 - flip]])[:, :, None] * np.eye(2), n)


def random_mps(n, bond, rng):
    bonds = [1, *[bond] * (n - 1), 1]
    return [rng.normal(size=(bonds[k], 2, bonds[k + 1], 2)) @ [1, 1j] for k in range(n)]


def shuffled(tensors, order):
    chains, lost = ordered_mps(States.from_mps([tensors]), order, max_bond=256, tolerance=0)
    assert lost[0] < 1e-10
    return States.from_mps(chains)


def is_chain(order):
    return (np.abs(np.diff(order)) == 1).all()


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_heisenberg_chains_are_found_and_correct_ones_stay(seed):
    rng = np.random.default_rng(seed)
    vectors, shuffle = [heisenberg(10, rng) for _ in range(4)], rng.permutation(10)
    chains = States.from_vectors(vectors)
    states = States.from_vectors([moved(vector, shuffle) for vector in vectors])
    assert is_chain(shuffle[chain_order(states)])
    assert chain_order(chains).tolist() == list(range(10))
    # One state's couplings may favour another order, which must then truncate as well.
    orders = [chain_order(states[0]), np.argsort(shuffle), range(10)]
    found, true, given = (ordered_mps(states[0], order, max_bond=4)[1][0] for order in orders)
    assert found < 1.1 * true < given / 10


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_state_in_any_local_basis_gets_bond_dimension_two(seed):
    rng = np.random.default_rng(seed)
    turns = np.linalg.qr(rng.normal(size=(11, 2, 2, 2)) @ [1, 1j])[0]
    vector = amplitudes([turn @ site for turn, site in zip(turns, cluster(11), strict=True)])
    states = States.from_vectors(moved(vector / np.linalg.norm(vector), rng.permutation(11)))
    assert ordered_mps(states, chain_order(states), max_bond=2)[1][0] < 1e-12
    assert ordered_mps(states, range(11), max_bond=2)[1][0] > 0.5


@pytest.mark.parametrize("tensors", [cluster(30), markov(30, 0.2), markov(30, 0.001)])
@pytest.mark.parametrize("kind", ["folded", "local", "one swap"])
def test_long_chains_are_found(tensors, kind):
    rng = np.random.default_rng(1)
    order = {
        "folded": np.c_[:15, 29:14:-1].ravel(),
        "local": np.concatenate([k + rng.permutation(6) for k in range(0, 30, 6)]),
        "one swap": np.r_[:12, 13, 12, 14:30],
    }[kind]
    states = shuffled(tensors, order)
    chains, lost = ordered_mps(states, chain_order(states))
    assert bond_dimension(chains[0]) == 2 < states.bond_dimension
    assert lost[0] < 1e-6


@pytest.mark.parametrize(("flip", "changes"), [(0.4999, False), (0.45, True)])
def test_only_a_clear_gain_changes_the_order(flip, changes):
    shuffle = np.random.default_rng(0).permutation(8)
    found = chain_order(shuffled(markov(8, flip), shuffle))
    assert is_chain(shuffle[found]) if changes else found.tolist() == list(range(8))


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_states_without_a_chain_keep_their_order(n):
    vectors = np.random.default_rng(0).normal(size=(8, 2**n))
    for given in (vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.eye(2**n)[:2]):
        assert chain_order(States.from_vectors(given)).tolist() == list(range(n))


@pytest.mark.parametrize("as_mps", [False, True])
def test_ordered_mps_is_the_transposed_state_and_reports_its_loss(as_mps):
    rng = np.random.default_rng(0)
    states, order = States.from_mps([random_mps(9, 3, rng)]), rng.permutation(9)
    vector = amplitudes(states.tensors[0])
    states = states if as_mps else States.from_vectors(vector)
    (whole,), lost = ordered_mps(states, order, tolerance=0)
    np.testing.assert_allclose(amplitudes(whole), moved(vector, order), atol=1e-9)
    (short,), lost = ordered_mps(states, order, max_bond=6)
    infidelity = 1 - abs(np.vdot(amplitudes(short), moved(vector, order))) ** 2
    assert bond_dimension(short) == 6
    assert lost[0] == pytest.approx(infidelity, rel=0.3 if as_mps else 1e-9)
    for matrix in (tensor.reshape(len(tensor), -1) for tensor in short):
        np.testing.assert_allclose(matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-12)


def test_pair_information_is_that_of_pennylane():
    tensors = States.from_mps([random_mps(5, 3, np.random.default_rng(0))]).tensors[0]
    vector, expected = amplitudes(tensors), np.zeros((5, 5))
    for i, j in zip(*np.triu_indices(5, 1), strict=True):
        expected[i, j] = qp.math.mutual_info(np.outer(vector, vector.conj()), [i], [j])
    np.testing.assert_allclose(mps_pair_information(tensors), expected + expected.T, atol=1e-10)
    np.testing.assert_allclose(vector_pair_information(vector), expected + expected.T, atol=1e-10)
