"""Runs learn from their bills: they end within the budget, or stop before much is spent."""

import math
from functools import partial

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, States, collect_shadows, fidelity_matrix
from pl_qtsne.errors import BudgetError

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.MapWarning", "ignore:The (RuntimeOptions|ParameterVector)"
)
slow = partial(pytest.param, marks=pytest.mark.slow)
THREE_TIMES = {
    "shots": {"slowness": 3},
    "all": {"slowness": 3, "overhead": 6, "row_seconds": 0.003, "tells_execution_time": False},
    "jobs": {"overhead": 7},
    "rows": {"row_seconds": 0.012},
}


@pytest.fixture
def chip(qpu):
    """The config with the default size of a calibration."""
    return qpu(mitigation={"calibration_shots": 8192})


def states(count):
    angles = np.random.default_rng(0).uniform(0, 3, (count, 2))
    return States.from_circuit(qp.AngleEmbedding, angles, 2)


def timed_out(ibm):
    return [job for job in ibm.jobs.values() if job.state.get("reason_code") == 1305]


@pytest.mark.parametrize("rep_delay", [250, slow(4000), slow(1)])
def test_a_budget_of_the_plan_ends_with_a_map_in_four_jobs(rep_delay, ibm, model, rows, stand_in):
    ibm.rep_delays[stand_in.BACKEND] = rep_delay
    model = partial(model, strategy="auto", max_iter=20, shots=2048)
    plan = model(budget=None).plan(rows)
    fitted = model(budget=plan.qpu_seconds).fit(rows)
    assert len(ibm.jobs) == len(ibm.completed) == plan.jobs == 4 and fitted.n_iter_ == 20
    assert sum(job.work[1].startswith("once") for job in ibm.completed) == 1
    assert 0.98 * plan.qpu_seconds - 1 - plan.jobs <= ibm.billed <= plan.qpu_seconds


def test_twirling_is_planned_with_the_shots_that_it_runs(ibm, model, rows, qpu):
    twirled = model(device=qpu(mitigation={"twirling": True}), shots=16, max_iter=0)
    plan = twirled.plan(rows)
    twirled.fit(rows)
    assert plan.shots == sum(job.executions for job in ibm.completed) == 2 * 256 + 6 * 64


@pytest.mark.parametrize("dearer", ["shots", slow("all"), slow("jobs"), slow("rows")])
@pytest.mark.parametrize(
    ("strategy", "budget"), [("warm", 40), slow("warm_shift", 70), slow("scratch", 70)]
)
def test_a_fit_ends_within_its_budget_at_three_times_the_cost(
    strategy, budget, dearer, ibm, model, rows
):
    vars(ibm).update(THREE_TIMES[dearer])
    fitted = model(strategy=strategy, max_iter=12, shots=4096, budget=budget).fit(rows)
    assert fitted.usage_.qpu_seconds == ibm.billed <= budget and not timed_out(ibm)
    assert ibm.completed[-1].work[1].startswith("end") and ibm.billed > budget / 2


@pytest.mark.parametrize("dearer", [slow("shots"), slow("all"), slow("jobs"), "rows"])
def test_a_collection_ends_within_its_budget_at_three_times_the_cost(dearer, ibm, chip, tmp_path):
    vars(ibm).update(THREE_TIMES[dearer])
    budget = 21 if dearer == "rows" else 55
    collect = partial(collect_shadows, states(60), chip, budget=budget, run_dir=tmp_path)
    shadows, n_jobs = collect(), len(ibm.jobs)
    assert shadows.usage.qpu_seconds == ibm.billed <= budget and not timed_out(ibm)
    errors = shadows.local_expectations().means - states(60).local_expectations().means
    assert np.abs(errors).mean() < 0.15
    np.testing.assert_array_equal(collect().codes, shadows.codes)
    assert len(ibm.jobs) == n_jobs


@pytest.mark.slow
def test_a_collection_that_shrinks_pays_for_no_row_twice(ibm, chip, tmp_path, stand_in):
    ibm.row_seconds, post = 0.012, ibm._post

    def die_at_the_third(*request):
        if ibm.n_posts == 2:
            ibm._post = post
            raise stand_in.Killed
        return post(*request)

    ibm._post = die_at_the_third
    collect = partial(collect_shadows, states(300), chip, budget=65, run_dir=tmp_path)
    with pytest.raises(stand_in.Killed):
        collect()
    shadows, (_, pilot, rest) = collect(), ibm.jobs.values()
    assert pilot.pubs[0].shots > rest.pubs[0].shots
    assert sum(len(pub.values) for pub in pilot.pubs + rest.pubs) == 300 * 5  # on two copies
    assert shadows.usage.qpu_seconds == ibm.billed <= 65
    errors = np.abs(shadows.local_expectations().means - states(300).local_expectations().means)
    assert errors[:37].mean() == pytest.approx(errors[38:].mean(), rel=0.2)  # the pilot's states
    ibm.dead_qubits = [1]
    np.testing.assert_array_equal(collect().codes, shadows.codes)
    assert len(ibm.jobs) == 3


def call_a_qnode(device, budget):
    @qp.qnode(qp.device("qtsne.qiskit", hardware_config=device, budget=budget), shots=10_000)
    def circuit(angles):
        qp.RY(angles, 0)
        return qp.expval(qp.Z(0))

    return circuit(np.arange(6.0))


ROWS = np.random.default_rng(0).normal(size=(6, 2))
SMALL = {"n_layers": 1, "shots": 10_000, "verbose": False, "random_state": 0}
CANNOT_SHRINK = {
    "textbook": lambda **on: QuantumTSNE(strategy="textbook", max_iter=0, **SMALL, **on).fit(ROWS),
    "transform": lambda **on: (
        QuantumTSNE(max_iter=0, **SMALL).fit(ROWS).set_params(**on).transform([*ROWS, *ROWS])
    ),
    "fidelity_matrix": lambda **on: fidelity_matrix(states(4), "inversion", shots=3000, **on),
    "collect_shadows": lambda **on: collect_shadows(states(12), shots=10_000, **on),
    "qnode": call_a_qnode,
}


@pytest.mark.parametrize("use", CANNOT_SHRINK.values(), ids=CANNOT_SHRINK)
def test_work_that_the_first_bill_puts_out_of_reach_is_not_sent(use, ibm, chip):
    ibm.slowness = 3
    with pytest.raises(BudgetError, match="left of the budget"):
        use(device=chip, budget=40)
    assert len(ibm.jobs) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["transform", "fidelity_matrix", "collect_shadows"])
def test_other_calls_than_a_fit_are_killed_at_any_point(name, new_service, qpu, tmp_path, stand_in):
    use, calm = partial(CANNOT_SHRINK[name], device=qpu(), budget=1000), new_service()
    use(run_dir=tmp_path / "calm")
    for at in range(calm.n_moments, 0, -9):
        ibm = new_service()
        ibm.dies_at = at
        with pytest.raises(stand_in.Killed):
            use(run_dir=tmp_path / str(at))
        ibm.dies_at = math.inf
        use(run_dir=tmp_path / str(at))
        assert (len(ibm.jobs), ibm.billed) == (len(calm.jobs), calm.billed)


@pytest.mark.parametrize("calibrates", [True, False])
def test_far_beyond_the_estimate_a_run_stops_after_one_small_job(calibrates, ibm, model, rows, qpu):
    ibm.slowness = 16
    device = qpu(mitigation={"readout": calibrates, "calibration_shots": 8192})
    model = partial(model, device=device, shots=20_000, max_iter=0)
    with pytest.raises(BudgetError, match="time limit"):
        model().fit(rows)
    assert (
        len(ibm.jobs) == 1 and ibm.billed <= 3 * 8 + 5 + 1
    )  # a row of 20,000 shots is estimated at 8 s
    assert model().fit(rows).usage_.qpu_seconds == ibm.billed and len(timed_out(ibm)) == 1


def test_a_step_that_times_out_leaves_the_readout_its_seconds(ibm, model, rows):
    ibm.faults = {3: "too long"}
    fitted = model(strategy="scratch", max_iter=6, budget=30).fit(rows)
    assert len(timed_out(ibm)) == 1 and ibm.billed <= 30 and 0 < fitted.n_iter_ < 6


def test_later_calls_plan_with_the_bills_of_earlier_ones(ibm, model, rows, chip):
    ibm.slowness = 2
    model = partial(model, device=chip, max_iter=0, shots=8000)
    by_formula = model().plan(rows).qpu_seconds
    model().fit(rows)
    assert by_formula < 0.65 * ibm.billed
    assert model().plan(rows[::-1]).qpu_seconds == pytest.approx(ibm.billed, rel=0.1)


@pytest.mark.parametrize(
    ("strategy", "budget"), [("auto", 40), slow("warm_shift", 70), slow("scratch", 70)]
)
def test_a_fit_that_the_bills_cut_short_is_killed_again_and_again(
    strategy, budget, new_service, model, rows, weights, stand_in
):
    model = partial(model, strategy=strategy, max_iter=12, shots=4096, budget=budget)
    calm_service = new_service()
    calm_service.slowness = 3
    calm = model("calm").fit(rows)
    ibm, fitted, n_deaths = new_service(), None, 0
    ibm.slowness = 3
    while fitted is None:
        ibm.dies_at = ibm.n_moments + 45 + 5 * n_deaths
        try:
            fitted = model().fit(rows)
        except stand_in.Killed:
            n_deaths += 1
    ibm.dies_at = math.inf
    assert n_deaths > 2 and fitted.n_iter_ < 12 and not ibm.paid_twice()
    assert ibm.billed == calm_service.billed <= budget
    np.testing.assert_array_equal(weights(fitted), weights(calm))
