"""The distances between states that a map can be trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pennylane.operation import Operator
from sklearn.neighbors import NearestNeighbors

from pl_qtsne._kernels.blas import one_blas_thread
from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.library import x_readouts
from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.errors import InputError, require_count
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.measure.comparison import Comparison
from pl_qtsne.measure.expectations import expectation_values, local_expectation_values
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Estimates, Shadows

OF_FIDELITIES = ("infidelity", "log_fidelity", "hilbert_schmidt")
METRICS = (*OF_FIDELITIES, "observables", "correlations")
_ROUNDING = 1e-14  # of a fidelity near 1


class Geometry(NamedTuple):
    """Points to be compared by Euclidean distance, or else a matrix of unsquared distances."""

    values: np.ndarray
    are_distances: bool


class Neighbours(NamedTuple):
    """(states, k) positions and squared distances, the nearest first."""

    indices: np.ndarray
    squares: np.ndarray


def default_metric(states: States) -> str:
    if isinstance(states, Shadows):
        return "correlations"
    return "hilbert_schmidt" if isinstance(states, MixedStates) else "infidelity"


def geometry_of(
    states: States,
    metric: str,
    observables: Sequence[Operator] | None,
    method: str,
    connection: Connection,
    frugal_for: float | None = None,
) -> Geometry:
    """Compare the states by one of `METRICS`. `method` and `frugal_for` are `fidelity_matrix`'s."""
    if metric == "correlations":
        estimates = local_expectation_values(states, connection)
        return Geometry(estimates.means * np.sqrt(signal_shares(estimates)), False)
    if metric == "observables":
        return Geometry(_observed(states, observables, connection), False)
    comparison = Comparison(states, method, connection, frugal_for)
    if metric == "hilbert_schmidt":
        values = comparison.overlaps()
        half_impurities = (1 - values.diagonal()) / 2  # so that 1 − values is Tr(ρ − σ)² / 2
        values += half_impurities
        values += half_impurities[:, None]
    else:
        values = comparison.fidelities()
    distances = _distances(values, metric)
    np.fill_diagonal(distances, 0)
    return Geometry(distances, True)


def neighbours_of(
    states: States,
    metric: str,
    observables: Sequence[Operator] | None,
    method: str,
    connection: Connection,
    k: int,
) -> Neighbours:
    """Each state's k nearest others, by the distances of `geometry_of`.

    No N × N array is formed, unless the fidelities come from a test of each pair.
    """
    k = require_count("The number of neighbours", k, highest=len(states) - 1)
    comparison = Comparison(states, method, connection, None)
    if metric not in OF_FIDELITIES or not comparison.is_exact:
        indices, squares = _nearest(geometry_of(states, metric, observables, method, connection), k)
    elif metric == "hilbert_schmidt" and isinstance(states, MixedStates):
        indices, squares = _nearest(Geometry(states.coordinates, False), k)
        squares /= 2
    else:
        indices, values = comparison.largest_fidelities(k)
        squares = _distances(values, metric) ** 2
    order = np.lexsort((indices, squares))
    return Neighbours(*(np.take_along_axis(a, order, axis=1) for a in (indices, squares)))


def signal_shares(estimates: Estimates) -> np.ndarray:
    """For each word, the part of its variance across the states that is not shot noise."""
    total, noise = estimates.means.var(axis=0), estimates.variances.mean(axis=0)
    # Never quite 0, or states that differ by noise alone would all coincide.
    return np.clip(1 - noise / np.maximum(total, 1e-300), 1e-6, 1)


def _observed(
    states: States, observables: Sequence[Operator] | None, connection: Connection
) -> np.ndarray:
    given = x_readouts(range(states.n_qubits)) if observables is None else observables
    readouts = Readouts.of(given)
    if not readouts.words or max(readouts.wires) >= states.n_qubits:
        raise InputError(
            f"metric_observables must act on some of the qubits 0 to {states.n_qubits - 1}, but "
            f"they act on {sorted(readouts.wires)}."
        )
    means = expectation_values(states, readouts.words, connection).means
    points = means @ readouts.coefficients
    if observables is None and np.ptp(points, axis=0).max() < 1e-8:
        raise InputError(
            "<X> on each qubit is the same for all these states, as a symmetry often makes it. "
            "Pass metric_observables that tell them apart, or use metric='correlations'."
        )
    return points


def _distances(fidelities: np.ndarray, metric: str) -> np.ndarray:
    """The distances that go with fidelities, in their place.

    Estimates can exceed 1. Affinities do not change when a constant is added to all squared
    distances, so that is done, where clipping would bias them.
    """
    if metric == "log_fidelity":
        fidelities[fidelities > 1 - _ROUNDING] = 1
        with np.errstate(divide="ignore"):  # orthogonal states are infinitely far apart
            np.log(fidelities.clip(0, out=fidelities), out=fidelities)
        return np.multiply(fidelities, -0.5, out=fidelities)
    squares = np.subtract(1, fidelities, out=fidelities)
    if (lowest := squares.min()) < -_ROUNDING:
        squares -= lowest
    squares[squares < _ROUNDING] = 0
    return np.sqrt(squares, out=squares)


def _nearest(geometry: Geometry, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and squared distances of each row's k nearest others."""
    values = geometry.values
    indices, squares = np.empty((len(values), k), dtype=int), np.empty((len(values), k))
    if geometry.are_distances:
        np.fill_diagonal(values, np.nan)  # which sorts last, behind infinite distances too
        for rows in row_chunks(len(values), len(values)):
            indices[rows] = np.argpartition(values[rows], k - 1, axis=1)[:, :k]
        return indices, np.take_along_axis(values, indices, axis=1) ** 2
    values = values - values.mean(axis=0)
    with one_blas_thread():
        indices = NearestNeighbors(n_neighbors=k).fit(values).kneighbors(return_distance=False)
    # The search works with dot products, which give equal rows a distance that is not zero.
    for rows in row_chunks(len(values), k * values.shape[1]):
        steps = values[indices[rows]] - values[rows, None]
        squares[rows] = np.vecdot(steps, steps)
    return indices, squares
