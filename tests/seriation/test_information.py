from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine
from sklearn.metrics import mutual_info_score

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.seriation import best_order, counts, mutual_information
from pl_qtsne.seriation.columns import read_columns
from pl_qtsne.seriation.information import InformationEstimator


def pair_by_pair(table):
    result = np.zeros((table.shape[1],) * 2)
    for i, j in combinations(range(table.shape[1]), 2):
        result[i, j] = result[j, i] = mutual_info_score(table[:, i], table[:, j])
    return result


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-13)


def test_bits_match_scikit_learn(bit_chain, rng):
    bits = bit_chain(rng, 10_000, 12)
    assert_same(mutual_information(bits), pair_by_pair(bits))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@given(
    st.lists(st.sampled_from([1, 2, 3, 4, 5, 9, 40, 300]), min_size=1, max_size=6),
    st.integers(2, 200),
)
def test_any_numbers_of_values_match_scikit_learn(levels, n_rows):
    table = 3 * np.random.default_rng(n_rows).integers(levels, size=(n_rows, len(levels))) - 7
    assert_same(mutual_information(table, discrete=True), pair_by_pair(table))


def test_panels_strips_and_steps_change_nothing(monkeypatch, rng):
    table = rng.integers([2] * 9 + [4, 5, 4, 3], size=(700, 13))
    for name, size in {"_PANEL_WIDTH": 5, "_CELLS_IN_CACHE": 40, "CELLS_AT_ONCE": 1}.items():
        monkeypatch.setattr(counts, name, size)
    assert_same(mutual_information(table), pair_by_pair(table))


@pytest.mark.parametrize("n_rows", [400, 8 * counts.KEEP_FROM_ROWS])
def test_chosen_blocks_give_the_estimate_of_their_rows(rng, n_rows):
    levels = np.array([2, 2, 3, 6, 60])
    table, block_of = rng.integers(levels, size=(n_rows, 5)), rng.permutation(n_rows) % 4
    chosen = np.array([True, False, False, True])
    estimate = counts.JointCounts(table, levels, block_of).information(chosen)
    assert_same(estimate, pair_by_pair(table[chosen[block_of]]))


def test_counts_stay_exact_past_single_precision():
    n_rows = 2**24 + 3
    bits = np.ones((n_rows, 2), bool)
    bits[0] = False
    entropy = (np.log(n_rows) - (n_rows - 1) * np.log1p(-1 / n_rows)) / n_rows
    assert mutual_information(bits)[0, 1] == pytest.approx(entropy, rel=1e-8)


def test_independent_and_constant_columns_give_exactly_zero():
    table = [[a, b, 7] for a in (0, 1, 1) for b in (0, 1, 2, 2, 2)]
    assert not mutual_information(table).any()


def test_every_form_of_a_table_gives_the_same(bit_chain, rng):
    bits = bit_chain(rng, 50, 4)
    strings = ["".join(map(str, row)) for row in bits]
    mixed = pd.DataFrame(bits).astype({0: bool, 1: "category", 2: str, 3: "Int64"})
    forms = [
        *(bits.tolist(), bits.astype(bool), 1.0 - 2.0 * bits, scipy.sparse.csr_array(bits)),
        *(strings, np.array(strings), pd.Series(strings), [f"{s[:2]} {s[2:]}" for s in strings]),
        *(pd.DataFrame(bits), mixed, np.where(bits, "up", "down"), mixed.to_numpy().tolist()),
    ]
    for form in forms:
        assert_same(mutual_information(form), pair_by_pair(bits))


@pytest.mark.parametrize("rho", [0.3, 0.7, -0.99])
def test_gaussian_columns_approach_the_closed_form(gaussian_chain, rng, rho):
    estimate = mutual_information(gaussian_chain(rng, 20_000, 2, rho))[0, 1]
    assert estimate == pytest.approx(-np.log(1 - rho**2) / 2, abs=0.015)


@pytest.mark.parametrize("shape", [np.square, np.abs, lambda x: np.cos(2 * np.pi * x)])
def test_dependence_without_correlation_is_seen(rng, shape):
    x, unrelated = rng.uniform(-1, 1, (2, 400))
    found = mutual_information(np.c_[x, shape(x) + 0.05 * rng.normal(size=400), unrelated])
    assert found[0, 1] > 0.3
    assert found[2].max() < 0.01


def test_a_label_and_a_measurement(rng):
    label = rng.integers(3, size=900)
    frame = pd.DataFrame({"kind": np.array(["a", "c", "b"])[label], "other": rng.random(900)})
    found = mutual_information(frame.assign(size=label + 0.1 * rng.random(900)))
    assert 0.8 < found[0, 2] <= np.log(3)
    assert found[0, 1] == 0


def test_a_copied_column_is_limited_by_its_entropy(rng):
    x = rng.normal(size=300)
    found = mutual_information(np.c_[x, -x, np.zeros(300)])
    assert found[0, 1] == pytest.approx(np.log(300), rel=0.01)
    assert not found[2].any()


def test_the_order_of_rows_and_columns_and_their_units_do_not_matter(rng):
    table = np.column_stack(load_wine(return_X_y=True))
    found, columns = mutual_information(table), rng.permutation(14)
    assert np.array_equal(found, found.T)
    changed = np.log1p(rng.permutation(table)[:, columns])
    assert_same(mutual_information(changed), found[np.ix_(columns, columns)])
    assert_same(mutual_information(table[:, :3]), found[:3, :3])


@pytest.mark.parametrize("rho", [0.5, 0.8, 0.97])
@pytest.mark.parametrize("n_sites", [5, 8, 16])
def test_a_chain_of_continuous_columns_is_restored(gaussian_chain, is_chain, rng, rho, n_sites):
    for _ in range(3):
        shuffle = rng.permutation(n_sites)
        table = gaussian_chain(rng, 300, n_sites, rho)[:, shuffle]
        assert is_chain(shuffle[best_order(mutual_information(table))])


def test_discrete_overrides_the_guess(rng):
    table = rng.integers(20, size=(200, 3))
    assert_same(mutual_information(table, discrete=True), pair_by_pair(table))
    assert mutual_information(table).max() < 0.02  # taken for measurements, so without the bias
    partly = mutual_information(table, discrete=[True, False, True])
    assert partly[0, 2] == pytest.approx(pair_by_pair(table)[0, 2])
    assert partly[1].max() < 0.02


@pytest.mark.parametrize("n_rows", [2_000, 20_000])
def test_redraws_scatter_like_fresh_samples(bit_chain, rng, n_rows):
    dependence = InformationEstimator(read_columns(bit_chain(rng, n_rows, 6), "auto"), rng)
    redrawn = [dependence.redraw(rng).diagonal(1) for _ in range(100)]
    fresh = [mutual_information(bit_chain(rng, n_rows, 6)).diagonal(1) for _ in range(100)]
    assert np.std(redrawn, axis=0).mean() == pytest.approx(np.std(fresh, axis=0).mean(), rel=0.2)


@pytest.mark.parametrize("n_rows", [40, 4_000])
def test_the_chance_level_is_the_mean_for_independent_columns(rng, n_rows):
    tables = rng.integers([2, 5, 8, 8, 8], size=(100, n_rows, 5))
    expected = np.mean([mutual_information(table) for table in tables], axis=0)
    found = InformationEstimator(read_columns(tables[0], "auto")).by_chance(rng)
    assert np.triu(found, 1).sum() == pytest.approx(np.triu(expected, 1).sum(), rel=0.15)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([0, 1, 1], r"shape is \(3,\)"),
        ([[0, 1]], "at least 2 rows"),
        (None, "must be a table"),
        ([[0, 1], [0]], "differ in length"),
        (["010", "011", "01"], "row 2 has 2"),
        (["", ""], "a column for each site"),
        ([[0, 1], [1, np.nan]], "row 1 of column 1 is nan"),
        ([[0, 1], [-np.inf, 1]], "row 1 of column 0 is -inf"),
        (pd.DataFrame({"a": [1, 2], "b": [None, "x"]}), "row 0 of column 'b'"),
        ([[1j, 0], [0, 1]], "complex"),
        ([[{}, 0], [{}, 1]], "numbers or text"),
    ],
)
def test_bad_samples_are_refused(samples, message):
    with pytest.raises(InputError, match=message):
        mutual_information(samples)


@pytest.mark.parametrize("discrete", ["yes", [True], [0, 1], None])
def test_bad_flags_are_refused(discrete):
    with pytest.raises(InputError, match="discrete must be"):
        mutual_information(np.eye(2), discrete)


def test_too_many_columns_are_refused():
    with pytest.raises(TooLargeError, match="transpose"):
        mutual_information(np.zeros((2, 10**6), bool))
