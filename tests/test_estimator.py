import copy
from functools import reduce

import numpy as np
import pandas as pd
import pennylane as qp
import pytest
import torch
from sklearn.datasets import load_digits, load_iris, load_wine, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from pl_qtsne import QuantumTSNE
from pl_qtsne.errors import InputError, OutOfRangeWarning, ShotNoiseWarning, TooLargeError
from pl_qtsne.nn import KLLoss, PerplexityAffinity


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutOfRangeWarning")
@parametrize_with_checks([QuantumTSNE(max_iter=10), QuantumTSNE.paper(max_iter=3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_papers_model_is_equation_11(iris, scaled_iris):
    model = QuantumTSNE.paper(scale=3.0, max_iter=5, random_state=0).fit(iris[0])
    x, y, z = (np.array(m) for m in ([[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]))

    def turn(pauli, angle):
        return np.cos(angle / 2) * np.eye(2) - 1j * np.sin(angle / 2) * pauli

    bits = np.arange(16)[:, None] >> np.arange(3, -1, -1) & 1
    signs = [
        (-1) ** (bits[:, 0] * bits[:, 1] + bits[:, 2] * bits[:, 3]),
        (-1) ** (bits[:, 1] * bits[:, 2]),
    ]
    states = np.array([reduce(np.kron, [turn(y, -v)[:, 0] for v in row]) for row in scaled_iris]).T
    weights = model.module_.weights.detach().numpy()
    for k, half in enumerate(weights.reshape(8, 4, 2)):
        turns = reduce(np.kron, [turn(z, second) @ turn(y, first) for first, second in half])
        states = signs[k % 2][:, None] * (turns @ states)
    readouts = [reduce(np.kron, [x if w == k else np.eye(2) for w in range(4)]) for k in (1, 2)]
    expected = 3 * np.einsum("ir,kij,jr->rk", states.conj(), readouts, states).real

    np.testing.assert_allclose(model.embedding_, expected, atol=1e-12)
    assert sum(p.numel() for p in model.module_.parameters() if p.requires_grad) == 64
    assert model.optimizer == "sam"


def test_the_papers_model_maps_iris(iris):
    models = [QuantumTSNE.paper(random_state=seed).fit(iris[0]) for seed in range(5)]
    scores = [cross_val_score(KNeighborsClassifier(), m.embedding_, iris[1]).mean() for m in models]
    assert np.median([model.kl_divergence_ for model in models]) <= 0.97
    assert np.median([model.history_[0] for model in models]) > 1.1
    assert np.median(scores) >= 0.93


def test_the_default_model_maps_iris(iris):
    models = [QuantumTSNE(random_state=seed).fit(iris[0]) for seed in range(5)]
    assert np.median([model.kl_divergence_ for model in models]) <= 0.145


def test_a_model_trained_for_its_shots_survives_them(iris, scaled_iris, iris_model):
    affinities = PerplexityAffinity()(scaled_iris)

    def sampled_kl(model):
        return KLLoss()(model.set_params(shots=1024).transform(iris[0]), affinities).item()

    models = [QuantumTSNE(train_shots=1024, random_state=seed).fit(iris[0]) for seed in range(5)]
    assert [model.shots_needed_ for model in models] == [1024] * 5
    assert np.median([sampled_kl(model) for model in models]) <= 0.155
    for model in models:
        assert model.kl_divergence_ == pytest.approx(sampled_kl(model), abs=0.01)
    with pytest.warns(ShotNoiseWarning, match=r"needs [\d,]+ shots. With 32,.*adds about 0\.[1-4]"):
        few = copy.deepcopy(iris_model).set_params(shots=32).transform(iris[0])
    assert KLLoss()(few, affinities) > 0.25


def test_a_sampling_device_gets_the_shots_that_the_model_needs(iris, iris_model):
    pytest.importorskip("pennylane_qiskit")
    device = qp.device("qiskit.aer", wires=4)
    model = copy.deepcopy(iris_model).set_params(device=device)
    with qp.Tracker(device) as tracker:
        points = model.transform(iris[0][::50])
    assert tracker.history["shots"] == [iris_model.shots_needed_] * 3
    assert 0 < np.abs(points - iris_model.embedding_[::50]).max() < 1.5


@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit"])
def test_an_exact_device_trains_the_same_map(iris, device):
    settings = {"n_layers": 2, "max_iter": 3, "random_state": 0}
    rows = iris[0][::15]
    ours, theirs = (QuantumTSNE(device=d, **settings).fit(rows) for d in ("qtsne.qubit", device))
    np.testing.assert_allclose(theirs.embedding_, ours.embedding_, atol=1e-6)
    np.testing.assert_allclose(theirs.transform(rows[:1]), ours.embedding_[:1], atol=1e-6)


@pytest.mark.slow
def test_fit_runs_on_aer(iris):
    settings = {"n_layers": 1, "max_iter": 2, "random_state": 0}
    rows = iris[0][::40, 2:]
    exact = QuantumTSNE(**settings).fit(rows)
    sampled = QuantumTSNE(device="qiskit.aer", **settings).fit(rows)
    assert sampled.module_.shots == 1024
    assert 0 < np.abs(sampled.history_ - exact.history_).max() < 0.05


def test_training_on_shots_learns(iris):
    model = QuantumTSNE(n_layers=2, shots=1024, max_iter=100, random_state=0).fit(iris[0][::3])
    assert model.kl_divergence_ < 0.2 < 0.5 < model.history_[0]


def test_a_fit_with_too_few_shots_says_so(iris):
    with pytest.warns(ShotNoiseWarning, match="With 2,"):
        QuantumTSNE(n_layers=1, shots=2, max_iter=2).fit(iris[0])


@pytest.mark.parametrize("shots", [{}, {"shots": 4096}, {"train_shots": 64}])
def test_the_same_seed_gives_the_same_map(iris, shots):
    first, again, other = (
        QuantumTSNE(max_iter=4, random_state=seed, **shots).fit_transform(iris[0][::5])
        for seed in (3, 3, 4)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_the_map_of_a_wide_table_does_not_depend_on_the_thread_count():
    model = QuantumTSNE(n_qubits=3, max_iter=2, random_state=0)
    rows = load_digits().data
    with threadpool_limits(1):
        serial = model.fit_transform(rows)
    np.testing.assert_array_equal(model.fit_transform(rows), serial)


@pytest.mark.parametrize("make", [QuantumTSNE, QuantumTSNE.paper])
@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("n_columns", [1, 4])
def test_other_dimensions(iris, make, n_components, n_columns):
    model = make(n_components=n_components, max_iter=50, random_state=0)
    assert model.fit_transform(iris[0][:, -n_columns:]).shape == (150, n_components)
    assert model.kl_divergence_ < 0.9 * model.history_[0]


def test_held_out_rows_of_a_wide_table_find_their_class():
    rows, new_rows, labels, new_labels = train_test_split(
        *load_wine(return_X_y=True), test_size=0.3, random_state=0
    )
    model = QuantumTSNE(n_qubits=5, random_state=0)
    pipeline = make_pipeline(StandardScaler(), model, KNeighborsClassifier()).fit(rows, labels)
    with pytest.warns(OutOfRangeWarning):
        assert pipeline.score(np.vstack([new_rows, new_rows[:1] * 9]), [*new_labels, 0]) > 0.88


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutOfRangeWarning")
@pytest.mark.parametrize("optimizer", ["adam", "sam"])
def test_more_columns_than_rows_are_not_memorised(optimizer):
    rows, labels = make_blobs(300, 600, centers=5, cluster_std=10, random_state=1)
    model = QuantumTSNE(n_qubits=4, optimizer=optimizer, random_state=0).fit(rows[:200])
    neighbours = KNeighborsClassifier().fit(model.embedding_, labels[:200])
    assert neighbours.score(model.transform(rows[200:]), labels[200:]) > 0.95


def test_an_encoding_without_a_derivative_is_named(iris):
    def encoding(x, wires):
        qp.AngleEmbedding(qp.math.sqrt(x + 1), wires)

    with pytest.raises(InputError, match=r"gradient by inputs.weight.*train_inputs=False"):
        # With a scale, the first step has all the rows, and so one at −1.
        QuantumTSNE(encoding=encoding, scale=10, random_state=0).fit(iris[0])
    model = QuantumTSNE(encoding=encoding, train_inputs=False, max_iter=30, random_state=0)
    assert model.fit(iris[0]).kl_divergence_ < 0.5


def test_dataframes_and_set_output():
    frame = load_iris(as_frame=True).data.set_axis(range(1000, 1150))
    model = QuantumTSNE(max_iter=3).set_output(transform="pandas")
    points = model.fit_transform(frame)
    assert list(points.columns) == ["quantumtsne0", "quantumtsne1"]
    pd.testing.assert_frame_equal(model.transform(frame), points)
    assert list(points.index) == list(frame.index)
    with pytest.raises(ValueError, match="sepal width"):
        model.transform(frame.rename(columns={"sepal width (cm)": "other"}))
    with pytest.raises(InputError, match=r"\['name'\] are not numeric"):
        model.fit(frame.assign(name="a"))
    with pytest.raises(InputError, match="row 0, column 'gap' is nan"):
        model.fit(frame.assign(gap=pd.array([None] + [1] * 149, dtype="Int64")))


def test_constant_columns_and_duplicate_rows(iris):
    rows = np.tile(np.column_stack([iris[0][::5], np.full(30, 7.0)]), (3, 1))
    model = QuantumTSNE(max_iter=100, random_state=0).fit(rows)
    np.testing.assert_array_equal(model.embedding_[:30], model.embedding_[60:])
    assert model.kl_divergence_ < 0.3 * model.history_[0]
    assert QuantumTSNE(max_iter=5).fit(np.ones((9, 12))).kl_divergence_ == pytest.approx(
        0, abs=1e-9
    )


@pytest.mark.parametrize("distance", [1, np.pi, 2 * np.pi, 4 * np.pi, 1e6])
def test_a_far_point_stays_with_the_cluster_that_it_left(iris, iris_model, distance):
    rows, labels = iris
    ends = np.array([rows[labels == k].mean(axis=0) for k in (0, 2)])
    outwards = (ends - ends[::-1]) * distance
    with pytest.warns(OutOfRangeWarning):
        points = iris_model.transform(ends + outwards)
    assert list(KNeighborsClassifier().fit(iris_model.embedding_, labels).predict(points)) == [0, 2]


def test_the_qnode_is_the_trained_circuit(iris, iris_model):
    model = copy.deepcopy(iris_model).set_params(device=qp.device("default.qubit", wires=[*"abcd"]))
    assert isinstance(model.qnode_, qp.QNode)
    readouts = torch.tensor(np.transpose(model.qnode_(iris[0])))
    np.testing.assert_allclose(model.qnode_(iris[0][7]), readouts[7], atol=1e-12)
    np.testing.assert_allclose(
        model.module_.apply_head(readouts).detach(), model.embedding_, atol=1e-9
    )
    drawing = qp.draw(iris_model.qnode_, max_length=10**4)()
    assert (drawing.count("RY"), drawing.count("<X>"), readouts.shape[1]) == (6 * 12, 4, 15)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"perplexity": 149}, InputError, "below 149"),
        ({"n_components": 4}, InputError, "from 1 to 3"),
        ({"device": "ibm"}, InputError, "Unknown device 'ibm'"),
        ({"n_qubits": 64, "n_layers": 16}, TooLargeError, "64 qubits"),
        ({"optimizer": "sgd"}, InputError, "'adam', 'sam'"),
        ({"learning_rate": 0}, InputError, "learning_rate"),
        ({"max_iter": -1}, InputError, "max_iter"),
        ({"callbacks": [3]}, InputError, "callbacks"),
        ({"reupload": "no"}, InputError, "reupload must be True or False"),
    ],
)
def test_a_refused_fit_names_the_cause_and_loses_nothing(
    iris, iris_model, settings, error, message
):
    model = copy.deepcopy(iris_model)
    with pytest.raises(error, match=message):
        model.set_params(**settings).fit(iris[0][:, :3])
    model.set_params(**iris_model.get_params())
    np.testing.assert_allclose(model.transform(iris[0]), iris_model.embedding_, atol=1e-12)


def test_an_unfitted_model_says_so(tmp_path):
    with pytest.raises(NotFittedError):
        QuantumTSNE().save(tmp_path / "model.npz")
