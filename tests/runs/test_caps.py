"""`max_shots` beside `budget`, prices, and the cap that clones share."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone

from pl_qtsne import StateCompressor, States, collect_shadows, fidelity_matrix
from pl_qtsne.backends.config import load_config
from pl_qtsne.errors import BudgetError, InputError
from pl_qtsne.nn import QuantumEmbedding
from pl_qtsne.runs.ledger import Ledger, RunName
from pl_qtsne.runs.usage import Usage


@pytest.fixture
def states(random_vectors):
    return States.from_vectors(random_vectors(6, 2))


def compressor(**keywords):
    settings = {"n_layers": 1, "max_iter": 1, "shots": 10, "verbose": False, "random_state": 0}
    return StateCompressor(1, **settings | keywords)


def test_max_shots_admits_exactly_the_shots_of_a_call(states):
    fidelity_matrix(states, "bell", shots=100, max_shots=15 * 100)  # a test for each pair
    with pytest.raises(BudgetError, match=r"1,500 shots, but 1,499 are left .* shots=99\b"):
        fidelity_matrix(states, "bell", shots=100, max_shots=15 * 100 - 1)


def test_a_layer_has_one_cap_for_all_its_calls():
    layer = QuantumEmbedding(2, n_layers=1, shots=10, max_shots=70)
    with torch.no_grad():
        layer(torch.ones(3, 2)), layer(torch.ones(4, 2))
        with pytest.raises(BudgetError, match="0 are left of max_shots"):
            layer(torch.ones(1, 2))


@pytest.mark.parametrize("budget", [None, 100])
def test_shadows_shrink_to_max_shots(states, budget):
    assert 2500 < collect_shadows(states, max_shots=3000, budget=budget).usage.shots <= 3000


def test_shadows_shrink_to_the_budget_if_that_is_the_tighter_cap(states):
    assert collect_shadows(states, max_shots=5000, budget=3).usage.qpu_seconds <= 3


@pytest.mark.parametrize("value", [0, -5, 1.5, "100", True, np.inf])
def test_max_shots_is_a_whole_number(states, value):
    with pytest.raises(InputError, match="max_shots must be a whole number"):
        collect_shadows(states, max_shots=value)


def test_a_plan_shows_money_if_the_config_has_prices(states):
    config = load_config("aer").changed(prices={"shot": 0.08, "task": 0.3, "currency": "EUR"})
    plan = compressor(device=config).plan(states)
    assert plan.price == pytest.approx(0.08 * plan.shots + 0.3 * plan.jobs) and plan.shots
    assert f"; {plan.price:,.2f} EUR" in str(plan)
    assert "USD" not in str(compressor(device="aer").plan(states))


@pytest.mark.parametrize("folder", [None, "run"])
@pytest.mark.parametrize("cap", ["budget", "max_shots"])
def test_clones_share_one_cap_and_a_new_estimator_has_its_own(states, cap, folder, tmp_path):
    plan = compressor().plan(states)
    limit = {cap: 2.5 * plan.qpu_seconds if cap == "budget" else int(2.5 * plan.shots)}
    first = compressor(**limit, run_dir=folder and tmp_path / folder).fit(states)
    second, third = (pickle.loads(pickle.dumps(clone(clone(first)))) for _ in range(2))
    second.set_params(random_state=1).fit(states)
    for late in (third, first):
        with pytest.raises(BudgetError, match="nothing was sent"):
            late.set_params(random_state=2).fit(states)
    assert compressor(**limit).fit(states).usage_.shots == plan.shots


def test_clones_without_a_cap_write_nothing(states, tmp_path, monkeypatch):
    monkeypatch.setenv("PL_QTSNE_RUNS", str(tmp_path))
    clone(compressor(device="aer")).fit(states)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("folder", [None, "run"])
def test_workers_do_not_pass_a_cap_together(folder, tmp_path):
    ledger = Ledger(folder and tmp_path / folder)

    def spend(own, k):
        try:
            with own.paid_run(RunName("fit", lambda: k), 100, max_shots=35) as run:
                run.put_job("a", 0, Usage(1, 10, 1, 1.0), 1, state="sent", billed=None)
        except BudgetError:
            return 0
        return 10

    with ThreadPoolExecutor(8) as pool:
        spent = sum(pool.map(spend, [ledger.for_clone() for _ in range(8)], range(8)))
    assert spent == ledger.paid().shots == 30
