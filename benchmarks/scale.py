"""The time and the peak memory of large default fits, each in a process of its own.

Run `python benchmarks/scale.py [rows] [states]`, or with no argument for both. The data are ten
clusters, and a tenth of the points are classified by their neighbours among the rest.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import openTSNE
import pennylane as qp
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale
from timing import duration, print_header, print_row

from pl_qtsne import QuantumTSNE, States

N_QUBITS = 12
JOBS = {"rows": [100_000], "states": [10_000]}


def rows(n_points: int) -> tuple[Any, np.ndarray]:
    shape = {"n_informative": 12, "n_redundant": 20, "n_classes": 10, "n_clusters_per_class": 1}
    return make_classification(n_points, 50, class_sep=2.5, flip_y=0, random_state=0, **shape)


def states(n_points: int) -> tuple[Any, np.ndarray]:
    def prepare(angles: Any) -> None:
        qp.AngleEmbedding(angles[:N_QUBITS], range(N_QUBITS), "Y")
        for wire in range(N_QUBITS - 1):
            qp.CNOT([wire, wire + 1])
        qp.AngleEmbedding(angles[N_QUBITS:], range(N_QUBITS), "X")

    rng = np.random.default_rng(0)
    labels, centres = rng.integers(10, size=n_points), rng.uniform(0, 3, (10, 2 * N_QUBITS))
    return States.from_circuit(prepare, rng.normal(centres[labels], 0.25), N_QUBITS), labels


def measured(kind: str, n_points: int) -> list[str]:
    data, labels = {"rows": rows, "states": states}[kind](n_points)
    start = time.perf_counter()
    model = QuantumTSNE(random_state=0, verbose=False).fit(data)
    seconds, cut = time.perf_counter() - start, n_points // 10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    neighbours = KNeighborsClassifier(5).fit(model.embedding_[cut:], labels[cut:])
    right = neighbours.score(model.embedding_[:cut], labels[:cut])
    quality = [f"{model.kl_divergence_:.2f}", f"{model.history_[0]:.2f}", f"{right:.3f}"]
    start = time.perf_counter()
    if kind == "rows":
        openTSNE.TSNE(n_jobs=-1, random_state=0).fit(minmax_scale(data, (-1, 1)))
    theirs = duration(time.perf_counter() - start) if kind == "rows" else ""
    return [f"{n_points:,} {kind}", duration(seconds), theirs, f"{peak:.2f} GB", *quality]


if __name__ == "__main__":
    print_header(
        "Data", "`fit`", "openTSNE's", "Peak memory", "KL", "Control: KL untrained", "5-NN accuracy"
    )
    for part in sys.argv[1:] or JOBS:
        for size in JOBS[part]:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                print_row(pool.submit(measured, part, size).result())
