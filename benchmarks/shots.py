"""What a map gets for its shots and QPU seconds, as medians of three seeds.

Run `python benchmarks/shots.py [states] [iris] [chip] [paper]`, or with no argument for all. Every
map is scored from fresh shots.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import minmax_scale
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, States, collect_shadows, datasets, fidelity_matrix
from pl_qtsne.errors import MapWarning, OutOfRangeWarning
from pl_qtsne.nn import KLLoss, PerplexityAffinity

SEEDS, SHOTS, READOUTS = range(3), 1024, 4
COUNTS = ("circuits", "shots", "jobs", "qpu_seconds")
IRIS = datasets.load("iris")[0]
IRIS_AFFINITIES = PerplexityAffinity()(minmax_scale(IRIS, (-1, 1)))


def fresh_kl(old: Any, new: Any, p: Any, shots: int | None, seed: int, **settings: Any) -> float:
    model = QuantumTSNE(train_shots=shots, random_state=seed, verbose=False, **settings).fit(old)
    model.set_params(shots=shots)
    return float(np.mean([KLLoss()(model.transform(new), p) for _ in range(READOUTS)]))


def shadow_kl(old: States, new: States, p: Any, shots: int, seed: int) -> float:
    """The default model on shadows of both sets, trained on the exact infidelities."""
    measured = collect_shadows(old, shots=shots, random_state=seed)
    model = QuantumTSNE(random_state=seed, verbose=False).fit(measured, distances=distances(old))
    return KLLoss()(model.transform(collect_shadows(new, shots=shots, random_state=seed)), p).item()


def distances(states: States) -> np.ndarray:
    return np.sqrt((1 - fidelity_matrix(states)).clip(0)) * (1 - np.eye(len(states)))


def median(score: Callable[..., float], *arguments: Any, **settings: Any) -> str:
    return f"{np.median([score(*arguments, seed, **settings) for seed in SEEDS]):.3f}"


def states() -> None:
    """200 states train, and 200 others are scored under their own affinities."""
    families = {
        "annealing": [datasets.annealing(steps=[2000], random_state=s)[0][2000] for s in (0, 1)],
        "cluster-Ising": [
            datasets.cluster_ising_chain(8, random_state=seed)[0][:200] for seed in (0, 1)
        ],
    }
    print_header("Family", "Shots", "Trained", "Frozen", "Frozen, 3 × the shots", "Pauli shadows")
    for name, (old, new) in families.items():
        job = old, new, PerplexityAffinity(precomputed=True)(distances(new))
        frozen = partial(median, fresh_kl, *job, train_circuit=False)
        for shots in (32, 256, 2048):
            controls = frozen(shots), frozen(3 * shots) if shots < 2048 else ""
            trained, shadows = (median(score, *job, shots) for score in (fresh_kl, shadow_kl))
            print_row([name, f"{shots:,}", trained, *controls, shadows])
        print_row([name, "exact", median(fresh_kl, *job, None), "", "", ""])


def iris() -> None:
    print_header("Shots", "Trained", "Frozen")
    for shots in (32, 128, 1024):
        score = partial(median, fresh_kl, IRIS, IRIS, IRIS_AFFINITIES, shots)
        print_row([f"{shots:,}", score(), score(train_circuit=False)])


def on_fez(make: Callable[..., QuantumTSNE], runs: dict[str, dict[str, Any]]) -> None:
    print_header("Iris on `fake_fez`", "KL", "Circuits", "Shots", "Jobs", "QPU seconds")
    for name, settings in runs.items():
        kls, counts = [], []
        for seed in SEEDS:
            model = make(device="fake_fez", random_state=seed, verbose=False, **settings).fit(IRIS)
            counts.append([getattr(model.usage_, count) for count in COUNTS])
            model.set_params(budget=None, shots=SHOTS)
            kls.append(
                np.mean([KLLoss()(model.transform(IRIS), IRIS_AFFINITIES) for _ in range(2)])
            )
        used = (f"{count:,.0f}" for count in np.median(counts, axis=0))
        print_row([name, f"{np.median(kls):.3f}", *used])


def chip() -> None:
    runs: dict[str, dict[str, Any]] = {
        "warm, `budget=60`": {"budget": 60},
        "control: no step on the chip": {"budget": 12},
    }
    runs["scratch, `budget=120`"] = scratch = {"strategy": "scratch", "budget": 120}
    runs["control: the same, frozen"] = scratch | {"train_circuit": False}
    on_fez(QuantumTSNE, runs)


def paper() -> None:
    runs: dict[str, dict[str, Any]] = {
        "textbook": {"strategy": "textbook", "optimizer": "adam", "max_iter": 30},  # SAM doubles it
        "scratch": {"strategy": "scratch", "budget": 600},
    }
    on_fez(partial(QuantumTSNE.paper, scale=10, shots=SHOTS), runs)


if __name__ == "__main__":
    for category in (MapWarning, OutOfRangeWarning):
        warnings.simplefilter("ignore", category)
    parts = {"states": states, "iris": iris, "chip": chip, "paper": paper}
    for part in sys.argv[1:] or parts:
        parts[part]()
