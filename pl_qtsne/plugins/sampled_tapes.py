"""A PennyLane tape as requests for a sampling backend, and their counts as its results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP, VarianceMP
from pennylane.tape import QuantumScript

from pl_qtsne.backends.compile.translation import CircuitSpec, couplings_of
from pl_qtsne.backends.estimation import MitigatedCounts
from pl_qtsne.backends.pipeline import Request
from pl_qtsne.circuits.gates import MATRIX_GATE, ROTATIONS, Gate, as_gate, wrapped
from pl_qtsne.circuits.readouts import PARITY
from pl_qtsne.gradients.parameter_shift import ShiftTerms, shifted_rows
from pl_qtsne.plugins.tapes import TapeBatch, unwrapped
from pl_qtsne.simulator.simulation import Gradient
from pl_qtsne.states.arrays import nearest_weights

LINEAR = (ExpectationMP, ProbabilityMP)  # in the state, so parameter-shift holds for them
_MITIGATED = (*LINEAR, VarianceMP)


class _Basis(NamedTuple):
    """Measurements that share their shots, with the diagonalizing gates of each wire."""

    by_wire: dict[int, tuple[Gate, ...]]
    gates: list[Gate]
    members: list[int]


class SampledTape:
    """A preprocessed tape on the wires 0 to n_wires − 1."""

    def __init__(self, tape: QuantumScript, n_wires: int) -> None:
        self._tape, self._n_wires, self._source = tape, n_wires, TapeBatch(tape, None)
        self._rotations = [_diagonalizing_gates(measurement) for measurement in tape.measurements]
        self._bases: list[_Basis] = []
        for position, measurement in enumerate(tape.measurements):
            self._join(position, self._wires_of(measurement))

    def requests(self) -> list[Request]:
        """A request for each entry of the shot vector and each measurement basis."""
        table = wrapped(self._source.batch.table())
        return [request for shots in self._tape.shots for request in self._requests(table, shots)]

    def results(self, counts: Sequence[MitigatedCounts], rng: np.random.Generator) -> Any:
        """The tape's results in PennyLane's nesting, from the counts of `requests`."""
        by_shots, remaining = [], iter(counts)
        for shots in self._tape.shots:
            results: list[Any] = [None] * len(self._rotations)
            for basis in self._bases:
                own = next(remaining)
                samples = None
                for position in basis.members:
                    measurement = self._tape.measurements[position]
                    if isinstance(measurement, _MITIGATED):
                        rows: Any = self._estimate(position, own)
                        if isinstance(measurement, ProbabilityMP) and rows.min() < 0:
                            rows = nearest_weights(rows)
                    else:
                        samples = own.samples(shots, rng) if samples is None else samples
                        rows = self._of_samples(measurement, samples, basis)
                    results[position] = rows[0] if self._tape.batch_size is None else rows
            by_shots.append(unwrapped(results))
        return tuple(by_shots) if self._tape.shots.has_partitioned_shots else by_shots[0]

    def shifted_requests(self) -> list[Request]:
        """A request for each basis, with the parameter-shift rows of every row of the batch."""
        table, terms = wrapped(self._source.batch.table()), self._shift_terms()
        k, rows = np.divmod(np.arange(len(terms.shifts) * len(table)), len(table))
        shifted = shifted_rows(table, rows, terms.param_indices[k, None], terms.shifts[k])
        return self._requests(shifted, self._tape.shots.total_shots) if len(shifted) else []

    def pull_back(self, counts: Sequence[MitigatedCounts], cotangents: Any) -> tuple[Any, ...]:
        """The derivative by each trainable parameter, from the counts of `shifted_requests`."""
        batch, terms = self._source.batch, self._shift_terms()
        cotangents = [cotangents] if len(self._rotations) == 1 else cotangents
        totals = np.zeros((len(terms.shifts), len(batch)))
        for basis, own in zip(self._bases if len(totals) else [], counts, strict=True):
            for position in basis.members:
                values = self._estimate(position, own).reshape(*totals.shape, -1)
                totals += (values * np.reshape(cotangents[position], (len(batch), -1))).sum(axis=2)
        gradients = np.zeros_like(batch.table())
        np.add.at(gradients.T, terms.param_indices, terms.coefficients[:, None] * totals)
        shared, varying = np.hsplit(gradients, [len(batch.shared)])
        gradient = Gradient(shared.sum(axis=0), varying)
        trainable = self._tape.trainable_params
        return tuple(np.asarray(self._source.derivative(k, gradient)) for k in trainable)

    def _shift_terms(self) -> ShiftTerms:
        gates, info = self._source.batch.structure.gates, self._tape.par_info
        places = [info[k]["op_idx"] for k in self._tape.trainable_params]
        if any(place >= len(gates) or gates[place].param_index is None for place in places):
            raise qp.exceptions.DeviceError("Parameter-shift can differentiate only gates' angles.")
        return ShiftTerms.of(gates[k] for k in places if gates[k].name != "GlobalPhase")

    def _requests(self, table: np.ndarray, shots: int) -> list[Request]:
        gates, requests = self._source.batch.structure.gates, []
        for basis in self._bases:
            whole, read = (*gates, *basis.gates), tuple(sorted(basis.by_wire))
            spec = CircuitSpec(self._n_wires, whole, read, couplings_of(whole))
            members = (self._tape.measurements[position] for position in basis.members)
            is_raw = not any(isinstance(member, _MITIGATED) for member in members)
            requests.append(Request(spec, table, np.full(len(table), shots), is_raw=is_raw))
        return requests

    def _wires_of(self, measurement: MeasurementProcess) -> list[int]:
        return list(measurement.wires) or list(range(self._n_wires))

    def _join(self, position: int, wires: list[int]) -> None:
        rotations = self._rotations[position]
        by_wire = {wire: tuple(gate for gate in rotations if wire in gate.wires) for wire in wires}
        for basis in self._bases:
            if all(basis.by_wire.get(wire, gates) == gates for wire, gates in by_wire.items()):
                break
        else:
            self._bases.append(basis := _Basis({}, [], []))
        basis.gates.extend(gate for gate in rotations if gate.wires[0] not in basis.by_wire)
        basis.by_wire.update(by_wire)
        basis.members.append(position)

    def _estimate(self, position: int, own: MitigatedCounts) -> np.ndarray:
        measurement = self._tape.measurements[position]
        if isinstance(measurement, ProbabilityMP):
            return own.distribution(self._wires_of(measurement))
        terms = getattr(measurement.obs, "pauli_rep", None) or {}
        if len(terms) == 1 and all(gate.entries is None for gate in self._rotations[position]):
            ((word, factor),) = terms.items()  # a Pauli word needs no list of 2^n eigenvalues
            mean = np.real(factor) * own.mean([((wire,), PARITY) for wire in word])
            square = np.abs(factor) ** 2
        else:
            values, wires = np.real(measurement.eigvals()), list(measurement.wires)
            mean, square = (own.mean([(wires, values**power)]) for power in (1, 2))
        return mean if isinstance(measurement, ExpectationMP) else (square - mean**2).clip(0)

    def _of_samples(self, measurement: Any, samples: np.ndarray, basis: _Basis) -> Any:
        order = qp.wires.Wires(sorted(basis.by_wire))
        rows = [measurement.process_samples(row, order) for row in samples]
        return rows if isinstance(rows[0], dict) else np.array(rows)


@qp.QueuingManager.stop_recording()
def _diagonalizing_gates(measurement: MeasurementProcess) -> list[Gate]:
    """The fixed gates after which the measurement is one of Z."""
    operators = [] if measurement.obs is None else measurement.obs.diagonalizing_gates()
    return [
        Gate(MATRIX_GATE, tuple(op.wires), None, np.asarray(op.matrix(), complex).tobytes())
        if op.name in ROTATIONS
        else as_gate(op, None)
        for op in operators
    ]
