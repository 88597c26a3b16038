import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import unitary_group

from pl_qtsne import QuantumTSNE
from pl_qtsne._kernels import threads
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate, as_gate, operators
from pl_qtsne.circuits.readouts import word_operator
from pl_qtsne.errors import TooLargeError
from pl_qtsne.simulator import schedule, simulation
from pl_qtsne.simulator.cones import cones_of
from pl_qtsne.simulator.simulation import Simulation

LIMITS = {
    "kept": [],
    "redone": [(simulation, "_KEPT_BYTES", 0), (simulation, "_REDONE_BYTES", 0)],
    "scalar": [(simulation, "_MAX_SIMD_WIRES", -1)],
    "windows": [(schedule, "WINDOW_BITS", 3), (schedule, "_STEPS_AT_ONCE", 12)],
}


@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
@given(data=st.data(), n_rows=st.integers(3, 19), prepared=st.booleans())
def test_words_and_gradients_equal_default_qubit(
    random_structures, reference_qnode, limits, data, n_rows, prepared
):
    structure, n_params, rng = data.draw(random_structures)
    n_shared = rng.integers(n_params)
    shared, varying = rng.normal(0, 3, n_shared), rng.normal(0, 3, (n_rows, n_params - n_shared))
    amplitudes = rng.normal(size=(n_rows, 2 << structure.n_wires)).view(complex)
    amplitudes = amplitudes / np.linalg.norm(amplitudes, axis=1)[:, None] if prepared else None
    batch = Batch(structure, shared, varying, amplitudes)
    cotangents = rng.normal(size=(n_rows, len(structure.words)))

    circuit = reference_qnode(structure, amplitudes)
    expected = np.transpose(circuit(batch.table().T))
    slopes = qp.grad(lambda table: qp.math.sum(qp.math.stack(circuit(table.T)) * cotangents.T))(
        qp.numpy.array(batch.table())
    )

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulation, "cones_of", cones_of.__wrapped__)
        for limit in limits:
            patch.setattr(*limit)
        run = Simulation(batch, differentiable=True)
    np.testing.assert_allclose(run.values, expected, rtol=0, atol=1e-10)
    for _ in range(2):  # a second pull-back finds the states undone by the first
        gradient = run.gradient(cotangents)
        np.testing.assert_allclose(gradient.shared, slopes[:, :n_shared].sum(axis=0), atol=1e-10)
        np.testing.assert_allclose(gradient.varying, slopes[:, n_shared:], atol=1e-10)


def test_results_do_not_depend_on_the_thread_count(monkeypatch):
    gates = [Gate("RY", (w,), 7 + w) for w in range(8)] + [
        Gate("CRX", (w, w + 1), w) for w in range(7)
    ]
    rng = np.random.default_rng(0)
    structure = Structure(8, tuple(gates), (((7, "Z"),),))
    batch = Batch(structure, rng.normal(size=7), rng.normal(size=(5001, 8)))
    results = []
    for limit in (1, 3):
        monkeypatch.setattr(threads, "thread_limit", lambda limit=limit: limit)
        run = Simulation(batch, differentiable=True)
        results.append([run.values, *run.gradient(np.ones((5001, 1)))[:2]])
    np.testing.assert_equal(*results)


def test_only_the_light_cone_of_a_wide_circuit_is_simulated():
    gates = tuple(Gate("RY", (wire,), wire) for wire in range(60))
    angles = np.linspace(0, 3, 120).reshape(2, 60)
    narrow = Batch(Structure(60, gates, (((41, "X"),),)), np.zeros(0), angles)
    np.testing.assert_allclose(Simulation(narrow).values[:, 0], np.sin(angles[:, 41]))
    with pytest.raises(TooLargeError, match="60 qubits"):
        Simulation(Batch(Structure(60, gates), np.zeros(0), angles))


def brickwork(n_wires, n_layers, entangler="CZ"):
    gates = []
    for layer in range(n_layers):
        for wire in range(n_wires):
            gates += [Gate(name, (wire,), 2 * (layer * n_wires + wire) + k) for k, name in TURNS]
        gates += [Gate(entangler, (w, w + 1)) for w in range(layer % 2, n_wires - 1, 2)]
    return tuple(gates)


TURNS = ((0, "RY"), (1, "RZ"))


def on_lightning(structure, angles, weights):
    """The words of one row, and the derivatives of their weighted sum."""

    @qp.qnode(qp.device("lightning.qubit", wires=structure.n_wires), diff_method="adjoint")
    def circuit(angles, observables):
        operators(structure.gates, angles)
        return [qp.expval(observable) for observable in observables]

    words = list(map(word_operator, structure.words))
    slopes = qp.grad(lambda a: circuit(a, [qp.dot(weights, words)])[0])(qp.numpy.array(angles))
    return circuit(angles, words), slopes


@pytest.mark.parametrize(
    ("n_layers", "entangler", "is_split"), [(2, "CZ", True), (2, "CNOT", True), (9, "CZ", False)]
)
def test_wide_circuits_equal_lightning(n_layers, entangler, is_split):
    words = [((wire, "X"),) for wire in range(14)]
    words += [((0, "Z"), (13, "Y")), ((1, "X"), (2, "Y"), (7, "Z"), (12, "X"))]
    structure = Structure(14, brickwork(14, n_layers, entangler), tuple(words))
    rng = np.random.default_rng(0)
    angles, cotangents = rng.normal(size=(9, 28 * n_layers)), rng.normal(size=(9, len(words)))
    run = Simulation(Batch(structure, np.zeros(0), angles), differentiable=True)
    assert (len(cones_of(structure, True).programs) > 1) == is_split
    values, slopes = on_lightning(structure, angles[8], cotangents[8])
    np.testing.assert_allclose(run.values[8], values, atol=1e-12)
    np.testing.assert_allclose(run.gradient(cotangents).varying[8], slopes, atol=1e-11)


def test_half_turns_neither_overflow_nor_lose_precision():
    """A rotation by π has no cosine, and the kernels divide by it."""
    structure = Structure(9, brickwork(9, 12), tuple(((wire, "Z"),) for wire in range(9)))
    rng = np.random.default_rng(0)
    angles = np.where(rng.random((3, 216)) < [[1], [0.9], [0]], np.pi, rng.normal(size=(3, 216)))
    run = Simulation(Batch(structure, np.zeros(0), angles), differentiable=True)
    cotangents = rng.normal(size=(3, 9))
    gradient = run.gradient(cotangents).varying
    for row in range(3):
        values, slopes = on_lightning(structure, angles[row], cotangents[row])
        np.testing.assert_allclose(run.values[row], values, atol=1e-12)
        np.testing.assert_allclose(gradient[row], slopes, atol=1e-11)


@given(data=st.data())
def test_states_equal_default_qubit_with_their_phase(random_structures, data):
    structure, n_params, rng = data.draw(random_structures)
    wires = rng.permutation(structure.n_wires)[: rng.integers(1, 4)].tolist()
    matrix = unitary_group.rvs(2 ** len(wires), random_state=rng)
    gates = list(structure.gates)
    gates.insert(rng.integers(len(gates)), as_gate(qp.QubitUnitary(matrix, wires), None))
    angles = rng.normal(0, 3, (5, n_params))

    @qp.qnode(qp.device("default.qubit", wires=structure.n_wires))
    def expected():
        operators(gates, angles.T)
        return qp.state()

    batch = Batch(Structure(structure.n_wires, tuple(gates)), np.zeros(0), angles)
    np.testing.assert_allclose(Simulation(batch).states, expected(), atol=1e-12)


def test_a_deep_wide_circuit_is_refused_before_it_is_packed():
    structure = Structure(60, brickwork(60, 24), (((30, "X"),),))
    with pytest.raises(TooLargeError, match="48 qubits"):
        Simulation(Batch(structure, np.zeros(60 * 48), np.zeros((4, 0))))


def test_a_model_too_wide_is_refused_before_its_affinities(monkeypatch, iris):
    monkeypatch.delattr("pl_qtsne.tsne.metric.Metric.loss")
    with pytest.raises(TooLargeError, match="52 qubits"):
        QuantumTSNE(n_qubits=60, n_layers=12).fit(iris[0])
