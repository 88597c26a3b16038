"""Novelty and the decoder, each beside a control. Times are CPU seconds."""

import time
import warnings
from functools import reduce

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, States, datasets
from pl_qtsne.errors import MapWarning
from pl_qtsne.states.exact import amplitudes_of

rng = np.random.default_rng(2027)


def cluster_ising(n_qubits, count):
    return datasets.cluster_ising_chain(n_qubits, rng.uniform([0.05, -1.6], 1.6, (count, 2)))[0]


def compare(name, model, ordinary, strangers):
    """The control is the distance on the map to the nearest training point."""

    def scores(X):
        points, novelty = model.place(X)
        return novelty, cdist(points, model.embedding_).min(axis=1)

    usual = scores(ordinary)
    for kind, X in strangers.items():
        odd = scores(X)
        truth = [0] * len(ordinary) + [1] * len(X)
        areas = [
            f"{roc_auc_score(truth, np.r_[a, b]):.3f}" for a, b in zip(usual, odd, strict=True)
        ]
        print_row([name, kind, *areas, *(f"{np.mean(s[0] > 0.99):.1%}" for s in (odd, usual))])


def novelty():
    print_header("Model", "Strangers", "AUROC", "By the map", "Above 0.99", "Ordinary above 0.99")
    rows, labels = load_digits(return_X_y=True)
    seen = rng.permutation(rows[labels < 8])
    strangers = {"8 and 9": rows[labels >= 8], "noise": rng.uniform(0, 16, (300, 64))}
    compare("digits 0 to 7", QuantumTSNE(random_state=0).fit(seen[:1000]), seen[1000:], strangers)

    seen, new = cluster_ising(9, 300), cluster_ising(9, 500)
    qubits = np.exp(1j * rng.uniform(0, np.pi, (200, 9, 1))).view(float)
    signs = 1 - 2 * (np.arange(512) >> rng.integers(9, size=(500, 1)) & 1)
    vectors = {
        "product states": [reduce(np.kron, row) for row in qubits],
        "one Z error": new.vectors * signs,
        "orthogonal to all": np.linalg.svd(seen.vectors)[2][300:],
    }
    strangers = {kind: States.from_vectors(values) for kind, values in vectors.items()}
    model = QuantumTSNE(random_state=0).fit(seen)
    for shots in (64, 1024, 8192, None):
        compare(f"9 qubits, shots={shots}", model.set_params(shots=shots), new, strangers)


def decoder():
    print_header(
        "8 qubits", "CZs", "Held-out fidelity", "Nearest on the map", "ZXZ error", "Seconds"
    )
    for count in (100, 300):
        seen, new = cluster_ising(8, count), cluster_ising(8, 200)
        start = time.process_time()
        model = QuantumTSNE(decoder=True, random_state=0).fit(seen)
        seconds, points = time.process_time() - start, model.transform(new)
        decoded = model.inverse_transform(points)
        nearest = seen.vectors[cdist(points, model.embedding_).argmin(axis=1)]
        found = [
            f"{np.mean(np.abs(np.vecdot(vectors, new.vectors)) ** 2):.4f}"
            for vectors in (amplitudes_of(decoded.preparations()), nearest)
        ]
        path = datasets.cluster_ising_chain(8, np.c_[[0.4] * 31, np.linspace(-1.5, 1.5, 31)])[0]
        word, back = (
            [((3, "Z"), (4, "X"), (5, "Z"))],
            model.inverse_transform(model.transform(path)),
        )
        true, got = (states.expectations(word).means for states in (path, back))
        error = f"{np.abs(got - true).max():.3f} in a range of {np.ptp(true):.2f}"
        print_row([f"{count} states", decoded.n_two_qubit_gates, *found, error, f"{seconds:.1f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore", MapWarning)
    novelty()
    decoder()
