"""Shadows collected through IBM's client: the bill, and carrying on."""

import numpy as np
import pytest

from pl_qtsne import States, collect_shadows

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
