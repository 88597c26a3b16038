"""What each strategy spends and achieves, and that none passes its budget."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pl_qtsne import QuantumTSNE
from pl_qtsne.errors import BudgetError, InputError
from pl_qtsne.execution.native import NativeRunner
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.training import sizing, strategies

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.MapWarning")
ROWS = np.random.default_rng(0).normal(size=(12, 3))
SAVING = ("warm", "warm_shift", "scratch")


def small(**keywords):
    settings = {"n_layers": 1, "shots": 256, "verbose": False, "random_state": 0}
    return QuantumTSNE(**settings | keywords)


@pytest.fixture
def short_fits(monkeypatch):
    monkeypatch.setattr(sizing, "_FEWEST_STEPS", 30)
    monkeypatch.setattr(sizing, "_MOST_STEPS", 30)
    monkeypatch.setattr(strategies, "_SCRATCH_STEPS", 25)


@settings(max_examples=15)
@given(
    st.sampled_from(SAVING),
    st.floats(1, 100),
    st.sampled_from([7, 256, 1000]),
    st.sampled_from(["auto", 6]),
)
def test_no_fit_passes_its_budget(short_fits, strategy, budget, shots, max_iter):
    model = small(strategy=strategy, budget=budget, shots=shots, max_iter=max_iter)
    plan = model.plan(ROWS)
    if plan.qpu_seconds > budget:
        with pytest.raises(BudgetError, match="least size"):
            model.fit(ROWS)
        assert model.spent_.shots == 0
        return
    usage = model.fit(ROWS).usage_
    assert (usage.circuits, usage.shots, usage.jobs) == (plan.circuits, plan.shots, plan.jobs)
    assert usage.qpu_seconds <= budget


@pytest.mark.parametrize("device", ["qtsne.qubit", "aer"])
@pytest.mark.parametrize("strategy", SAVING)
def test_a_fit_that_shrinks_uses_its_budget_and_leaves_a_readout(strategy, device, short_fits):
    model = small(strategy=strategy, device=device, shots=2048)
    budget = 0.8 * model.plan(ROWS).qpu_seconds
    model.set_params(budget=budget).fit(ROWS).transform(ROWS)
    assert 0.75 * budget < model.spent_.qpu_seconds <= budget


@pytest.mark.parametrize("optimizer", ["adam", "sam"])
@pytest.mark.parametrize("strategy", SAVING)
def test_a_step_on_a_chip_is_one_job(strategy, optimizer):
    chosen = {"strategy": strategy, "optimizer": optimizer, "device": "fake_manila"}
    model = small(max_iter=6, **chosen).fit(ROWS)
    n_steps = {"scratch": 6, "warm_shift": 3, "warm": 2}[strategy]
    assert (model.usage_.jobs, model.n_iter_, model.strategy_) == (n_steps + 2, 6, strategy)


def test_shots_that_fit_into_a_billed_second_are_kept(short_fits):
    model = small(strategy="scratch", device="aer", shots=1024)
    full = model.plan(ROWS)
    cut = model.set_params(budget=0.8 * full.qpu_seconds).plan(ROWS)
    assert cut.jobs < full.jobs and cut.shots / cut.jobs > 0.9 * full.shots / full.jobs


def test_from_scratch_no_simulator_gives_a_value_or_a_gradient(monkeypatch):
    monkeypatch.setattr(NativeRunner, "run", None)
    monkeypatch.setattr(NativeRunner, "run_with_pullback", None)
    model = small(strategy="scratch", device="aer", max_iter=25).fit(ROWS)
    untrained = small(strategy="scratch", device="aer", max_iter=0).fit(ROWS)
    assert model.kl_divergence_ < 0.7 * untrained.kl_divergence_


def test_auto_takes_a_warm_start_where_there_is_a_simulator(monkeypatch):
    assert small(shots=None, max_iter=1).fit(ROWS).strategy_ == "exact"
    assert small(max_iter=1).fit(ROWS).strategy_ == "warm"
    monkeypatch.setattr(sizing, "MAX_SIMULATED_WIRES", 2)
    assert small(max_iter=1).fit(ROWS).strategy_ == "scratch"
    with pytest.raises(InputError, match="strategy must be"):
        small(strategy="fast").fit(ROWS)


@pytest.mark.parametrize("strategy", SAVING)
def test_a_resumed_fit_keeps_its_size_under_a_larger_budget(strategy, tmp_path, short_fits):
    def interrupt(step):
        if step.iteration == calm.n_iter_ - 1:
            raise KeyboardInterrupt

    chosen = {"strategy": strategy, "device": "aer", "optimizer": "sam"}
    share = 1 if strategy == "warm" else 0.7  # with less, it has no step on the device
    budget = share * small(**chosen).plan(ROWS).qpu_seconds
    calm = small(budget=budget, **chosen).fit(ROWS)
    with pytest.raises(KeyboardInterrupt):
        small(budget=budget, run_dir=tmp_path, callbacks=interrupt, **chosen).fit(ROWS)
    resumed = small(budget=1e4, run_dir=tmp_path, **chosen).fit(ROWS)
    np.testing.assert_array_equal(resumed.embedding_, calm.embedding_)
    assert resumed.usage_ == calm.usage_


def test_error_bars_are_the_scatter_of_fresh_readouts():
    model = small(max_iter=20, shots=2000).fit(ROWS)
    readouts = [model.transform(ROWS) for _ in range(300)]
    np.testing.assert_allclose(model.embedding_std_, np.std(readouts, axis=0), rtol=0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keywords", "bound", "control"),
    [
        ({"budget": 60}, 0.16, {"train_circuit": False}),
        ({"budget": 300, "strategy": "scratch", "shots": 64}, 0.33, {"train_circuit": False}),
        # At 1,024 shots, a frozen circuit ties one that is trained on the chip.
        ({"budget": 120, "strategy": "scratch"}, 0.21, {"max_iter": 0}),
    ],
)
def test_iris_within_the_free_minutes(keywords, bound, control, iris, scaled_iris):
    def kl_divergence(**settings):
        model = QuantumTSNE(device="fake_fez", random_state=11, **keywords, **settings).fit(iris[0])
        maps = [model.transform(iris[0])]
        assert model.spent_.qpu_seconds <= keywords["budget"]
        maps += [model.set_params(budget=None).transform(iris[0]) for _ in range(5)]
        return np.mean([KLLoss()(y, PerplexityAffinity()(scaled_iris)) for y in maps])

    assert kl_divergence() < min(bound, kl_divergence(**control))
