"""Whole default fits, beside openTSNE with its better thread count and beside scikit-learn."""

import os
import warnings
from functools import partial

import numpy as np
import openTSNE
from sklearn.datasets import load_diabetes, make_swiss_roll
from sklearn.manifold import TSNE
from sklearn.preprocessing import minmax_scale
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne import QuantumTSNE, datasets, fidelity_matrix
from pl_qtsne.errors import MapWarning
from pl_qtsne.nn import KLLoss, PerplexityAffinity

timed = partial(median_seconds, budget=0.5, lost=1.0)


def tables() -> None:
    """`transform` places the first 30% of the rows again."""
    named = {name: datasets.load(name)[0] for name in ("iris", "wine", "digits")}
    named |= {
        "diabetes": load_diabetes().data,
        "Swiss roll": make_swiss_roll(300, random_state=0)[0],
    }
    print_header("Data", "`fit`", "openTSNE's", "KL", "openTSNE's", "`transform`", "openTSNE's")
    for name, given in named.items():
        rows, ours = minmax_scale(given, (-1, 1)), QuantumTSNE(random_state=0, verbose=False)
        peers = [openTSNE.TSNE(n_jobs=n, random_state=0) for n in sorted({1, os.cpu_count()})]
        fitting = [
            timed(partial(model.fit, rows), is_warm=name != "iris") for model in (ours, *peers)
        ]
        theirs, new = peers[np.argmin(fitting[1:])].fit(rows), rows[: int(0.3 * len(rows))]
        kls = [KLLoss()(np.array(y), PerplexityAffinity()(rows)) for y in (ours.embedding_, theirs)]
        placing = [timed(partial(model.transform, new)) for model in (ours, theirs)]
        cells = *map(duration, (fitting[0], min(fitting[1:]))), *(f"{kl:.3f}" for kl in kls)
        print_row([f"{name}, {len(rows):,} × {rows.shape[1]}", *cells, *map(duration, placing)])


def free_map_of(states):
    distances = np.sqrt(1 - fidelity_matrix(states))
    return TSNE(metric="precomputed", init="random", random_state=0).fit(distances)


def states() -> None:
    fields = np.random.default_rng(5).uniform([0.05, -1.6], 1.6, (360, 2))
    families = {
        "cluster-Ising, 360 of 11 qubits": datasets.cluster_ising_chain(11, fields)[0],
        "Heisenberg, 200 of 10 qubits": datasets.heisenberg_chains(10, 200, random_state=5)[0],
    }
    print_header("States", "`fit`", "Fidelities and scikit-learn's t-SNE", "KL", "scikit-learn's")
    for name, family in families.items():
        ours = QuantumTSNE(random_state=0, verbose=False)
        times = timed(partial(ours.fit, family)), timed(partial(free_map_of, family))
        kls = ours.kl_divergence_, free_map_of(family).kl_divergence_
        print_row([name, *map(duration, times), *(f"{kl:.3f}" for kl in kls)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", MapWarning)
    tables()
    states()
