"""Any Qiskit backend in `qtsne.qiskit`: its gates, its limits, its bill, and killed runs."""

import math
import os
import signal

import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from pl_qtsne.backends.pubs import Pub
from pl_qtsne.backends.vendor import backend as backend_module
from pl_qtsne.backends.vendor import paid
from pl_qtsne.backends.vendor.jobs import JobLimits, split_into_jobs
from pl_qtsne.errors import BudgetError, InputError, ServiceError

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")


def on(backend, **keywords):
    return qp.device(
        "qtsne.qiskit", backend=backend, mitigation={"calibration_shots": 100}, **keywords
    )


def circuit(x):
    qp.RY(x, 0), qp.X(1), qp.CNOT([0, 2]), qp.CRX(2 * x, [2, 1]), qp.RX(0.4, 2)
    return qp.probs([0, 1]), qp.expval(qp.Y(2))


@pytest.mark.parametrize(
    ("gates", "is_line"),
    [
        (("r", "rz", "rxx"), False),
        (("r", "cz"), True),
        (("rx", "rz", "cz"), True),
        (("rz", "sx", "x", "ecr"), True),
    ],
)
def test_a_qnode_gives_what_default_qubit_does(gates, is_line, mocks, service):
    backend, angles = mocks.Backend(service, gates, is_line=is_line), np.array([0.3, 1.4, 2.5])
    backend.max_shots, backend.max_circuits = 1500, 4
    found = qp.QNode(circuit, on(backend, max_shots=10**5), shots=4000)(angles)
    expected = qp.QNode(circuit, qp.device("default.qubit"))(angles)
    for own, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, theirs, atol=0.06)


def test_a_circuit_is_translated_once_for_all_its_rows_and_calls(mocks, service, monkeypatch):
    made, make = [], backend_module.preset_passes
    counted = lambda *a, **k: made.append(1) or make(*a, **k)  # noqa: E731
    monkeypatch.setattr(backend_module, "preset_passes", counted)
    device = on(mocks.Backend(service), max_shots=10**4)
    qnode = qp.QNode(lambda x: (qp.RY(x, 0), qp.expval(qp.Z(0)))[1], device, shots=10)
    qnode(np.arange(12.0)), qnode(np.arange(7.0))
    assert [len(job.circuits) for job in service.jobs] == [2, 5, 5, 2, 5, 2]
    assert len(made) == 2  # and once for the calibration's X


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 700)), min_size=1, max_size=4),
    st.integers(20, 300),
    st.integers(1, 12),
)
def test_jobs_give_each_row_its_shots_within_the_limits(shapes, shots, circuits):
    pubs = [Pub(QuantumCircuit(1), np.zeros((n_rows, 1)), own) for n_rows, own in shapes]
    given = [np.zeros(n_rows, int) for n_rows, _ in shapes]
    for job in split_into_jobs(pubs, JobLimits(shots, circuits, 1000)):
        assert 0 < job.shots <= shots and len(job.circuits) <= min(circuits, 1000 / job.shots)
        for k, row in job.circuits:
            given[k][row] += job.shots
    assert [own.tolist() for own in given] == [[own] * n_rows for n_rows, own in shapes]


def test_a_backend_needs_max_shots_and_the_plan_is_its_bill(mocks, service, model, rows):
    device = on(mocks.Backend(service), prices={"shot": 0.08, "task": 0.3})
    with pytest.raises(BudgetError, match=r"nothing was sent to it\. Set max_shots"):
        model(device, budget=600).fit(rows)
    with pytest.raises(BudgetError, match="Set max_shots"):
        qp.QNode(circuit, device)(0.1)
    with pytest.raises(BudgetError, match="100 are left of max_shots"):
        model(device, max_shots=100).fit(rows)
    plan = model(device).plan(rows)
    assert not service.jobs
    usage = model(device, max_shots=plan.shots).fit(rows).usage_
    assert (
        (plan.jobs, plan.shots) == (usage.jobs, usage.shots) == (len(service.jobs), service.shots)
    )
    assert plan.price == pytest.approx(0.08 * service.shots + 0.3 * len(service.jobs))


def test_a_backend_that_costs_nothing_needs_no_cap(mocks, service, model, rows):
    usage = model(on(mocks.Backend(service)), assume_local=True, max_iter=0).fit(rows).usage_
    assert (usage.jobs, usage.shots) == (len(service.jobs), service.shots)


def test_a_devices_own_cap_covers_its_qnodes_and_estimators(mocks, service, model, rows):
    device = on(mocks.Backend(service), max_shots=700)
    qp.QNode(circuit, device, shots=100)(0.1)
    with pytest.raises(BudgetError, match=f" {700 - service.shots} are left of max_shots"):
        clone(model(device, max_iter=0)).fit(rows)


def test_two_machines_do_not_share_results(mocks, service, model, rows):
    counts = []
    for name in ("acme_1", "acme_1", "acme_2"):
        model(on(mocks.Backend(service, name=name)), max_shots=10**4, max_iter=0).fit(rows)
        counts.append(service.shots)
    assert counts == [counts[0], counts[0], 2 * counts[0]]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"backend": "ibm_fez", "limits": {"circuits_per_job": 5}}, "not limits of IBM's"),
        ({"backend": "aer", "options": {"a": 1}}, "for a PennyLane device"),
        ({"mitigation": {"twirling": True}}, "Only IBM's service"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(keywords, message, mocks, service):
    with pytest.raises(InputError, match=message):
        qp.device("qtsne.qiskit", **{"backend": mocks.Backend(service)} | keywords)


def test_the_shipped_ion_trap_counts_jobs_by_its_limits(model):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    fitted = model("fake_ion", shots=4000, max_iter=0).fit(rows)
    assert (fitted.usage_.circuits, fitted.usage_.shots, fitted.usage_.jobs) == (120, 240_000, 3)


@pytest.mark.parametrize("kind", ["Backend", "Forgetful"])
@pytest.mark.parametrize(("fault", "n_again"), [("offline", 0), ("fails", 1)])
def test_only_a_job_that_failed_is_sent_again(fault, n_again, kind, mocks, service, model, rows):
    service.faults = {1: fault}
    fit = model(on(getattr(mocks, kind)(service)), max_shots=10**4, max_iter=0).fit
    with pytest.raises(ServiceError, match=r"no result for job job1 .*(no route|an ion was lost)"):
        fit(rows)
    assert fit(rows).spent_.shots == service.shots and service.n_paid_twice == n_again


def test_a_transform_takes_the_calibration_of_its_fit(mocks, service, model, rows):
    fitted = model(on(mocks.Backend(service)), max_shots=10**4, max_iter=0).fit(rows)
    calibrated = service.shots
    assert calibrated > 6 * 64
    fitted.set_params(max_shots=calibrated + 6 * 64).transform(rows)
    assert fitted.spent_.shots == service.shots == calibrated + 6 * 64


def test_ctrl_c_during_a_submission_keeps_its_receipt(mocks, service, model, rows):
    class Interrupted(mocks.Backend):
        def run(self, circuits, shots):
            if len(service.jobs) == 1:
                os.kill(os.getpid(), signal.SIGINT)
            return super().run(circuits, shots)

    fit = model(on(Interrupted(service)), max_shots=10**4, max_iter=0).fit
    # A job in a shell's background starts with SIGINT ignored.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        fit(rows)
    signal.signal(signal.SIGINT, former)
    assert fit(rows).usage_.shots == service.shots and not service.n_paid_twice


@pytest.fixture
def mortal(mortal_writes, mocks):
    """Makes a service at whose moments the process can die, with those of each write to disk."""

    def install():
        service = mocks.Service()
        mortal_writes(service, mocks.Killed, lambda: setattr(service, "is_unconfirmed", False))
        return service

    return install


@pytest.mark.parametrize("kind", ["Backend", "Forgetful"])
@pytest.mark.parametrize("n_runs", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_runs_killed_at_random_points(kind, n_runs, mortal, mocks, model, rows, tmp_path):
    """A job is paid again only if the vendor cannot find it, or its id never reached the disk."""

    def fit(service, folder, max_shots):
        device = on(getattr(mocks, kind)(service))
        return model(device, max_shots=max_shots, run_dir=tmp_path / folder).fit(rows)

    calm = fit(calm_service := mortal(), "calm", 10**4)
    assert calm.strategy_ == "warm" and not calm_service.n_paid_twice
    for at in np.random.default_rng(n_runs).choice(calm_service.n_moments, n_runs, False):
        service, cap = mortal(), calm_service.shots
        service.dies_at = at + 1
        with pytest.raises(mocks.Killed):
            fit(service, f"run{at}", cap)
        service.dies_at = math.inf
        paid._held.clear()  # as in a new process
        try:
            resumed = fit(service, f"run{at}", cap)
        except BudgetError:  # a job that may have been sent counts as spent
            assert service.shots <= cap
            resumed = fit(service, f"run{at}", cap := cap + 5 * 64)
        assert service.shots <= resumed.spent_.shots <= cap
        assert service.n_paid_twice <= (kind == "Forgetful" or service.died_unconfirmed)
        np.testing.assert_array_equal(resumed.embedding_, calm.embedding_)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(?s).*fits failed", "ignore:One or more of the test scores")
@pytest.mark.parametrize("folder", [None, "run"])
def test_a_grid_search_in_two_processes_spends_one_cap(folder, mocks, model, tmp_path):
    rows = np.random.default_rng(0).normal(size=(12, 2))
    device = on(mocks.Backend(mocks.Service(log := tmp_path / "bill")))
    each = model(device, max_iter=0).plan(rows[:6]).shots
    estimator = model(device, max_iter=0, max_shots=int(3.5 * each))
    estimator.set_params(run_dir=folder and tmp_path / folder)
    search = GridSearchCV(
        estimator,
        {"random_state": [0, 1, 2]},
        scoring=lambda fitted, *_: -fitted.kl_divergence_,
        cv=2,
        n_jobs=2,
        refit=False,
    ).fit(rows)
    scores = [search.cv_results_[f"split{k}_test_score"] for k in (0, 1)]
    assert np.isfinite(scores).sum() == 3
    assert np.loadtxt(log).sum() == estimator.spent_.shots == 3 * each
