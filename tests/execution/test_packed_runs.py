"""Packed batches, on fake backends."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from pl_qtsne.backends.config import load_config
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.fake.noise import StoredNoise
from pl_qtsne.backends.packing import assignment
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.overlap_tests import overlap_circuit
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.errors import BudgetError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions


def on(name, budget=None, packed=True, **settings):
    context = ExecutionContext(load_config(name).changed(**settings), budget=budget)
    return context, context.runner(RunnerOptions(4, np.random.default_rng(0), packed))


@pytest.fixture
def calls(monkeypatch):
    """The Pubs of each call of a local pub_runner."""
    found, original = [], LocalPubRunner.run
    monkeypatch.setattr(LocalPubRunner, "run", lambda *a: found.append(a[1]) or original(*a))
    return found


def test_a_batch_is_one_job_whose_cost_the_dry_run_knows(chain_batch, exact_words, calls):
    bundles = np.r_[np.arange(400) // 2, 200:250]
    batch = chain_batch(4, 450, np.where(bundles < 200, 64, 512), 2, bundles)
    context, runner = on("fake_fez")
    n_copies = len(runner.copies(4))
    errors = runner.run(batch) - 0.97 * exact_words(batch)
    assert errors[:400].std() < 1.1 / 64**0.5 and errors[400:].std() < 1.1 / 512**0.5

    used, calibration = context.run.usage, context.run.calibration
    assert (calibration.jobs, calibration.shots) == (1, 10_000) and calibration.qpu_seconds == 5
    (pub,), n_rows = calls[1], -(-800 // n_copies)
    assert (len(pub.values), pub.shots, pub.circuit.num_clbits) == (n_rows, 64, 4 * n_copies)
    seconds = (
        2
        + 0.001 * n_rows
        + 64 * n_rows * (260e-6 + pub.circuit.estimate_duration(local_backend("fake_fez").target))
    )
    assert used.qpu_seconds - calibration.qpu_seconds == np.ceil(seconds)
    assert (used.jobs, used.circuits, used.shots) == (2, 20 + n_rows, 10_000 + 64 * n_rows)
    zeros = replace(batch, varying=0 * batch.varying)
    plan = context.count(lambda dry: dry.runner(RunnerOptions(4, None, True)).run(zeros))
    assert (plan.total, plan.calibration) == (used, calibration)
    assert context.run.memory["copies/4"] == runner.copies(4)
    assert runner.copies(4)[0] == runner.device.layout(4)

    runner.run(batch)
    assert context.run.usage.jobs == 3


def test_the_budget_stops_a_packed_batch(chain_batch):
    context, runner = on("fake_manila", budget=6)
    with pytest.raises(BudgetError):
        runner.run(chain_batch(2, 10, 64, bundles=np.arange(10)))
    assert context.run.usage.qpu_seconds <= 6


@pytest.mark.parametrize(
    ("device", "n_copies"),
    [
        ("qtsne.qubit", 1),
        ("aer", 1),
        ("fake_manila", 1),
        (load_config("fake_fez").changed(packing={"max_copies": 3}), 3),
        (load_config("fake_fez").changed(transpilation={"layout": [7, 6, 5, 4]}), 1),
    ],
)
def test_any_device_takes_bundles_in_one_job(device, n_copies, chain_batch, exact_words):
    batch, context = chain_batch(4, 6, [4000, 8000], bundles=np.arange(6)), ExecutionContext(device)
    runner = context.runner(RunnerOptions(4, np.random.default_rng(0), True))
    assert max(1, len(runner.copies(4))) == n_copies
    assert context.counting().runner(RunnerOptions(4, None, True)).copies(4) == runner.copies(4)
    np.testing.assert_allclose(runner.run(batch), exact_words(batch), atol=0.08)
    assert context.run.usage.jobs - context.run.calibration.jobs == 1


@settings(max_examples=5)
@given(st.data())
def test_any_gates_and_words_can_be_packed(random_structures, exact_words, data):
    """With routing and several bases. Extrapolation takes away most of the gates' errors."""
    structure, n_params, rng = data.draw(random_structures)
    structure = structure._replace(gates=structure.gates[:9])
    angles = rng.normal(size=1), rng.normal(size=(4, n_params - 1))
    batch = Batch(structure, *angles, None, np.full(4, 10**6), np.array([0, 1, 1, 2]))
    three = {"max_copies": 3, "calibration_shots": 10**7}
    _, runner = on("fake_fez", packing=three, mitigation={"zne_scales": [1, 3]})
    np.testing.assert_allclose(runner.run(batch), exact_words(batch), atol=0.06)


def test_calibrated_copies_agree_with_one_chain(chain_batch, monkeypatch):
    """On rows that the calibration has not seen, each read by one copy with no shot noise."""
    monkeypatch.setattr(assignment, "_LEAST_PIECE", 10**9)
    batch = chain_batch(4, 500, 10**7, n_layers=4, bundles=np.arange(500))
    chain = on("fake_fez", packed=False)[1].run(batch)
    raw = on("fake_fez", packing={"calibration_shots": 0})[1].run(batch) - chain
    calibrated = on("fake_fez")[1].run(batch) - chain
    assert calibrated.std() < min(0.015, 0.6 * raw.std())


def test_a_qubit_that_has_failed_since_ibms_calibration_is_left_out(
    chain_batch, exact_words, monkeypatch
):
    batch = chain_batch(4, 6, 4096, bundles=np.arange(6))
    context, runner = on("fake_fez", packing={"max_copies": 4})
    failed, readout = runner.copies(4)[0][1], StoredNoise.readout
    broken = lambda self, q: np.array([[1, 1], [0, 0]]) if q == failed else readout(self, q)  # noqa: E731
    monkeypatch.setattr(StoredNoise, "readout", broken)
    np.testing.assert_allclose(runner.run(batch), exact_words(batch), atol=0.07)
    plan = context.count(lambda dry: dry.runner(RunnerOptions(4, None, True)).run(batch))
    assert context.run.usage.qpu_seconds <= plan.total.qpu_seconds


def test_copies_simulated_apart_agree_with_aer_on_both_together(chain_batch, calls):
    batch = chain_batch(2, 2, 64, n_layers=3, bundles=np.arange(2))
    on("fake_manila")[1].run(batch)
    backend, pub = local_backend("fake_manila"), calls[-1][0]
    pub = pub._replace(shots=40_000, parts=((0, 1), (2, 3)))

    def aer(pub):
        bound = pub.circuit.assign_parameters(pub.values[0])
        counts = backend.run(bound, shots=pub.shots, seed_simulator=11).result().get_counts()
        table = np.array([counts.get(f"{k:04b}", 0) for k in range(16)]).reshape(4, 4)
        return np.array([table.sum(axis=0), table.sum(axis=1)])

    def ours(pub):
        (counts,) = LocalPubRunner(backend, np.random.default_rng(0)).run([pub])
        return np.bincount(4 * counts.rows + counts.outcomes[:, 0], counts.tallies).reshape(2, 4)

    def agree(first, second):
        return [chi2_contingency(pair).pvalue > 1e-4 for pair in zip(first, second, strict=True)]

    assert agree(ours(pub._replace(shots=10**7)), aer(pub)) == [True, True]
    # The control: with equal angles, one copy's noise does not pass for the other's.
    alike = pub._replace(values=np.tile(np.split(pub.values, 2, axis=1)[0], 2))
    assert agree(ours(alike)[::-1], aer(alike)) == [False, False]


@pytest.mark.parametrize(("method", "atol"), [("inversion", 0.04), ("bell", 0.06), ("swap", 0.15)])
def test_fidelity_tests_are_packed_into_one_job(method, atol, random_vectors):
    vectors = random_vectors(40, 2)
    first, second = (
        Preparation.of_amplitudes(v).as_gates() for v in (vectors, vectors[np.r_[:10, :30]])
    )
    circuit, observable = overlap_circuit(method, first, second, 2)
    structure, shots = Structure(circuit.n_wires, circuit.gates), np.full(40, 20_000)
    batch = Batch(structure, np.zeros(0), circuit.angles, None, shots, np.arange(40))
    context, runner = on("fake_fez", packing={"max_copies": 5})
    found = runner.run_tests(
        [(batch.take(rows), observable) for rows in (slice(25), slice(25, 40))]
    )
    exact = np.abs((vectors.conj() * vectors[np.r_[:10, :30]]).sum(axis=1)) ** 2
    np.testing.assert_allclose(np.concatenate(found), exact, atol=atol)
    rest = context.run.usage.plus(context.run.calibration, -1)
    assert (rest.jobs, rest.shots) == (1, shots.sum() // 5)
    if method == "inversion":  # the barrier keeps a state from cancelling against its inverse
        assert rest.two_qubit_gates == 5 * sum(len(gate.wires) > 1 for gate in circuit.gates)


def test_a_circuit_with_no_angles_can_be_packed(chain_batch):
    structure = chain_batch(2, 1, 1).structure
    structure = structure._replace(
        gates=(Gate("PauliX", (0,)), *(Gate("Hadamard", (w,)) for w in (0, 1)))
    )
    batch = Batch(structure, np.zeros(0), np.zeros((5, 0)), None, np.full(5, 2000), np.arange(5))
    np.testing.assert_allclose(on("fake_manila")[1].run(batch), [[-1, 1]] * 5, atol=0.06)


@pytest.mark.parametrize("packed", [False, True])
def test_the_empty_word_is_one(packed, chain_batch, exact_words):
    batch, (_, runner) = chain_batch(2, 3, 20_000), on("fake_manila", packed=packed)
    words = (batch.structure.words[0], (), batch.structure.words[1])
    found = runner.run(replace(batch, structure=batch.structure._replace(words=words)))
    np.testing.assert_allclose(found, np.insert(exact_words(batch), 1, 1, axis=1), atol=0.05)
