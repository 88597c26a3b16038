"""A `transform` takes an earlier run's calibration, if that is fresh and of the same circuits."""

import math
from functools import partial

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.errors import BudgetError

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.MapWarning", "ignore:The (RuntimeOptions|ParameterVector)"
)
slow = partial(pytest.param, marks=pytest.mark.slow)
DAY = 24 * 3600


@pytest.fixture
def qpu(qpu):
    """No untrained model is refused for its signal."""
    return qpu(mitigation={"min_signal": 0}).changed


@pytest.fixture
def model(model):
    return partial(model, strategy="auto", max_iter=0)


def new_calibrations(ibm, call):
    before = len(ibm.jobs)
    call()
    return sum(job.work[1].startswith("once") for job in list(ibm.jobs.values())[before:])


@pytest.mark.parametrize("folder", ["run", slow(None)])
def test_it_serves_for_a_day_from_when_it_was_measured(folder, ibm, model, rows):
    place = partial(model(folder).fit(rows).transform, rows)
    found = []
    for wait in (0, 0.9 * DAY, 0.2 * DAY, 0):
        ibm.now += wait
        found.append(new_calibrations(ibm, place))
    assert found == [0, 0, 1, 0]


def test_the_plan_counts_only_what_is_sent(ibm, model, rows):
    fitted = model().fit(rows)
    with pytest.raises(BudgetError, match="left of the budget") as refusal:
        fitted.set_params(budget=ibm.billed + 1).transform(rows)
    before = fitted.spent_
    fitted.set_params(budget=ibm.billed + 4.1).transform(rows)
    used = fitted.spent_.plus(before, -1)
    assert f"{used.circuits} circuits, {used.shots} shots and 1 jobs" in str(refusal.value)
    assert used.jobs == 1 and fitted.spent_.qpu_seconds == ibm.billed


@pytest.mark.slow
def test_a_saved_model_finds_it_in_the_run_dir(ibm, model, rows, qpu, tmp_path):
    model().fit(rows).save(tmp_path / "model.npz")
    saved = QuantumTSNE.load(tmp_path / "model.npz").set_params(device=qpu(), budget=100, shots=64)
    assert (
        new_calibrations(ibm, lambda: saved.set_params(run_dir=tmp_path / "run").transform(rows))
        == 0
    )


@pytest.mark.slow
def test_other_qubits_and_other_chips_are_calibrated(ibm, model, rows, qpu):
    fitted = model().fit(rows)
    ibm.rep_delays["ibm_other"], place = 250, partial(fitted.transform, rows)
    ibm.dead_qubits = fitted.layout_[:1]
    assert new_calibrations(ibm, place) == 1
    fitted.set_params(device=qpu(backend="ibm_other"))
    assert new_calibrations(ibm, place) == 1


@pytest.mark.slow
def test_a_deeper_model_in_the_same_folder_is_calibrated(ibm, model, rows, qpu, tmp_path):
    model().fit(rows)
    for n_layers, expected in [(1, 0), (3, 1)]:
        other = model(None, device="qtsne.qubit", n_layers=n_layers, random_state=1).fit(rows)
        other.set_params(device=qpu(), run_dir=tmp_path / "run")
        assert new_calibrations(ibm, partial(other.transform, rows)) == expected


def test_a_resumed_transform_keeps_the_one_that_its_job_was_sent_with(ibm, model, rows):
    fitted, ibm.faults = model().fit(rows), {ibm.n_posts + 1: "long queue"}
    ibm.dies_at, ibm.death = ibm.n_moments + 150, KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt):
        fitted.transform(rows)
    ibm.dies_at, ibm.now, before = math.inf, ibm.now + 2 * DAY, len(ibm.jobs)
    fitted.transform(rows)
    assert len(ibm.jobs) == before == 3


@pytest.mark.slow
def test_states_that_are_measured_once(ibm, model):
    states = States.from_circuit(qp.AngleEmbedding, np.linspace([0, 1], [3, 2], 6), 2)
    fitted = model(strategy="shadows", n_layers="auto", max_iter=2).fit(states)
    assert new_calibrations(ibm, lambda: fitted.transform(states)) == 0 and len(ibm.jobs) == 3


def test_a_simulated_chip_counts_and_places_the_same(model, rows):
    fitted = model(None, device="fake_manila", budget=None, shots=20_000).fit(rows)
    placed = fitted.transform(rows)
    assert fitted.spent_.jobs == fitted.usage_.jobs + 1
    assert (np.abs(placed - fitted.embedding_) < 6 * fitted.embedding_std_).all()
