"""A real backend is judged by its calibration alone."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, States, datasets
from pl_qtsne.errors import NoSignalError


def test_no_job_is_sent_for_a_map_that_would_mislead(ibm, qpu, tmp_path):
    fields = np.linspace(0.2, 1.8, 30)
    states, bins = datasets.ising_chain(5, fields)[0], np.digitize(fields, [0.7, 1.2])
    states = States.from_density_matrices(states.density_matrices)  # whose circuits are deep
    model = QuantumTSNE(train_shots=1024, max_iter=100, random_state=0, verbose=False).fit(states)
    judge = KNeighborsClassifier().fit(model.embedding_, bins)
    model.set_params(device=qpu(), budget=1000, run_dir=tmp_path)
    with pytest.raises(NoSignalError, match="would be displaced"):
        model.transform(states)
    assert not ibm.jobs
    placed = model.set_params(device=qpu(mitigation={"min_signal": 0})).transform(states)
    assert judge.score(placed, bins) < judge.score(model.embedding_, bins) - 0.15
