"""Pauli words of states, from whichever source knows them best."""

from collections.abc import Sequence

import numpy as np

from pl_qtsne._kernels.memory import require_memory
from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word, local_words
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.simulator.simulation import Simulation, require_room_for
from pl_qtsne.states.base import States
from pl_qtsne.states.circuits import CircuitStates
from pl_qtsne.states.shadows import Estimates, Shadows


def expectation_values(states: States, words: Sequence[Word], connection: Connection) -> Estimates:
    """Circuits run on the device. Vectors and matrices need none, and shadows have their shots."""
    if isinstance(states, Shadows):
        return states.estimates(words)
    if not isinstance(states, CircuitStates):
        connection = Connection()
    require_memory(32 * len(states) * len(words), "Measuring the states", "Take fewer of them.")
    means = np.empty((len(states), len(words)))
    for part in states.preparations():
        runner = connection.runner(part.n_wires)
        for rows in row_chunks(len(part.rows), 0 if part.amplitudes is None else 2**part.n_wires):
            batch = part.take(rows).batch(tuple(words), connection.shots)
            means[part.rows[rows]] = runner.run(batch)
    return Estimates(means, np.broadcast_to(float(connection.shots or np.inf), means.shape))


def local_expectation_values(states: States, connection: Connection) -> Estimates:
    """Every word on one or two qubits, in the order of `local_words`."""
    if isinstance(states, Shadows):
        return states.local_estimates()
    return expectation_values(states, local_words(states.n_qubits), connection)


def simulated(parts: Sequence[Preparation]) -> np.ndarray:
    """The (states, 2**wires) amplitudes of all preparations of a set."""
    if parts[0].amplitudes is not None and not parts[0].gates:
        return parts[0].amplitudes
    n_states, n_wires = sum(len(part.rows) for part in parts), parts[0].n_wires
    require_room_for(n_wires, n_states)
    amplitudes = np.empty((n_states, 2**n_wires), dtype=complex)
    for part in parts:
        for rows in row_chunks(len(part.rows), 2**n_wires):
            amplitudes[part.rows[rows]] = Simulation(part.take(rows).batch()).states
    return amplitudes
