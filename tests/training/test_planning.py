"""Plans, usage, budgets and checkpoints on simulators."""

import copy
import pickle
from functools import partial

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, StateCompressor, States
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.errors import BudgetError, InputError, TooLargeError
from pl_qtsne.execution.native import NativeRunner
from pl_qtsne.training import checkpoints, sizing

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.MapWarning")
RNG = np.random.default_rng(0)
ROWS, WIDE = RNG.normal(size=(8, 3)), RNG.normal(size=(12, 11))
AMPLITUDES = RNG.normal(size=(6, 16)).view(complex)
AMPLITUDES /= np.linalg.norm(AMPLITUDES, axis=1, keepdims=True)


def entangled(angles):
    for wire in range(3):
        qp.RY(angles[wire], wire)
    qp.CNOT([0, 2])


def data_of(kind):
    rng = np.random.default_rng(1)
    return {
        "table": lambda: ROWS,
        "wide": lambda: WIDE,
        "vectors": lambda: States.from_vectors(AMPLITUDES),
        "circuits": lambda: States.from_circuit(entangled, ROWS, 3),
        "shadows": lambda: States.from_shadows(
            rng.integers(2, size=(8, 200, 3)), rng.integers(3, size=(8, 200, 3))
        ),
    }[kind]()


def small(**keywords):
    settings = {"n_layers": 1, "max_iter": 5, "verbose": False, "random_state": 0}
    return QuantumTSNE(**settings | keywords)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("table", {}),
        ("table", {"shots": 50, "optimizer": "sam"}),
        ("table", {"max_iter": 0, "shots": 50}),
        ("table", {"max_iter": 2, "device": "default.qubit"}),
        pytest.param(
            "table", {"max_iter": 0, "device": "qiskit.remote:aer"}, marks=pytest.mark.slow
        ),
        ("table", {"device": "aer", "metric": "infidelity"}),
        ("wide", {"device": "fake_manila", "n_qubits": 3}),
        ("vectors", {"shots": 50, "fidelity_method": "swap"}),
        ("vectors", {"device": "fake_manila", "fidelity_method": "inversion"}),
        ("circuits", {"device": "fake_manila", "shots": 100}),
        ("circuits", {"shots": 100, "metric": "observables"}),
        ("shadows", {}),
    ],
)
def test_the_usage_is_the_plan(kind, settings):
    model = small(**settings)
    plan = model.plan(data_of(kind))
    assert vars(model) == vars(small(**settings))
    usage = model.fit(data_of(kind)).usage_
    assert (usage.circuits, usage.shots, usage.jobs) == (plan.circuits, plan.shots, plan.jobs)
    assert 0.95 * plan.qpu_seconds <= usage.qpu_seconds <= plan.qpu_seconds
    assert (usage.circuits > 0) == (kind != "shadows")


def test_the_count_in_closed_form():
    def ansatz(weights, wires):
        qp.RY(weights[0], 0), qp.RY(weights[1], 1), qp.CZ([0, 1])

    settings = {"ansatz": ansatz, "weight_shape": 2, "train_inputs": False, "max_iter": 40}
    plan = small(shots=100, strategy="textbook", **settings).plan(ROWS[:, :2])
    circuits = 8 * (40 * (1 + 2 * 2) + 1)  # each step reads each row, and shifts two angles
    assert (plan.circuits, plan.shots, plan.jobs) == (circuits, 100 * circuits, 2 * 40 + 1)
    assert plan.qpu_seconds == pytest.approx(2 * plan.jobs + 0.00035 * plan.shots)
    assert (plan.depth, plan.two_qubit_gates) == (3, 1)


def test_the_usage_is_what_the_device_saw():
    device = qp.device("default.qubit", wires=3)
    with qp.Tracker(device) as tracker:
        small(device=device, shots=20).plan(ROWS)
        assert not tracker.totals
        usage = small(device=device, shots=20, max_iter=2).fit(ROWS).usage_
    assert (usage.circuits, usage.shots) == (tracker.totals["executions"], tracker.totals["shots"])


@pytest.mark.parametrize("device", ["qtsne.qubit", "fake_manila"])
def test_a_plan_runs_nothing_and_draws_nothing(device, monkeypatch):
    monkeypatch.delattr(LocalPubRunner, "run")
    monkeypatch.setattr(NativeRunner, "_frequencies", None)
    rng = np.random.default_rng(0)
    model = small(device=device, shots=10, random_state=rng, callbacks=pytest.fail)
    assert model.plan(ROWS) == model.plan(ROWS)
    assert rng.random() == np.random.default_rng(0).random()


def test_a_budget_can_be_tried_on_a_simulator():
    plain = partial(small, device="fake_manila", strategy="textbook")
    model = plain(shots=100)
    needed = model.plan(ROWS).qpu_seconds
    with pytest.raises(BudgetError, match=r"max_iter=4, or about shots=\d\d\."):
        model.set_params(budget=0.97 * needed).fit(ROWS)
    with pytest.raises(BudgetError, match=r"shots=(\d+)") as refusal:
        model.set_params(budget=0.7 * needed).fit(ROWS)
    shots = int(str(refusal.value).rpartition("=")[2].rstrip("."))
    fewer, more = (plain(shots=n).plan(ROWS) for n in (shots, 2 * shots))  # bills move in steps
    assert fewer.qpu_seconds <= 0.7 * needed < more.qpu_seconds
    free = plain(shots=100).fit(ROWS)
    np.testing.assert_array_equal(
        model.set_params(budget=needed).fit(ROWS).embedding_, free.embedding_
    )
    for owner in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        with pytest.raises(BudgetError):
            owner.transform(ROWS)


@pytest.mark.parametrize(
    "setting", [{"budget": 0}, {"budget": np.inf}, {"budget": "60"}, {"run_dir": 3}]
)
def test_a_bad_budget_or_folder_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} must be"):
        small(**setting).fit(ROWS)


def interrupt_at(iteration):
    def callback(step):
        if step.iteration == iteration:
            raise KeyboardInterrupt

    return callback


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("table", {"train_shots": 100}),
        ("table", {"shots": 50, "optimizer": "sam", "scale": "per_point", "n_layers": 2}),
        ("wide", {"n_qubits": 3}),
        ("circuits", {"device": "fake_manila", "shots": 50, "n_layers": 2}),
        ("circuits", {"shots": 50, "max_iter": 9}),  # in the warm start
        ("shadows", {}),
    ],
)
def test_an_interrupted_fit_carries_on_from_its_checkpoint(kind, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_PAUSE_FACTOR", 0)
    settings, steps = settings | {"random_state": None, "run_dir": tmp_path}, []
    with pytest.raises(KeyboardInterrupt):
        small(callbacks=interrupt_at(3), **settings).fit(data_of(kind))
    resumed = small(callbacks=lambda s: steps.append(s.iteration), **settings).fit(data_of(kind))
    calm = small(**settings | {"random_state": resumed.seed_, "run_dir": None}).fit(data_of(kind))
    assert steps == [*range(3, calm.n_iter_)] and resumed.usage_ == calm.usage_
    np.testing.assert_array_equal(resumed.embedding_, calm.embedding_)
    np.testing.assert_array_equal(resumed.history_, calm.history_)
    np.testing.assert_array_equal(resumed._map.plane.path, calm._map.plane.path)


def test_a_checkpoint_of_other_data_is_left_alone(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        small(shots=50, run_dir=tmp_path, callbacks=interrupt_at(3)).fit(ROWS)
    other = small(shots=50, run_dir=tmp_path).fit(ROWS[::-1])
    np.testing.assert_array_equal(other.embedding_, small(shots=50).fit(ROWS[::-1]).embedding_)


def test_a_folder_counts_the_readouts_of_other_estimators(tmp_path):
    model = small(device="aer", budget=100, max_iter=0, run_dir=tmp_path).fit(ROWS)
    model.save(tmp_path / "model.npz")
    loaded = QuantumTSNE.load(tmp_path / "model.npz")
    assert (loaded.device, loaded.budget) == ("aer", None)
    loaded.set_params(run_dir=tmp_path, shots=1024).transform(ROWS)
    assert model.spent_.shots == 2 * model.usage_.shots == 2 * 8 * 1024


def test_a_finished_exact_fit_is_not_taken_up_again(tmp_path):
    first, second = (small(random_state=None, run_dir=tmp_path).fit(ROWS) for _ in range(2))
    assert first.seed_ != second.seed_ and not list(tmp_path.rglob("*.npz"))


def test_the_compressor_plans_and_carries_on(tmp_path):
    states, settings = data_of("vectors"), {"n_layers": 1, "max_iter": 4, "shots": 50}
    settings |= {"random_state": 0, "verbose": False}
    with pytest.raises(KeyboardInterrupt):
        StateCompressor(1, run_dir=tmp_path, callbacks=interrupt_at(2), **settings).fit(states)
    resumed = StateCompressor(1, run_dir=tmp_path, **settings).fit(states)
    calm = StateCompressor(1, **settings)
    assert resumed.usage_.shots == calm.plan(states).shots
    np.testing.assert_array_equal(resumed.history_, calm.fit(states).history_)


@pytest.mark.parametrize("strategy", ["warm", "scratch"])
def test_a_fit_with_no_step_on_the_chip_is_planned_with_one_calibration(strategy):
    model = small(device="fake_manila", strategy=strategy, max_iter=0, shots=64)
    assert model.plan(ROWS[:, :2]).jobs == model.fit(ROWS[:, :2]).usage_.jobs == 2
    with pytest.raises(BudgetError, match="least size"):
        small(strategy=strategy, max_iter=0, shots=64, budget=1).fit(ROWS)


def test_a_budget_of_just_the_plan_shrinks_nothing():
    plan = small(shots=100).plan(ROWS)
    assert small(shots=100, budget=plan.qpu_seconds * (1 - 1e-15)).plan(ROWS) == plan


@pytest.mark.parametrize(("before", "after"), [(100, 18), (18, 100)])
def test_a_fit_that_has_only_warmed_up_takes_the_size_of_its_new_budget(
    before, after, tmp_path, monkeypatch
):
    monkeypatch.setattr(checkpoints, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "_PAUSE_FACTOR", 0)
    model, steps = partial(small, shots=100, max_iter=20), []
    with pytest.raises(KeyboardInterrupt):
        model(budget=before, run_dir=tmp_path, callbacks=interrupt_at(4)).fit(ROWS)
    resumed = model(budget=after, run_dir=tmp_path, callbacks=steps.append).fit(ROWS)
    assert steps[0].iteration == 4 and resumed.usage_.jobs == model(budget=after).plan(ROWS).jobs


@pytest.mark.parametrize("strategy", ["warm", "warm_shift", "scratch"])
def test_a_callback_may_place_other_rows_and_spends_nothing_in_a_warm_start(strategy):
    placed, model = [], partial(small, strategy=strategy, shots=100, max_iter=6)
    watched = model(callbacks=lambda step: placed.append(step.module(ROWS[:3] / 4))).fit(ROWS)
    assert {points.shape for points in placed} == {(3, 2)}
    extra = watched.usage_.shots - model().plan(ROWS).shots
    assert extra == {"scratch": 6, "warm_shift": 3, "warm": 2}[strategy] * 3 * 100


@pytest.mark.parametrize("kind", ["table", "circuits"])
def test_a_callback_of_mini_batches_sees_every_point_and_changes_nothing(kind, monkeypatch):
    monkeypatch.setattr(sizing, "MAX_WHOLE_BATCH", 4)
    monkeypatch.setattr(sizing, "_BATCH_ROWS", (6, 6))
    model, steps = partial(small, learning_rate=1e-9, head="linear"), []
    watched = model(callbacks=steps.append).fit(data_of(kind))
    for step in steps:
        np.testing.assert_allclose(step.embedding, watched.embedding_, atol=1e-6)
    plain, watched = (
        small(shots=50, callbacks=given).fit(data_of(kind)) for given in (None, steps.append)
    )
    np.testing.assert_array_equal(plain.embedding_, watched.embedding_)
    assert plain.usage_ == watched.usage_ and not np.allclose(*(s.embedding for s in steps[-2:]))


@pytest.mark.parametrize("readouts", [{"scale": 3.0}, {"observables": [qp.X(0), qp.Z(1)]}])
def test_a_model_that_reads_few_wires_is_deep_enough_to_see_all(readouts):
    model = small(n_layers="auto", n_qubits=11, max_iter=0, **readouts).fit(WIDE)
    assert model.module_.circuit.n_layers == 6


def test_a_model_that_ran_on_a_stock_device_can_be_pickled():
    model = small(device="qiskit.aer", shots=10, max_iter=0).fit(ROWS[:3])
    assert pickle.loads(pickle.dumps(model)).transform(ROWS[:1]).shape == (1, 2)


@pytest.mark.parametrize("strategy", ["warm", "warm_shift"])
def test_a_warm_start_that_cannot_be_simulated_is_refused_by_its_plan(strategy):
    def chain(angles):
        qp.BasicEntanglerLayers(angles, wires=range(50))

    states = States.from_circuit(chain, RNG.normal(size=(4, 2, 50)), 50)
    with pytest.raises(TooLargeError, match="50 qubits"):
        small(strategy=strategy, shots=10, metric="observables", seriation=False).plan(states)
