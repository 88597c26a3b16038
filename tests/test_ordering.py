"""`seriate` of states, and seriation in the estimator."""

import numpy as np
import pandas as pd
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, States, datasets, seriate
from pl_qtsne.errors import InputError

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
