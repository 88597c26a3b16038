"""The estimator and the compressor on states, and the metrics and scales that came with them."""

import pickle

import numpy as np
import pandas as pd
import pennylane as qp
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from pl_qtsne import QuantumTSNE, StateCompressor, States, datasets, fidelity_matrix
from pl_qtsne.circuits import paper_layer
from pl_qtsne.errors import InputError
from pl_qtsne.nn import KLLoss, PerplexityAffinity, StateEmbedding

PARAMS = np.random.default_rng(0).uniform(0, 2, (24, 3))
QUICK = {"max_iter": 5, "n_layers": 2, "random_state": 0}


def circuit(row):
    qp.RY(row[0], 0)
    qp.CRY(row[1], [0, 2])
    qp.CRX(row[2], [2, 1])


@pytest.fixture(scope="module")
def vectors(vectors_of):
    return vectors_of(circuit, PARAMS, 3)


@pytest.fixture(scope="module")
def kinds(vectors, shadows_of):
    pure = States.from_vectors(vectors)
    return {
        "vectors": pure,
        "circuits": States.from_circuit(circuit, PARAMS, 3),
        "matrices": States.from_density_matrices(0.8 * pure.density_matrices + 0.2 * np.eye(8) / 8),
        "shadows": shadows_of(vectors, 2000),
    }


def kl_by(distances, y):
    return pytest.approx(KLLoss()(y, PerplexityAffinity(precomputed=True)(distances)).item())


@pytest.mark.parametrize("kind", ["vectors", "circuits", "matrices", "shadows"])
def test_each_kind_is_fitted_placed_and_stored(kinds, kind, tmp_path):
    states = kinds[kind]
    model = QuantumTSNE(max_iter=60, random_state=0).fit(states[:20])
    assert model.kl_divergence_ < model.history_[0] / 2
    np.testing.assert_allclose(model.transform(states[:20]), model.embedding_, atol=1e-9)
    model.save(tmp_path / "model.npz")
    for copy in (QuantumTSNE.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        np.testing.assert_allclose(copy.transform(states[20:]), model.transform(states[20:]))


def test_the_same_states_in_any_form_and_on_any_device_give_the_same_map(kinds):
    expected = QuantumTSNE(**QUICK).fit_transform(kinds["vectors"])
    matrices = States.from_density_matrices(kinds["vectors"].density_matrices)
    for states in (kinds["circuits"], matrices):
        np.testing.assert_allclose(QuantumTSNE(**QUICK).fit_transform(states), expected, atol=1e-4)
    found = QuantumTSNE(device="default.qubit", **QUICK).fit_transform(kinds["vectors"])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_circuits_reach_another_device_as_gates_alone(kinds, monkeypatch):
    states, settings = kinds["circuits"][:8], QUICK | {"max_iter": 2, "head": "linear"}
    expected = QuantumTSNE(**settings).fit_transform(states)
    monkeypatch.delattr("pl_qtsne.simulator.simulation.cones_of")
    monkeypatch.delattr(qp, "StatePrep")
    found = QuantumTSNE(device="default.qubit", **settings).fit_transform(states)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_shallow_head_is_normalised_at_the_final_weights(kinds):
    model = QuantumTSNE(optimizer="sam", head="shallow", **QUICK).fit(kinds["vectors"])
    centre = np.mean(model.qnode_(kinds["vectors"]), axis=1)
    np.testing.assert_allclose(model.module_.hidden.centre, centre, atol=1e-12)


def test_mixed_states_are_read_as_on_default_mixed(random_matrices):
    matrices = random_matrices(3, 2)
    layer = StateEmbedding(2, n_layers=2, n_qubits=3, scale=1.0, wire_order=[1, 0])

    @qp.qnode(qp.device("default.mixed", wires=3))
    def reference(matrix):
        qp.QubitDensityMatrix(matrix, wires=[1, 0])
        for weights in layer.weights.numpy(force=True):
            paper_layer(weights, range(3))
        return qp.expval(qp.X(1)), qp.expval(qp.X(2))

    with torch.no_grad():
        expected = list(map(reference, matrices))
        np.testing.assert_allclose(layer(States.from_density_matrices(matrices)), expected)


@pytest.mark.parametrize("settings", [{}, {"scale": "trained"}, {"head": "linear"}])
def test_the_predicted_shot_noise_is_the_sampled_one(kinds, settings):
    module = QuantumTSNE(**QUICK, **settings).fit(kinds["vectors"]).module_
    with torch.no_grad():
        _, variance = module.with_variance(kinds["vectors"][0])
        sampled = module.on("qtsne.qubit", 10**5)(kinds["vectors"][[0] * 1000])
    np.testing.assert_allclose(sampled.var(dim=0) * 10**5, variance[0], rtol=0.2)


def test_each_metric_is_the_distance_that_it_names(kinds, vectors):
    overlaps = np.abs(vectors.conj() @ vectors.T).clip(0, 1)
    x = np.column_stack([np.vecdot(vectors, vectors[:, np.arange(8) ^ bit]) for bit in (4, 2, 1)])
    by_metric = {
        "infidelity": np.sqrt(1 - overlaps**2),
        "log_fidelity": -np.log(overlaps),
        "observables": cdist(x.real, x.real),
    }
    for metric, distances in by_metric.items():
        model = QuantumTSNE(metric=metric, **QUICK).fit(kinds["vectors"])
        assert model.kl_divergence_ == kl_by(distances, model.embedding_)
        given = QuantumTSNE(**QUICK).fit_transform(kinds["vectors"], distances=distances)
        np.testing.assert_allclose(given, model.embedding_, atol=1e-4)


@pytest.mark.parametrize("method", ["exact", "bell"])
def test_a_table_can_be_compared_by_its_feature_map(scaled_iris, method):
    rows = scaled_iris[[*range(0, 150, 5), *scaled_iris.argmin(0), *scaled_iris.argmax(0)]]
    fidelities = np.prod(np.cos((rows[:, None] - rows) / 2) ** 2, axis=2)
    model = QuantumTSNE(metric="infidelity", fidelity_method=method, **QUICK).fit(rows)
    assert model.kl_divergence_ == kl_by(np.sqrt(1 - fidelities), model.embedding_)


def test_affinities_are_measured_when_asked_for(kinds):
    counts = []
    for method in ("auto", "swap"):
        device = qp.device("default.qubit")
        settings = {"max_iter": 0, "shots": 10**4, "scale": 1.0, "fidelity_method": method}
        with qp.Tracker(device) as tracker:
            QuantumTSNE(device=device, **settings).fit(kinds["vectors"][:5])
        counts.append(tracker.totals["shots"] // 10**4)
    assert counts == [5, 5 + 10]


def test_precomputed_distances_place_new_points(scaled_iris, iris):
    distances = cdist(scaled_iris, scaled_iris)[::2, ::2]
    model = QuantumTSNE(metric="precomputed", n_qubits=4, max_iter=100, random_state=0)
    assert model.fit(distances).kl_divergence_ == kl_by(distances, model.embedding_)
    pipeline = make_pipeline(clone(model), KNeighborsClassifier())
    models = pipeline, KNeighborsClassifier(metric="precomputed")
    on_map, direct = (cross_val_score(m, distances, iris[1][::2], cv=3).mean() for m in models)
    assert on_map > direct - 0.1


def test_identical_orthogonal_and_one_qubit_states_just_work(tmp_path):
    states = States.from_vectors(np.eye(2)[[0, 1] * 8] * np.exp(1j * np.arange(16))[:, None])
    y = QuantumTSNE(metric="log_fidelity", max_iter=50, random_state=0).fit_transform(states)
    assert np.ptp(y[::2], axis=0).max() < 1e-6 and np.linalg.norm(y[0] - y[1]) > 3
    same = QuantumTSNE(max_iter=50, random_state=0).fit_transform(states[::2])
    assert np.ptp(same, axis=0).max() < 1e-3
    distances = np.where(np.arange(16) % 2 == np.arange(16)[:, None] % 2, 0, np.inf)
    distances = pd.DataFrame(distances).add_prefix("state ")
    model = QuantumTSNE(metric="precomputed", **QUICK).fit(distances)
    assert model.feature_names_in_[0] == "state 0"
    model.save(tmp_path / "model.npz")
    placed = QuantumTSNE.load(tmp_path / "model.npz").transform(distances)
    np.testing.assert_allclose(placed, model.embedding_, atol=1e-12)


def test_trained_scales_lower_the_divergence(scaled_iris, tmp_path):
    rows, settings = scaled_iris[::2], {"optimizer": "adam", "max_iter": 200, "random_state": 0}
    fixed, one, each = (
        QuantumTSNE.paper(2, scale, **settings).fit(rows) for scale in (1.0, "trained", "per_point")
    )
    assert each.kl_divergence_ < one.kl_divergence_ < fixed.kl_divergence_ / 2
    for model in (fixed, one, each):
        model.save(tmp_path / "model.npz")
        loaded = QuantumTSNE.load(tmp_path / "model.npz")
        scaled = np.multiply(loaded.qnode_(rows), loaded.scale_).T
        np.testing.assert_allclose(scaled, model.embedding_, atol=1e-10)
    with pytest.raises(InputError, match="cannot place new points"):
        loaded.transform(rows)


@pytest.mark.parametrize("n_columns", [0, 3, 12])
def test_the_landscape_lies_over_the_principal_plane_of_the_path(kinds, n_columns, tmp_path):
    data = np.random.default_rng(0).random((20, n_columns)) if n_columns else kinds["vectors"]
    path = []

    def weights_of(module):
        tensors = [module.weights, module.head]
        tensors += [*module.hidden.parameters(), *([module.inputs.weight] if n_columns else [])]
        return np.concatenate([tensor.detach().numpy().ravel() for tensor in tensors])

    model = QuantumTSNE(**QUICK, callbacks=lambda step: path.append(weights_of(step.module)))
    model.set_params(max_iter=20).fit(data).save(tmp_path / "model.npz")
    offsets = np.array(path) - weights_of(model.module_)
    _, sizes, directions = np.linalg.svd(offsets - offsets.mean(axis=0), full_matrices=False)
    found = QuantumTSNE.load(tmp_path / "model.npz").loss_landscape(data, resolution=3)
    np.testing.assert_allclose(abs(found.path[:-1]), abs(offsets @ directions[:2].T), atol=1e-8)
    np.testing.assert_allclose(found.explained, sizes[:2] ** 2 / (sizes**2).sum())
    model._map.plane.path[:] = np.linspace([-1, -1], [1, 1], 21)  # centres the grid on the end
    assert model.loss_landscape(data, resolution=3).kl[1, 1] == pytest.approx(model.kl_divergence_)
    np.testing.assert_allclose(model.transform(data), model.embedding_, atol=1e-9)


FAR = 1 - np.eye(24)


@pytest.mark.parametrize(
    ("settings", "distances", "message"),
    [
        ({"metric": "euclidean"}, None, "is for tables"),
        ({"metric": "cosine"}, None, "metric must be one of"),
        ({"metric": "correlations", "fidelity_method": "swap"}, None, "made of fidelities"),
        ({"metric_observables": [qp.Z(3)]}, None, "qubits 0 to 2"),
        ({"observables": [qp.Z(0), qp.Z(3)]}, None, "acts on qubit 3"),
        ({"n_qubits": 2}, None, "StateCompressor"),
        ({"encoding": qp.AngleEmbedding}, None, "not encoded"),
        ({"scale": "free"}, None, "'trained', 'per_point'"),
        ({}, FAR[:5, :5], "each of the 24 points"),
        ({}, 1 - FAR, r"entry \(0, 0\) is 1 .*np.sqrt"),
        ({}, np.triu(FAR), r"symmetric, but entry \(0, 1\)"),
        ({}, -FAR, r"0 or more, but entry \(0, 1\)"),
        ({}, FAR * np.nan, "is nan"),
    ],
)
def test_bad_settings_are_named(kinds, settings, distances, message):
    with pytest.raises(InputError, match=message):
        QuantumTSNE(**settings).fit(kinds["vectors"], distances=distances)


def test_the_wrong_kind_of_data_is_named(kinds, vectors, iris_model):
    model = QuantumTSNE(**QUICK).fit(kinds["vectors"])
    for bare in (vectors, list(vectors), torch.tensor(vectors)):
        for call in (QuantumTSNE().fit, model.transform, iris_model.transform):
            with pytest.raises(InputError, match=r"States\.from_vectors"):
                call(bare)
    with pytest.raises(InputError, match="states of 3 qubits, but these have 1"):
        model.transform(States.from_vectors([1, 0]))
    with pytest.raises(InputError, match="fitted on a table"):
        iris_model.transform(kinds["vectors"])
    with pytest.raises(InputError, match="the same for all these states"):
        QuantumTSNE(metric="observables").fit(datasets.heisenberg_chains(4, 9, 0)[0])


def test_compression_is_the_partial_trace_after_the_trained_circuit(kinds):
    states = kinds["vectors"]
    compressor = StateCompressor(2, max_iter=40, random_state=0)
    small = compressor.fit_transform(states)
    assert compressor.kl_divergence_ < 0.8 * compressor.history_[0]
    with torch.no_grad():
        unitary = qp.matrix(compressor.module_.queue, wire_order=range(3))(None).numpy()
    after = unitary @ states.density_matrices @ unitary.conj().T
    expected = qp.math.reduce_dm(after, compressor.kept_wires_.tolist())
    np.testing.assert_allclose(small.density_matrices, expected, atol=1e-10)

    products = np.einsum("aij,bji", expected, expected).real
    q = 1 / (1 + 25 * (1 - products / np.sqrt(np.outer(*[products.diagonal()] * 2)))) * FAR
    p = PerplexityAffinity(precomputed=True)(np.sqrt(1 - fidelity_matrix(states))).numpy()
    kl = (p * np.log((p + 1 - FAR) / (q / q.sum() + 1 - FAR))).sum()
    assert compressor.kl_divergence_ == pytest.approx(kl)
    sampled = compressor.set_params(shots=4000).transform(states).density_matrices
    assert 1e-4 < np.abs(sampled - expected).max() < 0.05
    with pytest.raises(InputError, match="below the 3"):
        StateCompressor(3).fit(states)
