import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold._t_sne import _joint_probabilities

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.nn import PerplexityAffinity


def scikit_learns(rows, perplexity):
    return squareform(_joint_probabilities(squareform(pdist(rows, "sqeuclidean")), perplexity, 0))


def test_iris_equals_scikit_learn(scaled_iris):
    ours = PerplexityAffinity()(scaled_iris).numpy()
    assert np.abs(ours - scikit_learns(scaled_iris, 30)).sum() < 1e-5


@given(st.sampled_from([8, 40, 600]), st.integers(1, 20), st.floats(0.05, 0.9), st.integers(0, 99))
def test_random_tables_equal_scikit_learn(n_rows, n_columns, fraction, seed):
    rows = np.random.default_rng(seed).standard_t(3, (n_rows, n_columns))
    perplexity = 2 + fraction * (min(n_rows, 100) - 3)
    ours = PerplexityAffinity(perplexity)(rows).numpy()
    assert np.abs(ours - scikit_learns(rows, perplexity)).sum() < 2e-5


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_does_not_matter(scaled_iris, unit):
    affinity = PerplexityAffinity()
    np.testing.assert_allclose(affinity(scaled_iris * unit), affinity(scaled_iris), atol=1e-11)


def test_an_outlier_leaves_the_others_alone(scaled_iris):
    with_outlier = PerplexityAffinity()(np.vstack([scaled_iris, np.full(4, 1e7)])).numpy()
    assert np.abs(with_outlier[:-1, :-1] * 151 / 150 - scikit_learns(scaled_iris, 30)).sum() < 1e-5


def test_precomputed_distances_are_unsquared(scaled_iris):
    distances = squareform(pdist(scaled_iris))
    ours = PerplexityAffinity(precomputed=True)(distances).numpy()
    assert np.abs(ours - scikit_learns(scaled_iris, 30)).sum() < 1e-5


@pytest.mark.parametrize("n_groups", [1, 2])
def test_more_duplicates_than_the_perplexity_share_their_affinity(n_groups):
    groups = np.arange(n_groups).repeat(10)
    expected = (groups[:, None] == groups) - np.eye(len(groups))
    ours = PerplexityAffinity(3)(groups[:, None] * 0.1)
    np.testing.assert_allclose(ours, expected / expected.sum(), atol=1e-12)


@pytest.mark.parametrize(
    ("layer", "rows", "message"),
    [
        (PerplexityAffinity(30), np.eye(20), "below 19 for 20 rows"),
        (PerplexityAffinity(0.5), np.eye(20), "at least 1"),
        (PerplexityAffinity("big"), np.eye(20), "perplexity must be"),
        (PerplexityAffinity(), np.eye(2), "at least 3 rows"),
        (PerplexityAffinity(), np.diag([1, np.nan, 1]), "row 1, column 1 is nan"),
        (PerplexityAffinity(), np.eye(4) * 1j, "complex"),
        (PerplexityAffinity(), np.ones(9), "rows and columns"),
        (PerplexityAffinity(precomputed=True), np.ones((4, 3)), "square"),
    ],
)
def test_bad_input_is_named(layer, rows, message):
    with pytest.raises(InputError, match=message):
        layer(rows)


def test_ties_are_not_broken_by_rounding():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0]
    np.testing.assert_allclose(PerplexityAffinity(3)(rotation), (1 - np.eye(12)) / 132, atol=1e-12)


def test_too_many_rows_are_refused():
    with pytest.raises(TooLargeError, match="at most 30,000"):
        PerplexityAffinity()(np.zeros((10**6, 1)))
