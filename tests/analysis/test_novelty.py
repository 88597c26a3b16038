import warnings

import numpy as np
import pennylane as qp
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from pl_qtsne import QuantumTSNE, States, collect_shadows, datasets
from pl_qtsne.analysis.novelty import Features, Novelty, _k_means
from pl_qtsne.errors import OutOfRangeWarning

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")


def auroc(ordinary, odd):
    return roc_auc_score([0] * len(ordinary) + [1] * len(odd), np.r_[ordinary, odd])


def chains(count, seed, n_qubits=5):
    fields = np.random.default_rng(seed).uniform([0.05, -1.6], 1.6, (count, 2))
    return datasets.cluster_ising_chain(n_qubits, fields)[0]


def with_z_errors(states):
    bits = np.arange(2**states.n_qubits) >> np.arange(len(states))[:, None] % states.n_qubits & 1
    return States.from_vectors(states.vectors * (1 - 2 * bits))


def turned(angles):
    for wire in range(3):
        qp.RY(angles[wire % 2], wire)
    qp.CNOT([0, 1])
    qp.CNOT([1, 2])


def circuits(count, seed, low=0.2):
    angles = np.random.default_rng(seed).uniform(low, low + 1, (count, 2))
    return States.from_circuit(turned, angles, 3)


@pytest.fixture(scope="module")
def chain_model():
    return QuantumTSNE(max_iter=20, random_state=0).fit(chains(150, 0))


@pytest.mark.parametrize("n_rows", [30, 80, 300])
@pytest.mark.parametrize("law", ["normal", "lognormal"])
def test_ordinary_rows_are_calibrated_and_seldom_named(n_rows, law):
    draw, found, n_alarms = getattr(np.random.default_rng(0), law), [], 0
    for _ in range(30):
        score = Novelty.fit(Features(draw(size=(n_rows, 6))))
        found.append(score(Features(draw(size=(500, 6)))))
        n_alarms += len(score.strangers(found[-1])) > 0
    assert 0.002 < np.mean(np.array(found) > 0.99) < 0.025
    assert np.mean(np.array(found) > 0.5) == pytest.approx(0.5, abs=0.1)
    assert n_alarms <= 2


def test_the_rank_goes_on_far_beyond_the_training_scores():
    score = Novelty.fit(Features(np.random.default_rng(0).normal(size=(500, 3))))
    found = score(Features(np.geomspace(6, 1e6, 30)[:, None] * np.ones(3)))
    assert found[0] > 0.99 and (np.diff(found) > 0).all() and found[-1] < 1


def test_each_centre_is_the_mean_of_ten_or_more_rows():
    rows = np.random.default_rng(0).lognormal(size=(400, 3))
    centres, labels = _k_means(rows)
    assert len(centres) > 10 and np.bincount(labels).min() >= 10
    np.testing.assert_allclose(centres, [rows[labels == k].mean(0) for k in range(len(centres))])


def test_unseen_digits_and_noise_stand_out():
    rows, labels = load_digits(return_X_y=True)
    rng = np.random.default_rng(7)
    seen = rng.permutation(rows[labels < 8])
    model = QuantumTSNE(max_iter=0, n_layers=1).fit(seen[:1000])
    ordinary = model.novelty(seen[1000:])
    assert auroc(ordinary, model.novelty(rows[labels >= 8])) > 0.95
    assert auroc(ordinary, model.novelty(rng.uniform(0, 16, (200, 64)))) > 0.99
    assert auroc(ordinary[::2], ordinary[1::2]) < 0.6
    assert np.mean(model.novelty_ > 0.9) == pytest.approx(0.1, abs=0.01)
    model.transform(seen[1000:])  # which would raise a warning as an error


@pytest.mark.parametrize("form", ["rows", "sparse", "distances", "graph"])
def test_transform_names_a_row_between_the_clusters(form):
    rows, _, centres = make_blobs(900, 4, centers=2, random_state=0, return_centers=True)
    rows += 8 * np.sign(cdist(rows, centres) @ [1, -1])[:, None]
    seen, new = rows[:300], np.insert(rows[300:], 7, rows.mean(axis=0), axis=0)
    if form == "sparse":
        seen, new = sparse.csr_array(seen), sparse.csr_array(new)
    elif form == "distances":
        seen, new = cdist(seen, seen), cdist(new, seen)
    elif form == "graph":
        search = NearestNeighbors(n_neighbors=40).fit(seen)
        seen, new = (search.kneighbors_graph(x, mode="distance") for x in (None, new))
    metric = "precomputed" if form in ("distances", "graph") else "auto"
    model = QuantumTSNE(max_iter=0, n_layers=1, perplexity=10, metric=metric).fit(seen)
    with pytest.warns(OutOfRangeWarning, match=r"1 of 601 rows .* positions 7\.") as caught:
        points, novelty = model.place(new)
        np.testing.assert_array_equal(points, model.transform(new))
    assert [warning.filename for warning in caught] == [__file__] * 2
    np.testing.assert_array_equal(novelty, model.novelty(new))
    assert novelty.argmax() == 7 and np.mean(novelty > 0.99) < 0.04


@pytest.mark.parametrize("shots", [None, 64, 8192])
def test_states_are_calibrated_for_the_shots_of_their_reading(chain_model, shots):
    new = chains(400, 1)
    ordinary = chain_model.set_params(shots=shots).novelty(new)
    assert np.mean(ordinary > 0.99) < 0.03 and 0.3 < np.mean(ordinary > 0.5) < 0.65
    assert auroc(ordinary, chain_model.novelty(with_z_errors(new))) > 0.98


def test_states_orthogonal_to_all_training_states_are_named(chain_model):
    basis = np.linalg.svd(chains(150, 0).vectors)[2]
    with pytest.warns(OutOfRangeWarning, match="8 of 8 states"):
        chain_model.set_params(shots=1024).transform(States.from_vectors(basis[-8:]))


def test_states_are_measured_once_for_their_points_and_their_novelty():
    model = QuantumTSNE(max_iter=2, n_layers=1, random_state=0).fit(circuits(40, 0))
    device = qp.device("default.qubit", seed=0)
    model.set_params(device=device, shots=100)
    with qp.Tracker(device) as tracker:
        first = model.place(circuits(5, 1))
        one_reading = tracker.totals["shots"]
        model.novelty(circuits(5, 2))
        np.testing.assert_array_equal(model.novelty(circuits(5, 1)), first.novelty)
        model.transform(circuits(5, 2))
        assert tracker.totals["shots"] == 2 * one_reading
        assert (model.transform(circuits(5, 1)) != first.points).any()
        model.set_params(shots=200).novelty(circuits(5, 1))
        assert tracker.totals["shots"] == 5 * one_reading


def test_shots_that_differ_in_a_word_that_training_never_varied_are_named():
    rng = np.random.default_rng(0)

    def samples(count, last=0.5):
        chances = np.column_stack([rng.uniform(0.1, 0.9, (count, 1))] * 5 + [[last] * count])
        return rng.random((count, 300, 6)) < chances[:, None]

    model = QuantumTSNE(max_iter=1).fit(States.from_samples(samples(80)))
    with pytest.warns(OutOfRangeWarning, match=r"1 of 101 states .* positions 100\."):
        model.transform(States.from_samples([*samples(100), *samples(1, last=0.9)]))


@pytest.mark.slow
@pytest.mark.parametrize("keywords", [{}, {"n_layers": 1}])
def test_shadows_are_calibrated_for_other_numbers_of_shots(keywords):
    seen = collect_shadows(chains(150, 0), shots=1000, random_state=0)
    model, new = QuantumTSNE(max_iter=5, random_state=0, **keywords).fit(seen), chains(300, 1)
    for shots in (150, 1000, 8000):
        ordinary = model.novelty(collect_shadows(new, shots=shots, random_state=1))
        assert np.mean(ordinary > 0.99) < 0.04 and 0.3 < np.mean(ordinary > 0.5) < 0.65


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["auto", "shadows"])
def test_a_chip_makes_no_strangers_of_ordinary_states(strategy):
    model = QuantumTSNE(strategy=strategy, random_state=0).fit(circuits(120, 0))
    for shots in (256, 8192):
        model.set_params(device="fake_fez", shots=shots)
        with warnings.catch_warnings():
            warnings.simplefilter("error", OutOfRangeWarning)
            ordinary = model.place(circuits(200, 1)).novelty
        assert np.mean(ordinary > 0.99) < 0.04
        assert auroc(ordinary, model.novelty(circuits(20, 2, low=2))) > 0.99
