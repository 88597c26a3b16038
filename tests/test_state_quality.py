"""What the maps of states achieve, with whole fits."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.manifold import TSNE, trustworthiness
from sklearn.manifold._t_sne import _joint_probabilities, _kl_divergence
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from pl_qtsne import QuantumTSNE, StateCompressor, States, datasets, fidelity_matrix
from pl_qtsne.reproduce.tsne import accuracy

SHADOWS = Path(__file__).parents[2] / "shared/data/heisenberg_shadows/heisenberg_4x5.npz"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("step", "kl", "shots"),
    [(1000, 0.7, None), (2000, 0.5, None), (3000, 0.35, None), (4000, 0.5, 2**20)],
)
def test_annealing(step, kl, shots):
    """The last snapshot's states lie too close together for the default's shots to part them."""
    snapshots, signs, _ = datasets.annealing(steps=[step])
    paper = QuantumTSNE.paper(8, 10.0, random_state=0).fit(snapshots[step])
    assert paper.kl_divergence_ < 0.75 * paper.history_[0]
    assert accuracy(paper.embedding_, signs) >= 0.98
    default = QuantumTSNE(train_shots=shots, random_state=0).fit(snapshots[step])
    assert default.kl_divergence_ <= kl < default.history_[0]


def kl_divergence(states, points):
    """t-SNE's cost of the points for these states, by scikit-learn's own P and Q."""
    infidelities = (1 - fidelity_matrix(states)).clip(0)
    p = _joint_probabilities(infidelities, min(30, (len(states) - 1) / 3), 0)
    return _kl_divergence(points.ravel(), p, 1, *points.shape)[0]


def test_training_lays_out_held_out_ising_states():
    """The phases part untrained too, since the states lie on one curve, so the KL is the test."""
    states, fields = datasets.ising_chain(12, np.linspace(0.1, 1.9, 48))
    seen, new, disordered = states[::2], states[1::2], fields > 1
    trained, untrained = (QuantumTSNE(max_iter=n, random_state=0).fit(seen) for n in (100, 0))
    placed = trained.transform(new)
    assert kl_divergence(new, placed) < 0.15 < kl_divergence(new, untrained.transform(new))
    judge = KNeighborsClassifier(3).fit(trained.embedding_, disordered[::2])
    assert judge.score(placed, disordered[1::2]) > 0.95


@pytest.mark.skipif(not SHADOWS.exists(), reason="the shadows are not part of the project")
def test_shadows_read_from_fresh_shots_rival_classical_tsne():
    data = np.load(SHADOWS)
    early, late = (States.from_shadows(c % 2, c // 2) for c in np.split(data["samples"], 2, axis=1))
    truth = data["ZZ"].reshape(100, -1)
    signs = ((early.codes == 4) * 1.0 - (early.codes == 5)).mT
    classical = TSNE(random_state=0).fit_transform((signs @ signs.mT).reshape(100, -1))
    ours, untrained = (
        trustworthiness(truth, QuantumTSNE(max_iter=n, random_state=0).fit(early).transform(late))
        for n in ("auto", 0)
    )
    assert ours > trustworthiness(truth, classical) - 0.05 > untrained


def test_training_compresses_held_out_states():
    """An untrained circuit also keeps the classes and beats discarding, so the KL is the test."""
    (seen, signs, _), (new, _, _) = (datasets.annealing(random_state=seed) for seed in (0, 1))
    seen, new = seen[4000], new[4000]
    trained, untrained = (
        StateCompressor(2, max_iter=n, random_state=0).fit(seen) for n in ("auto", 0)
    )

    def points(matrices):
        """At the squared distances a²(1 − S) of the loss, for the normalised overlap S."""
        return normalize(matrices.reshape(200, -1).view(float)) * trained.scale / np.sqrt(2)

    known, placed, control = (
        points(compressor.transform(states).density_matrices)
        for compressor, states in [(trained, seen), (trained, new), (untrained, new)]
    )
    assert kl_divergence(new, placed) < 1.05 < kl_divergence(new, control)
    assert KNeighborsClassifier().fit(known, signs).score(placed, signs) >= 0.98
    halves = new.vectors.reshape(200, 4, 4)
    discarded, distances = points(halves @ halves.conj().mT), np.sqrt(1 - fidelity_matrix(new))
    scores = [trustworthiness(distances, y, metric="precomputed") for y in (placed, discarded)]
    assert scores[0] > scores[1] + 0.1


def test_seriation_helps_one_layer(shuffled_qubits):
    vectors, rng = datasets.heisenberg_chains(8, 100, 0)[0].vectors, np.random.default_rng(0)
    for seed in range(3):
        states = States.from_vectors(shuffled_qubits(vectors, rng.permutation(8)))
        on, off = (
            QuantumTSNE(n_layers=1, seriation=seriation, random_state=seed).fit(states)
            for seriation in ("auto", False)
        )
        # These KLs have the noise of 1,024 shots. On exact values the head makes up for any order.
        assert on.history_[-50:].mean() < off.history_[-50:].mean()
