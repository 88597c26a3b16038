"""A paid fit is carried on in the wire order with which it began."""

import shutil
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.training import wire_order

pytestmark = pytest.mark.filterwarnings(
    "ignore::pl_qtsne.errors.ShotNoiseWarning", "ignore:The RuntimeOptions"
)


def cluster_circuits():
    def circuit(angle):
        for wire in range(4):
            qp.Hadamard(wire)
        for wire in range(3):
            qp.CZ([wire, wire + 1])
        qp.RX(angle, 1)

    return States.from_circuit(circuit, np.linspace(0.1, 3, 6), 4)


def independent_bits():
    return np.random.default_rng(3).integers(2, size=(40, 3))


SETTINGS = {"max_iter": 2, "head": "linear", "n_components": 1}
LEFT = ["step0.1", "step1.0", "step1.1", "end2.0"]


@pytest.mark.parametrize(
    ("sample", "make", "metric", "order", "first_kl"),
    [
        ("circuits", cluster_circuits, "observables", [0, 1, 2, 3], 0.96894736),
        ("table", independent_bits, "auto", [0, 2, 1], 0.97079286),
    ],
)
def test_a_run_that_release_0_4_0_began_pays_only_for_what_is_left(
    sample, make, metric, order, first_kl, ibm, model, tmp_path
):
    """Each was stopped in its first step. The expected values are those of release 0.4.0.

    That release measured the circuits to order them, and reordered the table for a tiny gain.
    """
    shutil.copytree(Path(__file__).with_name(f"run_v1_order_{sample}"), tmp_path / "run")
    fitted = model(metric=metric, **SETTINGS).fit(make())
    assert [job.work[1] for job in ibm.completed] == LEFT
    assert fitted.wire_order_.tolist() == order
    assert fitted.history_[0] == pytest.approx(first_kl)


def test_a_run_keeps_its_order_when_another_would_now_be_found(ibm, model, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model(callbacks=stop, **SETTINGS).fit(independent_bits())
    n_before = len(ibm.completed)
    monkeypatch.setattr(wire_order, "_is_clear_gain", lambda *_: True)
    assert QuantumTSNE(max_iter=0).fit(independent_bits()).wire_order_.tolist() == [0, 2, 1]
    assert model(**SETTINGS).fit(independent_bits()).wire_order_.tolist() == [0, 1, 2]
    assert [job.work[1] for job in ibm.completed[n_before:]] == LEFT
