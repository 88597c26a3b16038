"""`seriate` of Hamiltonians and circuits, and the result's `apply` and `undo`."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pennylane as qp
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, random_unitary
from qiskit.result import Counts
from scipy import sparse

from pl_qtsne import States, collect_shadows, seriate
from pl_qtsne.circuits.readouts import local_words
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.loading.compilation import compile_states

ORDER = [1, 3, 0, 2, 4]  # not its own inverse
LINKS = list(pairwise(ORDER))
RESULT = seriate(SparsePauliOp.from_sparse_list([("ZZ", link, 1) for link in LINKS], 5))


def qiskit_chain():
    circuit = QuantumCircuit(5, global_phase=0.3)
    for k, link in enumerate(LINKS):
        circuit.ry(0.4 + k, link[0])
        circuit.cx(*link)
    circuit.barrier()
    return circuit


def pennylane_chain(angle=0.4):
    for k, link in enumerate(LINKS):
        qp.RY(angle + k, link[0])
        qp.CNOT(link)
    qp.Barrier(range(5))


def moved(vector):
    return np.reshape(vector, [2] * 5).transpose(ORDER).ravel()


def test_hamiltonians_and_circuits_give_their_chain():
    terms = [(k + 1) * qp.X(i) @ qp.Y(j) for k, (i, j) in enumerate(LINKS)]
    matrices = [qp.Hermitian(qp.matrix(term), term.wires) for term in terms]
    wrapped = QuantumCircuit(5)
    wrapped.append(qiskit_chain().to_instruction(), range(5))
    inputs = [
        qp.sum(*terms, 9 * qp.Z(0)),
        qp.Hamiltonian([-1.0] * 4, terms),
        qp.sum(*matrices),
        qp.sum(*terms).pauli_rep,
        pennylane_chain,
        qp.tape.make_qscript(pennylane_chain)(),
        qp.QNode(lambda: (pennylane_chain(), qp.state())[1], qp.device("default.qubit")),
        wrapped,
        States.from_qiskit(qiskit_chain()),
    ]
    for result in (RESULT, *map(seriate, inputs)):
        assert result.order.tolist() == ORDER and result.supported
    assert seriate(inputs[1]).similarity[LINKS[2]] == 3
    assert (
        np.count_nonzero(seriate(qp.BasicEntanglerLayers(np.ones((1, 5)), range(5))).similarity)
        == 10
    )
    assert not seriate(qp.sum(*(qp.Z(k) for k in range(4)))).supported


def test_samples_in_every_form_are_moved_and_moved_back():
    rows = np.arange(30).reshape(2, 3, 5)
    frame = pd.DataFrame(rows[0], columns=list("abcde"))
    cases = [
        (rows, rows[..., ORDER], np.asarray),
        (rows[0].tolist(), rows[0][:, ORDER], np.asarray),
        (torch.tensor(rows), rows[..., ORDER], np.asarray),
        (sparse.coo_array(rows[0]), sparse.coo_array(rows[0][:, ORDER]), lambda x: x.toarray()),
        (frame, frame[list("bdace")], lambda table: [table.columns, *table.to_numpy()]),
        (["01000", "00010"], ["10000", "01000"], list),
        (np.array(["01000"] * 5), ["10000"] * 5, list),
        (pd.Series(["01000"]), ["10000"], list),
        (Counts({"00010": 3, "01000": 4}), {"00001": 3, "00010": 4}, dict),
    ]
    for given, expected, plain in cases:
        found = RESULT.apply(given)
        np.testing.assert_equal(np.array(plain(found)), np.array(plain(expected)))
        np.testing.assert_equal(np.array(plain(RESULT.undo(found))), np.array(plain(given)))


def test_a_frame_is_moved_by_its_names():
    names = list("abcde")
    result = seriate(similarity=pd.DataFrame(RESULT.similarity, names, names))
    frame = pd.DataFrame(np.eye(5), columns=names[::-1])
    assert list(result.apply(frame)) == list("bdace")
    assert list(result.undo(result.apply(frame))) == names


def test_every_kind_of_states_keeps_its_kind_and_its_values(random_vectors, random_matrices):
    rng, vectors = np.random.default_rng(0), States.from_vectors(random_vectors(2, 5))
    bits, bonds = rng.integers(2, size=(2, 300, 5)), [1, 2, 3, 3, 2, 1]
    turns = [[random_unitary(2, 5 * k + q).data for q in range(5)] for k in range(30)]
    circuits = States.from_qiskit([qiskit_chain(), qiskit_chain().inverse()])
    kinds = [
        vectors,
        circuits,
        States.from_density_matrices(random_matrices(2, 5)),
        States.from_mps([[rng.normal(size=(bonds[k], 2, bonds[k + 1])) for k in range(5)]]),
        States.from_samples(bits),
        States.from_shadows(bits, rng.integers(3, size=bits.shape)),
        States.from_shadows(bits.reshape(2, 30, 10, 5), unitaries=np.array(turns)),
        collected := collect_shadows(circuits, shots=256, random_state=0),
        compiled := compile_states(vectors, max_two_qubit_gates=4, seriation=ORDER),
    ]
    collected.readout = collected.readout * np.linspace(1, 1.4, 5, dtype="f")[:, None]
    words = local_words(5)
    before = [words.index(tuple(sorted((ORDER[q], p) for q, p in word))) for word in words]
    for states in kinds:
        found, means = RESULT.apply(states), states.local_expectations().means
        assert type(found) is type(states)
        np.testing.assert_allclose(found.local_expectations().means, means[:, before], atol=1e-6)
        np.testing.assert_allclose(RESULT.undo(found).local_expectations().means, means, atol=1e-6)
    assert RESULT.apply(compiled).wire_order.tolist() == list(range(5))
    counts = {"00010": 3, "01011": 4}
    by_counts, by_states = [RESULT.apply(counts)], RESULT.apply(States.from_samples([counts]))
    np.testing.assert_equal(States.from_samples(by_counts).codes, by_states.codes)


def test_a_long_mps_is_refused_an_order_that_it_cannot_hold():
    pair = [np.eye(2)[None], np.eye(2)[..., None]]
    order = np.r_[0:24:2, 1:24:2]
    result = seriate(qp.sum(*(qp.Z(i) @ qp.Z(j) for i, j in pairwise(order))))
    with pytest.raises(TooLargeError, match="too entangled"):
        result.apply(States.from_mps([pair * 12]))


def test_qiskit_circuits_and_operators_act_on_the_moved_qubits():
    circuit = qiskit_chain()
    found = RESULT.apply(circuit)
    vectors = [Statevector(c).reverse_qargs().data for c in (circuit, found)]
    np.testing.assert_allclose(vectors[1], moved(vectors[0]), atol=1e-12)
    assert Operator(RESULT.undo(found)) == Operator(circuit)
    operator = SparsePauliOp(["IIZXY"], [0.5])  # Y on 0, X on 1, Z on 2
    assert RESULT.apply(operator) == SparsePauliOp(["IZYIX"], [0.5])
    assert RESULT.undo(RESULT.apply([operator])) == [operator]


def test_pennylane_circuits_act_on_the_moved_wires():
    def state(circuit, *arguments):
        matrix = qp.matrix(circuit, wire_order=range(5))
        return (matrix(*arguments) if callable(matrix) else matrix)[:, 0]

    expected, tape = moved(state(pennylane_chain, 0.7)), qp.tape.make_qscript(pennylane_chain)(0.7)
    node = qp.QNode(lambda x: (pennylane_chain(x), qp.state())[1], qp.device("default.qubit", 5))
    np.testing.assert_allclose(state(RESULT.apply(pennylane_chain), 0.7), expected, atol=1e-12)
    np.testing.assert_allclose(state(RESULT.apply(tape)), expected, atol=1e-12)
    np.testing.assert_allclose(RESULT.apply(node)(0.7), expected, atol=1e-12)
    assert qp.equal(RESULT.undo(RESULT.apply(tape)), tape)


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["aux", 0, (1, 1)], [1, 2, 3]])
def test_wire_labels_become_positions_and_come_back(labels):
    a, b, c = ([label] for label in labels)
    hamiltonian = qp.X(a) @ qp.Y(b) + 2 * qp.Z(a) @ qp.Z(c)
    result = seriate(hamiltonian)
    assert result.ordered_names == [labels[1], labels[0], labels[2]]
    expected = qp.X(1) @ qp.Y(0) + 2 * qp.Z(1) @ qp.Z(2)
    assert result.apply(hamiltonian).pauli_rep == expected.pauli_rep
    assert result.undo(expected).pauli_rep == hamiltonian.pauli_rep


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((2, 4)), "4 columns"),
        (np.zeros((2, 32)), "from_vectors"),
        ("0101", "4 characters"),
        ({3: 1}, "bitstrings"),
        (States.from_vectors([1, 0]), "1 qubits"),
        (QuantumCircuit(6), "6 qubits"),
        (transpile(qiskit_chain(), initial_layout=[4, 3, 2, 1, 0]), "transpiled"),
        (Statevector.from_label("00000"), "from_qiskit"),
        (qp.Z(5), r"wires \[5\]"),
        (None, "NoneType"),
    ],
)
def test_what_does_not_fit_the_order_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        RESULT.apply(given)


def test_a_list_of_terms_and_a_function_that_needs_arguments_are_refused():
    with pytest.raises(InputError, match=r"qp\.sum"):
        seriate([qp.X(0), qp.Z(1)])
    with pytest.raises(InputError, match="Bind them"):
        seriate(lambda weights: qp.RX(weights, 0))


@pytest.mark.parametrize("wires", [[1, 2, 3], ["a", "b", "c"], [0, 1, 2]])
def test_a_qnode_is_reordered_within_its_devices_labels(wires):
    a, b, c = wires

    @qp.qnode(qp.device("default.qubit", wires=wires))
    def circuit():
        qp.RY(0.7, a)
        qp.CNOT([a, c])
        qp.CNOT([a, b])
        return qp.expval(qp.Z(b))

    result = seriate(circuit)
    moved = result.apply(circuit)
    assert moved() == pytest.approx(np.cos(0.7)) == result.undo(moved)()
    tapes = [qp.workflow.construct_tape(q)() for q in (moved, result.undo(moved))]
    assert [tape.operations[0].wires[0] for tape in tapes] == [b, a]


def test_an_evolution_is_ordered_by_its_hamiltonian():
    hamiltonian = qp.X(0) @ qp.X(2) + qp.Z(2) @ qp.Z(1) + qp.Y(1) @ qp.Y(3)
    assert seriate(lambda: qp.evolve(hamiltonian, 0.1)).order.tolist() == [0, 2, 1, 3]
