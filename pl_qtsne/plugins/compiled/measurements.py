"""Exact measurements of a simulation, with their vector-Jacobian products.

A complex cotangent is ∂/∂Re + i·∂/∂Im throughout.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.measurements import (
    ExpectationMP,
    MeasurementProcess,
    ProbabilityMP,
    StateMP,
    VarianceMP,
)
from scipy import sparse

from pl_qtsne.circuits.readouts import Readouts, Word
from pl_qtsne.plugins.compiled.tracer import UntraceableError, as_numpy
from pl_qtsne.simulator.simulation import Simulation

Measured = tuple[Any, Callable[[Any], Any]]  # results, and their pullback

_MAX_SQUARED_TERMS = 16  # the square of a longer sum has too many words
_MAX_MATRIX_WIRES = 18  # a sparse matrix has 2^n entries for each of its words


class PauliMeasurements:
    """Expectation values and variances of Pauli sums, from the values of their `words`."""

    def __init__(self, measurements: Sequence[MeasurementProcess]) -> None:
        observables = [measurement.obs for measurement in measurements]
        self._variances = [k for k, m in enumerate(measurements) if type(m) is VarianceMP]
        squares = [observables[k].pauli_rep @ observables[k].pauli_rep for k in self._variances]
        self._readouts = Readouts.of(observables + [s.operation([0]) for s in squares])
        self._count = len(measurements)
        self.words, self.has_identity = self._readouts.words, self._readouts.offsets.any()

    def __call__(self, simulation: Simulation) -> Measured:
        readouts, variances, count = self._readouts, self._variances, self._count
        means = simulation.values
        if not readouts.are_words:
            means = means @ readouts.coefficients + readouts.offsets
        results = list(means.T[:count])
        for square, k in enumerate(variances, count):
            results[k] = means[:, square] - means[:, k] ** 2

        def pull_back(cotangents: Sequence[np.ndarray]) -> np.ndarray:
            by_means = np.empty(means.shape)
            for k, cotangent in enumerate(cotangents):
                by_means[:, k] = cotangent
            for square, k in enumerate(variances, count):
                by_means[:, square] = by_means[:, k]
                by_means[:, k] *= -2 * means[:, k]
            return by_means if readouts.are_words else by_means @ readouts.coefficients.T

        return results, pull_back


class StateMeasurements:
    """States, probabilities, and the moments of any observable, from the final amplitudes."""

    words: tuple[Word, ...] = ()

    def __init__(self, measurements: Sequence[MeasurementProcess], n_wires: int) -> None:
        self._parts = [
            _marginal(m, n_wires) if m.obs is None else _moment(m, n_wires) for m in measurements
        ]

    def __call__(self, simulation: Simulation) -> Measured:
        states = simulation.states
        results, pullbacks = zip(*(part(states) for part in self._parts), strict=True)
        return results, lambda cotangents: sum(
            pullback(cotangent) for pullback, cotangent in zip(pullbacks, cotangents, strict=True)
        )


def compile_measurements(
    measurements: Sequence[MeasurementProcess], n_wires: int, any_norm: bool
) -> PauliMeasurements | StateMeasurements:
    """For measurements that list their wires, among 0 to n_wires − 1.

    `any_norm` says that the state is the user's, so that the identity need not have the value 1.
    """
    for measurement in measurements:
        kinds = (ProbabilityMP, StateMP) if measurement.obs is None else (ExpectationMP, VarianceMP)
        if type(measurement) not in kinds or measurement.mv is not None:
            raise UntraceableError(f"{type(measurement).__name__} is not compiled")
    if all(map(_reads_words, measurements)):
        paulis = PauliMeasurements(measurements)
        if paulis.words and not (any_norm and paulis.has_identity):
            return paulis
    return StateMeasurements(measurements, n_wires)


def _reads_words(measurement: MeasurementProcess) -> bool:
    terms = None if measurement.obs is None else measurement.obs.pauli_rep
    return terms is not None and (
        type(measurement) is ExpectationMP or len(terms) <= _MAX_SQUARED_TERMS
    )


def _marginal(measurement: MeasurementProcess, n_wires: int) -> Callable[[np.ndarray], Measured]:
    """The amplitudes or the probabilities, on the measurement's wires and in their order."""
    wires = list(measurement.wires)
    axes = [0, *(1 + wire for wire in wires), *(1 + w for w in range(n_wires) if w not in wires)]
    shape, inverse = (-1, *[2] * n_wires), np.argsort(axes)

    def restored(table: np.ndarray) -> np.ndarray:
        return table.reshape(shape).transpose(inverse).reshape(len(table), -1)

    def measure(states: np.ndarray) -> Measured:
        table = states.reshape(shape).transpose(axes).reshape(len(states), 2 ** len(wires), -1)
        if type(measurement) is StateMP:
            return table, restored
        probabilities = (np.square(table.real) + np.square(table.imag)).sum(axis=2)
        return probabilities, lambda cotangent: restored(2 * cotangent[..., None] * table)

    return measure


def _moment(measurement: MeasurementProcess, n_wires: int) -> Callable[[np.ndarray], Measured]:
    """The expectation value or the variance of an observable."""
    observable = measurement.obs
    if n_wires > _MAX_MATRIX_WIRES:
        raise UntraceableError("an observable's matrix would be too large")
    if observable.pauli_rep is not None:
        matrix = observable.pauli_rep.to_mat(range(n_wires), format="csr")
    else:
        own = sparse.csr_matrix(as_numpy(qp.matrix(observable)))
        matrix = qp.math.expand_matrix(own, observable.wires, list(range(n_wires)))
    if abs(matrix - matrix.conj().T).max() > 1e-12:
        raise UntraceableError("an observable is not Hermitian")

    def measure(states: np.ndarray) -> Measured:
        images = (matrix @ states.T).T
        means = (states.conj() * images).real.sum(axis=1)
        if type(measurement) is ExpectationMP:
            return means, lambda cotangent: 2 * cotangent[:, None] * images

        def pull_back(cotangent: np.ndarray) -> np.ndarray:
            return 2 * cotangent[:, None] * ((matrix @ images.T).T - 2 * means[:, None] * images)

        return np.square(np.abs(images)).sum(axis=1) - means**2, pull_back

    return measure
