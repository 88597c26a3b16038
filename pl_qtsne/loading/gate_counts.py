"""The gates between each pair of qubits, in states that are given as circuits."""

from collections import Counter

import numpy as np

from pl_qtsne.seriation.couplings import pair_weights
from pl_qtsne.states.base import States


def gate_counts(states: States) -> np.ndarray:
    """The (n, n) mean number of gates that join two qubits."""
    counts: Counter[tuple[int, ...]] = Counter()
    for part in states.preparations():
        for gate in part.gates:
            counts[gate.wires] += len(part.rows)
    return pair_weights(counts.items(), states.n_qubits) / len(states)
