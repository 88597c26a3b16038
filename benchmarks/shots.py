"""What each strategy gets for its shots and QPU seconds, as medians of five seeds.

Run `python benchmarks/shots.py [ideal] [annealing] [chip]`, or with no argument for all. Every map
is scored from a fresh readout of 1,024 shots. With `ideal` and `chip`, docs/images/shots.png is
drawn again.
"""

import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pennylane as qp
from matplotlib.figure import Figure
from quality import no_gates
from sklearn.preprocessing import minmax_scale
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, datasets, fidelity_matrix
from pl_qtsne._kernels.threads import thread_limit
from pl_qtsne.errors import MapWarning
from pl_qtsne.nn import KLLoss, PerplexityAffinity

SEEDS, SHOTS = range(5), 1024
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "shots.png"
COUNTS = ("circuits", "shots", "jobs", "qpu_seconds")

Model = Callable[..., QuantumTSNE]
paper = partial(QuantumTSNE.paper, scale=10)
head_only = partial(QuantumTSNE, ansatz=no_gates, weight_shape=1, n_layers=1, train_inputs=False)
TEXTBOOK = {"strategy": "textbook", "optimizer": "adam", "max_iter": 30}  # SAM would double it
SCRATCH, X_ALONE = {"strategy": "scratch"}, {"observables": [qp.X(wire) for wire in range(4)]}

IDEAL: dict[str, tuple[Model, list[dict[str, Any]]]] = {
    "textbook": (paper, [TEXTBOOK | {"shots": shots} for shots in (1024, 64, 8)]),
    "scratch": (paper, [SCRATCH | {"shots": 4096}, SCRATCH, SCRATCH | {"budget": 600}]),
    "warm_shift": (paper, [{"strategy": "warm_shift"}]),
    "warm": (paper, [{}]),
}
CHIP: dict[str, tuple[Model, list[dict[str, Any]]]] = {
    "paper, textbook": (paper, [TEXTBOOK]),
    "paper, scratch": (paper, [SCRATCH | {"budget": seconds} for seconds in (600, 150)]),
    "default, scratch": (QuantumTSNE, [SCRATCH | {"budget": seconds} for seconds in (600, 150)]),
    "control: only the head": (head_only, [SCRATCH | X_ALONE | {"budget": 600}]),
    "control: only the head, with XX": (head_only, [SCRATCH | {"budget": 600}]),
    "default, warm_shift": (QuantumTSNE, [{"strategy": "warm_shift", "budget": 600}]),
    "default, warm": (QuantumTSNE, [{"budget": 60}]),
    "control: warm, no step on the chip": (QuantumTSNE, [{"budget": 18}]),
}


def scores(model: Model, data: Any, distances: Any, seed: int) -> list[float]:
    """The KL divergence of a fresh readout, and what the fit used."""
    warnings.simplefilter("ignore", MapWarning)
    fitted = model(random_state=seed, verbose=False).fit(data, distances=distances)
    if distances is None:
        affinities = PerplexityAffinity()(minmax_scale(data, (-1, 1)))
    else:
        affinities = PerplexityAffinity(precomputed=True)(distances)
    points = fitted.set_params(budget=None, shots=SHOTS).transform(data)
    return [KLLoss()(points, affinities).item(), *(getattr(fitted.usage_, n) for n in COUNTS)]


def table(runs: dict[str, Any], data: Any, distances: Any = None, **common: Any) -> dict[str, Any]:
    print_header("Strategy", "Set", "KL", "Circuits", "Shots", "Jobs", "QPU seconds")
    found: dict[str, list[np.ndarray]] = {name: [] for name in runs}
    with ProcessPoolExecutor(thread_limit()) as pool:
        for name, (model, variants) in runs.items():
            for keywords in variants:
                settings = {"shots": SHOTS} | common | keywords
                task = partial(scores, partial(model, **settings), data, distances)
                found[name].append(median := np.median(list(pool.map(task, SEEDS)), axis=0))
                given = [f"`{k}={keywords[k]}`" for k in ("budget", "shots") if k in keywords]
                counts = (f"{count:,.0f}" for count in median[1:])
                print_row([name, " ".join(given), f"{median[0]:.3f}", *counts])
    return found


def annealing() -> None:
    """The affinities are exact on both sides, so only the training's shots are counted."""
    for step, states in datasets.annealing().snapshots.items():
        distances = np.sqrt((1 - fidelity_matrix(states, "exact")).clip(0))
        np.fill_diagonal(distances, 0)
        runs = {f"step {step:,}, {k['strategy']}": (paper, [k]) for k in (TEXTBOOK, SCRATCH)}
        table(runs, states, distances, n_layers=8)


def draw(ideal: dict[str, Any], chip: dict[str, Any]) -> None:
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for ax, found, column in ((left, ideal, 2), (right, chip, 4)):
        for name, medians in found.items():
            style = "x" if name.startswith("control") else "o-"
            ax.semilogx(*np.array(medians)[:, [column, 0]].T, style, label=name)
        ax.legend(fontsize="small")
        ax.set_ylabel("KL divergence at 1,024 shots")
    left.set(title="Iris, the paper's model, on an ideal device", xlabel="Shots")
    right.set(title="Iris on fake_fez", xlabel="QPU seconds (dotted: ten free minutes)")
    right.axvline(600, color="grey", linestyle=":")
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    parts, iris = sys.argv[1:] or ["ideal", "annealing", "chip"], datasets.load("iris")[0]
    on_ideal = table(IDEAL, iris) if "ideal" in parts else None
    if "annealing" in parts:
        annealing()
    on_chip = table(CHIP, iris, device="fake_fez") if "chip" in parts else None
    if on_ideal and on_chip:
        draw(on_ideal, on_chip)
