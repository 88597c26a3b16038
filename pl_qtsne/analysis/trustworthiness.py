"""Trustworthiness: whether a map's neighbours are neighbours in the data. It spends no shot."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.measure.distances import Geometry, geometry_of
from pl_qtsne.nn.scaling import random_sample
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.training.fit import Data, from_keywords
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.tsne.targets import Target

N_NEIGHBOURS = 5
_MOST_JUDGED = 2000
_MOST_PRODUCTS = 2**33  # of amplitudes, for the overlaps of all pairs of a sample
_MOST_QUBITS = 20
_DISTANCES_AT_ONCE = 2**22


class Trust(NamedTuple):
    """The score of `n_judged` points, whose neighbours were ranked among `n_ranked` points."""

    score: float
    n_judged: int
    n_ranked: int


def trust_in(fitted: FittedMap, data: Data, settings: dict[str, Any]) -> Trust | None:
    """By the fit's own metric. None for too few points, or for states too wide to simulate."""
    if data.distances is not None:
        return trustworthiness(Geometry(data.distances, True), fitted.embedding)
    points = data.points if fitted.scaler is None else fitted.scaler(np.asarray(data.points))
    target = from_keywords(Target, settings)
    if (metric := target.metric_for(points, False)) == "euclidean":
        return trustworthiness(Geometry(np.asarray(points), False), fitted.embedding)
    if not isinstance(points, Shadows) and fitted.module.n_features > _MOST_QUBITS:
        return None
    size = 1 if isinstance(points, Shadows) else 2**fitted.module.n_features
    products = size**2 if isinstance(points, MixedStates) else size
    most = min(_MOST_JUDGED, int((_MOST_PRODUCTS / products) ** 0.5))
    sample = np.sort(random_sample(len(points), most))
    chosen = points[sample]
    states = chosen if isinstance(chosen, States) else target.feature_map(chosen)
    geometry = geometry_of(states, metric, target.metric_observables, "auto", Connection())
    return trustworthiness(geometry, fitted.embedding[sample])


def trustworthiness(geometry: Geometry, embedding: np.ndarray) -> Trust | None:
    """1 − 2 Σ_j max(0, rank_j − k) / k(2N − 3k − 1), over a point's k neighbours on the map.

    It is a mean over the points, so a sample of them estimates it without an N × N array.
    """
    n_points, k = len(embedding), N_NEIGHBOURS
    if n_points <= 2 * k:
        return None
    judged, excess = np.sort(random_sample(n_points, _MOST_JUDGED)), 0
    on_map = NearestNeighbors(n_neighbors=k + 1).fit(embedding)
    for rows in np.array_split(judged, -(-len(judged) * n_points // _DISTANCES_AT_ONCE)):
        values = geometry.values[rows]
        if not geometry.are_distances:
            values = euclidean_distances(values, geometry.values, squared=True)
        nearest = on_map.kneighbors(embedding[rows], return_distance=False)
        for row, distances, candidates in zip(rows, values, nearest, strict=True):
            distances[row] = np.inf
            for neighbour in candidates[candidates != row][:k]:
                rank = 1 + int(np.count_nonzero(distances < distances[neighbour]))
                excess += max(0, rank - k)
    score = 1 - 2 * excess / (len(judged) * k * (2 * n_points - 3 * k - 1))
    return Trust(float(score), len(judged), n_points)
