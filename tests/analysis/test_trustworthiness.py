import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import manifold

from pl_qtsne.analysis import trustworthiness as trust
from pl_qtsne.analysis.trustworthiness import trustworthiness
from pl_qtsne.measure.distances import Geometry

ROWS = np.random.default_rng(0).normal(size=(600, 5))
EXPECTED = manifold.trustworthiness(ROWS, ROWS[:, :2])


@pytest.mark.parametrize("geometry", [Geometry(ROWS, False), Geometry(cdist(ROWS, ROWS), True)])
def test_the_score_is_scikit_learns(geometry):
    before = geometry.values.copy()
    assert trustworthiness(geometry, ROWS[:, :2]) == (pytest.approx(EXPECTED), 600, 600)
    np.testing.assert_array_equal(geometry.values, before)


def test_a_sample_estimates_the_score_of_all_points(monkeypatch):
    monkeypatch.setattr(trust, "_MOST_JUDGED", 200)
    found = trustworthiness(Geometry(ROWS, False), ROWS[:, :2])
    assert found == (pytest.approx(EXPECTED, abs=0.02), 200, 600)


def test_ten_points_have_no_score():
    assert trustworthiness(Geometry(ROWS[:10], False), ROWS[:10, :2]) is None
