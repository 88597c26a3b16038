import numpy as np
import pennylane as qp
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

from pl_qtsne.backends.mitigation import extrapolation_weights, folded
from pl_qtsne.errors import NoSignalError


def misreading(*flips):
    model = NoiseModel()
    for qubit, (up, down) in enumerate(flips):
        model.add_readout_error(ReadoutError([[1 - up, up], [down, 1 - down]]), [qubit])
    return AerSimulator(noise_model=model)


def measure(device, shots=400_000):
    @qp.qnode(device, shots=None if device.name == "default.qubit" else shots)
    def circuit():
        qp.RY(0.8, 0)
        qp.CNOT([0, 1])
        qp.RY(2.2, 2)
        matrix = qp.Hermitian(np.diag([1.0, 2, 4, 8]), [2, 0])
        expvals = [qp.expval(o) for o in (qp.Z(0), qp.X(0) @ qp.X(1), qp.Z(1) @ qp.X(2), matrix)]
        return [*expvals, qp.var(qp.Z(2)), qp.probs([2, 1])]

    return np.hstack(circuit())


def test_unequal_readout_errors_are_undone():
    backend, exact = misreading((0.02, 0.15), (0.1, 0.03), (0, 0.2)), qp.device("default.qubit")

    def error(**mitigation):
        device = qp.device("qtsne.qiskit", backend=backend, seed=0, mitigation=mitigation)
        return np.abs(measure(device) - measure(exact))

    assert error(calibration_shots=10**7).max() < 0.012
    assert error(readout=False)[1:5].min() > 0.05


def test_mitigated_probabilities_are_a_distribution():
    device = qp.device("qtsne.qiskit", backend=misreading((0.1, 0.1), (0.1, 0.1)), seed=0)

    @qp.qnode(device, shots=200)
    def circuit():
        qp.RX(np.full(50, np.pi), 0)
        return qp.probs([0, 1])

    found = circuit()
    assert found.min() >= 0
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert found[:, 2].mean() > 0.94  # 0.81 as read


def test_a_qubit_that_tells_nothing_is_refused():
    device = qp.device("qtsne.qiskit", backend=misreading((0, 0), (0.5, 0.5)), seed=0)
    with pytest.raises(NoSignalError, match="Qubit 1"):
        measure(device)


def test_folding_repeats_each_noisy_gate_and_keeps_the_unitary():
    circuit = QuantumCircuit(2)
    circuit.sx(0)
    circuit.ecr(0, 1)
    circuit.rz(0.3, 1)
    circuit.sx(1)
    circuit.cz(1, 0)
    longer = folded(circuit, 5)
    assert Operator(longer).equiv(circuit)
    assert [longer.count_ops()[name] for name in ("sx", "ecr", "cz")] == [10, 5, 5]


def test_the_weights_are_those_of_a_fit():
    values = [0.8, 0.55, 0.4]
    for fit, degree in (("linear", 1), ("richardson", 2)):
        expected = np.polyfit([1, 3, 5], values, degree)[-1]
        assert extrapolation_weights([1, 3, 5], fit) @ values == pytest.approx(expected)


def test_extrapolation_follows_the_closed_form_of_depolarising_noise():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cx")

    def correlation(scales):
        backend, mitigation = AerSimulator(noise_model=model), {"zne_scales": scales}

        @qp.qnode(qp.device("qtsne.qiskit", backend=backend, seed=0, mitigation=mitigation))
        def circuit():
            qp.H(0)
            qp.CNOT([0, 1])
            return qp.expval(qp.Z(0) @ qp.Z(1))

        return qp.set_shots(circuit, 10**6)()

    assert correlation([]) == pytest.approx(0.9, abs=0.003)
    assert correlation([3, 1]) == pytest.approx(1.5 * 0.9 - 0.5 * 0.9**3, abs=0.003)
