"""Paid runs that release 0.4.0 stored are carried on, or refused before anything is sent.

That release made the samples against its own stand-in, and the expected values are its results.
"""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
import qiskit

from pl_qtsne import QuantumTSNE, States, collect_shadows
from pl_qtsne.errors import BudgetError, FileFormatError
from pl_qtsne.runs.journal import Journal

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.MapWarning", "ignore:The (RuntimeOptions|ParameterVector)"
)
REFUSAL = r"{}.*nothing was sent\. Finish it with pl_qtsne 0\.4\.0"
# The Qiskit that pennylane-qiskit pins transpiles to other gates, and so predicts other signals.
if qiskit.__version__.startswith("2.3."):
    WARM_POINTS = [-2.64803084, -0.297061, 8.50463947, 2.89994839]
    PLACED_POINTS = [-0.47921076, 0.52947745, -1.74316419, 0.87605954]
else:
    WARM_POINTS = [-2.64729654, -0.2975882, 8.50205722, 2.89938969]
    PLACED_POINTS = [-0.4795351, 0.52957245, -1.74438463, 0.87641699]


@pytest.fixture
def stored(tmp_path):
    """Copies a sample to the folder that `model` uses."""
    samples = Path(__file__).with_name("runs_0_4_0")
    return lambda name: shutil.copytree(samples / name, tmp_path / "run")


@pytest.fixture
def model(model):
    return partial(model, strategy="auto", max_iter=8)


def circuits(has_phase=False):
    def circuit(angle):
        qp.RY(angle, 0)
        qp.Hadamard(1)
        qp.ControlledPhaseShift(angle, [0, 1]) if has_phase else qp.CNOT([0, 1])

    return States.from_circuit(circuit, np.linspace(0.1, 3, 6), 2)


def calls(ibm):
    return [job.work[1] for job in ibm.jobs.values()]


@pytest.mark.parametrize(
    ("sample", "settings", "left", "points"),
    [
        ("warm", {}, "step6 step7 end8", WARM_POINTS),
        (
            "scratch",
            {"strategy": "scratch", "max_iter": 3},
            "step2 end3",
            [0.02584368, 1.05971032, 1.8191254, 0.4131901],
        ),
    ],
)
def test_a_fit_that_has_paid_for_steps_ends_as_it_would_have(
    sample, settings, left, points, stored, ibm, model, rows
):
    stored(sample)
    with pytest.raises(BudgetError):  # its three jobs still count
        model(budget=8, **settings).fit(rows)
    assert not ibm.jobs
    fitted = model(**settings).fit(rows)
    assert calls(ibm) == [f"{stage}.0" for stage in left.split()]
    assert fitted.spent_.jobs == 3 + len(ibm.jobs)
    np.testing.assert_allclose(fitted.embedding_[:2].ravel(), points, atol=1e-4)


def test_a_warm_start_that_has_paid_nothing_is_trained_again(stored, ibm, model, rows, weights):
    """Its checkpoint is of another schedule and optimiser than the fit now gets."""
    stored("in_warm_start")
    seen = []
    fitted = model(callbacks=lambda step: seen.append(step.iteration)).fit(rows)
    assert seen == list(range(8)) and len(ibm.jobs) == 4
    np.testing.assert_array_equal(weights(fitted), weights(model("fresh").fit(rows)))


def test_a_fit_of_circuits_with_phases_keeps_its_fidelity_tests(stored, ibm, model):
    stored("circuit_fit")
    model(strategy="warm").fit(circuits(has_phase=True))
    assert calls(ibm)[1:] == ["step4.0", "step5.0", "step6.0", "step7.0", "end8.0"]


def test_a_fit_that_measures_once_keeps_its_calibration(stored, ibm, model):
    stored("measured_once")
    assert model(n_layers="auto").fit(circuits()).strategy_ == "shadows"
    assert calls(ibm) == ["start.0"]


def test_shadows_are_read_back(stored, ibm, qpu):
    folder = stored("shadows")
    shadows = collect_shadows(circuits(), qpu(), 144, budget=1000, run_dir=folder, random_state=0)
    means = [-0.10948928, -0.02373577, 0.95833952, 0.98958143]
    np.testing.assert_allclose(shadows.local_expectations().means[0, :4], means, atol=1e-6)
    assert not ibm.jobs


def test_a_transform_keeps_its_calibration(stored, ibm, qpu, rows):
    folder = stored("transform")
    saved = QuantumTSNE.load(folder / "model.npz")
    saved.set_params(device=qpu(mitigation={"min_signal": 0}), shots=64, budget=30, run_dir=folder)
    np.testing.assert_allclose(saved.transform(rows)[:2].ravel(), PLACED_POINTS, atol=1e-6)
    assert calls(ibm) == ["start.0"]


def test_a_fit_of_vectors_is_not_ended_on_other_circuits(stored, ibm, model):
    stored("vector_fit")
    vectors = np.random.default_rng(0).normal(size=(6, 8)).view(complex)
    states = States.from_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    with pytest.raises(FileFormatError, match=REFUSAL.format("vectors and MPS")):
        model(n_layers="auto").fit(states)
    assert not ibm.jobs


def test_a_collection_of_mps_is_not_ended_on_other_circuits(stored, ibm, qpu):
    folder, draw = stored("mps_shadows"), np.random.default_rng(0).normal
    states = States.from_mps([[draw(size=(1, 2, 2)), draw(size=(2, 2, 1))] for _ in range(6)])
    with pytest.raises(FileFormatError, match=REFUSAL.format("vectors and MPS")):
        collect_shadows(states, qpu(), 144, budget=1000, run_dir=folder, random_state=0)
    assert not ibm.jobs


@pytest.mark.parametrize("has_run_dir", [True, False])
def test_a_fit_on_a_plugins_device_is_not_paid_again(has_run_dir, stored, model, rows, tmp_path):
    class Plugin(qp.devices.DefaultQubit):
        name = "acme.qpu"

    folder, device = stored("plugin"), Plugin(seed=0)
    if not has_run_dir:
        (run,) = Journal(folder).table("run").values()
        shutil.move(folder, tmp_path / "default" / f"fit-{run['fingerprint']}")
    fit = model("run" if has_run_dir else None, device=device, max_shots=10**5).fit
    with qp.Tracker(device) as tracker:
        with pytest.raises(FileFormatError, match=REFUSAL.format("which machine")):
            fit(rows)
        assert not tracker.totals
        assert fit(rows + rows**2).usage_.shots == tracker.totals["shots"]
