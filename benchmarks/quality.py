"""The quality of maps of tables beside openTSNE and our controls, as medians of three seeds.

Run `python benchmarks/quality.py [iris] [tables] [awkward] [sizes]`, or with no argument for all.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from plotly.data import gapminder
from sklearn.datasets import load_sample_images, make_blobs, make_classification
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.manifold import TSNE
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler, minmax_scale
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.errors import MapWarning, OutlierWarning, OutOfRangeWarning
from pl_qtsne.nn import KLLoss, PerplexityAffinity

SEEDS = range(3)
MODELS: dict[str, Callable[..., QuantumTSNE]] = {
    "default": QuantumTSNE,
    "control: circuit frozen": partial(QuantumTSNE, train_circuit=False),
    "control: untrained": partial(QuantumTSNE, max_iter=0),
}


def medians(scores: list[list[float]]) -> list[str]:
    return [f"{value:.3f}" for value in np.median(scores, axis=0)]


def held_out_accuracy(old: Any, old_labels: Any, new: Any, new_labels: Any) -> float:
    return KNeighborsClassifier(5).fit(old, old_labels).score(new, new_labels)


def iris() -> None:
    rows = datasets.load("iris")[0]
    scaled = minmax_scale(rows, (-1, 1))
    kl = partial(KLLoss(), affinities=PerplexityAffinity(30)(scaled))
    papers = {f"the paper's, a = {a}": partial(QuantumTSNE.paper, scale=a) for a in (1, 10)}
    print_header("Model", "KL", "KL at 1,024 shots", "Shots needed")
    for name, make in (MODELS | papers).items():
        models = [make(random_state=seed, verbose=False).fit(rows) for seed in SEEDS]
        scores = [[m.kl_divergence_, kl(m.set_params(shots=1024).transform(rows))] for m in models]
        print_row([name, *medians(scores), f"{np.median([m.shots_needed_ for m in models]):,.0f}"])
    maps = [
        TSNE(method="exact", init="random", random_state=s).fit_transform(scaled) for s in SEEDS
    ]
    print_row(["scikit-learn's exact t-SNE", *medians([[kl(y)] for y in maps]), "", ""])


def labelled_tables() -> dict[str, tuple[Any, Any]]:
    """The last three had no part in choosing any constant."""
    found = {name: datasets.load(name) for name in ("digits", "wine", "breast_cancer")}
    countries = gapminder().query("year >= 1982 and continent != 'Oceania'")
    found["Gapminder"] = countries[["lifeExp", "pop", "gdpPercap"]], countries["continent"]
    halves = [half for photo in load_sample_images().images for half in np.split(photo, 2, axis=1)]
    patches = [extract_patches_2d(half, (3, 3), max_patches=200, random_state=0) for half in halves]
    found["photo patches"] = np.reshape(patches, (800, -1)).astype(float), np.repeat(range(4), 200)
    shape = {"n_informative": 8, "n_redundant": 12, "n_classes": 6, "n_clusters_per_class": 1}
    found["`make_classification`"] = make_classification(
        800, 24, class_sep=2, random_state=0, **shape
    )
    return found


def tables() -> None:
    """Each cell has the training rows' KL, and the 5-NN accuracy of the 30% held out."""
    import openTSNE

    makers = MODELS | {"`keep_rows=True`": partial(QuantumTSNE, keep_rows=True)}
    print_header("Data", "openTSNE", *makers, "Shots needed")
    for name, (rows, labels) in labelled_tables().items():
        scores, needs = [], []
        for seed in SEEDS:
            old, new, old_labels, new_labels = train_test_split(
                np.asarray(rows), labels, test_size=0.3, stratify=labels, random_state=seed
            )
            scaler = MinMaxScaler((-1, 1)).fit(old)
            old, new = scaler.transform(old), scaler.transform(new)
            peer = openTSNE.TSNE(random_state=seed).fit(old)
            placed = np.array(peer.transform(new))  # first, since it centres the map in place
            models = [make(random_state=seed, verbose=False).fit(old) for make in makers.values()]
            maps = [(np.array(peer), placed), *((m.embedding_, m.transform(new)) for m in models)]
            p = PerplexityAffinity()(old)
            scores.append(
                [[KLLoss()(y, p), held_out_accuracy(y, old_labels, z, new_labels)] for y, z in maps]
            )
            needs.append(models[0].shots_needed_)
        cells = (f"{kl:.3f}, {right:.3f}" for kl, right in np.median(scores, axis=0))
        print_row([f"{name}, {len(rows):,} × {rows.shape[1]}", *cells, f"{np.median(needs):,.0f}"])


def awkward() -> None:
    features, labels = datasets.load("wine")
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    print_header("Wine", "5-NN accuracy")
    for name, cells in {"as it is": [], "a row × 100": 0, "a cell × 100": (5, 12)}.items():
        rows = features.to_numpy().copy()
        rows[cells] *= 100
        maps = (QuantumTSNE(random_state=s, verbose=False).fit_transform(rows) for s in SEEDS)
        scores = [
            [cross_val_score(KNeighborsClassifier(), y, labels, cv=folds).mean()] for y in maps
        ]
        print_row([name, *medians(scores)])
    scores = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        rows = np.exp(rng.normal(0, 2.5, (400, 1)) + rng.normal(0, 0.3, (400, 6)))
        ours = QuantumTSNE(random_state=seed, verbose=False).fit(rows)
        theirs = TSNE(random_state=seed, max_iter=500).fit(minmax_scale(rows))
        scores.append([ours.kl_divergence_, theirs.kl_divergence_])
    print_header("Log-normal columns: KL", "scikit-learn's")
    print_row(medians(scores))


def sizes() -> None:
    """Thirty overlapping clusters in 200 columns, with one seed."""
    rows, labels = make_blobs(21_000, 200, centers=30, cluster_std=12, random_state=1)
    print_header("Rows", "Held-out 5-NN accuracy", "Shots needed")
    for n_rows in (2000, 3000, 3001, 20_000):
        model = QuantumTSNE(random_state=1, verbose=False).fit(rows[1000:][:n_rows])
        placed = model.transform(rows[:1000])
        right = held_out_accuracy(model.embedding_, labels[1000:][:n_rows], placed, labels[:1000])
        print_row([f"{n_rows:,}", f"{right:.3f}", f"{model.shots_needed_:,}"])


if __name__ == "__main__":
    for category in (MapWarning, OutlierWarning, OutOfRangeWarning):
        warnings.simplefilter("ignore", category)
    parts = {"iris": iris, "tables": tables, "awkward": awkward, "sizes": sizes}
    for part in sys.argv[1:] or parts:
        parts[part]()
