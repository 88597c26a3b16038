"""Shadows collected through IBM's client: the bill, and carrying on."""

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import States, collect_shadows
from pl_qtsne.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The RuntimeOptions:DeprecationWarning")


def test_a_killed_collection_pays_nothing_twice(new_service, qpu, stand_in, tmp_path):
    states = States.from_vectors([[1, 0, 0, 0], [0.6, 0, 0, 0.8]])

    def collect(folder):
        return collect_shadows(states, qpu(), 1800, budget=20, run_dir=tmp_path / folder)

    calm = new_service()
    shadows = collect("calm")
    exact = states.local_expectations().means
    np.testing.assert_allclose(shadows.local_expectations().means, exact, atol=0.3)
    assert shadows.usage.qpu_seconds == pytest.approx(calm.billed)
    ibm = new_service()
    ibm.dies_at = calm.n_moments - 6
    with pytest.raises(stand_in.Killed):
        collect("killed")
    ibm.dies_at = np.inf
    first, second = collect("killed"), collect("killed")
    np.testing.assert_array_equal(first.codes, second.codes)
    assert len(ibm.jobs) == len(calm.jobs) == 2


def test_a_fit_that_is_killed_in_training_keeps_its_shadows(ibm, model, stand_in):
    def turns(row):
        qp.RY(row[0], 0)
        qp.CRX(row[1], [0, 1])

    def kill(_):
        raise stand_in.Killed

    states = States.from_circuit(turns, np.random.default_rng(0).uniform(0, 3, (30, 2)), 2)
    settings = {"strategy": "auto", "n_layers": "auto", "random_state": None}
    with pytest.raises(InputError, match="perplexity"):
        model(**settings, perplexity=-1).fit(states)
    assert not ibm.jobs
    plan = model(**settings).plan(states)
    with pytest.raises(stand_in.Killed):
        model(**settings, callbacks=kill).fit(states)
    fitted = model(**settings).fit(states)
    assert (fitted.strategy_, len(ibm.jobs), plan.jobs) == ("shadows", 2, 2)
    assert fitted.usage_.qpu_seconds == pytest.approx(ibm.billed)
    assert ibm.billed <= plan.qpu_seconds
