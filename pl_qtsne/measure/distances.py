"""The distances between states that a map can be trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pennylane.operation import Operator

from pl_qtsne.circuits.library import x_readouts
from pl_qtsne.circuits.readouts import Readouts, Word, local_words
from pl_qtsne.errors import InputError
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.fidelity import fidelities, overlap_method, overlaps, require_room_to_compare
from pl_qtsne.states.base import Estimates, States
from pl_qtsne.states.exact import run_preparations
from pl_qtsne.states.mps import MpsStates
from pl_qtsne.states.tiles import TiledMatrix

OF_FIDELITIES = ("infidelity", "log_fidelity", "hilbert_schmidt")
METRICS = (*OF_FIDELITIES, "observables", "correlations")
_ROUNDING = 1e-14  # of a fidelity near 1
_MOST_EQUIDISTANT = 4  # points that a map of three dimensions can show as such


class Geometry(NamedTuple):
    """(N, d) Euclidean points or, if `are_distances`, an (N, N) matrix of unsquared distances."""

    values: np.ndarray
    are_distances: bool


def contracted(states: States, spec: DeviceSpec) -> MpsStates | None:
    """The MPS that stand in for wide states on `qtsne.qubit`. Circuits with shots are run."""
    may = spec.is_exact_simulator if states.needs_device else spec.capabilities.is_native
    return states.as_mps() if may else None


def expectation_values(states: States, words: Sequence[Word] | None, spec: DeviceSpec) -> Estimates:
    """The (N, words) expectation values, measured on the device for states that need one.

    `words=None` means all words on one or two qubits.
    """
    if not states.needs_device or contracted(states, spec):
        return states.local_expectations() if words is None else states.expectations(words)
    chosen = local_words(states.n_qubits) if words is None else tuple(words)
    runner = spec.runner(states.n_qubits)
    return run_preparations(states.preparations(), chosen, spec.shots, runner.run)


def geometry_of(
    states: States,
    metric: str,
    observables: Sequence[Operator] | None,
    method: str,
    spec: DeviceSpec,
    frugal_for: float | None = None,
) -> Geometry:
    """Compare the states by one of `METRICS`. `method` and `frugal_for` are `fidelity_matrix`'s."""
    if metric == "correlations":
        estimates = expectation_values(states, None, spec)
        return Geometry(estimates.means * np.sqrt(signal_shares(estimates)), False)
    if metric == "observables":
        return Geometry(_observed(states, observables, spec), False)
    if metric == "hilbert_schmidt":
        values = overlaps(states, method, spec, frugal_for)
        half_impurities = (1 - values.diagonal()) / 2  # so that 1 − values is Tr(ρ − σ)² / 2
        values += half_impurities
        values += half_impurities[:, None]
    elif overlap_method(states, method, spec) == "exact":
        require_room_to_compare(states)
        values = exact_fidelities(states, metric).whole(spec.context.executor)
        require_overlap(len(values), values.sum() - values.trace())
    else:
        values = fidelities(states, method, spec, frugal_for)
    distances = fidelity_distances(values, metric)
    np.fill_diagonal(distances, 0)
    return Geometry(distances, True)


def require_overlap(n_states: int, total: float) -> None:
    """Refuse states whose fidelities with each other have a `total` of 0: none has neighbours."""
    if n_states > _MOST_EQUIDISTANT and total < _ROUNDING * n_states:
        raise InputError(
            "All these states are orthogonal to each other, so fidelities cannot tell which are "
            "neighbours. Use metric='correlations'."
        )


def exact_fidelities(states: States, metric: str) -> TiledMatrix:
    """What `fidelity_distances` takes. For "log_fidelity" of long chains they are per site.

    That divides all distances by the number of sites, which changes no affinity.
    """
    chains = states.as_mps() if metric == "log_fidelity" else None
    return chains.fidelities_per_site() if chains else states.uhlmann_fidelities()


def signal_shares(estimates: Estimates) -> np.ndarray:
    """For each Pauli word, the fraction of its variance over the states that is not shot noise."""
    total, noise = estimates.means.var(axis=0), estimates.variances.mean(axis=0)
    # Never quite 0, or states that differ by noise alone would all coincide.
    return np.clip(1 - noise / np.maximum(total, 1e-300), 1e-6, 1)


def _observed(
    states: States, observables: Sequence[Operator] | None, spec: DeviceSpec
) -> np.ndarray:
    given = x_readouts(range(states.n_qubits)) if observables is None else observables
    readouts = Readouts.of(given)
    if not readouts.words or max(readouts.wires) >= states.n_qubits:
        raise InputError(
            f"metric_observables must act on some of the qubits 0 to {states.n_qubits - 1}, but "
            f"they act on {sorted(readouts.wires)}."
        )
    means = expectation_values(states, readouts.words, spec).means
    points = means @ readouts.coefficients
    if observables is None and np.ptp(points, axis=0).max() < 1e-8:
        raise InputError(
            "<X> on each qubit is the same for all these states, as a symmetry often makes it. "
            "Pass metric_observables that tell them apart, or use metric='correlations'."
        )
    return points


def fidelity_distances(values: np.ndarray, metric: str) -> np.ndarray:
    """√(1 − F), or −log(F) / 2 for "log_fidelity", in place of the fidelities F.

    Estimates can exceed 1. Affinities do not change when a constant is added to all squared
    distances, so that is done, where clipping would bias them.
    """
    if metric == "log_fidelity":
        values[values > 1 - _ROUNDING] = 1
        with np.errstate(divide="ignore"):  # orthogonal states are infinitely far apart
            np.log(values.clip(0, out=values), out=values)
        return np.multiply(values, -0.5, out=values)
    squares = np.subtract(1, values, out=values)
    if (lowest := squares.min()) < -_ROUNDING:
        squares -= lowest
    squares[squares < _ROUNDING] = 0
    return np.sqrt(squares, out=squares)
