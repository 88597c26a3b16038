"""The quality of maps beside their controls, as medians of five seeds."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pennylane as qp
from sklearn.manifold import TSNE, trustworthiness
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.errors import MapWarning
from pl_qtsne.nn import KLLoss, PerplexityAffinity

SEEDS = range(5)


def without_entanglers(weights: Any, wires: list[int]) -> None:
    for wire in wires:
        qp.RY(weights[wire, 0], wires=wire)
        qp.RZ(weights[wire, 1], wires=wire)


def no_gates(weights: Any, wires: list[int]) -> None:
    """An ansatz that leaves all training to the head."""


def unentangled(n_qubits: int) -> Callable[..., QuantumTSNE]:
    return partial(QuantumTSNE, ansatz=without_entanglers, weight_shape=(n_qubits, 2))


IRIS_MODELS: dict[str, Callable[..., QuantumTSNE]] = {
    "the paper's, a = 1": QuantumTSNE.paper,
    "control: the same, untrained": partial(QuantumTSNE.paper, max_iter=0),
    "the paper's, a = 10": partial(QuantumTSNE.paper, scale=10),
    "default": QuantumTSNE,
    "default, `train_shots=1024`": partial(QuantumTSNE, train_shots=1024),
    "control: default, untrained": partial(QuantumTSNE, max_iter=0),
    "control: default, no entangling gates": unentangled(4),
    "control: RY encoding, only the head trained": partial(
        QuantumTSNE, ansatz=no_gates, weight_shape=1, n_layers=1, train_inputs=False
    ),
}


def accuracy(points: np.ndarray, labels: Any) -> float:
    return cross_val_score(KNeighborsClassifier(5), points, labels).mean()


def medians(scores: list[list[float]]) -> list[str]:
    return [f"{value:.3f}" for value in np.median(scores, axis=0)]


def iris() -> None:
    rows, labels = datasets.load("iris")
    scaled = minmax_scale(rows, (-1, 1))
    kl = partial(KLLoss(), affinities=PerplexityAffinity(30)(scaled))
    print_header("Model", "KL", "KL at 1,024 shots", "5-NN accuracy", "Shots needed")
    for name, make in IRIS_MODELS.items():
        scores, needs = [], []
        for seed in SEEDS:
            model = make(random_state=seed, verbose=False).fit(rows)
            sampled = kl(model.set_params(shots=1024).transform(rows)).item()
            scores.append([model.kl_divergence_, sampled, accuracy(model.embedding_, labels)])
            needs.append(model.shots_needed_)
        print_row([name, *medians(scores), f"{np.median(needs):,.0f}"])
    maps = [
        TSNE(method="exact", init="random", random_state=s).fit_transform(scaled) for s in SEEDS
    ]
    divergence, score = medians([[kl(y).item(), accuracy(y, labels)] for y in maps])
    print_row(["scikit-learn's exact t-SNE", divergence, "", score, ""])


def held_out() -> None:
    print_header("Data", "Model", "KL", "Held-out 5-NN accuracy", "Held-out trustworthiness")
    for name in ("wine", "breast_cancer", "digits"):
        rows, labels = datasets.load(name)
        models: dict[str, Callable[..., QuantumTSNE]] = {
            "default": QuantumTSNE,
            "control: no entangling gates": unentangled(8),
            "control: untrained": partial(QuantumTSNE, max_iter=0),
        }
        for title, make in models.items():
            scores = []
            for seed in SEEDS:
                old, new, old_labels, new_labels = train_test_split(
                    rows, labels, test_size=0.3, stratify=labels, random_state=seed
                )
                model = make(random_state=seed, verbose=False).fit(old)
                points = model.transform(new)
                neighbours = KNeighborsClassifier(5).fit(model.embedding_, old_labels)
                trust = trustworthiness(minmax_scale(new), points)
                scores.append([model.kl_divergence_, neighbours.score(points, new_labels), trust])
            print_row([name, title, *medians(scores)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", MapWarning)
    iris()
    held_out()
