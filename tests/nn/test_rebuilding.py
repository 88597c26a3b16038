import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.nn.rebuilding import nearest_anchors, rebuilt


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 30), st.integers(9, 40))
def test_the_blend_is_the_constrained_minimum(seed, n_anchors, n_columns):
    row, *anchors = np.random.default_rng(seed).uniform(-1, 1, (1 + n_anchors, n_columns))
    anchors = np.array(anchors)
    near = anchors[np.argsort(cdist([row], anchors)[0])[:6]] - row
    best = minimize(
        lambda w: np.square(w @ near).sum() + 4 * w @ np.square(near).sum(axis=1),
        np.full(len(near), 1 / len(near)),
        bounds=[(0, 1)] * len(near),
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(
        rebuilt(row[None], anchors)[0], row + 0.85 * best.x @ near, atol=1e-3
    )
    np.testing.assert_array_equal(rebuilt(anchors, anchors), anchors)


def test_the_nearest_anchors_by_brute_force():
    rows, anchors = np.split(np.random.default_rng(0).uniform(-1, 1, (700, 12)), [300])
    expected = np.argsort(cdist(rows, anchors), axis=1)[:, :4]
    np.testing.assert_array_equal(nearest_anchors(rows, anchors, 4), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutOfRangeWarning")
def test_held_out_digits_land_among_their_own():
    old, new, old_labels, new_labels = train_test_split(*datasets.load("digits"), random_state=7)
    model = QuantumTSNE(random_state=7).fit(old)
    points = model.transform(new)
    assert KNeighborsClassifier().fit(model.embedding_, old_labels).score(points, new_labels) > 0.95
    # Only the few rows that are far out of range land on a training row.
    assert np.mean(cdist(points, model.embedding_).min(axis=1) > 0) > 0.97
