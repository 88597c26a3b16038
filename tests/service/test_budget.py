"""Nothing reaches a paid device without a budget, and nothing goes past it."""

import json
import logging
import pickle
import zipfile
from functools import partial

import numpy as np
import pennylane as qp
import pytest
import torch
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_ibm_runtime import QiskitRuntimeService
from sklearn.base import clone

from pl_qtsne import (
    QuantumTSNE,
    StateCompressor,
    States,
    fidelity_matrix,
    overlap_matrix,
    overlap_qnode,
    seriate,
)
from pl_qtsne.backends.ibm.service import open_pub_runner
from pl_qtsne.backends.pubs import Pub
from pl_qtsne.errors import BudgetError, CircuitError, InputError, ServiceError
from pl_qtsne.nn import QuantumEmbedding

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The (RuntimeOptions|ParameterVector)"
)


def product_states():
    def prepare(angles):
        qp.RY(angles[0], 0), qp.RY(angles[1], 1)

    return States.from_circuit(prepare, np.random.default_rng(0).uniform(0, 3, (6, 2)), 2)


def fitted_here(**keywords):
    model = QuantumTSNE(max_iter=0, n_layers=1, random_state=0).fit(np.eye(6, 2) + np.eye(6, 2, -1))
    return model.set_params(**keywords)


SMALL = {"max_iter": 1, "n_layers": 1, "verbose": False}
USES = {
    "fit": lambda **on: QuantumTSNE(**SMALL, **on).fit(product_states()),
    "transform": lambda **on: fitted_here(**on).transform(np.ones((2, 2))),
    "qnode_": lambda **on: fitted_here(**on).qnode_(),
    "fidelity_matrix": lambda **on: fidelity_matrix(product_states(), "bell", **on),
    "overlap_matrix": lambda **on: overlap_matrix(product_states(), "inversion", **on),
    "overlap_qnode": lambda **on: overlap_qnode(product_states(), "bell", **on)(0, 1),
    "seriate": lambda **on: seriate(product_states(), **on),
    "compressor": lambda **on: StateCompressor(1, **SMALL, **on).fit_transform(product_states()),
    "layer": lambda **on: QuantumEmbedding(2, n_layers=1, **on)(torch.ones(2, 2)).sum().backward(),
}


class Vendor(qp.devices.DefaultQubit):
    """A device that we do not know, which bills 2 s a circuit."""

    name = "vendor.qpu"
    _n_circuits, _breaks_at = 0, np.inf

    def execute(self, circuits, execution_config=None):
        self._n_circuits += len(circuits)
        if self._n_circuits >= self._breaks_at:
            raise ConnectionError
        return super().execute(circuits, execution_config)

    def preprocess_transforms(self, execution_config=None):
        pipeline = super().preprocess_transforms(execution_config)
        pipeline.add_transform(qp.transforms.broadcast_expand)
        return pipeline


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_every_use_needs_a_budget_and_keeps_to_it(use, ibm, qpu):
    with pytest.raises(BudgetError, match="nothing was sent"):
        use(device=qpu(), shots=32)
    assert ibm.n_requests == 0
    with pytest.raises(BudgetError, match="left of the budget"):
        use(device=qpu(), shots=32, budget=1.5)
    assert ibm.n_posts == 0
    use(device=qpu(), shots=32, budget=60)
    assert 0 < ibm.billed <= 60


@pytest.mark.parametrize("name", USES)
def test_an_unknown_device_counts_as_paid(name):
    device = Vendor()
    for caps in ({}, {"budget": 5000}, {"max_shots": 20}):
        with pytest.raises(InputError, match="max_shots"):
            USES[name](device=device, shots=32, **caps)
    assert device._n_circuits == 0
    if "qnode" not in name:
        USES[name](device=device, shots=32, budget=5000, max_shots=10**5)
        assert 0 < 2 * device._n_circuits <= 5000


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["textbook", "warm", "warm_shift", "scratch"])
def test_an_unknown_device_is_paid_only_once_for_what_came_back(strategy, model, rows):
    device, model = Vendor(), partial(model, strategy=strategy, max_shots=10**6)
    plan = model(device=device, max_iter=2).plan(rows)
    device._breaks_at = 0.7 * plan.circuits
    with pytest.raises(ConnectionError):
        model(device=device, max_iter=2).fit(rows)
    device._breaks_at = np.inf
    usage = model(device=device, max_iter=2).fit(rows).usage_
    assert usage.circuits == plan.circuits <= device._n_circuits <= plan.circuits + 32
    assert usage.qpu_seconds == pytest.approx(device._n_circuits * (2 + 64 * 0.00035))


@pytest.mark.parametrize("device", ["ibm_open_plan", "ibm_paid", "qiskit.remote"])
def test_saying_that_a_qpu_is_local_does_not_make_it_so(device, ibm, rows):
    with pytest.raises(BudgetError, match="real backend"):
        QuantumTSNE(device=device, assume_local=device != "qiskit.remote").fit(rows)
    assert ibm.n_requests == 0


def test_stock_remote_on_a_qpu_is_carried_in_few_jobs_under_the_budget(ibm, model, rows, stand_in):
    pytest.importorskip("pennylane_qiskit")
    backend = QiskitRuntimeService(instance="mine").backend(stand_in.BACKEND)
    device = qp.device("qiskit.remote", wires=2, backend=backend)
    with pytest.raises(BudgetError, match="nothing was sent"):
        model(device=device, budget=None, assume_local=True).fit(rows)
    fitted = model(device=device, max_iter=1).fit(rows)
    assert ibm.n_posts == fitted.usage_.jobs == 4 < fitted.usage_.circuits / 10


def test_anybodys_qnode_has_one_budget_for_all_its_calls(ibm, qpu):
    config = qpu(mitigation={"readout": False})
    device = qp.device("qtsne.qiskit", wires=1, hardware_config=config, budget=9)

    @qp.qnode(device, shots=200)
    def circuit(angle):
        qp.RY(angle, 0)
        return qp.expval(qp.Z(0))

    assert circuit(1.0) == pytest.approx(np.cos(1), abs=0.25)
    circuit(1.0), circuit(2.0)
    with pytest.raises(BudgetError):
        circuit(1.0)
    with pytest.raises(BudgetError):
        clone(fitted_here(device=device)).set_params(max_iter=0).fit(np.eye(6, 2))
    assert len(ibm.completed) == 3


def test_the_plan_is_the_bill_and_is_budget_enough(ibm, model, rows, strategy):
    model, ibm.overhead = partial(model, **strategy), 2
    plan = model(budget=None, max_iter=12).plan(rows)
    assert ibm.n_posts == 0
    usage = model(budget=plan.qpu_seconds, max_iter=12).fit(rows).usage_
    assert (usage.circuits, usage.shots, usage.jobs) == (plan.circuits, plan.shots, plan.jobs)
    assert (plan.jobs, plan.shots) == (len(ibm.jobs), sum(j.executions for j in ibm.completed))
    assert 0.95 * plan.qpu_seconds - 1 <= ibm.billed <= plan.qpu_seconds
    times = sorted(job.ready_at for job in ibm.jobs.values())
    assert (np.subtract(times[5:], times[:-5]) >= 60).all() and not ibm.n_refused


@pytest.mark.parametrize(("budget", "quota"), [(30, np.inf), (1000, 30)])
def test_a_refusal_says_what_would_fit(budget, quota, ibm, model, rows):
    ibm.quota = quota
    with pytest.raises(BudgetError, match=r"30\.0 are left .* max_iter=2\b"):
        model(budget=budget, max_iter=50).fit(rows)
    assert ibm.n_posts == 0
    assert model(max_iter=2).plan(rows).qpu_seconds <= 30 < model(max_iter=3).plan(rows).qpu_seconds


def test_a_fit_that_could_shrink_to_the_account_is_told_so(ibm, model, rows):
    ibm.quota = 14
    with pytest.raises(BudgetError, match=r"14\.0 are left of the IBM .* Set a budget of no more"):
        model(strategy="auto", max_iter=20).fit(rows)
    assert model(strategy="auto", max_iter=20, budget=14).fit(rows).usage_.qpu_seconds <= 14


@pytest.mark.parametrize("billing_seconds", [0, 100])
@pytest.mark.slow
def test_a_slow_qpu_is_stopped_early_and_goes_on_with_more(billing_seconds, ibm, model, rows):
    ibm.slowness, ibm.billing_seconds = 3, billing_seconds
    with pytest.raises(BudgetError, match="not sent"):
        model(budget=33).fit(rows)
    assert 0 < ibm.billed <= 33 / 2
    assert model(budget=60).fit(rows).n_iter_ == 3 and not ibm.paid_twice()


@pytest.mark.parametrize("folder", ["run", None])
@pytest.mark.slow
def test_the_budget_is_one_cap_for_fits_and_transforms(folder, ibm, model, rows):
    fitted = model(folder, budget=10, max_iter=0).fit(rows)
    fitted.transform(rows)
    for more in (lambda: fitted.transform(rows), lambda: fitted.fit(rows[::-1])):
        with pytest.raises(BudgetError):
            more()
    assert fitted.spent_.qpu_seconds == pytest.approx(ibm.billed)
    assert fitted.usage_.jobs == 2 and fitted.spent_.jobs == 3  # with one calibration
    if folder:
        with pytest.raises(BudgetError):
            fitted_here(device=fitted.device, budget=10, run_dir=fitted.run_dir).transform([[0, 1]])


def test_simulated_seconds_do_not_count_against_a_qpu(ibm, model, rows, qpu):
    fitted = model(device="fake_manila").fit(rows)
    assert fitted.usage_.qpu_seconds > 10
    fitted.set_params(device=qpu(), budget=10).transform(rows)
    assert fitted.spent_.qpu_seconds == pytest.approx(ibm.billed)


def test_a_session_is_billed_by_the_clock_within_the_budget(ibm, model, rows, qpu, strategy):
    device = qpu(mode="session", plan="paid", instance="lab")
    ibm.faults = {3: "long queue"}
    with pytest.raises(BudgetError):
        model(device=device, budget=150, **strategy).fit(rows)
    assert ibm.sessions["session0"]["max_ttl"] == 150 >= ibm.billed > 140


def test_a_paid_instance_is_used_only_when_named(ibm, model, rows, qpu, stand_in, monkeypatch):
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", stand_in.PAID)  # the account's default
    model("a", max_iter=0).fit(rows)
    assert {job.instance for job in ibm.jobs.values()} == {stand_in.FREE}
    model("b", max_iter=0, device=qpu(instance="lab")).fit(rows)
    assert list(ibm.jobs.values())[-1].instance == stand_in.PAID

    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    ibm.instances, before = ibm.instances[:1], ibm.n_posts
    picked = qp.device("qtsne.qiskit", backend=QiskitRuntimeService().backend(stand_in.BACKEND))
    for device in (qpu(), qpu(plan="paid"), picked):
        with pytest.raises(InputError, match="used only when it is"):
            model("c", device=device).fit(rows)
    assert ibm.n_posts == before


def test_a_free_instance_gets_no_session(ibm, model, rows, qpu):
    with pytest.raises(InputError, match="no sessions"):
        model(device=qpu(mode="session", plan="paid", instance="mine")).fit(rows)


def test_without_an_account_there_is_a_plan_but_no_fit(model, rows):
    assert model().plan(rows).jobs == 8
    with pytest.raises(InputError, match="save_account"):
        model().fit(rows)


def rotation(n_rows, shots, angle=1.0):
    circuit = QuantumCircuit(5, 0)
    circuit.add_register(ClassicalRegister(1, "bits"))
    circuit.sx(0), circuit.rz(Parameter("t"), 0), circuit.sx(0), circuit.measure(0, 0)
    return Pub(circuit, np.full((n_rows, 1), angle), shots)


def test_pubs_are_cut_to_the_limit_and_put_together_again(ibm, qpu):
    ibm.executions_per_job = 1000
    pub_runner = open_pub_runner(qpu(limits={"executions_per_job": 1000}), budget=100)
    pubs = [rotation(7, 300, 0.0), rotation(1, 2500, np.pi), rotation(2, 300, np.pi)]
    for pub, counts in zip(pubs, pub_runner.run(pubs), strict=True):
        n_rows = len(pub.values)
        assert np.bincount(counts.rows, counts.tallies).tolist() == [pub.shots] * n_rows
        ones = counts.mean(counts.bits(1)[:, 0], n_rows)
        np.testing.assert_allclose(ones, np.cos(pub.values[:, 0] / 2) ** 2, atol=0.12)
    assert len(ibm.jobs) == len(ibm.completed) == 3 + 3


def test_twirling_and_decoupling_reach_the_service(ibm, model, rows, qpu):
    ibm.faults = {1: 400}
    mitigation = {"twirling": True, "dynamical_decoupling": "XY4", "readout": False}
    with pytest.raises(ServiceError, match="not accepted"):
        model(device=qpu(mitigation=mitigation)).fit(rows)
    sent = json.dumps(ibm.last_post["params"])
    assert '"enable_gates": true' in sent and '"XY4"' in sent


def test_a_nan_angle_is_never_submitted(ibm, qpu):
    with pytest.raises(CircuitError, match="NaN"):
        open_pub_runner(qpu(), budget=100).run([rotation(1, 10, np.nan)])
    assert ibm.n_posts == 0


def test_nothing_that_is_kept_or_shown_holds_the_token(
    ibm, model, rows, stand_in, tmp_path, capsys, caplog, strategy
):
    caplog.set_level(logging.INFO)
    ibm.faults = {1: 500, 3: "system error"}
    fitted = model(verbose=True, **strategy | {"max_iter": 1}).fit(rows)
    fitted.save(tmp_path / "model.npz")
    seen = [pickle.dumps(fitted), "".join([*capsys.readouterr(), caplog.text]).encode()]
    for path in (path for path in tmp_path.rglob("*") if path.is_file()):
        seen.append(path.read_bytes())
        if path.suffix == ".npz":
            seen += [*map(zipfile.ZipFile(path).read, zipfile.ZipFile(path).namelist())]
    assert not any(stand_in.TOKEN.encode(c) in b for b in seen for c in ("utf-8", "utf-32-le"))
    loaded = QuantumTSNE.load(tmp_path / "model.npz")
    assert (loaded.device, loaded.budget, loaded.run_dir) == ("qtsne.qubit", None, None)
    assert (loaded.usage_, loaded.layout_) == (fitted.usage_, fitted.layout_)
