import numpy as np
import pennylane as qp
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import DensityMatrix, Statevector, random_unitary
from sklearn.model_selection import train_test_split

from pl_qtsne import States
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.errors import InputError
from pl_qtsne.states.exact import amplitudes_of


def assert_same_states(states, expected):
    found = amplitudes_of(states.preparations() if isinstance(states, States) else states)
    phases = np.vecdot(found, expected)[:, None]
    np.testing.assert_allclose(found * phases, expected, atol=1e-11)


def plain(row):
    qp.RY(row[0], 0)
    qp.CRX(2 * row[1], [0, 2])


def with_numpy(row):
    qp.Rot(np.sin(row[0]), row[1], np.linalg.norm(row), 1)
    qp.CNOT([1, 0])


def branching(row):
    (qp.X if row[0] > 0 else qp.H)(2)
    qp.QubitUnitary(qp.RY(row[1], 0).matrix(), 1)


@pytest.mark.parametrize("qfunc", [plain, with_numpy, branching])
def test_circuits_give_default_qubits_states_in_any_selection(qfunc, vectors_of):
    params = np.random.default_rng(0).normal(size=(7, 2))
    states, expected = States.from_circuit(qfunc, params, 3), vectors_of(qfunc, params, 3)
    for key in (slice(None), [5, 0, 0, 3], params[:, 1] > 0):
        assert_same_states(states[key], expected[key])
    assert_same_states(train_test_split(states, shuffle=False, test_size=2)[1], expected[-2:])


def test_templates_get_their_wires(vectors_of):
    bits = np.array([[0, 1], [1, 1]])
    assert_same_states(States.from_circuit(qp.BasisState, bits, 2), np.eye(4)[[1, 3]])
    weights = torch.rand(3, 2, 3, 3, requires_grad=True)
    layers = qp.StronglyEntanglingLayers
    expected = vectors_of(lambda w: layers(w, range(3)), weights.detach().double().numpy(), 3)
    assert_same_states(States.from_circuit(layers, weights, 3), expected)


@given(st.integers(0, 2**31), st.integers(1, 4))
def test_qiskit_circuits_and_vectors_keep_each_qubit(seed, n_qubits):
    circuit = QuantumCircuit(n_qubits)
    circuit.initialize([0.6, 0.8j], 0)
    circuit.compose(random_circuit(n_qubits, 3, max_operands=n_qubits, seed=seed), inplace=True)
    circuit.unitary(random_unitary(2**n_qubits, seed), range(n_qubits))
    circuit.barrier()
    vector = Statevector(circuit)
    expected = vector.data.reshape((2,) * n_qubits).T.reshape(1, -1)
    assert_same_states(States.from_qiskit([circuit]), expected)
    assert_same_states(States.from_qiskit([vector, circuit]), expected[[0, 0]])
    matrices = States.from_qiskit(DensityMatrix(vector)).density_matrices
    np.testing.assert_allclose(matrices[0], expected.T @ expected.conj(), atol=1e-12)


def test_qiskits_first_qubit_is_wire_0():
    circuit = QuantumCircuit(2)
    circuit.x(0)
    assert_same_states(States.from_qiskit(circuit), np.eye(4)[[2]])


@given(st.integers(0, 2**31), st.integers(1, 5))
def test_amplitudes_as_gates_and_back(random_vectors, seed, n_qubits):
    vectors = random_vectors(3, n_qubits, seed)
    vectors[1] = np.eye(2**n_qubits)[seed % 2**n_qubits]
    part = Preparation.of_amplitudes(vectors)
    assert_same_states([part.as_gates()], vectors)
    assert_same_states([part.then(part.inverse())], np.eye(2**n_qubits)[[0, 0, 0]])


def test_single_precision_is_renormalised_and_the_input_is_not_kept(random_vectors):
    given = random_vectors(3, 4).astype(np.complex64)
    states = States.from_vectors(given)
    given[:] = 0
    np.testing.assert_allclose(np.linalg.norm(states.vectors, axis=1), 1, atol=1e-15)
    rounded = states.density_matrices.astype(np.complex64)
    np.testing.assert_allclose(
        States.from_density_matrices(rounded).density_matrices, rounded, atol=1e-6
    )


def measuring(row):
    qp.RX(row, 0)
    return qp.expval(qp.Z(0)) if row > 1 else None


def qiskit_with(change, n_qubits=2):
    faulty = QuantumCircuit(n_qubits)
    faulty.h(0)
    change(faulty)
    return States.from_qiskit([QuantumCircuit(2), faulty])


HALF, SHOTS = np.eye(2) / 2, np.zeros((2, 9, 1), dtype=int)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: States.from_vectors(np.eye(3)), "State 0 has length 3.*power of two"),
        (lambda: States.from_vectors([[1, 0], [0, 0]]), "State 1 has only zeros"),
        (lambda: States.from_vectors([[1, 0], [1, 1]]), "State 1 has norm 1.414"),
        (lambda: States.from_vectors([[1, 0], [np.nan, 1]]), "State 1 holds NaN"),
        (lambda: States.from_vectors([[1, 0], [1, 0, 0, 0]]), "State 1 .* number of qubits"),
        (lambda: States.from_vectors([HALF]), "from_density_matrices"),
        (lambda: States.from_vectors([Statevector([1, 0])]), "from_qiskit"),
        (lambda: States.from_vectors([]), "at least one state"),
        (lambda: States.from_density_matrices([HALF, np.eye(2)]), "State 1 has trace 2"),
        (lambda: States.from_density_matrices([HALF, [[1, 1], [0, 0]]]), "State 1 .* Hermitian"),
        (lambda: States.from_density_matrices([HALF, np.diag([2, -1])]), "State 1 .* negative"),
        (lambda: States.from_density_matrices(np.broadcast_to(0.0, (1, 2**13, 2**13))), "at most"),
        (lambda: States.from_circuit(measuring, [0.0, 2.0, 0.5], 1), "State 1: .* measurements"),
        (lambda: States.from_circuit(lambda x: qp.measure(0), [0.0], 1), "measurements"),
        (lambda: States.from_circuit(lambda x: qp.BitFlip(x, 0), [0.1], 1), "noise channel"),
        (lambda: States.from_circuit(plain, np.ones((2, 2)), 2), r"wires \[2\]"),
        (lambda: States.from_circuit(plain, np.ones((2, 1)), 3), "State 0: plain failed"),
        (lambda: States.from_circuit(plain, [[0, 1], [np.inf, 0], [0, 0]], 3), "State 1 .* NaN"),
        (lambda: States.from_circuit(lambda x: x, np.ones((2, 2)), 1), "applies no gate"),
        (lambda: qiskit_with(lambda c: c.measure_all()), "State 1, .* measurements"),
        (lambda: qiskit_with(lambda c: c.reset(0)), "State 1, .* 'reset'"),
        (lambda: qiskit_with(lambda c: c.rx(Parameter("t"), 0)), "State 1, .* unbound"),
        (lambda: qiskit_with(lambda c: None, 3), "State 1 has 3 qubits"),
        (lambda: States.from_shadows(SHOTS - [[[0]], [[1]]], SHOTS), "State 1 has -1 among"),
        (lambda: States.from_shadows(SHOTS, SHOTS + 3), "State 0 has 3 among its recipes"),
        (lambda: States.from_shadows(SHOTS[0], SHOTS[0]), r"\(states, shots, qubits\)"),
        (lambda: np.asarray(States.from_vectors([1, 0])), "no array"),
    ],
)
def test_bad_states_are_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        make()


class Qobj:
    """The part of QuTiP's class that is read."""

    def __init__(self, matrix, dims):
        self._matrix, self.dims, self.shape = np.array(matrix), dims, np.shape(matrix)
        self.type = "ket" if self.shape[1] == 1 else "oper"
        self.isket, self.isoper, self.isbra = self.type == "ket", self.type == "oper", False

    def full(self):
        return self._matrix


def test_qutips_objects_are_states_of_qubits():
    ket = Qobj([[0], [0.6], [0.8j], [0]], [[2, 2], [1]])
    np.testing.assert_allclose(States.from_vectors([ket] * 2).vectors, [[0, 0.6, 0.8j, 0]] * 2)
    mixed = States.from_density_matrices([ket, Qobj(np.eye(4) / 4, [[4], [4]])])
    np.testing.assert_allclose(mixed.density_matrices[:, 1, 2], [-0.48j, 0], atol=1e-12)
    with pytest.raises(InputError, match=r"State 0 has sites of dimensions \[4, 2\]"):
        States.from_vectors([Qobj(np.eye(8)[:, :1], [[4, 2], [1]])])
