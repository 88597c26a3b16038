"""Models, states and fidelity tests on hardware configs."""

from dataclasses import replace

import numpy as np
import pennylane as qp
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, StateCompressor, States, fidelity_matrix, overlap_matrix, seriate
from pl_qtsne.backends.config import load_config
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.qiskit_runner import QiskitRunner
from pl_qtsne.nn import KLLoss, PerplexityAffinity

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
METHODS = ["swap", "bell", "inversion"]


@pytest.fixture
def calls(monkeypatch):
    """The Pubs of each call of a local pub_runner."""
    found, original = [], LocalPubRunner.run
    monkeypatch.setattr(LocalPubRunner, "run", lambda *a: found.append(a[1]) or original(*a))
    return found


def qiskit_runner(name, rng, pub_runner=None):
    return QiskitRunner(
        qp.device("qtsne.qiskit", hardware_config=name, seed=rng, pub_runner=pub_runner), rng
    )


def random_vectors(n_states, n_qubits, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(n_states, 2 << n_qubits)).view(complex)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def chain_states(n_states=6):
    def prepare(angles):
        for wire in range(3):
            qp.RY(angles[wire], wire)
        qp.CNOT([0, 1])
        qp.CNOT([1, 2])

    return States.from_circuit(prepare, np.random.default_rng(0).normal(1, 0.7, (n_states, 3)), 3)


@settings(max_examples=20)
@given(st.data())
def test_words_match_default_qubit(random_structures, reference_qnode, data):
    structure, n_params, rng = data.draw(random_structures)
    amplitudes = random_vectors(2, structure.n_wires) if data.draw(st.booleans()) else None
    angles = rng.normal(size=1), rng.normal(size=(2, n_params - 1))
    batch = Batch(structure, *angles, amplitudes, np.array([10**8, 10**7]))
    found = qiskit_runner("aer", rng).run(batch)
    for row, values in enumerate(found):
        exact = reference_qnode(structure, None if amplitudes is None else amplitudes[row])
        np.testing.assert_allclose(values, exact(batch.table()[row]), atol=0.002)


def test_routed_circuits_read_the_right_qubits(reference_qnode):
    """On a chip's couplers, but with no noise."""

    class Quiet(LocalPubRunner):
        def run(self, pubs):
            return LocalPubRunner(local_backend("aer"), self.rng).run(pubs)

    rng = np.random.default_rng(0)
    pairs = [(0, 3), (1, 3), (2, 0), (0, 1), (3, 2), (1, 2)]
    gates = [Gate("RY", (k,), k) for k in range(4)]
    gates += [Gate("CRX", pair, 4 + k) for k, pair in enumerate(pairs)]
    words = (((0, "Z"),), ((1, "Z"), (3, "Y")), ((2, "X"),), ((3, "Z"),))
    structure, angles = Structure(4, tuple(gates), words), rng.normal(size=(1, 10))
    batch = Batch(structure, np.zeros(0), angles, shots=np.array([10**7]))
    runner = qiskit_runner("fake_torino", rng, Quiet(local_backend("fake_torino"), rng))
    exact = reference_qnode(structure)(angles[0])
    np.testing.assert_allclose(runner.run(batch)[0], exact, atol=0.002)


def test_all_settings_and_shot_counts_go_in_one_call_after_one_calibration(calls):
    words = (((0, "Z"),), ((0, "X"),), ((1, "Z"),))
    structure = Structure(2, (Gate("RY", (0,), 0), Gate("CNOT", (0, 1))), words)
    angles = np.array([[0], [np.pi], [np.pi], [0.0]])
    batch = Batch(structure, np.zeros(0), angles, shots=np.array([900, 500, 900, 900]))
    runner = qiskit_runner("fake_fez", np.random.default_rng(0))
    np.testing.assert_allclose(runner.run(batch)[:, 2], [1, -1, -1, 1], atol=0.05)
    runner.run(replace(batch, varying=-angles))
    shapes = [[(len(pub.values), pub.shots) for pub in pubs] for pubs in calls]
    assert shapes == [[(1, 8192)] * 2, *[[(1, 500), (3, 900)] * 2] * 2]
    assert all(old.circuit is new.circuit for old, new in zip(*calls[1:], strict=True))


@pytest.mark.parametrize("method", METHODS)
def test_fidelity_tests_of_vectors_without_noise(method):
    vectors = random_vectors(4, 2)
    found = fidelity_matrix(States.from_vectors(vectors), method, "aer", 10**7, random_state=0)
    np.testing.assert_allclose(found, np.abs(vectors.conj() @ vectors.T) ** 2, atol=0.002)


@pytest.mark.parametrize("method", [pytest.param("swap", marks=pytest.mark.slow), *METHODS[1:]])
def test_the_self_overlap_corrects_a_noisy_test(method):
    states = chain_states(4)
    exact = overlap_matrix(states, "exact")

    def error(config):
        return np.abs(overlap_matrix(states, method, config, 10**6, random_state=0) - exact).mean()

    plain = load_config("fake_torino").changed(mitigation={"self_overlap": False})
    assert error("fake_torino") < min(0.03, 0.5 * error(plain))


def test_each_state_has_its_own_correction_and_unlike_circuits_share_a_call(calls):
    """State k takes k pairs of CNOTs. Depolarising noise then has the form that is corrected."""
    model, angles, circuits = NoiseModel(), np.array([0.3, 1.0, 1.4, 2.5]), []
    model.add_all_qubit_quantum_error(depolarizing_error(0.03, 2), "cx")
    for depth, angle in enumerate(angles):
        circuits.append(circuit := QuantumCircuit(2))
        circuit.ry(angle, 0)
        for _ in range(2 * depth):
            circuit.cx(0, 1)
    device = qp.device("qtsne.qiskit", backend=AerSimulator(noise_model=model))
    found = overlap_matrix(States.from_qiskit(circuits), "inversion", device, 10**7, random_state=0)
    np.testing.assert_allclose(found, np.cos((angles - angles[:, None]) / 2) ** 2, atol=0.002)
    assert [len(pubs) for pubs in calls] == [2, 4, 6]


def test_the_self_overlap_keeps_the_gates_that_it_is_to_measure(calls):
    fidelity_matrix(chain_states(2), "inversion", "fake_fez", random_state=0)
    assert [pubs[0].circuit.count_ops()["cz"] for pubs in calls[1:]] == [4, 4]


def test_the_purity_of_a_mixed_state_is_not_corrected_away():
    states = States.from_density_matrices(np.array([np.diag([0.5, 0.5]), np.diag([0.9, 0.1])]))
    found = overlap_matrix(states, "bell", "fake_fez", 10**5, random_state=0)
    np.testing.assert_allclose(found, [[0.5, 0.5], [0.5, 0.82]], atol=0.03)


@pytest.mark.parametrize("n_qubits", [8, 13])
def test_a_preparation_with_no_signal_is_refused_before_anything_runs(n_qubits, calls):
    with pytest.raises(NoSignalError, match="shallow"):
        fidelity_matrix(
            States.from_vectors(random_vectors(2, n_qubits)), "inversion", "fake_torino"
        )
    assert calls == []


def test_no_pair_is_run_if_the_self_overlap_shows_only_noise(calls):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(1, 2), "cx")
    device = qp.device("qtsne.qiskit", backend=AerSimulator(noise_model=model))
    with pytest.raises(NoSignalError, match="with itself"):
        fidelity_matrix(chain_states(), "inversion", device, 10**6, random_state=0)
    assert len(calls) == 2


@pytest.mark.parametrize("kind", ["table", "vectors", "circuits"])
def test_every_kind_of_data_trains_on_a_fake_backend(kind, iris, calls):
    data = {
        "table": iris[0][::15],
        "vectors": States.from_vectors(random_vectors(10, 2)),
        "circuits": chain_states(10),
    }[kind]
    model = QuantumTSNE(n_layers=1, max_iter=2, device="fake_fez", random_state=0).fit(data)
    assert calls
    exact = model.set_params(device="qtsne.qubit").transform(data)
    noisy = model.set_params(device="fake_fez", shots=10**6).transform(data)
    assert 0 < np.abs(noisy - exact).max() < 0.15 * np.abs(exact).max()


def test_seriation_and_compression_take_a_config(calls):
    def prepare(angles):
        qp.RY(angles[0], 0)
        for pair in ([0, 2], [2, 1], [1, 3]):
            qp.CRY(2.0, pair)

    states = States.from_circuit(prepare, np.linspace(1, 2, 8)[:, None], 4)
    order = seriate(states, device="fake_fez", shots=10**5, random_state=0).order.tolist()
    assert order in ([0, 2, 1, 3], [3, 1, 2, 0])
    calls.clear()
    StateCompressor(1, n_layers=1, max_iter=1, device="fake_fez", random_state=0).fit(
        chain_states()
    )
    assert calls


@pytest.mark.slow
def test_a_saved_iris_model_keeps_its_map_on_noisy_chips(iris, scaled_iris, tmp_path):
    QuantumTSNE(train_shots=1024, random_state=11).fit(iris[0]).save(tmp_path / "iris.npz")
    model = QuantumTSNE.load(tmp_path / "iris.npz")
    affinities = PerplexityAffinity(30)(torch.tensor(scaled_iris))
    for name in ("fake_torino", "fake_fez"):
        y = model.set_params(device=name, shots=1024).transform(iris[0])
        assert KLLoss()(torch.tensor(y), affinities) <= 0.25
        assert cross_val_score(KNeighborsClassifier(5), y, iris[1], cv=LeaveOneOut()).mean() >= 0.92
