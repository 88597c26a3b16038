import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import U3Gate

from pl_qtsne.backends.compile.chip import Chip
from pl_qtsne.backends.signal import circuit_signals

CHIP = Chip(
    "three qubits",
    {
        "measure": [[0, 0.05], [1, 0.0], [2, 0.0]],
        "x": [[0, 0.01], [1, 0.02]],
        "cz": [[0, 1, 0.03], [1, 2, 0.3]],
    },
    dead_error=1,
)


@pytest.mark.parametrize(("undoes_readout", "readout"), [(True, 1), (False, 0.9)])
def test_an_error_damps_only_the_words_that_act_on_its_qubits(undoes_readout, readout):
    circuit = QuantumCircuit(3)
    circuit.x([0, 1])
    circuit.cz(1, 2)  # in the light cone of qubit 0, but Z commutes with the gate after it
    circuit.cz(0, 1)
    circuit.measure_all()
    first = readout * 0.98 * 0.96
    expected = [first, 0.96 * 0.6 * 0.96, first * 0.6 * 0.96]
    np.testing.assert_allclose(
        circuit_signals(circuit, [[0], [1], [0, 1]], CHIP, undoes_readout), expected
    )


@pytest.mark.parametrize("general", [False, True])
@pytest.mark.parametrize("angle", [0, 0.6, np.pi / 2])
def test_a_rotation_spreads_a_word_by_its_squared_sine(angle, general):
    circuit = QuantumCircuit(3)
    circuit.cz(1, 2)
    circuit.cz(0, 1)
    if general:
        circuit.append(U3Gate(angle, 0, 0), [0])
    else:
        circuit.sx(0)
        circuit.rz(angle, 0)
        circuit.sx(0)
    signals = circuit_signals(circuit, [[0]] * 40, CHIP, True)
    assert signals.mean() == pytest.approx(0.96 * (1 - 0.4 * np.sin(angle) ** 2), abs=0.01)
