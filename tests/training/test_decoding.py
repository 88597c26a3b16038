import numpy as np
import pennylane as qp
import pytest
import torch
from qiskit.quantum_info import Statevector
from sklearn.datasets import load_iris
from sklearn.metrics import r2_score

from pl_qtsne import QuantumTSNE, States, datasets
from pl_qtsne.errors import InputError, MapWarning, TooLargeError
from pl_qtsne.mps.overlaps import log_fidelities
from pl_qtsne.nn import StateDecoder
from pl_qtsne.states.exact import amplitudes_of
from pl_qtsne.training.decoder_targets import StateTargets


def fidelities(first, second):
    return np.abs(np.vecdot(*(amplitudes_of(s.preparations()) for s in (first, second)))) ** 2


def random_vectors(count, n_qubits, is_real):
    real, imaginary = np.random.default_rng(0).normal(size=(2, count, 2**n_qubits))
    vectors = real if is_real else real + 1j * imaginary
    return States.from_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def quench(angles, wires):
    for wire in wires:
        qp.RX(angles[0], wire)
    for wire in wires[:-1]:
        qp.IsingZZ(angles[-1], [wire, wire + 1])


@pytest.mark.parametrize("is_real", [True, False])
def test_the_loss_and_its_gradient_are_those_of_default_qubit(is_real):
    states = random_vectors(1, 4, is_real)
    targets = StateTargets(states)
    decoder = StateDecoder(4, n_layers=3, is_real=is_real, wire_order=targets.order, random_state=0)

    @qp.qnode(qp.device("default.qubit", wires=4))
    def circuit():
        decoder.queue([0.0, 0.0])
        return qp.state()

    loss = -2 * (circuit() @ torch.tensor(states.vectors[0].conj())).abs().log()
    loss.backward()
    angles, objective = decoder.offset.detach().numpy()[None], targets.objective(3)
    assert objective.losses(angles) == pytest.approx(loss.item())
    expected = decoder.offset.grad.numpy()
    found = objective.gradient(np.array([0]), angles)[0]
    np.testing.assert_allclose(found, expected / max(np.linalg.norm(expected), 1), atol=1e-9)


@pytest.mark.parametrize("is_real", [True, False])
@pytest.mark.parametrize("n_layers", [1, 2, 3])
def test_a_deeper_decoder_starts_with_the_same_states(n_layers, is_real):
    rng, keywords = np.random.default_rng(0), {"is_real": is_real, "wire_order": [3, 0, 4, 1, 2]}
    shallow, deep = (StateDecoder(5, n_layers=n, **keywords) for n in (n_layers, n_layers + 1))
    shallow.last.data = torch.tensor(rng.normal(size=shallow.last.shape))
    deep.offset.data.zero_()
    deep.take_over(shallow)
    points = rng.normal(size=(4, 2))
    np.testing.assert_allclose(fidelities(deep.decode(points), shallow.decode(points)), 1)


def test_rows_come_back_in_their_own_units(tmp_path):
    rows = np.column_stack([load_iris().data * [1e6, 1, 1e-6, -3] + 40, np.full(150, 7.3)])
    model = QuantumTSNE(decoder=True, max_iter=150, random_state=0).fit(rows[::2])
    decoded = model.inverse_transform(points := model.transform(rows[1::2]))
    assert r2_score(rows[1::2, :4], decoded[:, :4]) > 0.8
    assert r2_score(rows[1::2, :4], decoded[::-1, :4]) < 0
    np.testing.assert_array_equal(decoded[:, 4], 7.3)
    model.save(tmp_path / "model.npz")
    loaded = QuantumTSNE.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.inverse_transform(points), decoded)
    assert type(loaded.decoder_.score) is float and loaded.decoder_.score == model.decoder_.score
    for bad, cause in ((rows, "map's 2 coordinates"), ([[0, np.nan]], "NaN"), ([0, 1], r"\[point")):
        with pytest.raises(InputError, match=cause):
            model.inverse_transform(bad)
    with pytest.raises(InputError, match="decoder=True"):
        model.set_params(decoder=False, max_iter=0).fit(rows).inverse_transform(points)


@pytest.mark.parametrize(
    ("data", "keywords", "cause"),
    [
        (States.from_samples(np.zeros((9, 5, 2), int)), {}, "sets of samples"),
        (States.from_density_matrices([np.eye(2) / 2] * 9), {}, "mixed density matrices"),
        (1 - np.eye(9), {"metric": "precomputed"}, "only distances"),
        (np.eye(9), {"decoder": "no"}, "True or False"),
    ],
)
def test_what_cannot_be_decoded_is_refused_before_any_step(data, keywords, cause):
    model = QuantumTSNE(**{"decoder": True, "callbacks": pytest.fail} | keywords)
    for call in (model.fit, model.plan):
        with pytest.raises(InputError, match=cause):
            call(data)


@pytest.mark.slow
def test_circuits_too_entangled_to_simulate_are_refused():
    def deep(angles, wires):
        for _ in range(16):
            quench(angles, wires)

    states = States.from_circuit(deep, np.linspace(0.9, 1.2, 9)[:, None], 24)
    with pytest.raises(TooLargeError, match="too entangled to simulate"):
        QuantumTSNE(decoder=True, device="fake_fez").fit(states)


@pytest.mark.slow
def test_held_out_cluster_ising_states_come_back(tmp_path):
    fields = np.random.default_rng(11).uniform([0.05, -1.6], 1.6, (400, 2))
    states = datasets.cluster_ising_chain(8, fields)[0]
    QuantumTSNE(decoder=True, random_state=0).fit(states[:300]).save(tmp_path / "model.npz")
    model = QuantumTSNE.load(tmp_path / "model.npz")
    decoded = model.inverse_transform(model.transform(states[300:]))
    assert fidelities(decoded, states[300:]).mean() > 0.99
    assert fidelities(decoded, states[:100]).mean() < 0.6
    circuit = decoded.to_qiskit()[0]
    assert circuit.num_nonlocal_gates() == decoded.n_two_qubit_gates <= 40
    assert fidelities(States.from_qiskit([Statevector(circuit)]), decoded[:1]) == pytest.approx(1)
    path = datasets.cluster_ising_chain(8, np.c_[np.full(15, 0.4), np.linspace(-1.4, 1.4, 15)])[0]
    zxz, back = [((3, "Z"), (4, "X"), (5, "Z"))], model.inverse_transform(model.transform(path))
    true, found = (s.expectations(zxz).means for s in (path, back))
    assert np.abs(found - true).max() < 0.1 < np.ptp(true) / 4


@pytest.mark.slow
@pytest.mark.parametrize("keywords", [{}, {"strategy": "shadows", "shots": 4000}])
def test_complex_circuits_come_back(keywords):
    states = States.from_circuit(quench, np.random.default_rng(0).uniform(0.3, 1.3, (130, 2)), 4)
    model = QuantumTSNE(decoder=True, random_state=0, **keywords).fit(states[:100])
    assert fidelities(model.inverse_transform(model.embedding_), states[:100]).mean() > 0.99
    assert (
        fidelities(model.inverse_transform(model.transform(states[100:])), states[100:]).mean()
        > 0.99
    )


@pytest.mark.slow
def test_long_chains_come_back():
    states = States.from_circuit(quench, np.linspace(0.3, 1.2, 40)[:, None], 40).as_mps()
    chains = States.from_mps(states.tensors)
    model = QuantumTSNE(decoder=True, max_iter=200, random_state=0).fit(chains[::2])
    decoded = model.inverse_transform(model.transform(chains[1:-1:2])).as_mps()
    found = np.exp(log_fidelities(decoded.tensors, chains[1:-1:2].tensors))
    assert found.diagonal().mean() > 0.98 and found.mean() < 0.6


@pytest.mark.slow
def test_a_decoder_that_fails_says_so():
    with pytest.warns(MapWarning, match="mean fidelity of only"):
        QuantumTSNE(decoder=True, max_iter=5, random_state=0).fit(random_vectors(300, 4, True))


@pytest.mark.slow
def test_one_qubit_needs_no_two_qubit_gate():
    states = States.from_circuit(quench, np.linspace(0, 2, 30)[:, None], 1)
    model = QuantumTSNE(decoder=True, max_iter=100, random_state=0).fit(states)
    assert fidelities(model.inverse_transform(model.embedding_), states).mean() > 0.995
