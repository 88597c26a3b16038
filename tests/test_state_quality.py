"""What the maps of states achieve, with whole fits."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, StateCompressor, States, datasets, fidelity_matrix
from pl_qtsne.reproduce.tsne import accuracy

SHADOWS = Path(__file__).parents[2] / "shared/data/heisenberg_shadows/heisenberg_4x5.npz"

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("step", "kl"), [(1000, 0.7), (2000, 0.5), (3000, 0.35), (4000, 0.5)])
def test_annealing(step, kl):
    snapshots, signs, _ = datasets.annealing(steps=[step])
    paper = QuantumTSNE.paper(8, 10.0, random_state=0).fit(snapshots[step])
    assert paper.kl_divergence_ < 0.75 * paper.history_[0]
    assert accuracy(paper.embedding_, signs) >= 0.98
    assert QuantumTSNE(random_state=0).fit(snapshots[step]).kl_divergence_ <= kl


def test_the_ising_phases_part_for_held_out_states():
    states, fields = datasets.ising_chain(12, np.linspace(0.1, 1.9, 48))
    model, disordered = QuantumTSNE(max_iter=100, random_state=0).fit(states[::2]), fields > 1
    judge = KNeighborsClassifier(3).fit(model.embedding_, disordered[::2])
    assert judge.score(model.transform(states[1::2]), disordered[1::2]) > 0.95


@pytest.mark.skipif(not SHADOWS.exists(), reason="the shadows are not part of the project")
def test_shadows_read_from_fresh_shots_rival_classical_tsne():
    data = np.load(SHADOWS)
    early, late = (States.from_shadows(c % 2, c // 2) for c in np.split(data["samples"], 2, axis=1))
    truth = data["ZZ"].reshape(100, -1)
    signs = ((early.codes == 4) * 1.0 - (early.codes == 5)).mT
    classical = TSNE(random_state=0).fit_transform((signs @ signs.mT).reshape(100, -1))
    ours = QuantumTSNE(random_state=0).fit(early).transform(late)
    assert trustworthiness(truth, ours) > trustworthiness(truth, classical) - 0.05


def test_compression_beats_discarding_qubits():
    (train, signs, _), (test, _, _) = (datasets.annealing(random_state=seed) for seed in (0, 1))
    compressor = StateCompressor(2, random_state=0).fit(train[4000])
    seen, new = (
        compressor.transform(states[4000]).density_matrices.reshape(200, -1).view(float)
        for states in (train, test)
    )
    assert KNeighborsClassifier().fit(seen, signs).score(new, signs) >= 0.98
    halves = test[4000].vectors.reshape(200, 4, 4)
    discarded = (halves @ halves.conj().mT).reshape(200, -1).view(float)
    distances = np.sqrt(1 - fidelity_matrix(test[4000]))
    scores = [trustworthiness(distances, y, metric="precomputed") for y in (new, discarded)]
    assert scores[0] > scores[1] + 0.1


def test_seriation_helps_one_layer(shuffled_qubits):
    vectors, rng = datasets.heisenberg_chains(8, 100, 0)[0].vectors, np.random.default_rng(0)
    for seed in range(3):
        states = States.from_vectors(shuffled_qubits(vectors, rng.permutation(8)))
        on, off = (
            QuantumTSNE(n_layers=1, seriation=seriation, random_state=seed).fit(states)
            for seriation in ("auto", False)
        )
        assert on.kl_divergence_ < off.kl_divergence_
