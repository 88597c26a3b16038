"""The distances between states that a map can be trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pennylane.operation import Operator

from pl_qtsne.circuits.library import x_readouts
from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.devices.connection import Connection
from pl_qtsne.errors import InputError
from pl_qtsne.measure.expectations import expectation_values, local_expectation_values
from pl_qtsne.measure.fidelity import fidelities, overlaps
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Estimates, Shadows

METRICS = ("infidelity", "log_fidelity", "hilbert_schmidt", "observables", "correlations")
_ROUNDING = 1e-14  # of a fidelity near 1


class Geometry(NamedTuple):
    """Points to be compared by Euclidean distance, or else a matrix of unsquared distances."""

    values: np.ndarray
    are_distances: bool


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
) -> Geometry:
    """Compare the states by one of `METRICS`. `method` is that of `fidelity_matrix`."""
    if metric == "correlations":
        estimates = local_expectation_values(states, connection)
        return Geometry(estimates.means * np.sqrt(signal_shares(estimates)), False)
    if metric == "observables":
        return Geometry(_observed(states, observables, connection), False)
    if metric == "hilbert_schmidt":
        values = overlaps(states, method, connection)
        half_purities = values.diagonal() / 2
        values -= half_purities
        values -= half_purities[:, None]
        return Geometry(_roots(np.negative(values, out=values)), True)
    values = fidelities(states, method, connection)
    if metric == "infidelity":
        return Geometry(_roots(np.subtract(1, values, out=values)), True)
    values[values > 1 - _ROUNDING] = 1
    with np.errstate(divide="ignore"):  # orthogonal states are infinitely far apart
        np.log(values.clip(0, out=values), out=values)
    return Geometry(np.multiply(values, -0.5, out=values), True)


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


def _roots(squares: np.ndarray) -> np.ndarray:
    """Distances from their squares, in place.

    Estimates can fall below 0. Affinities do not change when a constant is added to all squares,
    so that is done, where clipping would bias them.
    """
    if (lowest := squares.min()) < -_ROUNDING:
        squares -= lowest
    squares[squares < _ROUNDING] = 0
    np.fill_diagonal(squares, 0)
    return np.sqrt(squares, out=squares)
