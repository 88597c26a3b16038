"""A PennyLane tape as a batch for the simulator, and the batch's gradient as the tape's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.exceptions import DeviceError
from pennylane.measurements import ExpectationMP
from pennylane.tape import QuantumScript

from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import ROTATIONS
from pl_qtsne.circuits.preparation import amplitude_positions
from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.plugins.fusion import GateSequence, Layout
from pl_qtsne.simulator.simulation import Gradient, require_room_for


def starts_with_amplitudes(tape: QuantumScript) -> bool:
    """Whether the first operation sets a state vector, which the simulator takes as it is."""
    return bool(tape.operations) and isinstance(tape.operations[0], qp.StatePrep)


def pauli_readouts(tape: QuantumScript) -> Readouts | None:
    """The measurements as Pauli sums, if all are exact expectation values of such sums."""
    if tape.shots or not all(isinstance(m, ExpectationMP) for m in tape.measurements):
        return None
    observables = [measurement.obs for measurement in tape.measurements]
    if any(observable is None or observable.pauli_rep is None for observable in observables):
        return None
    readouts = Readouts.of(observables)
    return readouts if readouts.words else None


def as_tensor(states: Any, tape: QuantumScript) -> Any:
    """States with an axis for each wire, as PennyLane's measurements take them."""
    return states.reshape((-1,) * (tape.batch_size is not None) + (2,) * tape.num_wires)


def unwrapped(results: Sequence[Any]) -> Any:
    """A tuple, or its only item, as PennyLane nests results."""
    return results[0] if len(results) == 1 else tuple(results)


class TapeBatch:
    """The batch of a preprocessed tape on wires 0, 1, …, with a row for each broadcast entry."""

    def __init__(self, tape: QuantumScript, readouts: Readouts | None) -> None:
        self._tape = tape
        n_wires, n_rows = tape.num_wires, tape.batch_size or 1
        self._preparation = tape.operations[0] if starts_with_amplitudes(tape) else None
        operators = tape.operations[self._preparation is not None :]

        self._is_fused = bool(operators) and isinstance(operators[0], GateSequence)
        if self._is_fused:
            gates, (shared, varying) = operators[0].gates, operators[0].data
        else:
            gates, *positions = Layout.of(operators)
            shared, columns = ([operators[k].data[0] for k in some] for some in positions)
            varying = np.transpose(columns)

        amplitudes = None
        if self._preparation is not None:
            require_room_for(n_wires, n_rows)
            given = self._preparation.data[0]
            amplitudes = np.zeros((n_rows, 2**n_wires), dtype=complex)
            amplitudes[:, self._prepared()] = given.toarray() if hasattr(given, "nnz") else given
        self.batch = Batch(
            Structure(n_wires, gates, () if readouts is None else readouts.words),
            np.array(shared, dtype=float),
            np.array(varying, dtype=float).reshape(n_rows, -1),
            amplitudes,
        )

    def derivative(self, parameter: int, gradient: Gradient) -> Any:
        """The part of `gradient` that belongs to one parameter of the tape's operations."""
        info = self._tape.par_info[parameter]
        position = info["op_idx"] - (self._preparation is not None)
        if position >= 0 and self._is_fused:
            table = gradient.varying if info["p_idx"] else gradient.shared
            return table.reshape(np.shape(info["op"].data[info["p_idx"]]))
        if position >= 0 and info["op"].name in ROTATIONS:
            param_index = self.batch.structure.gates[position].param_index
            assert param_index is not None
            column = param_index - len(gradient.shared)
            return gradient.shared[param_index] if column < 0 else gradient.varying[:, column]
        if info["op_idx"] > 0 or gradient.amplitudes is None:
            raise DeviceError(f"The adjoint method cannot differentiate {info['op'].name}.")
        given = info["op"].data[0]
        by_row = gradient.amplitudes[:, self._prepared()]
        derivative = by_row if np.ndim(given) == 2 else by_row.sum(axis=0)
        return derivative if np.iscomplexobj(given) else derivative.real

    def _prepared(self) -> np.ndarray:
        assert self._preparation is not None
        return amplitude_positions(self._preparation.wires, self._tape.num_wires)
