"""Packed batches through IBM's client: the bill, the journal, and carrying on."""

import math
from dataclasses import replace

import numpy as np
import pytest

from pl_qtsne.errors import BudgetError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions
from pl_qtsne.runs.journal import Journal

pytestmark = pytest.mark.filterwarnings("ignore:The RuntimeOptions:DeprecationWarning")


@pytest.fixture
def batch(chain_batch):
    return chain_batch(2, 7, [512] * 4 + [1024] * 3, bundles=np.array([0, 0, 1, 1, 2, 3, 4]))


@pytest.fixture
def steps(batch):
    """Two batches, of which the second depends on what the first gave."""

    def work(context):
        runner = context.runner(RunnerOptions(2, np.random.default_rng(0), packed=True))
        context.run.begin("step0")
        first = runner.run(batch)
        context.run.begin("step1")
        return first, runner.run(replace(batch, varying=batch.varying + first[:, :1]))

    return work


@pytest.fixture
def carry_out(qpu, steps, tmp_path):
    def run(folder, budget=100):
        config = qpu(mitigation={"calibration_shots": 8192})
        context = ExecutionContext(config, budget=budget, run_dir=tmp_path / folder, verbose=False)
        return context, context.execute(context.name_of("circuits", lambda: "packed"), steps)

    return run


def test_the_plan_the_bill_and_the_journal(ibm, carry_out, steps, batch, exact_words, tmp_path):
    context, (values, _) = carry_out("run")
    np.testing.assert_allclose(values, exact_words(batch), atol=0.16)
    assert [job.executions for job in ibm.completed] == [10_000, 2560, 2560]
    used, plan = context.spent(), context.count(steps).total
    assert (used.circuits, used.shots, used.jobs) == (plan.circuits, plan.shots, 3)
    assert used.qpu_seconds == pytest.approx(ibm.billed) == plan.qpu_seconds
    kept = {row["key"]: row["value"] for row in Journal(tmp_path / "run").table("memory").values()}
    assert kept["copies/2"] == [[3, 4], [0, 1]]
    assert [call["copies"] for call in Journal(tmp_path / "run").table("call").values()] == [2] * 3

    with pytest.raises(BudgetError, match="nothing was sent"):
        carry_out("poor", budget=plan.qpu_seconds - 0.1)
    assert len(ibm.jobs) == 3


@pytest.mark.parametrize("n_runs", [3, pytest.param(25, marks=pytest.mark.slow)])
def test_a_killed_run_ends_the_same_on_the_same_copies(n_runs, new_service, carry_out, stand_in):
    calm = new_service()
    calm.overhead = 2
    expected = carry_out("calm")[1]
    budget = 1.03 * (calm.billed + 1)
    for k, at in enumerate(np.linspace(0.3, 0.95, n_runs) * calm.n_moments):
        ibm = new_service()
        ibm.dies_at, ibm.overhead = at, 2
        with pytest.raises(stand_in.Killed):
            carry_out(f"run{k}")
        # A new run would now get one copy, and cost more.
        ibm.dies_at, ibm.poor_qubits = math.inf, [0, 3, 4]
        np.testing.assert_array_equal(carry_out(f"run{k}", budget)[1], expected)
        assert len(ibm.jobs) == 3 and not ibm.paid_twice()
