"""Trustworthiness: whether a map's neighbours are neighbours in the data. It spends no shot."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import Geometry
from pl_qtsne.seeds import random_sample
from pl_qtsne.tsne.metric import Metric, StateMetric

N_NEIGHBOURS = 5
_FEWEST_JUDGED, _MOST_JUDGED = 30, 2000
_MOST_PRODUCTS = 2**33  # of amplitudes, for the overlaps of all pairs of a sample
_MOST_QUBITS = 20
_LEAST_BOND = 8  # a smaller one saves little time
_DISTANCES_AT_ONCE = 2**22


class Trust(NamedTuple):
    """The score of `n_judged` points, whose neighbours were ranked among `n_ranked` points."""

    score: float
    n_judged: int
    n_ranked: int


def trust_in(embedding: np.ndarray, metric: Metric) -> Trust | None:
    """By the fit's own metric. None for too few points, or for states too wide to simulate."""
    if not isinstance(metric, StateMetric):
        return trustworthiness(metric.geometry(DeviceSpec()), embedding)
    states = metric.points
    n_qubits = 0 if states.n_shots else states.n_qubits  # shots are not simulated
    if chains := states.as_mps():
        products = n_qubits * max(chains.bond_dimension, _LEAST_BOND) ** 3 // 4
    elif n_qubits > _MOST_QUBITS:
        return None
    else:
        products = (2 if states.are_pure else 4) ** n_qubits
    most = int(np.clip((_MOST_PRODUCTS / products) ** 0.5, _FEWEST_JUDGED, _MOST_JUDGED))
    sample = np.sort(random_sample(len(states), most))
    return trustworthiness(metric.subset(sample).exact().geometry(DeviceSpec()), embedding[sample])


def trustworthiness(geometry: Geometry, embedding: np.ndarray) -> Trust | None:
    """1 − 2 Σ_j max(0, rank_j − k) / k(2N − 3k − 1), over a point's k neighbours on the map.

    It is a mean over the points, so a sample of them estimates it without an N × N array.
    """
    from sklearn.metrics import euclidean_distances
    from sklearn.neighbors import NearestNeighbors  # slow to import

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
