"""Plans, usage, budgets and checkpoints on simulators."""

import copy
import pickle
from functools import partial

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, StateCompressor, States
from pl_qtsne.devices.native import NativeRunner
from pl_qtsne.errors import BudgetError, InputError
from pl_qtsne.hardware.local import LocalExecutor
from pl_qtsne.training import checkpoints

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
    monkeypatch.delattr(LocalExecutor, "run")
    monkeypatch.setattr(NativeRunner, "_frequencies", None)
    rng = np.random.default_rng(0)
    model = small(device=device, shots=10, random_state=rng, callbacks=pytest.fail)
    assert model.plan(ROWS) == model.plan(ROWS)
    assert rng.random() == np.random.default_rng(0).random()


def test_a_budget_can_be_rehearsed_on_a_simulator():
    plain = partial(small, device="fake_manila", strategy="textbook")
    model = plain(shots=100)
    needed = model.plan(ROWS).qpu_seconds
    with pytest.raises(BudgetError, match=r"max_iter=4, or about shots=9\d\."):
        model.set_params(budget=0.97 * needed).fit(ROWS)
    with pytest.raises(BudgetError, match=r"shots=(\d+)") as refusal:
        model.set_params(budget=0.7 * needed).fit(ROWS)
    shots = int(str(refusal.value).rpartition("=")[2].rstrip("."))
    fewer, more = (plain(shots=n).plan(ROWS) for n in (shots, shots + 1))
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
    assert steps == [3, 4] and resumed.usage_ == calm.usage_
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
