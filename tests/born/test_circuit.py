import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from sklearn.exceptions import NotFittedError

from pl_qtsne import datasets
from pl_qtsne.born import BornMachine


def test_the_circuit_gives_the_machines_distribution():
    images = datasets.bars_and_stripes(2, 3)[:, [4, 0, 2, 5, 1, 3]]
    machine = BornMachine(8, random_state=0).fit(images[:-1])  # no symmetry hides a wrong order
    loaded = machine.to_circuit(0.999)
    found = Statevector(loaded.to_qiskit()[0]).reverse_qargs().probabilities()
    assert np.sqrt(found) @ np.sqrt(machine.probabilities()) >= np.sqrt(0.999)
    few = machine.to_circuit(max_two_qubit_gates=3, seriation=False)
    assert few.n_two_qubit_gates <= 3 and few.wire_order.tolist() == list(range(6))


def test_a_circuit_needs_a_fit():
    with pytest.raises(NotFittedError):
        BornMachine().to_circuit()
