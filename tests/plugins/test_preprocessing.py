"""What both devices do to a QNode before it runs, and what the torch layers do to an ansatz."""

import numpy as np
import pennylane as qp
import pytest
import torch
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

from pl_qtsne.errors import CircuitError
from pl_qtsne.nn import QuantumEmbedding

BOTH = pytest.mark.parametrize("name", ["qtsne.qubit", "qtsne.qiskit"])
SHOTS = 10**5


def sampled(circuit, name, **keywords):
    return qp.QNode(circuit, qp.device(name, seed=0), shots=SHOTS, **keywords)


@BOTH
@pytest.mark.parametrize(
    "gates",
    [
        lambda t: [qp.X(2), qp.RY(t, 1)],
        lambda t: [qp.X(1), qp.RY(t, 0)],
        lambda t: [qp.CRot(t, 0.2, 0.3, ["b", "a"]), qp.X("b")],
        lambda t: [qp.Identity(7), qp.RY(t, 3)],
        lambda t: [qp.RY(t, 1), qp.Identity(0)],
        lambda t: [qp.BasisState(np.array([0, 1]), [5, 2]), qp.RY(t, 5)],
    ],
)
@pytest.mark.parametrize("angle", [0.7, torch.tensor(0.7, requires_grad=True)], ids=["", "torch"])
def test_without_device_wires_bits_come_in_default_qubits_order(name, gates, angle):
    def circuit(t):
        gates(t)
        return qp.probs()

    expected = qp.QNode(circuit, qp.device("default.qubit"))(0.7)
    assert sampled(circuit, name)(angle).tolist() == pytest.approx(expected, abs=0.01)


@BOTH
def test_a_batch_of_one_keeps_its_axis(name):
    def circuit():
        qp.RY(np.array([np.pi]), 0)
        return qp.expval(qp.Z(0) + 2), qp.var(qp.Z(0)), qp.probs(0), qp.sample(wires=0), qp.counts()

    *arrays, counts = qp.QNode(circuit, qp.device(name), shots=2)()
    assert [a.tolist() for a in arrays] == [[1], [0], [[0, 1]], [[[1], [1]]]]
    assert list(counts) == [{"1": 2}]


@BOTH
def test_a_batched_variance_has_a_gradient(name):
    def circuit(x):
        qp.RY(x, 0)
        return qp.var(qp.Z(0))

    x = torch.tensor([0.3, 1.1], requires_grad=True)
    sampled(circuit, name)(x).sum().backward()
    np.testing.assert_allclose(x.grad, np.sin([0.6, 2.2]), atol=0.02)


@pytest.mark.parametrize(("name", "shots"), [("qtsne.qubit", None), ("qtsne.qiskit", 10**7)])
def test_huge_angles(name, shots):
    def circuit():
        qp.RX(np.array([1e300, -3e17, 1e12]), 0)
        qp.RX(0.3, 0)
        qp.CRY(1e200, [0, 1])
        return qp.expval(qp.Y(0)), qp.expval(qp.Z(1))

    found = qp.QNode(circuit, qp.device(name, seed=0), shots=shots)()
    expected = qp.QNode(circuit, qp.device("default.qubit"))()
    np.testing.assert_allclose(found, expected, atol=0.002 if shots else 1e-12)


@BOTH
def test_a_constant_torch_matrix_keeps_its_control_values(name):
    def circuit(t):
        qp.ControlledQubitUnitary(torch.tensor([[0.0, 1], [1, 0]]), [0, 1], control_values=[0])
        qp.RY(t, 1)
        return qp.expval(qp.Z(1))

    assert sampled(circuit, name)(torch.tensor(0.0, requires_grad=True)) == -1


@BOTH
@pytest.mark.parametrize(
    "x", [[0.5, -0.3, 0.8, 0.4], [0.5, 0, -0.8], [[0, 0.6, 0.7], [1, 0, 0]]], ids=str
)
def test_trainable_amplitudes_with_zeros_or_padding(name, x):
    def circuit(x):
        qp.AmplitudeEmbedding(x * (1 + 0.5j * x), [0, 1], pad_with=0, normalize=True)
        return qp.expval(qp.X(0) + qp.Z(0) @ qp.Y(1))

    x, exact = torch.tensor(x, dtype=float), qp.device("default.qubit")
    expected = torch.autograd.functional.jacobian(qp.QNode(circuit, exact), x)
    found = torch.autograd.functional.jacobian(sampled(circuit, name), x)
    np.testing.assert_allclose(found, expected, atol=0.03)


@BOTH
@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (lambda x: qp.adjoint(qp.StatePrep(x, [0, 1])), "zero entry"),
        (lambda x: qp.BlockEncode(x.reshape(2, 2) / 2, [0, 1]), "cannot differentiate"),
    ],
)
def test_gates_without_a_derivative_are_refused(name, gate, message):
    def circuit(x):
        gate(x)
        return qp.expval(qp.Z(0))

    with pytest.raises(CircuitError, match=message):
        sampled(circuit, name)(torch.tensor([1.0, 0, 0, 0], requires_grad=True))


@BOTH
def test_finite_differences_of_samples_are_refused(name):
    def circuit(matrix):
        qp.H(0)
        return qp.expval(qp.Hermitian(matrix, 0))

    with pytest.raises(qp.exceptions.DeviceError, match="no parameter-shift rule"):
        sampled(circuit, name)(torch.eye(2, requires_grad=True)).backward()


def test_second_derivatives_are_right_or_refused():
    def circuit(t, gate):
        qp.X(1)
        qp.X(2)
        gate(t)
        return qp.expval(qp.Z(0))

    node = qp.QNode(circuit, qp.device("qtsne.qubit"), max_diff=2)
    second, zero = qp.grad(qp.grad(node)), qp.numpy.array(0.0)
    assert second(zero, lambda t: qp.ctrl(qp.RY(t, 0), [1, 2])) == pytest.approx(-1)
    with pytest.raises(CircuitError, match="only first derivatives"):
        second(zero, lambda t: qp.QubitUnitary(qp.RY.compute_matrix(t), 0))


@pytest.mark.parametrize(
    "gate",
    [
        lambda t: qp.ctrl(qp.RY(t, 0), [1, 2]),
        lambda t: qp.PCPhase(t, 3, [0, 1, 2]),
        lambda t: qp.evolve(qp.X(0) + qp.Z(0) @ qp.Z(1), t),
        lambda t: qp.QubitUnitary(qp.RX.compute_matrix(t), 0),
    ],
)
def test_a_layer_has_the_right_gradient_at_zero_weights(gate):
    def ansatz(weights, wires):
        qp.RX(0.6, 0)
        gate(weights[0])
        qp.RX(0.9, 0)

    readouts = [qp.Z(0) @ qp.Z(1), qp.X(0) @ qp.X(2)]
    layer = QuantumEmbedding(
        3, n_layers=1, ansatz=ansatz, weight_shape=(1,), observables=readouts, random_state=0
    )
    weights, x = layer.weights, torch.tensor([[0.3, -0.5, 0.7]], dtype=float)

    def output(value):
        weights.data.fill_(value)
        return layer(x).sum()

    expected = (output(1e-5) - output(-1e-5)).item() / 2e-5
    assert abs(expected) > 1e-3
    assert torch.autograd.grad(output(0.0), weights)[0].item() == pytest.approx(expected, abs=1e-6)


def z_under(noise, angle, wire, **keywords):
    device = qp.device("qtsne.qiskit", backend=AerSimulator(noise_model=noise), seed=0, **keywords)
    tape = qp.tape.QuantumScript([qp.RY(angle, wire)], [qp.expval(qp.Z(wire))], shots=SHOTS)
    return qp.execute([tape], device)[0]


@pytest.mark.parametrize(
    ("wire", "keywords", "share"),
    [
        (2, {"wires": 3}, 0.5),
        (2, {}, 0.5),
        ("c", {"wires": ["a", "b", "c"]}, 0.5),
        (0, {"wires": 2, "transpilation": {"layout": [2, 0]}}, 0.5),
        (1, {"wires": 3}, 1.0),
    ],
)
def test_a_wire_gets_the_noise_that_a_users_model_gives_its_qubit(wire, keywords, share):
    noise = NoiseModel()
    noise.add_quantum_error(depolarizing_error(0.5, 1), ["ry"], [2])
    assert z_under(noise, 0.2, wire, **keywords) == pytest.approx(share * np.cos(0.2), abs=0.01)


@pytest.mark.parametrize("flips", [None, [[0.95, 0.05], [0.1, 0.9]]])
def test_readout_mitigation_leaves_a_users_gate_noise_alone(flips):
    noise, angles = NoiseModel(), np.array([0.01, np.pi / 2, 3.13])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.2, 1), ["x", "ry"])
    if flips:
        noise.add_all_qubit_readout_error(ReadoutError(flips))
    np.testing.assert_allclose(z_under(noise, angles, 0), 0.8 * np.cos(angles), atol=0.025)


@BOTH
def test_a_gate_with_its_own_shift_rule_takes_no_more_circuits_than_that(name):
    def circuit(t):
        qp.X(0)
        qp.X(1)
        qp.FermionicDoubleExcitation(t, wires1=[0, 1], wires2=[2, 3])
        return qp.expval(qp.Z(0))

    node = sampled(circuit, name)
    with qp.Tracker(node.device) as tracker:
        assert qp.grad(node)(qp.numpy.array(0.7)) == pytest.approx(np.sin(0.7), abs=0.02)
    assert tracker.totals["simulations"] == 1 + 4


@BOTH
def test_a_global_phase_alone_has_no_gradient(name):
    def circuit(t):
        qp.GlobalPhase(t, 0)
        return qp.expval(qp.Z(0))

    assert qp.grad(sampled(circuit, name))(qp.numpy.array(0.7)) == 0
