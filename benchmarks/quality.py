"""The quality of maps beside openTSNE and our controls, as medians of five seeds.

Run `python benchmarks/quality.py [PENGUINS.csv]`. The Palmer penguins are not shipped.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pennylane as qp
import torch
from sklearn.manifold import TSNE, trustworthiness
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler, minmax_scale
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, datasets, read_data
from pl_qtsne.errors import MapWarning
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.training.loop import train
from pl_qtsne.training.optimizers import Adam
from pl_qtsne.training.schedule import Schedule
from pl_qtsne.tsne.metric import Metric

SEEDS = range(5)


def without_entanglers(weights: Any, wires: list[int]) -> None:
    """The default layer, less its CZ gates."""
    for half in weights:
        for wire in wires:
            qp.RY(half[wire, 0], wires=wire)
            qp.RZ(half[wire, 1], wires=wire)


def no_gates(weights: Any, wires: list[int]) -> None:
    """An ansatz that leaves all training to the head."""


unentangled = partial(QuantumTSNE, n_qubits=4, ansatz=without_entanglers, weight_shape=(2, 4, 2))
IRIS_MODELS: dict[str, Callable[..., QuantumTSNE]] = {
    "the paper's, a = 1": QuantumTSNE.paper,
    "control: the same, untrained": partial(QuantumTSNE.paper, max_iter=0),
    "the paper's, a = 10": partial(QuantumTSNE.paper, scale=10),
    "default": QuantumTSNE,
    "default, `train_shots=1024`": partial(QuantumTSNE, train_shots=1024),
    "control: default, untrained": partial(QuantumTSNE, max_iter=0),
    "control: default, no entangling gates": unentangled,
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


def classical(x: np.ndarray, n_steps: int, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    """A network of two hidden layers, trained by our loop on our affinities."""
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(x.shape[1], 128), torch.nn.ReLU(), torch.nn.Linear(128, 128)]
    network = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(128, 2)).double()
    loss = Metric(x, 30.0).loss(DeviceSpec())
    train(network, torch.tensor(x), loss, Schedule(n_steps, exaggerates=True), Adam(network, 0.01))
    return lambda rows: network(torch.tensor(rows)).numpy(force=True)


def maps_of(old: np.ndarray, new: np.ndarray, seed: int) -> dict[str, tuple[Any, Any]]:
    """Each contestant's points for the training rows and for the held-out ones."""
    import openTSNE

    makers = {"default": QuantumTSNE, "no entangling gates": unentangled}
    makers["untrained"] = partial(QuantumTSNE, max_iter=0)
    models = {
        name: make(random_state=seed, verbose=False).fit(old) for name, make in makers.items()
    }
    ours, scaler = models["default"], models["default"]._map.scaler
    peer, network = openTSNE.TSNE(random_state=seed).fit(old), classical(old, ours.n_iter_, seed)
    placed = np.array(peer.transform(new))  # first, since it centres the training map in place
    maps = {"openTSNE": (np.array(peer), placed)}
    maps |= {name: (model.embedding_, model.transform(new)) for name, model in models.items()}
    maps["classical network"] = network(old), network(scaler(new))
    if scaler.rebuilds:
        plain = torch.tensor(replace(scaler, rebuilds=False)(new))
        maps["new rows not rebuilt"] = ours.embedding_, ours.module_(plain).numpy(force=True)
    return maps


def held_out(tables: dict[str, tuple[Any, Any]]) -> None:
    print_header("Data", "Model", "KL", "Held-out 5-NN accuracy", "Held-out trustworthiness")
    for name, (rows, labels) in tables.items():
        scores: dict[str, list[list[float]]] = {}
        for seed in SEEDS:
            old, new, old_labels, new_labels = train_test_split(
                np.asarray(rows), labels, test_size=0.3, stratify=labels, random_state=seed
            )
            scaler = MinMaxScaler((-1, 1)).fit(old)
            old, new = scaler.transform(old), scaler.transform(new)
            kl = partial(KLLoss(), affinities=PerplexityAffinity()(old))
            for title, (fitted, placed) in maps_of(old, new, seed).items():
                right = KNeighborsClassifier(5).fit(fitted, old_labels).score(placed, new_labels)
                found = [kl(fitted).item(), right, trustworthiness(new, placed)]
                scores.setdefault(title, []).append(found)
        for title, found in scores.items():
            is_control = title not in ("openTSNE", "default")
            print_row([name, "control: " * is_control + title, *medians(found)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", MapWarning)
    iris()
    chosen = {name: datasets.load(name) for name in ("digits", "wine", "breast_cancer")}
    for path in sys.argv[1:]:
        penguins = read_data(path, label="species", exclude=["year"])
        chosen["penguins"] = penguins.features, np.asarray(penguins.labels)
    held_out(chosen)
