"""Figs. 3 to 6 of Kawase, Mitarai and Fujii, and the figures of merit of each panel."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import TSNE
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import minmax_scale

from pl_qtsne import datasets
from pl_qtsne.circuits.library import ry_encoding
from pl_qtsne.estimator import QuantumTSNE
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import geometry_of
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.parallel import parallel_map
from pl_qtsne.report import plot_landscape, plot_map
from pl_qtsne.report.figures import save_figure
from pl_qtsne.states import States
from pl_qtsne.storage import atomic_write

FILES = (
    "fig3_iris.png",
    "fig4_observables.png",
    "fig5_infidelity.png",
    "fig6_wrong_scales.png",
    "panels.csv",
)
_TITLES = (
    "Fig. 3: Iris",
    "Fig. 4: annealing, by the observables <X_i>, with a = 1",
    "Fig. 5: annealing, by infidelity, with a = 10",
    "Fig. 6: wrong choices of the scale a, and their loss landscapes",
)


class Panel(NamedTuple):
    """One map. Without a scale it is classical t-SNE's."""

    title: str
    data: np.ndarray | States
    labels: pd.Series
    metric: str
    scale: float | None
    n_layers: int


def panels() -> list[list[Panel]]:
    """The panels of each figure."""
    features, species = datasets.load("iris")
    iris = minmax_scale(features, (-1, 1))
    snapshots, signs, _ = datasets.annealing()

    def annealed(step: int, metric: str, scale: float) -> Panel:
        title = f"step {step}, {metric}, a = {scale:g}"
        return Panel(title, snapshots[step], signs, metric, scale, 8)

    return [
        [
            Panel("classical t-SNE", iris, species, "euclidean", None, 0),
            Panel("circuit, Euclidean", iris, species, "euclidean", 1.0, 4),
            Panel("circuit, infidelity", iris, species, "infidelity", 1.0, 4),
        ],
        [annealed(step, "observables", 1.0) for step in snapshots],
        [annealed(step, "infidelity", 10.0) for step in snapshots],
        [
            annealed(1000, "infidelity", 1.0),
            annealed(3000, "observables", 10.0),
            annealed(4000, "observables", 10.0),
        ],
    ]


def run(out: Path, seed: int, log: Callable[[str], None], executor: Executor | None = None) -> None:
    """Write `FILES` into the folder `out`, and `log` the progress and the table."""
    out.mkdir(parents=True, exist_ok=True)
    rows, groups = [], panels()
    evaluated = parallel_map(partial(evaluate, seed=seed), chain(*groups), executor)
    for number, group, title, name in zip((3, 4, 5, 6), groups, _TITLES, FILES, strict=False):
        log(title)
        n_rows = 2 if number == 6 else 1
        figure = Figure((4.4 * len(group) + 1, 4.2 * n_rows), dpi=120, layout="constrained")
        figure.suptitle(title)
        for letter, panel, axes in zip(
            "abcd", group, figure.subplots(n_rows, len(group), squeeze=False).T, strict=False
        ):
            points, model, scores = next(evaluated)
            rows.append({"panel": f"{number}{letter}", "setting": panel.title} | scores)
            plot_map(points, panel.labels, ax=axes[0]).set_title(f"({letter}) {panel.title}")
            if panel is not group[-1] or n_rows == 2:
                axes[0].get_legend().remove()
            if panel is group[0] and n_rows == 2:  # the colour bars take the margin
                axes[0].legend(
                    axes[0].collections, sorted(set(panel.labels)), title=panel.labels.name
                )
            if model is not None and n_rows == 2:
                plot_landscape(model.loss_landscape(panel.data), ax=axes[1])
                axes[1].set_title(f"({chr(ord(letter) + 3)}) the loss of ({letter})")
        save_figure(figure, out / name)
    table = pd.DataFrame(rows)
    with atomic_write(out / FILES[-1]) as file:
        table.to_csv(file, index=False, float_format="%.6g")
    log("\nThe paper's model, its untrained start, and exact t-SNE on the same distances.\n")
    log(table.to_string(index=False, float_format="%.3f", na_rep=""))


def evaluate(panel: Panel, seed: int) -> tuple[np.ndarray, QuantumTSNE | None, dict[str, float]]:
    """The panel's points, its model, and the scores of those, of the start and of t-SNE."""
    distances = _distances(panel)
    affinities = PerplexityAffinity(precomputed=True)(distances)
    tsne = TSNE(metric="precomputed", method="exact", init="random", random_state=seed % 2**32)
    classical = tsne.fit_transform(distances.copy()).astype(float)
    model, maps = None, {"": classical, "untrained ": None, "t-SNE ": classical}
    if panel.scale is not None:
        settings: dict[str, Any] = {"metric": panel.metric, "random_state": seed, "verbose": False}
        model = QuantumTSNE.paper(panel.n_layers, panel.scale, max_iter=0, **settings)
        maps["untrained "] = model.fit_transform(panel.data)
        maps[""] = model.set_params(max_iter="auto").fit_transform(panel.data)
    scores = {}
    for name, y in maps.items():
        scores[f"{name}KL"] = np.nan if y is None else KLLoss()(y, affinities).item()
        scores[f"{name}5-NN"] = np.nan if y is None else accuracy(y, panel.labels)
    return classical if model is None else model.embedding_, model, scores


def accuracy(points: np.ndarray, labels: Any) -> float:
    """Of the five nearest neighbours on the map, by 5-fold cross-validation."""
    return float(cross_val_score(KNeighborsClassifier(5), points, np.asarray(labels)).mean())


def _distances(panel: Panel) -> np.ndarray:
    if panel.metric == "euclidean":
        return squareform(pdist(np.asarray(panel.data)))
    states = panel.data
    if not isinstance(states, States):
        states = States.from_circuit(ry_encoding, states, states.shape[1])
    values, are_distances = geometry_of(states, panel.metric, None, "exact", DeviceSpec())
    return values if are_distances else squareform(pdist(values))
