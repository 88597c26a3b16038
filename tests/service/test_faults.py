"""Whatever goes wrong, a run ends as an undisturbed one does, and pays for no job twice."""

import errno
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import States
from pl_qtsne.errors import BudgetError, FileFormatError, InputError, ServiceError
from pl_qtsne.runs.journal import Journal
from pl_qtsne.training import placement

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions:DeprecationWarning"
)
IN_SESSION = {"mode": "session", "plan": "paid", "instance": "lab"}
_undisturbed = {}


@pytest.fixture
def model(model, strategy):
    """Each test here runs on the textbook's strategy and on the default."""
    return partial(model, **strategy)


@pytest.fixture
def undisturbed(new_service, model, rows, strategy):
    """The fit with no fault, and the service that it ran on."""
    name = strategy["strategy"]
    if name not in _undisturbed:
        ibm = new_service()
        _undisturbed[name] = model("calm").fit(rows), ibm
    return _undisturbed[name]


@pytest.fixture
def ends_well(undisturbed, weights):
    def check(fitted, ibm):
        calm = undisturbed[0]
        np.testing.assert_array_equal(weights(fitted), weights(calm))
        np.testing.assert_array_equal(fitted.embedding_, calm.embedding_)
        np.testing.assert_array_equal(fitted.history_, calm.history_)
        assert sum(job.executions for job in ibm.completed) == calm.usage_.shots
        assert fitted.usage_.shots == calm.usage_.shots
        assert fitted.usage_.qpu_seconds == pytest.approx(ibm.billed)
        assert not ibm.paid_twice() and not ibm.n_refused

    return check


def die(ibm, fit, at, death):
    ibm.dies_at, ibm.death = ibm.n_moments + at, death
    with pytest.raises(death):
        fit()
    ibm.dies_at = math.inf


@pytest.mark.parametrize("n_runs", [2, pytest.param(50, marks=pytest.mark.slow)])
def test_runs_killed_at_random_points(
    n_runs, undisturbed, new_service, model, rows, ends_well, stand_in
):
    calm = undisturbed[1]
    for k, at in enumerate(np.random.default_rng(n_runs).choice(calm.n_moments, n_runs, False)):
        ibm = new_service()
        die(ibm, lambda k=k: model(f"run{k}").fit(rows), at + 1, stand_in.Killed)
        ends_well(model(f"run{k}").fit(rows), ibm)
        assert len(ibm.jobs) == len(calm.jobs)


@pytest.mark.slow
@pytest.mark.parametrize("mode", [{}, {"mode": "batch"}, IN_SESSION])
@pytest.mark.parametrize("is_ctrl_c", [False, True])
def test_a_run_with_no_seed_that_is_stopped_again_and_again(
    mode, is_ctrl_c, new_service, model, rows, qpu, weights, stand_in, tmp_path
):
    """On states, with measured fidelities, SAM, and calls of several jobs."""
    states = States.from_vectors(_vectors())
    settings = {"device": qpu(**mode, limits={"executions_per_job": 2048}), "optimizer": "sam"}
    settings |= {"fidelity_method": "bell", "max_iter": 2, "budget": 5000}
    ibm, rng, fitted, n_deaths = new_service(), np.random.default_rng(1), None, 0
    while fitted is None:
        ibm.dies_at = ibm.n_moments + rng.integers(20, 150)
        ibm.death = KeyboardInterrupt if is_ctrl_c else stand_in.Killed
        try:
            fitted = model(random_state=None, **settings).fit(states)
        except ibm.death:
            n_deaths += 1
    ibm.dies_at = math.inf
    assert n_deaths > 5 and not ibm.paid_twice() and not ibm.n_refused
    assert fitted.usage_.qpu_seconds == pytest.approx(ibm.billed, rel=0.01)
    (record,) = Journal(tmp_path / "run").table("run").values()
    calm_service = new_service()
    calm = model("calm", random_state=record["seed"], **settings).fit(states)
    np.testing.assert_array_equal(weights(fitted), weights(calm))
    assert len(ibm.jobs) == len(calm_service.jobs)


def _vectors():
    vectors = np.random.default_rng(0).normal(size=(6, 8)).view(complex)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_faults_that_pass_by_themselves(undisturbed, ends_well, ibm, model, rows):
    names = ["lost reply", 429, 500, "system error", "repeated POST", "long queue", "too long"]
    ibm.faults = dict(enumerate(names, 1))
    ibm.outages = dict.fromkeys([*range(30, 34), 50, 77], -1) | {60: 502, 90: 429}
    ends_well(model().fit(rows), ibm)
    # Two refusals, a failure, and the halves of a job.
    assert ibm.n_posts == len(undisturbed[1].jobs) + 2 + 1 + 2
    assert len(ibm.jobs) == ibm.n_posts - 2 + 1


@pytest.mark.parametrize("mode", [{"mode": "batch"}, IN_SESSION])
@pytest.mark.slow
def test_an_expired_session_is_replaced(mode, ends_well, ibm, model, rows, qpu):
    ibm.faults = {2: "session expired", 4: "session ends"}
    ends_well(model(device=qpu(**mode)).fit(rows), ibm)
    assert [session["state"] for session in ibm.sessions.values()] == ["closed"] * 3
    assert all(job.request["session_id"] for job in ibm.jobs.values())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("user error", "do not match the target"),
        ("cancelled", "cancelled"),
        (400, "not accepted"),
        (401, "not accepted"),
    ],
)
@pytest.mark.slow
def test_our_own_faults_stop_the_run_with_their_cause(fault, message, ends_well, ibm, model, rows):
    ibm.faults = {3: fault}
    with pytest.raises(ServiceError, match=message):
        model().fit(rows)
    assert ibm.n_posts == 3
    ends_well(model().fit(rows), ibm)


def test_system_errors_are_tried_only_a_few_times(ibm, model, rows):
    ibm.faults = dict.fromkeys(range(100), "system error")
    with pytest.raises(ServiceError, match="Internal Error"):
        model().fit(rows)
    assert (ibm.n_posts, ibm.billed) == (4, 0)


@pytest.mark.slow
def test_a_connection_that_stays_lost(ends_well, ibm, model, rows):
    ibm.outages = dict.fromkeys(range(40, 400), -1)
    with pytest.raises(ServiceError, match="the same call carries on"):
        model().fit(rows)
    ibm.outages = {}
    ends_well(model().fit(rows), ibm)


def test_a_journal_that_has_lost_its_last_lines(ends_well, ibm, model, rows, tmp_path):
    die(ibm, lambda: model().fit(rows), 150, KeyboardInterrupt)
    path = tmp_path / "run" / "journal.log"
    lines = path.read_bytes().splitlines(keepends=True)
    last_job = max(k for k, line in enumerate(lines) if b'"job_id": null' in line)
    path.write_bytes(b"".join(lines[:last_job]) + lines[last_job][:50])
    ends_well(model().fit(rows), ibm)


@pytest.mark.slow
def test_a_run_keeps_its_layout_when_the_chip_drifts(ends_well, undisturbed, ibm, model, rows):
    die(ibm, lambda: model().fit(rows), 150, KeyboardInterrupt)
    ibm.poor_qubits = undisturbed[0].layout_
    fitted = model().fit(rows)
    ends_well(fitted, ibm)
    assert fitted.layout_ == ibm.poor_qubits != model("new", max_iter=0).fit(rows).layout_


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("damage", [cut_short, pytest.param(Path.unlink, marks=pytest.mark.slow)])
@pytest.mark.parametrize("is_finished", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_lost_or_damaged_checkpoint_or_result_costs_nothing(
    damage, is_finished, undisturbed, ends_well, ibm, model, rows, tmp_path, stand_in
):
    if is_finished:
        model().fit(rows)
    else:
        die(ibm, lambda: model().fit(rows), 0.85 * undisturbed[1].n_moments, stand_in.Killed)
    (folder,) = (tmp_path / "run" / "runs").iterdir()
    for path in [folder / "checkpoint.npz", min(folder.glob("step*"))]:
        damage(path)
    ends_well(model().fit(rows), ibm)


def test_a_journal_that_cannot_be_written_is_named(ends_well, ibm, model, rows, monkeypatch):
    """It is not taken for a lost connection, even in the middle of a submission."""
    fsync = os.fsync

    def full_after_a_submission(descriptor):
        if ibm.n_posts == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*journal\.log"):
        patch.setattr(os, "fsync", full_after_a_submission)
        model().fit(rows)
    ends_well(model().fit(rows), ibm)


def test_a_job_is_journalled_before_it_is_waited_for(ibm, model, rows, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ibm, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model().fit(rows)
    (job,) = Journal(tmp_path / "run").table("job").values()
    assert (job["job_id"], job["state"]) == ("job0", "sent")


@pytest.mark.slow
def test_with_no_run_dir_and_no_seed_the_same_call_carries_on(ibm, model, rows, stand_in):
    die(ibm, lambda: model(None, random_state=None).fit(rows), 150, stand_in.Killed)
    fitted = model(None, random_state=None).fit(rows)
    assert len(ibm.jobs) == fitted.usage_.jobs == fitted.plan(rows).jobs


@pytest.mark.slow
def test_other_data_or_settings_start_another_run(ibm, model, rows, qpu):
    def tilted(x, wires):
        for k, wire in enumerate(wires):
            qp.RY(0.9 * x[k], wire)

    first = model(max_iter=0).fit(rows)
    changes = [{"shots": 65}, {"random_state": 1}, {"encoding": tilted}, {"perplexity": 2}]
    changes.append({"device": qpu(mitigation={"readout": False})})
    for change in changes:
        before = ibm.n_posts
        model(max_iter=0, **change).fit(rows)
        assert ibm.n_posts > before
    before = ibm.n_posts
    model(max_iter=0).fit(rows + 1e-9 * np.eye(6, 2))
    assert ibm.n_posts > before
    before = ibm.n_posts
    again = model(max_iter=0, budget=999, verbose=True, device=qpu(mode="batch")).fit(rows)
    np.testing.assert_array_equal(again.embedding_, first.embedding_)
    assert ibm.n_posts == before


def test_results_of_other_circuits_are_never_taken(ibm, model, rows):
    def nudge(step):
        step.module.weights.data += 0.1

    model(max_iter=1, callbacks=lambda _: True).fit(rows)
    before = ibm.n_posts
    with pytest.raises(FileFormatError, match="other circuits"):
        model(max_iter=1, callbacks=[nudge, lambda _: True]).fit(rows)
    assert ibm.n_posts == before


def test_equal_circuits_get_fresh_shots(ibm, model, rows):
    fitted = model(max_iter=0).fit(rows)
    before = ibm.n_posts
    fitted.transform(rows), fitted.transform(rows)
    assert ibm.n_posts == before + 2 and not ibm.paid_twice()


def test_an_interrupted_transform_collects_its_job(ibm, model, rows):
    fitted = model(max_iter=0).fit(rows)
    before, ibm.faults = ibm.n_posts, {ibm.n_posts + 1: "long queue"}
    die(ibm, lambda: fitted.transform(rows), 150, KeyboardInterrupt)
    assert ibm.n_posts == before + 1
    assert fitted.transform(rows).shape == (6, 2) and ibm.n_posts == before + 1


def test_a_transform_that_is_stopped_after_its_last_job(ibm, model, rows, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    fitted = model(max_iter=0).fit(rows)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(placement, "_row_features", interrupt)
        fitted.transform(rows)
    before = ibm.n_posts
    assert fitted.transform(rows).shape == (6, 2) and ibm.n_posts == before


def test_a_quota_that_runs_out_in_the_queue_does_not_mean_waiting_for_ever(ibm, model, rows):
    sleep = ibm.sleep

    def others_use_the_quota(seconds):
        ibm.quota = 0
        sleep(seconds)

    ibm.sleep = others_use_the_quota
    with pytest.raises(BudgetError, match="no time left"):
        model().fit(rows)


def test_two_runs_cannot_share_a_folder_at_once(ibm, model, rows):
    def rival(_):
        with ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="Another run"):
            pool.submit(model().fit, rows).result()
        return True

    assert model(callbacks=rival).fit(rows).n_iter_ == 1


def test_the_user_sees_the_queue_and_the_spending(ibm, model, rows, capsys):
    model(max_iter=0, verbose="auto").fit(rows)
    told = capsys.readouterr().err
    assert "queued on ibm_manila, where 7 jobs wait" in told
    assert f"done. {ibm.billed:.1f} of 1,000 QPU seconds used" in told


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("warm", 14),  # which leaves no step on the device
        pytest.param("warm_shift", 30, marks=pytest.mark.slow),
        pytest.param("warm", 30, marks=pytest.mark.slow),
        pytest.param("scratch", 30, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("strategy", [{}], ids=["own"])
def test_a_sized_fit_that_is_killed_again_and_again(
    name, budget, new_service, model, rows, weights, stand_in
):
    settings = {"strategy": name, "budget": budget, "max_iter": 6, "optimizer": "sam"}
    calm_service = new_service()
    calm = model("calm", **settings).fit(rows)
    ibm, fitted, n_deaths = new_service(), None, 0
    while fitted is None:
        ibm.dies_at = ibm.n_moments + 25 + 3 * n_deaths
        try:
            fitted = model(**settings).fit(rows)
        except stand_in.Killed:
            n_deaths += 1
    ibm.dies_at = math.inf
    assert n_deaths > 1 and not ibm.paid_twice() and len(ibm.jobs) == len(calm_service.jobs)
    np.testing.assert_array_equal(weights(fitted), weights(calm))
    steps = []
    again = model(callbacks=steps.append, **settings).fit(rows)
    np.testing.assert_array_equal(again.embedding_, calm.embedding_)
    assert not steps and len(ibm.jobs) == len(calm_service.jobs)
