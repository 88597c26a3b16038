"""The vendors' own packages, on their offline simulators. `make vendors-test` installs them."""

import numpy as np
import pennylane as qp
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, States, collect_shadows, fidelity_matrix
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.plugin_traits import circuits_per_job, shots_per_job

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:You are running"
    ),
]


def braket(backend, wires=4, **keywords):
    pytest.importorskip("braket.pennylane_plugin")
    return qp.device("braket.local.qubit", wires=wires, backend=backend, **keywords)


def aqt():
    """The noisy offline backend. Each job must also pass the checks of AQT's cloud client."""
    provider = pytest.importorskip("qiskit_aqt_provider")
    from qiskit_aqt_provider._transformers import circuits_to_aqt_job

    backend = provider.AQTProvider().offline.noisy()
    run, backend.jobs = backend.run, []

    def checked(circuits, **options):
        circuits_to_aqt_job(circuits, options["shots"])
        backend.jobs.append(len(circuits) * options["shots"])
        return run(circuits, **options)

    backend.run = checked
    return qp.device("qtsne.qiskit", backend=backend, mitigation={"readout": False})


DEVICES = {
    "braket_sv": lambda: braket("braket_sv"),
    "braket_dm": lambda: braket("braket_dm"),
    "aqt": aqt,
}


def accuracy(points, labels):
    return cross_val_score(KNeighborsClassifier(5), points, labels, cv=3).mean()


def fit_and_compare_with_the_bill(model, data):
    plan, device = model.plan(data), model.device
    with qp.Tracker(device) as tracker:
        model.fit(data)
    jobs = device.given_backend.jobs if device.name == "qtsne.qiskit" else tracker.history["shots"]
    assert (
        (plan.jobs, plan.shots) == (model.usage_.jobs, model.usage_.shots) == (len(jobs), sum(jobs))
    )
    assert plan.shots <= model.max_shots
    return model.embedding_


@pytest.mark.parametrize("device", DEVICES.values(), ids=DEVICES)
def test_iris_is_mapped_within_max_shots(device, iris):
    model = QuantumTSNE(device=device(), shots=200, n_layers=1, max_iter=150, random_state=0)
    points = fit_and_compare_with_the_bill(model.set_params(max_shots=35_000), iris[0][::3])
    assert accuracy(points, iris[1][::3]) > 0.85


@pytest.mark.parametrize("device", DEVICES.values(), ids=DEVICES)
def test_states_are_mapped_within_max_shots(device):
    def prepare(angles):
        qp.RY(angles[0], 0), qp.CNOT([0, 1]), qp.RX(angles[1], 2)

    labels = np.arange(18) % 3
    angles = np.array([[0, 0], [1.6, 0.5], [3, 2]])[labels]
    angles += np.random.default_rng(0).normal(0, 0.1, angles.shape)
    model = QuantumTSNE(device=device(), max_shots=20_000, shots=100, max_iter=100, random_state=0)
    points = fit_and_compare_with_the_bill(model, States.from_circuit(prepare, angles, 3))
    assert accuracy(points, labels) > 0.85


@pytest.mark.parametrize("device", DEVICES.values(), ids=DEVICES)
def test_single_shots_keep_their_qubits_and_their_correlations(device):
    def prepare(angles):
        qp.RY(angles[0], 0), qp.CNOT([0, 1]), qp.RX(angles[1], 2)

    states = States.from_circuit(prepare, np.array([[1.5, 0.0], [0.4, 2.0], [3, 1]]), 3)
    found = collect_shadows(states, device(), 2700).local_expectations().means
    np.testing.assert_allclose(found, states.local_expectations().means, atol=0.3)
    tested = fidelity_matrix(states, "inversion", device(), 2500)
    np.testing.assert_allclose(tested, fidelity_matrix(states, "exact"), atol=0.06)


def test_brakets_simulators_and_noise_models_are_told_apart():
    pytest.importorskip("braket.pennylane_plugin")
    from braket.circuits import Gate, Noise
    from braket.circuits.noise_model import GateCriteria, NoiseModel

    def noisy(error):
        model = NoiseModel().add_noise(Noise.BitFlip(error), GateCriteria(Gate.H))
        return braket("braket_dm", noise_model=model)

    devices = [braket("braket_sv"), braket("braket_dm"), noisy(0.1), noisy(0.2), noisy(0.1)]
    names = [ExecutionContext(own).name_of("fit", list).fingerprint for own in devices]
    assert len(set(names)) == 4 and names[2] == names[4]


def test_the_limits_of_a_program_set_are_read_where_brakets_plugin_keeps_them():
    device = braket("braket_sv")
    assert (device._max_program_set_executables, circuits_per_job(device)) == (None, 1)
    device._max_program_set_executables = 100  # as on a QPU that takes program sets
    assert (circuits_per_job(device), shots_per_job(device)) == (100, 200_000)
