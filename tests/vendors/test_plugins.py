"""Vendors' PennyLane plugins: their identity, their jobs, and the cap on their shots."""

from types import SimpleNamespace

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE
from pl_qtsne.backends.config import Config
from pl_qtsne.errors import BudgetError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")


def aws(mocks, arn, executables=None):
    """With the private attributes of Braket's plugin, which test_packages.py checks."""
    action = {"braket.ir.openqasm.program_set": SimpleNamespace(maximumTotalShots=2000)}
    machine = SimpleNamespace(arn=arn, properties=SimpleNamespace(action=action))
    return mocks.Plugin(
        "braket.aws.qubit", _device=machine, _max_program_set_executables=executables
    )


def test_a_result_is_reused_only_from_a_machine_that_is_known_to_be_the_same(mocks, model, rows):
    def runs_on(device):
        model(device, max_shots=10**4, max_iter=0).fit(rows)
        return bool(device.calls)

    assert [runs_on(aws(mocks, arn)) for arn in ("ionq", "iqm", "ionq")] == [True, True, False]
    ionq = [("qpu.aria-1", "old"), ("qpu.forte-1", "old"), ("qpu.aria-1", "new")]
    ran = [runs_on(mocks.Plugin("ionq.qpu", target=name, api_key=key)) for name, key in ionq]
    assert ran == [True, True, False]
    assert all(runs_on(mocks.Plugin(_machine=name)) for name in ("one", "other"))


def test_seconds_do_not_open_a_device_that_bills_shots(mocks, iris):
    device = mocks.Plugin()
    with pytest.raises(BudgetError, match="Set max_shots"):
        QuantumTSNE(device=device, budget=600).fit(iris[0])
    assert not device.calls


def test_a_qpu_without_default_shots_is_not_an_exact_simulator(mocks, model, rows):
    fitted = model(device := mocks.Plugin(), shots=None, max_shots=10**5).fit(rows)
    assert fitted.strategy_ == "warm" and set(np.concatenate(device.calls)) == {1024}


@pytest.mark.parametrize(
    "strategy", ["warm", "warm_shift", pytest.param("scratch", marks=pytest.mark.slow)]
)
def test_a_fit_shrinks_to_max_shots(strategy, model, rows):
    settings = {
        "strategy": strategy,
        "shots": 1024,
        "max_iter": "auto" if strategy == "scratch" else 20,
    }
    full = model("qtsne.qubit", **settings).plan(rows).shots
    fitted = model("qtsne.qubit", max_shots=full // 2, **settings).fit(rows)
    assert full // 5 < fitted.usage_.shots <= full // 2


@pytest.mark.parametrize(("kind", "n_jobs"), [("unknown", 40), ("ionq", 2), ("program sets", 5)])
def test_jobs_are_counted_as_the_plugin_sends_them(kind, n_jobs, mocks, model):
    device, size = {
        "unknown": (mocks.Plugin(), 1),
        "ionq": (mocks.Plugin("ionq.qpu", target="qpu.aria-1"), 1000),
        "program sets": (aws(mocks, "rigetti", executables=10), 10),
    }[kind]
    estimator = model(device, max_iter=0, max_shots=40 * 64)
    rows = np.random.default_rng(0).normal(size=(40, 2))
    assert estimator.plan(rows).jobs == estimator.fit(rows).usage_.jobs == n_jobs
    assert sum(-(-len(call) // size) for call in device.calls) == n_jobs
    assert kind != "program sets" or max(map(sum, device.calls)) <= 2000


def test_a_config_gives_a_plugin_its_keywords_cap_and_prices(mocks, model, rows, monkeypatch):
    made, others = [], qp.device

    def acme(wires, machine):
        made.append(mocks.Plugin(_machine=machine))
        return made[-1]

    def device(name, **keywords):
        return acme(**keywords) if name == "acme.qpu" else others(name, **keywords)

    monkeypatch.setitem(qp.plugin_devices, "acme.qpu", None)
    monkeypatch.setattr(qp, "device", device)
    config = Config(backend="acme.qpu", shots=50, max_shots=6 * 50)
    config = config.changed(options={"machine": "one"}, prices={"shot": 0.5, "task": 2.0})
    estimator = model(config, shots=None, max_iter=0)
    assert estimator.plan(rows).price == 6 * 50 * 0.5 + 6 * 2.0
    estimator.fit(rows)
    assert [(own._machine, own.calls) for own in made if own.calls] == [("one", [[50] * 6])]
    with pytest.raises(BudgetError, match="0 are left of max_shots"):
        estimator.transform(rows)
    model(config.changed(options={"machine": "other"}), shots=None, max_iter=0).fit(rows)
    assert [own._machine for own in made if own.calls] == ["one", "other"]
    with pytest.raises(InputError, match=r"'machine'\. Pass an instance"):
        model("acme.qpu").plan(rows)
    with pytest.raises(InputError, match="at most 20 shots"):
        model(config.changed(limits={"shots_per_circuit": 20})).plan(rows)
