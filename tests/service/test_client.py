"""What the user is told when the service refuses, a backend is gone, or a reply is odd."""

from functools import partial

import numpy as np
import pytest
import qiskit_ibm_runtime

from pl_qtsne.backends.config import load_config
from pl_qtsne.errors import BudgetError, InputError, ServiceError

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions"
)


@pytest.fixture
def model(model):
    """Its fit is a calibration and a readout."""
    return partial(model, max_iter=0)


@pytest.mark.parametrize(("release", "is_old"), [("0.47.0", True), ("0.48.0", False)])
@pytest.mark.parametrize("call", ["plan", "fit"])
def test_a_service_that_refuses_everything_is_quoted(
    call, release, is_old, ibm, model, rows, monkeypatch
):
    monkeypatch.setattr(qiskit_ibm_runtime, "__version__", release)
    ibm.refusal = 400, "This API version has been sunset."
    with pytest.raises(ServiceError, match="has been sunset") as refusal:
        getattr(model(), call)(rows)
    assert ("pip install --upgrade" in str(refusal.value)) == is_old


@pytest.mark.parametrize("call", ["plan", "fit"])
def test_a_retired_backend_lists_the_accounts_own(call, ibm, model, rows, qpu):
    ibm.rep_delays = {"ibm_one": 250, "ibm_two": 250}
    with pytest.raises(InputError, match=r"'ibm_torino'.*ibm_one, ibm_two"):
        getattr(model(device=qpu(backend="ibm_torino")), call)(rows)


def test_the_shipped_config_takes_a_cheap_chip_and_a_run_keeps_it(ibm, model, rows, stand_in):
    def kill(_):
        raise stand_in.Killed

    model = partial(model, device="ibm_open_plan", max_iter=1)
    ibm.rep_delays = {"ibm_dear": 4000, "ibm_two": 250}
    with pytest.raises(stand_in.Killed):
        model(callbacks=kill).fit(rows)
    ibm.rep_delays = {"ibm_one": 250}
    with pytest.raises(InputError, match=r"began on ibm_two.*another run_dir"):
        model().fit(rows)
    ibm.rep_delays = {"ibm_one": 250, "ibm_two": 250}
    model().fit(rows)
    assert {job.request["backend"] for job in ibm.jobs.values()} == {"ibm_two"}
    assert not ibm.paid_twice()


def test_a_run_that_named_the_usual_chip_is_found_by_the_shipped_config(ibm, model, rows):
    ibm.rep_delays = {"ibm_cheap": 1, "ibm_fez": 250}
    first = model(device=load_config("ibm_open_plan").changed(backend="ibm_fez")).fit(rows)
    again = model(device="ibm_open_plan").fit(rows)
    np.testing.assert_array_equal(again.embedding_, first.embedding_)
    assert len(ibm.jobs) == 2


def test_a_plan_says_whose_calibration_and_costs_it_used(ibm, model, rows, monkeypatch):
    assert "calibration of ibm_manila" in str(model().plan(rows))
    assert "260 µs" in str(model().plan(rows)) and "bills" not in str(model().plan(rows))
    assert "2 bills" in str(model().fit(rows).plan(rows[::-1]))
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    assert "calibration of fake_manila, in place of ibm_manila" in str(model("new").plan(rows))


def test_an_empty_reply_for_results_is_asked_again(ibm, model, rows):
    ibm.n_empty_results = 1000
    with pytest.raises(ServiceError, match=r"no result.*carries on"):
        model().fit(rows)
    ibm.n_empty_results = 2
    assert model().fit(rows).usage_.jobs == len(ibm.jobs) == 2


def test_no_request_of_a_run_can_hang(ibm, model, rows):
    model().fit(rows)
    assert set(ibm.untimed) <= {"/backends"}  # which the client asks for as it is made


def test_a_job_that_is_cancelled_in_the_queue_is_free(ibm, model, rows):
    ibm.faults = {1: "cancelled in the queue"}
    with pytest.raises(ServiceError, match="cancelled"):
        (fitted := model()).fit(rows)
    assert fitted.spent_.qpu_seconds == ibm.billed == 0


@pytest.mark.parametrize("fields", ["seconds", "units", "bare units"])
def test_a_bill_and_a_quota_are_read_in_any_unit(fields, ibm, model, rows):
    ibm.bills_in, ibm.overhead = fields, 4.2
    assert model().fit(rows).usage_.qpu_seconds == ibm.billed == 10
    ibm.quota = 12
    with pytest.raises(BudgetError, match=r"2\.0 are left of the IBM"):
        model("other").fit(rows)


@pytest.mark.skipif(qiskit_ibm_runtime.__version__ < "0.48", reason="its API has only seconds")
def test_a_session_is_read_in_resource_units(ibm, model, rows, qpu):
    ibm.bills_in = "units"
    fitted = model(device=qpu(mode="session", plan="paid", instance="lab")).fit(rows)
    assert fitted.spent_.qpu_seconds == ibm.billed


def test_without_a_bill_a_run_stops_and_then_counts_each_job_at_its_limit(ibm, model, rows):
    ibm.bills_in, ibm.overhead = "nothing", 8
    with pytest.raises(ServiceError, match=r"no bill.*time limit"):
        model(max_iter=5, budget=70).fit(rows)
    assert len(ibm.jobs) == 1
    with pytest.raises(BudgetError):
        (fitted := model(max_iter=5, budget=70)).fit(rows)
    assert len(ibm.jobs) > 1 and ibm.billed <= fitted.spent_.qpu_seconds <= 70
    ibm.bills_in = "seconds"
    assert model(max_iter=5).fit(rows).usage_.qpu_seconds == ibm.billed


@pytest.fixture
def interrupted(ibm, model, rows, stand_in):
    """Makes a packed model whose first try was killed after its first step."""

    def kill(step):
        if step.iteration == 1:
            raise stand_in.Killed

    make = partial(model, strategy="scratch", max_iter=3)
    with pytest.raises(stand_in.Killed):
        make(callbacks=kill).fit(rows)
    return make


def calibrations(ibm):
    return sum(job.work[1].startswith("once") for job in ibm.completed)


@pytest.mark.parametrize(("hours", "expected"), [(1, 1), (72, 2)])
def test_a_run_that_is_resumed_days_later_calibrates_again(hours, expected, interrupted, ibm, rows):
    ibm.now += 3600 * hours
    fitted = interrupted().fit(rows)
    assert calibrations(ibm) == expected and len(ibm.jobs) == 4 + expected
    ibm.now += 3600 * hours
    np.testing.assert_array_equal(interrupted().fit(rows).embedding_, fitted.embedding_)
    assert len(ibm.jobs) == 4 + expected


@pytest.mark.parametrize("dead", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_qubit_that_dies_between_tries_costs_a_calibration(
    dead, interrupted, ibm, rows, tmp_path
):
    ibm.dead_qubits = [dead]
    fitted = interrupted().fit(rows)
    assert dead not in fitted.layout_ and fitted.n_iter_ == 3
    assert len(ibm.completed) == len(ibm.jobs) == 6 and calibrations(ibm) == 2
    next(tmp_path.rglob("checkpoint.npz")).unlink()
    np.testing.assert_array_equal(interrupted().fit(rows).embedding_, fitted.embedding_)
    assert len(ibm.jobs) == 6


def test_a_job_that_was_entered_but_never_sent_does_not_go_to_a_dead_qubit(
    interrupted, ibm, rows, stand_in, monkeypatch
):
    def kill(*_):
        raise stand_in.Killed

    with monkeypatch.context() as patch, pytest.raises(stand_in.Killed):
        patch.setattr(ibm, "_post", kill)
        interrupted().fit(rows)
    ibm.dead_qubits = [1]
    assert interrupted().fit(rows).spent_.qpu_seconds == ibm.billed
    assert len(ibm.completed) == len(ibm.jobs) == 6
