"""Quantum mutual information between the qubits of a set of states."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.readouts import PAULIS
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import expectation_values
from pl_qtsne.seriation import mutual_information
from pl_qtsne.states.arrays import nearest_weights
from pl_qtsne.states.base import Estimates, States

_PAIRS = np.array([np.kron(a, b).ravel() / 4 for a in PAULIS for b in PAULIS])
_ROUNDING = 1e-7  # of a correlator; information goes as its square
_MIXED, _LEAST_SHARE = 0.35, 1e-3  # half a bit, and the part of it that counts as shared
_STANDARD_DEVIATIONS = 7  # wide, since the squares of errors have long tails


class QubitInformation(NamedTuple):
    """The (n, n) mutual information, and samplers of it under shot noise and under independence.

    `entropies` are the (n,) mean entropies of the single qubits.
    """

    similarity: np.ndarray
    redraw: Callable[[np.random.Generator], np.ndarray] | None
    noise: Callable[[np.random.Generator], np.ndarray] | None
    entropies: np.ndarray

    def n_unexplained(self, noise: np.ndarray) -> int:
        """How many qubits are mixed, yet share no information with any single other qubit.

        Args:
            noise: (draws, n, n) matrices from `self.noise`, or zeros.
        """
        margin = _STANDARD_DEVIATIONS * np.sqrt(noise.var(axis=0).mean())
        strongest = (self.similarity - noise.mean(axis=0)).max(axis=1)
        is_alone = strongest <= margin + _LEAST_SHARE * self.entropies
        return int(np.sum(is_alone & (self.entropies > _MIXED)))


def qubit_information(states: States, spec: DeviceSpec) -> QubitInformation:
    """The mean over the states of S(ρ_i) + S(ρ_j) − S(ρ_ij), in nats.

    Where no state has correlated qubits, it is the dependence between the qubits' Bloch vectors
    across the set.
    """
    n_qubits, estimates = states.n_qubits, expectation_values(states, None, spec)
    means, errors = estimates.means, np.sqrt(estimates.variances)
    singles, pairs = np.hsplit(means, [3 * n_qubits])
    lengths = np.linalg.norm(singles.reshape(len(singles), n_qubits, 3), axis=2)
    entropies = _bloch_entropy(lengths).mean(axis=0)
    measured = np.ones(pairs.shape[1], dtype=bool)
    if states.n_shots:  # fixed bases leave out some words, which are taken as uncorrelated
        measured = np.isfinite(estimates.shots[0, 3 * n_qubits :])
        pairs[:, ~measured] = _products(singles, singles)[:, ~measured]
    if not _correlated(estimates, n_qubits, measured):
        if len(states) < 4:
            return QubitInformation(np.zeros((n_qubits, n_qubits)), None, None, entropies)
        bloch = means[:, : 3 * n_qubits].round(10)
        return QubitInformation(
            _dependence(bloch),
            lambda rng: _dependence(rng.permutation(bloch)[: len(bloch) // 2]),
            None,
            entropies,
        )

    def scattered(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return _mean_information(values + errors * rng.standard_normal(errors.shape), n_qubits)

    similarity = _mean_information(means, n_qubits)
    if not errors.any():
        return QubitInformation(similarity, None, None, entropies)
    independent = np.hstack([singles, _products(singles, singles)])
    return QubitInformation(
        similarity,
        lambda rng: scattered(means, rng),
        lambda rng: scattered(independent, rng),
        entropies,
    )


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The (N, 9 · pairs) products for two-qubit words, from (N, 3n) values of one-qubit words."""
    first, second = np.triu_indices(left.shape[1] // 3, 1)
    left, right = (values.reshape(len(values), -1, 3) for values in (left, right))
    return (left[:, first, :, None] * right[:, second, None]).reshape(len(left), -1)


def _correlated(estimates: Estimates, n_qubits: int, measured: np.ndarray) -> bool:
    """Whether <PQ> − <P><Q> of some pair of qubits is larger than its errors explain."""
    singles, pairs = np.hsplit(estimates.means, [3 * n_qubits])
    of_singles, of_pairs = np.hsplit(estimates.variances, [3 * n_qubits])
    variances = of_pairs + _products(singles**2, of_singles) + _products(of_singles, singles**2)
    squares = (pairs - _products(singles, singles)) ** 2 / (variances + _ROUNDING**2)
    n_terms = len(squares) * measured.reshape(-1, 9).sum(axis=1).clip(1)
    by_pair = squares.reshape(len(squares), -1, 9).sum(axis=(0, 2)) / n_terms
    return bool((by_pair > 1.1 + _STANDARD_DEVIATIONS * np.sqrt(2 / n_terms)).any())


def _mean_information(means: np.ndarray, n_qubits: int) -> np.ndarray:
    first, second = np.triu_indices(n_qubits, 1)
    total = np.zeros((n_qubits, n_qubits))
    for rows in row_chunks(len(means), 100 * len(first)):
        singles, pairs = np.hsplit(means[rows], [3 * n_qubits])
        singles = singles.reshape(len(singles), n_qubits, 3)
        table = np.ones((len(singles), len(first), 4, 4))
        table[..., 1:, 0], table[..., 0, 1:] = singles[:, first], singles[:, second]
        table[..., 1:, 1:] = pairs.reshape(len(pairs), -1, 3, 3)
        weights, vectors = np.linalg.eigh((table.reshape(-1, 16) @ _PAIRS).reshape(-1, 4, 4))
        weights = nearest_weights(weights)
        # The marginals come from the projected matrix, so that the result cannot be negative.
        factors = (vectors * np.sqrt(weights)[:, None]).reshape(-1, 2, 2, 4)
        information = _entropy(factors) + _entropy(factors.swapaxes(1, 2)) - entr(weights).sum(1)
        total[first, second] += information.reshape(len(singles), -1).sum(axis=0)
    total[total < 1e-13 * len(means)] = 0
    return (total + total.T) / len(means)


def _entropy(factors: np.ndarray) -> np.ndarray:
    """The von Neumann entropy of the qubit on axis 1 of (count, 2, 2, 4) purifications."""
    up, down = factors.reshape(len(factors), 2, -1).swapaxes(0, 1)
    tilt = np.vecdot(up, up).real - np.vecdot(down, down).real
    return _bloch_entropy(np.hypot(tilt, 2 * np.abs(np.vecdot(up, down))))


def _bloch_entropy(length: np.ndarray) -> np.ndarray:
    length = length.clip(0, 1)
    return entr((1 + length) / 2) + entr((1 - length) / 2)


def _dependence(bloch: np.ndarray) -> np.ndarray:
    """For each pair of qubits, the largest mutual information of two of their Bloch components."""
    n_qubits = bloch.shape[1] // 3
    similarity = mutual_information(bloch).reshape(n_qubits, 3, n_qubits, 3).max(axis=(1, 3))
    np.fill_diagonal(similarity, 0)
    return similarity
