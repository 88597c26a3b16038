import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.preprocessing import MinMaxScaler

from pl_qtsne.nn.scaling import ColumnScaler, find_outliers


def test_each_column_is_scaled_as_by_scikit_learn(iris):
    expected = MinMaxScaler((-1, 1)).fit_transform(iris[0])
    np.testing.assert_allclose(ColumnScaler.min_max(iris[0], True)(iris[0]), expected, atol=1e-14)


def test_one_factor_keeps_the_ratios_of_distances(iris):
    scaled = ColumnScaler.min_max(iris[0], False)(iris[0])
    np.testing.assert_allclose(pdist(scaled), pdist(iris[0]) * 2 / 5.9, atol=1e-14)


def test_constant_and_extreme_columns():
    rows = np.array([[0.3, 0, -1e308], [0.1 + 0.2, 0, 0], [0.3, 0, 1e308]])
    scaler = ColumnScaler.min_max(rows, True)
    np.testing.assert_array_equal(scaler(rows), [[0, 0, -1], [0, 0, 0], [0, 0, 1]])
    np.testing.assert_array_equal(scaler(np.array([[99.0, -5, 0]])), [[0, 0, 0]])


def test_a_row_moves_smoothly_from_the_edge_to_a_training_row():
    scaler = ColumnScaler.min_max(rows := np.array([[-1.0, -1], [1, 0.5], [0, 1]]), True).keeping(
        rows, False
    )
    near = scaler(np.array([[1.0, 0], [1 + 1e-9, 0], [1.25, 0]]))
    np.testing.assert_allclose(near, [[1, 0], [1, 0], [1, 0.25]], atol=1e-8)
    far = scaler(np.array([[1.5, 0], [1e308, 0]]))
    assert list(scaler.far_outside(np.array([[1.49, 0], [1.5, 0], [1e308, 0]]))) == [1, 2]
    np.testing.assert_array_equal(far, [[1, 0.5], [1, 0.5]])


def test_training_rows_are_rebuilt_as_themselves_beside_an_outlier():
    rows = np.random.default_rng(0).normal(size=(100, 10))
    rows[0] = 1e6
    scaler = ColumnScaler.min_max(rows, True)
    np.testing.assert_array_equal(scaler.keeping(rows, True)(rows), scaler(rows))


@pytest.mark.parametrize(("gap", "expected"), [(1.4, []), (1.6, [7])])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_outlier_is_parted_from_the_rest_by_a_wide_gap(gap, expected, sign):
    rows = np.column_stack([np.linspace(0, 1, 400), np.arange(400) == 3])  # a rare flag is none
    rows[7, 0] = 1 + gap
    assert find_outliers(sign * rows).tolist() == expected


@given(st.integers(3, 300), st.integers(0, 99), st.floats(0.1, 4), st.floats(-1e6, 1e6))
def test_the_robust_scaler_keeps_the_order_within_its_range(n_rows, seed, skew, offset):
    rng = np.random.default_rng(seed)
    rows = offset + np.column_stack(
        [np.sort(np.exp(rng.normal(0, skew, n_rows))), np.zeros(n_rows)]
    )
    scaled = ColumnScaler.robust(rows, True)(rows)
    assert np.abs(scaled).max() <= 1 and not scaled[:, 1].any()
    assert (np.diff(scaled[:, 0]) >= 0).all() and np.ptp(scaled[:, 0]) > 0.3


def test_crowded_rows_get_room_and_even_ones_stay_as_they_are():
    rng = np.random.default_rng(0)
    rows = np.column_stack([np.exp(rng.normal(0, 3, 500)), rng.random(500)])
    robust, plain = (make(rows, True)(rows) for make in (ColumnScaler.robust, ColumnScaler.min_max))
    middle = [np.ptp(np.quantile(scaled[:, 0], [0.25, 0.75])) for scaled in (robust, plain)]
    assert middle[0] > 0.3 and middle[1] < 0.01
    assert np.corrcoef(robust[:, 1], rows[:, 1])[0, 1] > 1 - 1e-12


@pytest.mark.parametrize("n_rows", [9, 10, 39, 41, 700])
def test_anchors_are_means_of_disjoint_groups_of_ten_or_more(n_rows):
    rows = np.eye(n_rows)
    anchors = ColumnScaler.min_max(rows, True).with_group_means(rows).anchors
    if n_rows < 10:
        assert anchors is None
    else:
        assert ((anchors > 0).sum(axis=0) == 1).all() and (anchors > 0).sum(axis=1).min() >= 10
