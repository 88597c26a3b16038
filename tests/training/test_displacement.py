"""Maps that a chip would displace, against what the fake chips' noisy simulation gives."""

import copy

import numpy as np
import pennylane as qp
import pytest
from qiskit import QuantumCircuit
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.neighbors import KNeighborsClassifier
from typer.testing import CliRunner

from pl_qtsne import QuantumTSNE, States, datasets
from pl_qtsne.cli.app import app
from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.qiskit_runner import QiskitRunner
from pl_qtsne.nn import StateEmbedding
from pl_qtsne.training.fit import read_out, signals_of

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")

ROWS, SPECIES = (part[::3] for part in load_iris(return_X_y=True))
REFUSAL = r"keep \d+% of their signal.*displaced by \d.*min_signal = 0"


def chip(backend="fake_manila", copies=None, **mitigation):
    packing = {"max_copies": copies} if copies else {}
    return qp.device(
        "qtsne.qiskit", backend=backend, mitigation=mitigation, packing=packing, seed=0
    )


def model(**settings):
    return QuantumTSNE(**{"random_state": 0, "verbose": False, "max_iter": 150} | settings)


def on(fitted, device, shots=8192):
    return copy.copy(fitted).set_params(device=device, shots=shots)


def displacement(fitted, placed):
    exact = fitted.embedding_
    radii = np.sort(cdist(exact, exact))[:, len(exact) // 5]
    least = np.sqrt(exact.var(axis=0).sum()) / 5
    return np.mean(np.linalg.norm(placed - exact, axis=1) / np.maximum(radii, least))


def accuracy(fitted, placed, labels):
    return KNeighborsClassifier().fit(fitted.embedding_, labels).score(placed, labels)


@pytest.fixture(scope="module")
def iris():
    return model(train_shots=1024).fit(ROWS)


def chain(n_qubits):
    """Ising ground states, as matrices so that their circuits are deep, and bins of their field."""
    fields = np.linspace(0.2, 1.8, 60)
    matrices = datasets.ising_chain(n_qubits, fields)[0].density_matrices
    return States.from_density_matrices(matrices), np.digitize(fields, [0.7, 1.2])


def loss(fitted, device, data, labels, shots=8192):
    """The accuracy on an ideal sampler, less that on the device."""
    ideal, found = (on(fitted, where, shots).transform(data) for where in ("aer", device))
    return accuracy(fitted, ideal, labels) - accuracy(fitted, found, labels)


def reloaded(fitted, folder):
    fitted.save(folder / "model.npz")
    return QuantumTSNE.load(folder / "model.npz")


@pytest.fixture(scope="module")
def ising():
    states, bins = chain(5)
    return model(train_shots=1024).fit(states), states, bins


@pytest.fixture(scope="module")
def fitted_on_fez(ising):
    return model(device=chip("fake_fez", copies=2), shots=4096, max_iter=100).fit(ising[1])


def test_a_map_that_survives_is_placed_no_further_off_than_the_plan_says(iris):
    moved = on(iris, "fake_manila")
    plan, placed = moved.plan(ROWS), moved.transform(ROWS)
    assert 1 / 3 < displacement(iris, placed) / plan.transform_displacement < 1.2
    assert accuracy(iris, placed, SPECIES) >= 0.9
    assert f"{plan.transform_displacement:.2f} in transform (within" in str(plan)


def test_a_map_that_would_mislead_is_refused_unless_the_user_insists(ising, tmp_path):
    fitted, states, bins = ising
    for source in (fitted, reloaded(fitted, tmp_path)):
        moved = on(source, "fake_manila")
        with pytest.raises(NoSignalError, match=REFUSAL):
            moved.transform(states)
        assert moved.spent_.shots == 0
    assert "in transform (over the limit" in str(moved.plan(states))
    assert loss(fitted, chip(min_signal=0), states, bins) > 0.15


def test_the_command_plans_and_refuses(ising, tmp_path):
    ising[0].save(tmp_path / "model.npz")
    vectors = np.random.default_rng(0).normal(size=(16, 32)) + 1j
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.save(tmp_path / "states.npy", States.from_vectors(vectors).density_matrices)
    files = [str(tmp_path / name) for name in ("model.npz", "states.npy")]
    options = ["--device", "fake_manila", "--shots", "8192", "--out", str(tmp_path / "out")]
    refused = CliRunner().invoke(app, ["transform", *files, *options])
    assert refused.exit_code == 1 and "would be displaced" in refused.output
    planned = CliRunner().invoke(app, ["plan", files[1], "--steps", "4", *options[:2]])
    assert planned.exit_code == 0 and "points are displaced by" in planned.output


@pytest.mark.parametrize("strategy", ["warm", "scratch", "textbook"])
def test_a_fit_that_the_noise_would_drown_is_refused_before_its_first_job(ising, strategy):
    drowned = model(device="fake_manila", shots=256, strategy=strategy, budget=1e6, max_iter=60)
    with pytest.raises(NoSignalError, match=REFUSAL):
        drowned.fit(ising[1])
    assert drowned.spent_.shots == 0


def test_shots_are_left_alone_where_the_backend_has_no_errors(ising):
    fitted, states, bins = ising
    assert accuracy(fitted, on(fitted, "aer").transform(states), bins) >= 0.9


def test_signals_of_many_different_circuits_come_from_a_few(monkeypatch):
    circuits = [quench(3, n_steps, 0.7) for n_steps in range(1, 25)]
    states, asked, signals = States.from_qiskit(circuits), [], QiskitRunner.signals
    layer = StateEmbedding(3, n_layers=1, device="fake_manila", shots=100, random_state=0)
    each = np.vstack([signals_of(layer, states[k : k + 1]) for k in range(0, 24, 4)])
    monkeypatch.setattr(QiskitRunner, "signals", lambda *job: asked.append(0) or signals(*job))
    assert signals_of(layer, states)[::4] == pytest.approx(each, rel=0.1)
    assert len(asked) == 8 and each[-1].mean() < 0.7 * each[0].mean()


@pytest.mark.slow
def test_the_refused_fit_does_mislead_and_more_shots_mend_it(ising):
    _, states, bins = ising

    def score(device, shots):
        fitted = model(device=device, shots=shots).fit(states)
        return accuracy(fitted, fitted.transform(states), bins)

    assert score(chip(min_signal=0), 256) < score("aer", 256) - 0.15
    assert score(chip(), 32768) >= score("aer", 32768) - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("shots", [1024, 8192, 100_000])
def test_a_narrow_family_of_three_qubits_keeps_its_bins(shots):
    states, bins = chain(3)
    fitted = model(train_shots=1024, random_state=1, max_iter=100).fit(states)
    assert loss(fitted, chip("fake_torino"), states, bins, shots) <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["fake_fez", "fake_torino"])
def test_iris_runs_with_the_default_shots(backend):
    fitted = model(max_iter="auto").fit(ROWS)
    assert loss(fitted, chip(backend), ROWS, SPECIES, fitted.shots_needed_) <= 0.1


@pytest.mark.slow
def test_a_model_from_one_chip_runs_there_and_is_checked_on_another(ising, fitted_on_fez, tmp_path):
    _, states, bins = ising
    unknown = copy.copy(fitted_on_fez)  # as in the files of earlier releases
    unknown._map = unknown._map._replace(signals=None)
    for source in (fitted_on_fez, reloaded(fitted_on_fez, tmp_path), unknown):
        placed = on(source, chip("fake_fez", copies=2)).transform(states)
        assert accuracy(source, placed, bins) >= 0.9
        with pytest.raises(NoSignalError, match=REFUSAL):
            on(source, "fake_manila").transform(states)
    assert loss(fitted_on_fez, chip(min_signal=0), states, bins) > 0.15


@pytest.mark.slow
def test_an_ideal_device_reads_a_model_from_a_chip_as_that_chip_does(ising, fitted_on_fez):
    fitted, states = fitted_on_fez, ising[1]
    calibration = fitted.module_.network.scale.clone()
    for device, shots in [("qtsne.qubit", None), ("aer", 10**5)]:
        placed = on(fitted, device, shots).transform(states)
        assert displacement(fitted, placed) < 0.25
    assert (fitted.module_.network.scale == calibration).all()


@pytest.mark.slow
def test_a_head_that_has_learnt_a_chips_errors_is_not_read_without_them(ising):
    _, states, bins = ising
    fitted = model(device=chip(min_signal=0), shots=32768, head="linear").fit(states)
    with pytest.raises(NoSignalError, match="has learnt the errors"):
        on(fitted, "qtsne.qubit", None).transform(states)
    layer = fitted.module_.on("qtsne.qubit")
    unchecked = read_out(layer, states, lambda: fitted._map.signals)
    on_chip = accuracy(fitted, fitted.transform(states), bins)
    assert accuracy(fitted, unchecked, bins) < on_chip - 0.15


@pytest.mark.slow
def test_a_fit_on_aer_is_no_fit_on_a_chip(ising, tmp_path):
    fitted = model(device="aer").fit(ising[1])
    for source in (fitted, reloaded(fitted, tmp_path)):
        with pytest.raises(NoSignalError, match=REFUSAL):
            on(source, "fake_manila").transform(ising[1])
    assert loss(fitted, chip(min_signal=0), *ising[1:]) > 0.15


@pytest.mark.slow
def test_a_deep_model_of_a_table_needs_more_shots():
    deep = model(n_layers=36).fit(ROWS)
    with pytest.raises(NoSignalError, match="more than 64 shots"):
        on(deep, "fake_manila", 64).transform(ROWS)
    assert loss(deep, chip(min_signal=0), ROWS, SPECIES, 64) > 0.15
    assert loss(deep, chip("fake_fez"), ROWS, SPECIES) <= 0.1


@pytest.mark.slow
def test_the_prediction_follows_the_mitigation(iris):
    found = []
    for mitigation in ({"readout": False}, {}, {"zne_scales": [1, 3]}):
        moved = on(iris, chip(min_signal=0, **mitigation), 10**5)
        found.append(moved.plan(ROWS).transform_displacement)
        assert found[-1] == pytest.approx(displacement(iris, moved.transform(ROWS)), abs=0.15)
    assert found == sorted(found, reverse=True)


def quench(n_qubits, n_steps, field):
    circuit = QuantumCircuit(n_qubits)
    for _ in range(n_steps):
        circuit.rx(field, range(n_qubits))
        for k in [*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)]:
            circuit.rzz(0.5, k, k + 1)
    return circuit


def quenches(n_qubits, n_steps):
    return States.from_qiskit([quench(n_qubits, n_steps, h) for h in np.linspace(0.1, 1.2, 20)])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["fake_fez", "fake_torino"])
def test_shallow_circuits_of_eight_qubits_run(backend):
    states = quenches(8, 2)
    fitted = model(train_shots=1024).fit(states)
    one_chain = qp.device("qtsne.qiskit", backend=backend, packing={"max_copies": 1})
    assert displacement(fitted, on(fitted, one_chain).transform(states)) < 0.4


@pytest.mark.slow
def test_a_fit_too_wide_for_a_trial_is_judged_by_its_signal():
    wide = model(device="fake_fez", shots=128, metric="observables", seriation=False, max_iter=2)
    states = quenches(12, 20)
    assert wide.plan(states).displacement is None
    with pytest.raises(NoSignalError, match="128 shots would tell as much as"):
        wide.fit(states)


def narrow_family(n_steps):
    """Quenches of the same total field, whose correlators differ little. It has three bins."""
    fields = np.linspace(0.2, 2.4, 30)
    states = States.from_qiskit([quench(5, n_steps, field / n_steps) for field in fields])
    return states, np.arange(30) // 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutOfRangeWarning")
def test_states_that_are_measured_once_keep_their_places_or_are_refused():
    shallow, bins = narrow_family(2)
    assert loss(model(strategy="shadows").fit(shallow), chip(), shallow, bins) < 0.1
    deep = narrow_family(12)[0]
    fitted = model(strategy="shadows").fit(deep)
    with pytest.raises(NoSignalError, match=REFUSAL):
        on(fitted, chip()).transform(deep)
    assert loss(fitted, chip(min_signal=0), deep, bins) > 0.15


@pytest.mark.slow
def test_a_fit_of_correlators_needs_most_of_their_signal(tmp_path):
    refused = model(strategy="shadows", device=chip(), max_iter=5)
    with pytest.raises(NoSignalError, match="A map of correlators needs 70%"):
        refused.fit(narrow_family(12)[0])
    states = narrow_family(7)[0]
    fitted = reloaded(refused.fit(states), tmp_path)
    assert on(fitted, chip()).transform(states).shape == (30, 2)
    with pytest.raises(NoSignalError, match="In the fit they kept 7"):
        on(fitted, "qtsne.qubit", None).transform(states)
