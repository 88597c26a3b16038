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

ROWS, SPECIES = (part[::3] for part in load_iris(return_X_y=True))
REFUSAL = r"keep \d+% of their signal.*displaced by \d.*min_signal = 0"


def chip(backend="fake_manila", **mitigation):
    return qp.device("qtsne.qiskit", backend=backend, mitigation=mitigation, seed=0)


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


@pytest.fixture(scope="module")
def ising():
    states, fields = datasets.ising_chain(4, np.linspace(0.05, 2, 40))
    return model(train_shots=1024).fit(states), states, fields > 1


def test_a_map_that_survives_is_placed_where_the_plan_says(iris):
    moved = on(iris, "fake_manila")
    plan, placed = moved.plan(ROWS), moved.transform(ROWS)
    assert plan.transform_displacement == pytest.approx(displacement(iris, placed), rel=0.4)
    assert accuracy(iris, placed, SPECIES) >= 0.9
    assert f"{plan.transform_displacement:.2f} in transform (within" in str(plan)


def test_a_map_that_would_mislead_is_refused_unless_the_user_insists(ising, tmp_path):
    fitted, states, phases = ising
    fitted.save(tmp_path / "model.npz")
    for source in (fitted, QuantumTSNE.load(tmp_path / "model.npz")):
        moved = on(source, "fake_manila")
        with pytest.raises(NoSignalError, match=REFUSAL):
            moved.transform(states)
        assert moved.spent_.shots == 0
    plan = moved.plan(states)
    assert "in transform (over the limit" in str(plan)
    placed = on(fitted, chip(min_signal=0)).transform(states)
    assert plan.transform_displacement == pytest.approx(displacement(fitted, placed), rel=0.4)
    assert accuracy(fitted, placed, phases) < accuracy(fitted, fitted.embedding_, phases) - 0.15


def test_the_command_plans_and_refuses(ising, tmp_path):
    ising[0].save(tmp_path / "model.npz")
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)) + 1j)[0]
    np.save(tmp_path / "states.npy", vectors)
    files = [str(tmp_path / name) for name in ("model.npz", "states.npy")]
    options = ["--device", "fake_manila", "--shots", "8192", "--out", str(tmp_path / "out")]
    refused = CliRunner().invoke(app, ["transform", *files, *options])
    assert refused.exit_code == 1 and "would be displaced" in refused.output
    planned = CliRunner().invoke(app, ["plan", files[1], "--steps", "4", *options[:2]])
    assert planned.exit_code == 0 and "points are displaced by" in planned.output


@pytest.mark.parametrize("strategy", ["warm", "scratch", "textbook"])
def test_a_fit_that_the_noise_would_drown_is_refused_before_its_first_job(ising, strategy):
    drowned = model(device="fake_manila", shots=16, strategy=strategy, budget=1e6, max_iter=60)
    with pytest.raises(NoSignalError, match=REFUSAL):
        drowned.fit(ising[1])
    assert drowned.spent_.shots == 0


def test_shots_are_left_alone_where_the_backend_has_no_errors(ising):
    fitted, states, phases = ising
    assert accuracy(fitted, on(fitted, "aer").transform(states), phases) >= 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
def test_a_head_that_was_fitted_on_the_chip_may_place_points_there(ising, tmp_path):
    _, states, phases = ising
    fitted = model(device="fake_manila", shots=4096).fit(states)
    fitted.save(tmp_path / "model.npz")
    for source in (fitted, QuantumTSNE.load(tmp_path / "model.npz")):
        assert accuracy(fitted, source.transform(states), phases) >= 0.9


@pytest.mark.slow
def test_a_fit_on_aer_is_no_fit_on_a_chip(ising, tmp_path):
    fitted = model(device="aer").fit(ising[1])
    fitted.save(tmp_path / "model.npz")
    poor = qp.device("qtsne.qiskit", backend="fake_manila", transpilation={"layout": [4, 3, 2, 1]})
    for source in (fitted, QuantumTSNE.load(tmp_path / "model.npz")):
        with pytest.raises(NoSignalError, match=REFUSAL):
            on(source, poor).transform(ising[1])


@pytest.mark.slow
def test_a_deep_model_of_a_table_is_refused():
    deep = model(n_layers=16).fit(ROWS)
    with pytest.raises(NoSignalError, match="train_shots=1024"):
        on(deep, "fake_manila", 10**5).transform(ROWS)
    assert displacement(deep, on(deep, chip(min_signal=0), 10**5).transform(ROWS)) > 0.8


@pytest.mark.slow
def test_the_prediction_follows_the_mitigation(iris):
    found = []
    for mitigation in ({"readout": False}, {}, {"zne_scales": [1, 3]}):
        moved = on(iris, chip(min_signal=0, **mitigation), 10**5)
        found.append(moved.plan(ROWS).transform_displacement)
        assert found[-1] == pytest.approx(displacement(iris, moved.transform(ROWS)), abs=0.15)
    assert found == sorted(found, reverse=True)


def quenches(n_qubits, n_steps):
    circuits = []
    for field in np.linspace(0.1, 1.2, 20):
        circuits.append(circuit := QuantumCircuit(n_qubits))
        for _ in range(n_steps):
            circuit.rx(field, range(n_qubits))
            for k in [*range(0, n_qubits - 1, 2), *range(1, n_qubits - 1, 2)]:
                circuit.rzz(0.5, k, k + 1)
    return States.from_qiskit(circuits)


@pytest.mark.slow
def test_shallow_circuits_of_eight_qubits_run():
    states = quenches(8, 2)
    fitted = model(train_shots=1024).fit(states)
    one_chain = qp.device("qtsne.qiskit", backend="fake_fez", packing={"max_copies": 1})
    assert displacement(fitted, on(fitted, one_chain).transform(states)) < 0.4


@pytest.mark.slow
def test_a_fit_too_wide_for_a_trial_is_judged_by_its_signal():
    wide = model(device="fake_fez", shots=128, metric="observables", seriation=False, max_iter=2)
    states = quenches(12, 20)
    assert wide.plan(states).displacement is None
    with pytest.raises(NoSignalError, match="128 shots would tell as much as"):
        wide.fit(states)
