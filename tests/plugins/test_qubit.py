"""qtsne.qubit under ordinary QNodes, with default.qubit as the oracle."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import unitary_group

from pl_qtsne.circuits.gates import operators
from pl_qtsne.errors import TooLargeError

HERMITIAN = np.array([[0.3, 1 - 2j], [1 + 2j, -1]])
MEASUREMENTS = {
    "expval": lambda: qp.expval(qp.Y(0)),
    "several": lambda: [qp.expval(qp.Z(0) @ qp.X(5) + 2), qp.expval(0.5 * qp.Y(1) - qp.Z(0))],
    "hermitian": lambda: qp.expval(qp.Hermitian(HERMITIAN, wires=0) @ qp.Z(1)),
    "mixed": lambda: [qp.var(qp.X(0) + qp.Z(1)), qp.probs(wires=[1, 0]), qp.expval(qp.H(0))],
    "state": qp.state,
    "density": lambda: [qp.density_matrix([0]), qp.purity([1])],
}


def assert_agree(function, *arguments, wires=None, tolerance=1e-10, **keywords):
    """The values, and the torch gradient of a random mix of them, on both devices."""
    found = []
    for name, options in [("qtsne.qubit", keywords), ("default.qubit", {})]:
        leaves = [torch.tensor(argument, requires_grad=True) for argument in arguments]
        results = qp.QNode(function, qp.device(name, wires=wires), **options)(*leaves)
        parts = results if isinstance(results, list | tuple) else [results]
        flat = torch.cat([part.reshape(-1).to(torch.complex128) for part in parts])
        mix = torch.tensor(np.random.default_rng(0).normal(size=2 * len(flat)).view(complex))
        slopes = torch.autograd.grad((flat * mix).sum().real, leaves)
        found.append([[part.shape for part in parts], flat, *slopes])
    assert found[0][0] == found[1][0]
    torch.testing.assert_close(found[0][1:], found[1][1:], rtol=0, atol=tolerance)


@pytest.mark.parametrize("measurement", MEASUREMENTS)
@given(data=st.data(), batch=st.sampled_from([(), (1,), (2,), (11,)]))
def test_random_circuits(random_structures, measurement, data, batch):
    structure, n_params, rng = data.draw(random_structures)

    def circuit(shared, varying):
        # default.qubit cannot differentiate a batched IsingXY in torch.
        plain = {gate.param_index for gate in structure.gates if gate.name == "IsingXY"}
        angles = [shared[k] if k % 3 or k in plain else varying[k] for k in range(n_params)]
        operators(structure.gates, angles)
        return MEASUREMENTS[measurement]()

    assert_agree(circuit, rng.normal(0, 2, n_params), rng.normal(0, 2, (n_params, *batch)), wires=6)


@pytest.mark.parametrize("diff_method", ["best", "adjoint", "parameter-shift"])
def test_templates_matrices_and_wire_labels(diff_method):
    wires = ["b", 3, "a"]

    def circuit(weights, angle):
        qp.BasisState(np.array([1, 0]), wires=["a", "b"])
        qp.StronglyEntanglingLayers(weights, wires=wires)
        qp.QubitUnitary(unitary_group.rvs(8, random_state=1), wires=["a", "b", 3])
        qp.ctrl(qp.RX, control=["b", 3], control_values=[0, 1])(angle, wires="a")
        if diff_method != "parameter-shift":  # PennyLane has no shift rule for this gate
            qp.ctrl(qp.Rot, control=["b", 3])(angle, 0.2, -angle, wires="a")
        qp.adjoint(qp.QFT)(wires)
        qp.PauliRot(angle**2, "XYZ", wires=wires)
        qp.Barrier()
        qp.cond(qp.measure("b"), qp.RY)(angle, wires="a")
        return qp.expval(qp.X("a") @ qp.Z(3)), qp.probs(wires=[3, "a"])

    weights = np.random.default_rng(0).normal(size=(2, 3, 3))
    # Parameter-shift misses backpropagation by 6e-9 here on default.qubit too.
    tolerance = 1e-7 if diff_method == "parameter-shift" else 1e-10
    assert_agree(circuit, weights, np.array(0.7), tolerance=tolerance, diff_method=diff_method)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("kind", [float, complex])
def test_trainable_amplitudes(batch, kind):
    def circuit(amplitudes, angles):
        qp.AmplitudeEmbedding(amplitudes, wires=[2, 0], normalize=True)
        qp.RX(angles, wires=1)
        qp.CRY(0.4, wires=[0, 1])
        return qp.expval(qp.Y(1) @ qp.X(2)), qp.expval(qp.Y(0))

    numbers = np.random.default_rng(0).normal(size=(*batch, 8)).view(kind)[..., :4]
    assert_agree(circuit, numbers, np.array([0.1, 0.5, 2.0]))


def test_trainable_observable_and_global_phase():
    def energy(angle, factors):
        qp.RY(angle, wires=0)
        return qp.expval(qp.Hamiltonian(factors, [qp.X(0), qp.Z(0)]))

    def state(angle):
        qp.H(0)
        qp.GlobalPhase(angle)
        qp.PhaseShift(2 * angle, wires=0)
        return qp.state()

    assert_agree(energy, np.array(0.3), np.array([0.5, -2.0]))
    assert_agree(state, np.array(0.3))


def test_time_evolution_under_a_pauli_word():
    def circuit(times):
        qp.RY(0.4, wires=0)
        qp.evolve(0.7 * (qp.Y(1) @ qp.X(0)), times[0])
        qp.exp(qp.Z(0) @ qp.X(1), 1j * times[1])
        return qp.state()

    assert_agree(circuit, np.array([0.3, -1.1]))


def test_a_batch_of_matrices():
    def circuit(angle):
        qp.RY(angle, wires=0)
        qp.QubitUnitary(unitary_group.rvs(4, size=3, random_state=0), wires=[1, 0])
        return qp.expval(qp.Z(0))

    assert_agree(circuit, np.array(0.3))


def test_autograd_has_first_and_second_derivatives():
    def circuit(angles):
        qp.RX(angles, wires=0)
        return qp.expval(qp.Z(0))

    angles, device = qp.numpy.array([0.1, 0.7, 2.0]), qp.device("qtsne.qubit")
    jacobian = qp.jacobian(qp.QNode(circuit, device))(angles)
    np.testing.assert_allclose(jacobian, np.diag(-np.sin(angles)), atol=1e-12)
    second = qp.grad(qp.grad(qp.QNode(circuit, device, max_diff=2)))(angles[1])
    assert second == pytest.approx(-np.cos(0.7))


def test_the_full_jacobian_of_a_tape():
    tape = qp.tape.QuantumScript(
        [qp.RY(0.4, wires=0), qp.RZ(0.6, wires=0)], [qp.expval(qp.X(0)), qp.state()]
    )
    by_expval, by_state = qp.device("qtsne.qubit").compute_derivatives(tape)
    phases = np.exp([-0.3j, 0.3j]) / 2
    np.testing.assert_allclose(by_expval, [np.cos(0.4) * np.cos(0.6), -np.sin(0.4) * np.sin(0.6)])
    cosine, sine = np.cos(0.2), np.sin(0.2)
    np.testing.assert_allclose(by_state, phases * [[-sine, cosine], [-1j * cosine, 1j * sine]])


def test_a_single_wide_circuit():
    def circuit(weights):
        qp.BasicEntanglerLayers(weights, wires=range(14), rotation=qp.RY)
        return qp.expval(qp.Z(0) @ qp.X(13))

    assert_agree(circuit, np.random.default_rng(0).normal(size=(2, 14)))


@pytest.mark.parametrize("seed", [{"seed": 5}, {}], ids=["own", "global"])
def test_shots_are_fresh_on_each_call_and_follow_the_seed(seed):
    def draws():
        np.random.seed(None if seed else 5)  # noqa: NPY002

        @qp.set_shots([4000, 4000])
        @qp.qnode(qp.device("qtsne.qubit", **seed))
        def circuit():
            qp.RY(np.array([0.5, 2.0]), wires=0)
            return qp.expval(qp.Z(0))

        return np.array([circuit(), circuit()]).reshape(4, 2)

    first = draws()
    np.testing.assert_array_equal(first, draws())
    assert len(np.unique(first, axis=0)) == 4
    np.testing.assert_allclose(first, np.tile(np.cos([0.5, 2.0]), (4, 1)), atol=0.06)


def test_too_many_qubits_are_refused():
    @qp.qnode(qp.device("qtsne.qubit", wires=50))
    def circuit():
        return qp.state()

    with pytest.raises(TooLargeError, match="50 qubits"):
        circuit()


@pytest.mark.slow
@pytest.mark.parametrize("shots", ["None", "20000"])
def test_pennylanes_conformance_suite(shots, tmp_path):
    suite = Path(qp.devices.__file__).parent / "tests"
    command = [sys.executable, "-m", "pytest", str(suite), "-q", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [*command, "--device=qtsne.qubit", f"--shots={shots}"], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()[-5000:]


def two_turns(x, weight, n_idle=0):
    qp.RX(x[0], 0)
    qp.RX(weight, 0)
    for _ in range(n_idle):
        qp.Z(0)
    return qp.expval(qp.Z(0))


@pytest.mark.parametrize("n_idle", [0, 12])
def test_an_input_may_be_refilled_before_the_gradient(n_idle):
    circuit = qp.QNode(two_turns, qp.device("qtsne.qubit"))

    def loss(weight, buffer):
        total = 0
        for value in (0.0, 0.4, 0.8):
            buffer[0] = value
            total = total + circuit(buffer, weight, n_idle)
        return total

    loss(weight := torch.tensor(0.3, requires_grad=True), torch.zeros(1)).backward()
    by_autograd = qp.grad(loss, 0)(qp.numpy.array(0.3), np.zeros(1))
    np.testing.assert_allclose([weight.grad, by_autograd], -np.sin([0.3, 0.7, 1.1]).sum(), 1e-6)


@pytest.mark.parametrize("n_idle", [0, 12])
def test_a_second_derivative_is_right_or_refused(n_idle):
    def by_torch(circuit):
        return torch.autograd.functional.hessian(circuit, torch.tensor(0.3, dtype=torch.float64))

    def by_autograd(circuit):
        return qp.grad(qp.grad(circuit))(qp.numpy.array(0.3))

    first, second = (
        qp.QNode(lambda w: two_turns([0.0], w, n_idle), qp.device("qtsne.qubit"), max_diff=order)
        for order in (1, 2)
    )
    for hessian in (by_torch, by_autograd):
        assert float(hessian(second)) == pytest.approx(-np.cos(0.3))
        with pytest.raises(qp.exceptions.DeviceError, match="max_diff=2"):
            hessian(first)
