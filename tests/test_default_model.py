"""What the default model promises on new points, from few shots and on awkward tables."""

import numpy as np
import pennylane as qp
import pytest
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale

from pl_qtsne import QuantumTSNE, StateCompressor, States, datasets, fidelity_matrix
from pl_qtsne.errors import FileFormatError, InputError, OutlierWarning, OutOfRangeWarning
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.tsne.free_map import free_map
from pl_qtsne.tsne.loss import DenseKL


def fresh_kl(model, states, shots):
    p = PerplexityAffinity(precomputed=True)(np.sqrt(1 - fidelity_matrix(states)))
    return np.mean([KLLoss()(model.set_params(shots=shots).transform(states), p) for _ in range(8)])


def test_the_free_map_is_as_good_as_scikit_learns(scaled_iris):
    loss = DenseKL(PerplexityAffinity()(scaled_iris).numpy())
    theirs = TSNE(method="exact", max_iter=500, random_state=0).fit_transform(scaled_iris)
    ours = free_map(loss.sparse(), 2, np.random.default_rng(0))
    assert loss.kl(ours) < 1.05 * loss.kl(theirs.astype(float))


@pytest.mark.parametrize("observables", [None, [qp.Z(0), qp.Z(1) @ qp.Z(2), qp.X(3), qp.X(0)]])
def test_training_reports_what_fresh_shots_give(observables):
    states = datasets.annealing(40, steps=[3000]).snapshots[3000]
    settings = {"train_shots": 64, "max_iter": 120, "observables": observables, "random_state": 0}
    model = QuantumTSNE(**settings).fit(states)
    read = fresh_kl(model, states, 64)
    assert model.kl_divergence_ == pytest.approx(read, rel=0.1)
    assert model.history_[-20:].mean() == pytest.approx(read, rel=0.1)
    assert read < 0.8 * model.history_[0] and model.shots_needed_ == 64


@pytest.mark.parametrize("n_columns", [3, 10])
def test_a_frozen_circuit_stays_as_it_is(n_columns):
    rows = np.random.default_rng(0).normal(size=(30, n_columns))
    start, frozen, trained = (
        QuantumTSNE(max_iter=n, train_circuit=flag, random_state=0).fit(rows).module_.state_dict()
        for n, flag in ((0, False), (9, False), (9, True))
    )
    for name in ("weights", "inputs.weight"):
        assert frozen[name].equal(start[name]) and not trained[name].equal(start[name])
    assert not frozen["head"].equal(start["head"])
    with pytest.raises(InputError, match="nothing is left to train"):
        QuantumTSNE.paper(train_circuit=False).fit(rows[:, :3])


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
@pytest.mark.parametrize(("own", "expected"), [({}, 4096), ({"shots": 300}, 300)])
def test_a_configs_default_shots_give_way_to_those_that_the_model_needs(own, expected, iris):
    model = QuantumTSNE(train_shots=4096, max_iter=2, n_layers=1).fit(iris[0][::10])
    device = qp.device("qtsne.qiskit", **own) if own else "aer"
    model.set_params(device=device).transform(iris[0][:1])
    assert model.spent_.shots == expected


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutlierWarning")
@pytest.mark.parametrize(
    ("n_rows", "n_wild", "value", "is_named"),
    [
        *((10, 1, -9999, True), (9, 1, -9999, False), (90, 9, 30, True), (90, 10, 30, False)),
        *((90, 2, 15, False), (100, 2, 3, True), (100, 2, 2, False), (19, 1, 3, False)),
    ],
)
def test_the_wider_the_gap_the_more_rows_are_outliers(n_rows, n_wild, value, is_named):
    rows = np.random.default_rng(0).random((n_rows, 2))
    rows[:n_wild, 1] = value
    model = QuantumTSNE(max_iter=0, n_layers=1, seriation=False).fit(rows)
    assert model.outliers_.tolist() == list(range(n_wild * is_named))


@pytest.mark.parametrize("n_columns", [3, 10])
def test_rows_are_not_saved_once_keep_rows_is_off(n_columns, tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, n_columns))
    QuantumTSNE(keep_rows=True, max_iter=1).fit(rows).save(path := tmp_path / "model.npz")
    assert np.isin(rows, np.load(path)["scaler.anchors"]).all()
    QuantumTSNE.load(path).set_params(keep_rows=False).save(path)
    assert not np.isin(rows, np.load(path)["scaler.anchors"]).any()
    assert np.isfinite(QuantumTSNE.load(path).transform(rows)).all()
    with pytest.raises(FileFormatError, match=r"is a pl_qtsne model.*Use QuantumTSNE\.load"):
        StateCompressor.load(path)


@pytest.mark.parametrize("metric", ["infidelity", "log_fidelity"])
def test_states_without_neighbours_are_refused(metric):
    with pytest.raises(InputError, match="orthogonal to each other"):
        QuantumTSNE(metric=metric).fit(States.from_vectors(np.eye(8)))


def test_shots_of_another_phase_are_named(tmp_path):
    rng = np.random.default_rng(0)

    def biased(shots):
        return [rng.random((shots, 6)) < p for p in np.linspace(0.1, 0.9, 30)]

    QuantumTSNE(max_iter=1).fit(States.from_samples(biased(400))).save(tmp_path / "model.npz")
    model, neel = QuantumTSNE.load(tmp_path / "model.npz"), np.indices((400, 6)).sum(axis=0) % 2
    with pytest.warns(OutOfRangeWarning, match=r"1 of 61 states .* positions 60\."):
        model.transform(States.from_samples([*biased(400), *biased(20), neel]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutOfRangeWarning")
def test_shots_beyond_the_ends_of_a_sweep_are_drawn_at_its_ends():
    rng = np.random.default_rng(0)
    seen, new = (
        States.from_samples([rng.random((400, 6)) < p for p in biases])
        for biases in (np.linspace(0.1, 0.3, 30), [0.02, 0.4])
    )
    model = QuantumTSNE(random_state=0).fit(seen)
    low, high = pairwise_distances_argmin(model.transform(new), model.embedding_)
    assert low < 4 and high > 25


@pytest.mark.slow
def test_a_trained_circuit_needs_fewer_shots_than_a_frozen_one():
    seen, new = (datasets.annealing(steps=[3000], random_state=s).snapshots[3000] for s in (7, 8))
    trained, frozen = (
        fresh_kl(QuantumTSNE(train_shots=n, train_circuit=flag, random_state=0).fit(seen), new, n)
        for n, flag in ((32, True), (48, False))
    )
    assert trained < frozen


@pytest.mark.slow
@pytest.mark.parametrize("cells", [np.s_[0], np.s_[5, 12], np.s_[[3, 90], 6]])
def test_wild_cells_are_named_and_spoil_nothing(cells):
    features, labels = datasets.load("wine")
    rows, folds = features.to_numpy().copy(), StratifiedKFold(4, shuffle=True, random_state=0)

    def accuracy(**settings):
        model = QuantumTSNE(random_state=0, **settings).fit(rows)
        score = cross_val_score(KNeighborsClassifier(), model.embedding_, labels, cv=folds).mean()
        return score, model.outliers_.tolist()

    clean, _ = accuracy()
    rows[cells] *= 100
    wild = np.flatnonzero((rows != features.to_numpy()).any(axis=1)).tolist()
    with pytest.warns(OutlierWarning, match=f"positions {wild[0]}"):
        score, named = accuracy()
    assert score >= clean - 0.02 and named == wild


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutlierWarning")
def test_heavy_tails_get_a_map_as_good_as_scikit_learns():
    rng = np.random.default_rng(3)
    counts = np.exp(rng.normal(0, 2, (300, 1)) + rng.normal(0, 0.4, (300, 5)))
    theirs = TSNE(random_state=0, max_iter=500).fit(minmax_scale(counts)).kl_divergence_
    ours, control = (QuantumTSNE(random_state=0, scale=s).fit(counts) for s in (None, "trained"))
    assert ours.kl_divergence_ < 1.25 * theirs < control.kl_divergence_


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [3000, 3001])
def test_new_rows_find_their_cluster_on_both_sides_of_mini_batches(n_rows):
    rows, labels = make_blobs(n_rows + 500, 16, centers=12, cluster_std=3.5, random_state=2)

    def accuracy(**settings):
        model = QuantumTSNE(random_state=0, **settings).fit(rows[500:])
        judge = KNeighborsClassifier().fit(model.embedding_, labels[500:])
        return judge.score(model.transform(rows[:500]), labels[:500])

    assert accuracy() > 0.95 > accuracy(max_iter=0)
