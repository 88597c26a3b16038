"""A real backend is judged by its calibration alone."""

import numpy as np
import pytest

from pl_qtsne import QuantumTSNE
from pl_qtsne.errors import NoSignalError


def test_no_job_is_sent_for_a_map_that_would_mislead(ibm, qpu, tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 4))
    model = QuantumTSNE(n_layers=30, max_iter=40, random_state=0, verbose=False).fit(rows)
    model.set_params(device=qpu(), budget=1000, run_dir=tmp_path)
    with pytest.raises(NoSignalError, match="would be displaced"):
        model.transform(rows)
    assert not ibm.jobs
    model.set_params(device=qpu(mitigation={"min_signal": 0})).transform(rows[:2])
    assert ibm.jobs
