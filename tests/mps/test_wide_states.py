from functools import partial

import numpy as np
import pennylane as qp
import pytest
import torch
from sklearn.manifold import trustworthiness

from pl_qtsne import QuantumTSNE, States, collect_shadows, fidelity_matrix, seriate
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import geometry_of
from pl_qtsne.mps.evolution import prepared_mps
from pl_qtsne.mps.tensors import amplitudes
from pl_qtsne.nn import StateEmbedding
from pl_qtsne.states.circuits import CircuitStates


def trotter(n_qubits, couplings, steps=1):
    def quench(x):
        for _ in range(steps):
            for wire in range(n_qubits):
                qp.RX(x[0], wire)
            for wire in [*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)]:
                qp.IsingZZ(x[1], [wire, wire + 1])

    return States.from_circuit(quench, couplings, n_qubits)


def couplings(count):
    return np.random.default_rng(0).uniform(0.2, 1.4, (count, 2))


def products(angles, n_sites):
    return [[np.reshape([np.cos(a), np.sin(a)], (1, 2, 1))] * n_sites for a in angles]


def test_any_gates_give_the_state_of_default_qubit():
    def circuit(x):
        qp.Hadamard(4)
        qp.RY(x[0], 1)
        qp.CRX(x[1], [4, 0])
        qp.Toffoli([4, 1, 2])
        qp.IsingYY(x[0], [5, 3])
        qp.ControlledPhaseShift(x[1], [2, 3])
        qp.SWAP([0, 5])
        qp.CNOT([1, 0])
        qp.RX(x[1], 5)

    rows = np.array([[0.3, 1.1], [0, 0], [2, -0.4]])
    (part,) = States.from_circuit(circuit, rows, 6).preparations()
    state = qp.QNode(lambda x: (circuit(x), qp.state())[1], qp.device("default.qubit", wires=6))
    found = np.array([amplitudes(tensors) for tensors in prepared_mps(part, 8)])
    assert np.allclose(found, [state(row) for row in rows], 0, 1e-12)
    assert prepared_mps(part, 2) is None


def test_only_wide_and_shallow_circuits_become_mps():
    narrow, wide = trotter(16, couplings(3), 2), trotter(17, couplings(3), 2)
    assert (narrow.as_mps(), narrow.default_metric) == (None, "infidelity")
    assert (wide.as_mps().bond_dimension, wide.default_metric) == (4, "log_fidelity")
    assert trotter(17, couplings(3), 8).as_mps() is None
    assert np.allclose(fidelity_matrix(wide), States.overlaps(wide).whole(None), 1e-9, 1e-14)


@pytest.mark.parametrize(("n_qubits", "window"), [(16, 4), (17, 3)])
def test_wide_states_are_read_in_narrower_windows(n_qubits, window):
    assert max(map(len, StateEmbedding(n_qubits, n_layers=1).readouts.words)) == window


def test_a_chain_of_shuffled_qubits_is_found():
    order = np.random.default_rng(0).permutation(40).tolist()
    ordered = trotter(40, couplings(12), 2)
    shuffled = CircuitStates([part.on_wires(order, 40) for part in ordered.preparations()])
    assert np.allclose(fidelity_matrix(shuffled), fidelity_matrix(ordered), 1e-9, 0)
    expected = ordered.expectations([((0, "Y"), (1, "Z"))]).means
    word = tuple(sorted([(order[0], "Y"), (order[1], "Z")]))
    assert np.allclose(shuffled.expectations([word]).means, expected, 0, 1e-12)
    layer = partial(StateEmbedding, 40, n_layers=1, head="linear", random_state=0)
    assert torch.allclose(layer(wire_order=order)(shuffled), layer()(ordered), 0, 1e-11)


def test_distances_per_site_survive_where_fidelities_underflow():
    angles = np.array([0, 0.01, 1.2, 1.3])
    states = States.from_mps(products(angles, 1000))
    assert fidelity_matrix(states)[0, 2] == 0
    distances = geometry_of(states, states.default_metric, None, "auto", DeviceSpec()).values
    assert np.allclose(distances, -np.log(np.cos(angles - angles[:, None])), 1e-10, 0)


def test_states_of_different_parity_are_orthogonal():
    rng = np.random.default_rng(0)
    keeps_parity = np.indices((4, 2, 4)).sum(axis=0) % 2 == 0

    def chain(parity):
        tensors = list(rng.normal(size=(20, 4, 2, 4)) * keeps_parity)
        return [tensors[0][:1], *tensors[1:-1], tensors[-1][..., [parity]]]

    fidelities = fidelity_matrix(States.from_mps([chain(0), chain(0), chain(1)]))
    assert fidelities[0, 1] > 0 and not fidelities[2, :2].any()


def test_mutual_information_is_that_of_dense_vectors(random_mps, dense):
    chains = random_mps(4, 6, 3)
    found, expected = seriate(States.from_mps(chains)), seriate(States.from_vectors(dense(chains)))
    assert np.allclose(found.similarity, expected.similarity, 0, 1e-10)


def test_shadows_of_long_chains_estimate_their_correlators(random_mps):
    states = States.from_mps(random_mps(2, 18, 2))
    shadows = collect_shadows(states, shots=8100, random_state=0)
    estimates, exact = shadows.local_expectations(), states.local_expectations().means
    assert shadows.usage.shots == 2 * 8100
    assert np.abs((estimates.means - exact) * np.sqrt(estimates.shots)).max() < 4.5


@pytest.mark.parametrize("call", [QuantumTSNE().fit, seriate, fidelity_matrix])
def test_a_bare_list_of_mps_is_told_the_constructor(random_mps, call):
    with pytest.raises(InputError, match=r"States\.from_mps"):
        call(random_mps(3, 4, 2))


def test_what_needs_long_chains_on_a_device_is_refused():
    states = States.from_mps(products(np.linspace(0, 1, 12), 20))
    with pytest.raises(TooLargeError, match="20 sites cannot be prepared"):
        QuantumTSNE(device="default.qubit", shots=100).fit(states)
    with pytest.raises(TooLargeError, match="20 sites cannot be prepared"):
        fidelity_matrix(states, "swap")
    with pytest.raises(TooLargeError, match="Simulating 40 qubits"):
        fidelity_matrix(trotter(40, couplings(2)), "inversion")
    with pytest.raises(InputError, match="runs shifted circuits"):
        QuantumTSNE(shots=100, strategy="scratch").fit(states)


def test_light_cones_too_wide_for_memory_are_refused(random_mps):
    with pytest.raises(TooLargeError, match="Use fewer layers"):
        QuantumTSNE(n_layers=12).fit(States.from_mps(random_mps(12, 60, 2)))


@pytest.mark.slow
def test_a_model_of_mps_is_saved_and_places_mps_circuits_and_vectors(tmp_path):
    circuits = trotter(17, couplings(30), 2)
    states = States.from_mps(circuits.as_mps().tensors)
    model = QuantumTSNE(max_iter=40, random_state=0).fit(states)
    model.save(tmp_path / "model.npz")
    loaded = QuantumTSNE.load(tmp_path / "model.npz")
    vectors = States.from_vectors([amplitudes(tensors) for tensors in states.tensors[:3]])
    for same in (states[:3], circuits[:3], vectors):
        assert np.allclose(loaded.transform(same), model.embedding_[:3], 0, 1e-9)


@pytest.mark.slow
def test_a_default_fit_maps_trotter_circuits_of_40_qubits():
    states = trotter(40, couplings(60))
    distances = -np.log(fidelity_matrix(states))
    model, untrained = (QuantumTSNE(max_iter=n, random_state=0).fit(states) for n in ("auto", 0))
    score = trustworthiness(distances, model.embedding_, metric="precomputed")
    assert score > 0.97 > untrained.trustworthiness(states).score
    assert model.trustworthiness(states).score == pytest.approx(score)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
def test_shots_scatter_the_points_of_mps_as_predicted():
    states = trotter(18, couplings(30)).as_mps()
    model = QuantumTSNE(shots=4096, max_iter=60, random_state=0)
    planned = model.plan(states)
    assert model.fit(states).usage_.shots == planned.shots > 0
    readings = np.array([model.transform(states) for _ in range(12)])
    scatter = np.sqrt(readings.var(axis=0, ddof=1).mean())
    assert scatter == pytest.approx(np.sqrt(np.mean(model.embedding_std_**2)), rel=0.2)
