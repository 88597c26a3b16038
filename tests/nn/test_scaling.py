import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.preprocessing import MinMaxScaler

from pl_qtsne.errors import OutOfRangeWarning
from pl_qtsne.nn.scaling import ColumnScaler


def test_each_column_is_scaled_as_by_scikit_learn(iris):
    expected = MinMaxScaler((-1, 1)).fit_transform(iris[0])
    np.testing.assert_allclose(ColumnScaler.of(iris[0], True)(iris[0]), expected, atol=1e-14)


def test_one_factor_keeps_the_ratios_of_distances(iris):
    scaled = ColumnScaler.of(iris[0], False)(iris[0])
    np.testing.assert_allclose(pdist(scaled), pdist(iris[0]) * 2 / 5.9, atol=1e-14)


def test_constant_and_extreme_columns():
    rows = np.array([[0.3, 0, -1e308], [0.1 + 0.2, 0, 0], [0.3, 0, 1e308]])
    scaler = ColumnScaler.of(rows, True)
    np.testing.assert_array_equal(scaler(rows), [[0, 0, -1], [0, 0, 0], [0, 0, 1]])
    np.testing.assert_array_equal(scaler(np.array([[99.0, -5, 0]])), [[0, 0, 0]])


def test_a_row_moves_smoothly_from_the_edge_to_a_training_row():
    scaler = ColumnScaler.of(np.array([[-1.0, -1], [1, 0.5], [0, 1]]), True)
    near = scaler(np.array([[1.0, 0], [1 + 1e-9, 0], [1.25, 0]]))
    np.testing.assert_allclose(near, [[1, 0], [1, 0], [1, 0.25]], atol=1e-8)
    with pytest.warns(OutOfRangeWarning, match="2 of 2 rows"):
        far = scaler(np.array([[1.5, 0], [1e308, 0]]))
    np.testing.assert_array_equal(far, [[1, 0.5], [1, 0.5]])


def test_training_rows_are_rebuilt_as_themselves_beside_an_outlier():
    rows = np.random.default_rng(0).normal(size=(100, 10))
    rows[0] = 1e6
    scaler = ColumnScaler.of(rows, True)
    np.testing.assert_array_equal(scaler.rebuilding_from(rows)(rows), scaler(rows))
