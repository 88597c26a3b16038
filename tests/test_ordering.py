"""`seriate` of states, and seriation in the estimator."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, States, datasets, seriate
from pl_qtsne.errors import InputError
from pl_qtsne.loading.compilation import compile_states
from pl_qtsne.seriation.couplings import gate_order
from pl_qtsne.training.validation import checked_data

SHUFFLE = np.array([3, 0, 4, 1, 2])


def is_chain(sites):
    return abs(np.diff(sites).sum()) == len(sites) - 1 and (abs(np.diff(sites)) == 1).all()


def chain_of_columns(n_rows, n_columns, seed=0):
    noise = np.random.default_rng(seed).standard_normal((n_rows, n_columns))
    lags = np.arange(n_columns) - np.arange(n_columns)[:, None]
    return noise @ np.triu(0.8 ** abs(lags))


@pytest.fixture(scope="module")
def ising(shuffled_qubits):
    return shuffled_qubits(datasets.ising_chain(5, np.linspace(0.8, 1.5, 12))[0].vectors, SHUFFLE)


def test_information_is_the_mean_of_pennylanes(random_matrices):
    matrices = random_matrices(2, 3)
    expected = np.zeros((3, 3))
    for i, j in zip(*np.triu_indices(3, 1), strict=True):
        expected[i, j] = np.mean([qp.math.mutual_info(rho, [i], [j]) for rho in matrices])
    found = seriate(States.from_density_matrices(matrices)).similarity
    np.testing.assert_allclose(found, expected + expected.T, atol=1e-12)


def test_a_shuffled_chain_comes_back_from_vectors_shadows_and_shots(ising, shadows_of):
    circuits = States.from_circuit(qp.MottonenStatePreparation, ising[::4].real, 5)
    results = [
        seriate(States.from_vectors(ising)),
        seriate(shadows_of(ising, 2000)),
        seriate(circuits, shots=1000),
    ]
    for result in results:
        assert is_chain(SHUFFLE[result.order]) and result.supported
    assert 1e-4 < np.abs(results[2].similarity - seriate(circuits).similarity).max() < 0.1


def test_product_states_are_ordered_by_their_dependence_across_the_set(shadows_of, vectors_of):
    angles = chain_of_columns(300, 5)[:, SHUFFLE] / 3
    assert is_chain(SHUFFLE[seriate(States.from_circuit(qp.AngleEmbedding, angles, 5)).order])
    vectors = vectors_of(lambda row: qp.AngleEmbedding(row, range(5)), angles, 5)
    assert is_chain(SHUFFLE[seriate(shadows_of(vectors, 1000)).order])


def test_states_without_an_order_say_so(shadows_of):
    ghz = np.zeros((6, 16))
    ghz[:, [0, -1]] = 0.5**0.5
    for vectors in (ghz, np.eye(16)[[0] * 6]):
        assert not seriate(States.from_vectors(vectors)).supported
        assert not seriate(shadows_of(vectors, 1000)).supported
    with pytest.raises(InputError, match="either data or similarity"):
        seriate()


@pytest.mark.parametrize("n_columns", [5, 12])
def test_the_default_model_restores_a_chain_of_columns(n_columns):
    shuffle = np.random.default_rng(1).permutation(n_columns)
    rows = chain_of_columns(300, n_columns)[:, shuffle]
    assert is_chain(shuffle[QuantumTSNE(max_iter=2).fit(rows).wire_order_])
    # A linear head, since a free map would magnify the rounding of the reordered sums.
    model = QuantumTSNE(max_iter=2, head="linear", random_state=0).fit(rows)
    by_hand = QuantumTSNE(max_iter=2, head="linear", random_state=0, seriation=False)
    expected = by_hand.fit(rows[:, model.wire_order_]).transform(rows[:5, model.wire_order_])
    np.testing.assert_allclose(model.transform(rows[:5]), expected, atol=1e-6)


def test_the_default_model_restores_chains_of_qubits(ising, shuffled_qubits):
    assert is_chain(SHUFFLE[QuantumTSNE(max_iter=0).fit(States.from_vectors(ising)).wire_order_])
    shuffle = np.random.default_rng(0).permutation(8)
    vectors = shuffled_qubits(datasets.heisenberg_chains(8, 40, 0)[0].vectors, shuffle)
    assert is_chain(shuffle[QuantumTSNE(max_iter=0).fit(States.from_vectors(vectors)).wire_order_])


def test_auto_leaves_the_order_to_models_that_depend_on_it():
    rows = chain_of_columns(100, 4)[:, [2, 0, 3, 1]]
    own = QuantumTSNE(ansatz=qp.BasicEntanglerLayers)
    for model in (QuantumTSNE.paper(), own, QuantumTSNE(seriation=None)):
        assert list(model.set_params(max_iter=0).fit(rows).wire_order_) == [0, 1, 2, 3]
        assert list(model.set_params(seriation=True).fit(rows).wire_order_) == [1, 3, 0, 2]


def test_auto_leaves_a_wide_table_that_is_no_chain_in_its_order():
    wine, model = datasets.load("wine")[0], QuantumTSNE(max_iter=0)
    assert list(model.fit(wine).wire_order_) == list(range(13))
    assert list(model.set_params(seriation=True).fit(wine).wire_order_) == list(seriate(wine).order)


def test_observables_keep_to_the_users_own_columns_and_qubits(random_vectors, tmp_path):
    def phases(weights, wires):
        for wire in wires:
            qp.RZ(weights[wire], wire)

    settings = {"ansatz": phases, "weight_shape": 3, "scale": 1.0, "max_iter": 0, "n_components": 3}
    settings |= {"observables": [qp.Z(0), qp.Z(1), qp.Z(0) @ qp.Z(2)], "reupload": False}
    frame = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (9, 3)), columns=list("abc"))
    frame.iloc[:2] = [[-1] * 3, [1] * 3]
    z, vectors = np.cos(frame.to_numpy()), random_vectors(9, 3)
    signs = 1 - 2 * (np.bitwise_count(np.arange(8)[:, None] & [4, 2, 5]) % 2).astype(int)
    cases = [
        (frame, list("cab"), np.column_stack([z[:, :2], z[:, 0] * z[:, 2]])),
        (States.from_vectors(vectors), [2, 0, 1], np.abs(vectors) ** 2 @ signs),
    ]
    for data, order, expected in cases:
        QuantumTSNE(seriation=order, **settings).fit(data).save(tmp_path / "model.npz")
        model = QuantumTSNE.load(tmp_path / "model.npz")
        assert list(model.wire_order_) == [2, 0, 1] and model.seriation == order
        np.testing.assert_allclose(model.transform(data), expected, atol=1e-12)
        np.testing.assert_allclose(np.transpose(model.qnode_(data)), expected, atol=1e-12)


@pytest.mark.parametrize("order", [[0, 1], [0, 1, 1], [0.0, 1.0, 2.0], ["a", "b", "c"], "yes", 3])
def test_a_bad_order_is_refused(order):
    with pytest.raises(InputError, match=r"order|no such columns"):
        QuantumTSNE(seriation=order).fit(np.eye(3))


def entangler(links, n_qubits, n_states=12):
    def circuit(angles):
        for wire in range(n_qubits):
            qp.RY(angles[wire], wire)
        for link in links:
            qp.CNOT(link)

    angles = np.random.default_rng(0).uniform(0.5, 1.5, (n_states, n_qubits))
    return States.from_circuit(circuit, angles, n_qubits)


def cluster_vectors(order):
    bits = np.indices([2] * len(order)).reshape(len(order), -1)[np.argsort(order)]
    return (-1.0) ** (bits[1:] * bits[:-1]).sum(axis=0)[None] / 2 ** (len(order) / 2)


@pytest.mark.parametrize("excess", [1.3, 1.8])
def test_a_table_changes_its_order_only_for_a_clear_gain(excess):
    """Columns 0 to 3 are a chain, apart from a link from 0 to 2 that outdoes that from 1 to 2."""
    given, other = np.sqrt(1 - np.exp(-2 * np.array([0.15, 0.15 * excess])))
    covariance = np.eye(4)
    links = {(0, 1): 0.85, (2, 3): 0.7, (1, 2): given, (0, 2): other, (0, 3): 0.4, (1, 3): 0.35}
    for link, correlation in links.items():
        covariance[link] = covariance[link[::-1]] = correlation
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 2500)
    orders = [checked_data(QuantumTSNE(), rows, None).wire_order(m) for m in ("gain", "auto")]
    assert orders[0].sites.tolist() == ([1, 0, 2, 3] if excess > 1.5 else [0, 1, 2, 3])
    assert orders[1].sites.tolist() == [1, 0, 2, 3]


def test_independent_columns_keep_their_order():
    bits = np.random.default_rng(0).integers(2, size=(300, 6))
    assert QuantumTSNE(max_iter=0).fit(bits).wire_order_.tolist() == list(range(6))


def test_circuits_are_ordered_by_their_gates_for_nothing():
    order = [1, 3, 0, 2, 4]
    chain, mixed = (entangler(list(pairwise(wires)), 5) for wires in (range(5), order))
    ring = entangler(list(pairwise([*range(5), 0])), 5)
    for states, expected in [(chain, range(5)), (ring, range(5)), (mixed, order)]:
        assert list(QuantumTSNE(max_iter=0).fit(states).wire_order_) == list(expected)
    settings = {"device": "fake_manila", "shots": 64, "max_iter": 1, "strategy": "textbook"}
    settings |= {"metric": "observables", "n_layers": 1, "budget": 600, "random_state": 0}
    plan, by_hand = (QuantumTSNE(seriation=s, **settings).plan(mixed) for s in ("auto", order))
    assert (plan.qpu_seconds, plan.depth) == (by_hand.qpu_seconds, by_hand.depth)


@pytest.mark.parametrize(("n_far", "changes"), [(0, False), (1, True)])
def test_gates_change_the_order_only_for_clearly_fewer_swaps(n_far, changes):
    counts = np.ones((5, 5)) - np.eye(5)  # 10 swaps in any order
    counts[0, 4] = counts[4, 0] = 1.2 + n_far  # 0.6 or 3.6 more, unless they are neighbours
    assert (gate_order(counts) != range(5)).any() == changes


def test_compiled_states_keep_the_order_of_their_chain(ising):
    states = States.from_vectors(ising)
    for n_gates in (0, 2, 8):
        loaded = compile_states(states, max_two_qubit_gates=n_gates)
        assert is_chain(SHUFFLE[loaded.wire_order])
        for given in (loaded, states):
            assert list(QuantumTSNE(max_iter=0).fit(given).wire_order_) == list(loaded.wire_order)


def test_a_shuffled_long_mps_is_fitted_along_its_chain():
    def chain(flip):
        site = np.sqrt([[1 - flip, flip], [flip, 1 - flip]])[:, :, None] * np.eye(2)
        return [site[:1], *[site] * 16, site.sum(axis=2, keepdims=True)]

    states = States.from_mps([chain(flip) for flip in np.linspace(0.05, 0.4, 8)])
    fold = np.c_[:9, 17:8:-1].ravel()
    folded = states.permuted(fold)
    model = QuantumTSNE(max_iter=0, head="linear", random_state=0)
    expected = model.fit_transform(states)
    assert model.wire_order_.tolist() == list(range(18))
    np.testing.assert_allclose(model.fit_transform(folded), expected, atol=1e-6)
    assert fold[model.wire_order_].tolist() == list(range(18))

    laid_out = folded.along(model.wire_order_)
    assert laid_out.bond_dimension == 2 < folded.bond_dimension
    found, given = (each.local_expectations().means for each in (laid_out, folded))
    np.testing.assert_allclose(found, given, atol=1e-9)
    assert states.along(np.r_[0:18:2, 1:18:2]) is states  # that would need a truncation


def test_a_cluster_state_is_ordered_from_its_vector_and_not_from_pairs(shadows_of, random_vectors):
    vectors = cluster_vectors(np.random.default_rng(0).permutation(7))
    result = seriate(States.from_vectors(vectors))
    ordered = result.apply(States.from_vectors(vectors)).vectors
    ranks = [np.linalg.matrix_rank(ordered.reshape(2**k, -1)) for k in range(1, 7)]
    assert result.supported and ranks == [2] * 6
    np.testing.assert_allclose(result.entanglement, np.log(2))
    assert result.initial_entanglement.max() > 1.3

    noisy = States.from_density_matrices(0.9 * vectors.T @ vectors + 0.1 * np.eye(128) / 128)
    by_pairs = seriate(States.from_vectors(vectors), method="spectral")
    for blind in (seriate(noisy), seriate(shadows_of(vectors, 3000)), by_pairs):
        assert not blind.supported and "cluster state" in blind.summary()
    assert not seriate(States.from_vectors(random_vectors(1, 10))).supported
