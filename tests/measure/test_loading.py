"""Vectors and MPS on noisy devices: the depth that is chosen, its report, and the refusals."""

import numpy as np
import pennylane as qp
import pytest
from scipy.stats import spearmanr
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, States, collect_shadows, compile_states, datasets, fidelity_matrix
from pl_qtsne.circuits.readouts import local_words
from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.loading import loaded
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.exact import amplitudes_of
from pl_qtsne.training.measure_once import chosen_collection

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")


def on(device):
    return DeviceSpec(ExecutionContext(device, verbose=False), shots=100)


def shuffled(states, seed=0):
    n, vectors = states.n_qubits, states.vectors
    axes = 1 + np.random.default_rng(seed).permutation(n)
    return States.from_vectors(
        vectors.reshape(-1, *[2] * n).transpose(0, *axes).reshape(len(vectors), -1)
    )


def random_states(count, n_qubits):
    vectors = np.random.default_rng(0).normal(size=(count, 2**n_qubits))
    return States.from_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def test_a_noisier_chip_gets_fewer_gates_and_both_losses_are_reported():
    states, _ = datasets.heisenberg_chains(5, 4, random_state=0)
    fez, manila = on("fake_fez"), on("fake_manila")
    deep, shallow = loaded(states, fez), loaded(states, manila)
    assert deep.n_two_qubit_gates > shallow.n_two_qubit_gates > 0
    for spec, circuits in ((fez, deep), (manila, shallow)):
        prepare = qp.QNode(
            lambda c=circuits: (c.preparations()[0].queue(), qp.state())[1],
            qp.device("default.qubit", wires=5),
        )
        true, report = abs(np.vecdot(prepare(), states.vectors)) ** 2, spec.context.loading
        assert (report.fidelity, report.least_fidelity) == pytest.approx((true.mean(), true.min()))
        assert report.n_two_qubit_gates == circuits.n_two_qubit_gates
    assert 1 > fez.context.loading.noise_fidelity > manila.context.loading.noise_fidelity > 0.8


@pytest.mark.parametrize("device", ["qtsne.qubit", "aer", "default.qubit"])
def test_a_device_without_errors_gets_the_states_themselves(device):
    states = random_states(2, 3)
    assert loaded(states, on(device)) is states


def test_shadows_of_shuffled_ground_states_show_their_correlators(capsys):
    states = shuffled(datasets.ising_chain(9, [0.3, 1.0, 1.7])[0])
    shadows = collect_shadows(states, "fake_fez", 9000, random_state=0)
    assert f"loaded with {shadows.loading.n_two_qubit_gates} two-qubit" in capsys.readouterr().err
    assert shadows.loading.n_two_qubit_gates < 25 and shadows.loading.fidelity > 0.95
    measured, exact = (s.expectations(local_words(9)).means for s in (shadows, states))
    assert np.sqrt(np.mean((measured - exact) ** 2)) < 0.25 * np.sqrt(np.mean(exact**2))


def test_fidelities_of_wide_vectors_are_measured_on_a_chip():
    states, _ = datasets.ising_chain(8, [0.4, 0.9, 1.6])
    found = fidelity_matrix(states, "inversion", "fake_fez", 2000, random_state=0)
    np.testing.assert_allclose(found, fidelity_matrix(states), atol=0.08)


@pytest.mark.slow
def test_states_that_no_shallow_circuit_holds_are_refused_before_any_shot():
    states, model = random_states(6, 9), QuantumTSNE(max_iter=2, n_layers=1, budget=600)
    message = r"has a fidelity of 0\.[0-6]\d, and 6 of 6 states stay below the 0\.78"
    for call in (
        lambda: collect_shadows(states, "fake_fez"),
        lambda: fidelity_matrix(states, "inversion", "fake_fez"),
        lambda: model.fit(states).set_params(device="fake_fez").transform(states),
        lambda: model.fit(states),
        lambda: model.fit(compile_states(states, max_two_qubit_gates=8)),
    ):
        with pytest.raises(NoSignalError, match=message):
            call()
    assert model.spent_.shots == 0
    assert (plan := model.plan(states)).loading.fidelity < 0.7 and not plan.holds_states
    assert "would be refused" in str(plan) and "within the limit" not in str(plan)
    waived = qp.device("qtsne.qiskit", backend="fake_fez", mitigation={"min_signal": 0})
    assert collect_shadows(states[:1], waived, 200).loading.fidelity < 0.78


def test_the_plan_of_long_chains_reports_their_loading():
    plan = QuantumTSNE(device="fake_fez").plan(States.from_mps(tilted_chains(6, 20)))
    assert plan.loading == pytest.approx((0, 1, 1, 1)) and str(plan.loading) in str(plan)


def tilted_chains(count, n_sites):
    angles = np.linspace(0, 1, count)
    return [[np.reshape([np.cos(t), np.sin(t)], (1, 2, 1))] * n_sites for t in angles]


def test_only_a_plan_estimates_the_loading_of_many_states():
    chains, unseen = tilted_chains(100, 24), random_sample(100, 100)[-1]
    pair = [np.eye(2)[None], np.eye(2)[..., None]]
    chains[unseen] = pair * 12  # no product state is near it
    states, model = States.from_mps(chains), QuantumTSNE(device="fake_fez", budget=60)
    plan = model.plan(states)
    assert plan.loading.n_two_qubit_gates == 0
    context = ExecutionContext("fake_fez", budget=60, verbose=False)
    counted = chosen_collection(model, states, None, context).plan.total
    assert context.loading.n_two_qubit_gates >= 12 and context.loading.least_fidelity > 0.99
    assert plan.qpu_seconds == pytest.approx(counted.qpu_seconds, rel=0.2)


def test_an_estimate_has_the_depth_of_the_fit_and_the_true_circuits_of_a_trial():
    states = shuffled(datasets.ising_chain(6, np.linspace(0.2, 1.8, 400))[0])
    (spec := on("fake_fez")).context.only_plans = True
    estimate, exact = loaded(states, spec), loaded(states, on("fake_fez"))
    assert len(estimate) == 400 and len(set(estimate.fidelities)) == 100
    assert len(set(exact.fidelities)) == 400
    assert abs(estimate.n_two_qubit_gates - exact.n_two_qubit_gates) <= 3
    rows = random_sample(400, 100)
    found = np.abs(np.vecdot(amplitudes_of(estimate[rows].preparations()), states.vectors[rows]))
    assert found**2 == pytest.approx(estimate.fidelities[rows], abs=1e-6)


def test_small_random_states_are_still_held():
    assert loaded(random_states(3, 4), on("fake_fez")).fidelities.min() > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("n_qubits", [8, 11])
def test_a_simulated_map_places_shuffled_ground_states_on_a_chip(n_qubits):
    rng = np.random.default_rng(n_qubits)
    states, anisotropy = datasets.xxz_chain(n_qubits, rng.uniform(-0.9, 3, 120))
    states, phase = shuffled(states), anisotropy > 1
    model = QuantumTSNE(random_state=0).fit(states[:80])
    judge = KNeighborsClassifier().fit(model.embedding_, phase[:80])
    simulated = judge.score(model.transform(states[80:]), phase[80:])
    placed = model.set_params(device="fake_fez", budget=60).transform(states[80:])
    assert judge.score(placed, phase[80:]) >= simulated - 0.05 > 0.8
    assert model.loading_.fidelity > 0.9


@pytest.mark.slow
def test_a_fit_on_a_chip_runs_the_circuits_of_its_plan(tmp_path):
    states, fields = datasets.ising_chain(8, np.linspace(0.2, 1.8, 30))
    model = QuantumTSNE(device="fake_fez", budget=60, random_state=0)
    plan = model.plan(states := shuffled(states))
    y = model.fit(states).embedding_
    assert (plan.depth, plan.shots) == (model.usage_.depth, model.usage_.shots)
    assert plan.loading == model.loading_ and plan.loading.n_two_qubit_gates < 25
    assert plan.holds_states
    model.save(tmp_path / "model.npz")
    assert QuantumTSNE.load(tmp_path / "model.npz").loading_ == plan.loading
    assert spearmanr(np.linalg.norm(y - y[0], axis=1), fields).statistic > 0.95
