import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import States, fidelity_matrix
from pl_qtsne.measure import frugal

pytestmark = pytest.mark.filterwarnings("ignore:The RuntimeOptions")


def test_a_resumed_run_takes_its_pairs_from_the_journal(ibm, qpu, tmp_path, monkeypatch):
    angles = np.random.default_rng(0).uniform(0, 2, (42, 1))
    states = States.from_circuit(qp.AngleEmbedding, angles, 1)
    on = {"device": qpu(), "shots": 64, "budget": 100, "run_dir": tmp_path / "run"}
    fit = frugal.OverlapModel.fit

    def fit_until_all_jobs_are_done(model, tally):
        if len(ibm.jobs) == 5:
            raise KeyboardInterrupt
        fit(model, tally)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(frugal.OverlapModel, "fit", fit_until_all_jobs_are_done)
        fidelity_matrix(states, frugal_for=10, **on)
    # As if rounding on another machine ranked the pairs otherwise.
    monkeypatch.setattr(frugal, "_likely_neighbours", lambda m, n: frugal._uniform_pairs(len(m), n))
    found = fidelity_matrix(states, frugal_for=10, **on)
    assert len(ibm.jobs) == 5 and np.abs(found - fidelity_matrix(states)).mean() < 0.04
