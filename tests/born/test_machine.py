import pickle
import tracemalloc
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.stats import entropy
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from pl_qtsne.born import BornMachine, machine, random_mps
from pl_qtsne.datasets.bitstrings import bars_and_stripes
from pl_qtsne.errors import InputError, TooLargeError

IMAGES = bars_and_stripes(4, 3)


def fit(samples, bond_dimension, sample_weight=None, **settings):
    model = BornMachine(bond_dimension, **{"random_state": 0} | settings)
    return model.fit(samples, sample_weight=sample_weight)


def test_a_bond_of_one_learns_the_product_of_the_marginals():
    samples = random_mps(7, 4, 0).sample(300, 0)
    means = samples.mean(axis=0)
    expected = np.log(np.where(samples, means, 1 - means)).sum(axis=1)
    np.testing.assert_allclose(fit(samples, 1).score_samples(samples), expected, atol=1e-4)


def test_bars_and_stripes_are_learnt_at_their_rank_and_not_below():
    model = fit(IMAGES, 8)
    assert model.kl_divergence_ < 1e-4 and fit(IMAGES, 7).kl_divergence_ > 0.02
    assert model.score(IMAGES) == pytest.approx(-np.log(22), abs=1e-4)
    assert set(map(tuple, model.sample(500, random_state=0))) == set(map(tuple, IMAGES))
    assert model.n_iter_ < model.max_iter


def test_weights_can_give_an_exact_distribution():
    target, bitstrings = random_mps(7, 2, 0).probabilities(), list(product([0, 1], repeat=7))
    model = fit(bitstrings, 3, sample_weight=5 * target, tol=1e-7)
    assert entropy(target, model.probabilities()) < 1e-4


def test_a_long_chain_is_fitted_as_well_as_by_the_state_that_made_it():
    truth = random_mps(40, 2, 0)
    samples = truth.sample(500, 0)
    assert fit(samples, 2, max_iter=150).score(samples) > truth.log_probabilities(samples).mean()


def test_a_correlation_is_carried_across_many_sites():
    assert fit(np.repeat([[0], [1]], 150, axis=1), 2).kl_divergence_ < 1e-4


@settings(max_examples=30)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.integers(1, 5))
def test_training_only_descends_and_reports_the_fitted_states_kl(samples, bond_dimension):
    model = fit(samples, bond_dimension, max_iter=30)
    assert len(model.history_) == model.n_iter_ + 1 and np.diff(model.history_).max() < 1e-12
    assert model.kl_divergence_ == pytest.approx(model.kl_divergence(samples), abs=1e-9)
    assert model.probabilities().sum() == pytest.approx(1)


def test_a_seed_repeats_the_fit_whatever_the_order_of_the_rows():
    first = fit(IMAGES, 3)
    np.testing.assert_array_equal(fit(IMAGES[::-1], 3).history_, first.history_)
    assert fit(IMAGES, 3, random_state=1).history_[0] != first.history_[0]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(first)).sample(9, 0), first.sample(9, 0)
    )


def test_scikit_learn_can_choose_the_bond_dimension():
    search = GridSearchCV(BornMachine(max_iter=60, random_state=0), {"bond_dimension": [1, 2, 8]})
    assert search.fit(random_mps(8, 2, 0).sample(500, 0)).best_params_ == {"bond_dimension": 2}


def test_named_columns_cannot_change_places():
    table = pd.DataFrame({"a": [True, False, True], "b": [0, 1, 1], "c": [0.0, 0.0, 1.0]})
    model = fit(table, 2)
    assert model.score(table) == pytest.approx(-np.log(3), abs=1e-4)
    with pytest.raises(ValueError, match="same order"):
        model.score(table[["b", "a", "c"]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": [0, 1]}, r"its shape is \(2,\)"),
        ({"samples": np.zeros((0, 3))}, r"its shape is \(0, 3\)"),
        ({"samples": [[0, 1], [2, 0]]}, r"samples\[1, 0\] is 2"),
        ({"samples": [[0, np.nan]]}, r"samples\[0, 1\] is nan"),
        ({"samples": [[1, -1]]}, "pass samples < 0"),
        ({"samples": [[0, 1], [0]]}, "array of numbers"),
        ({"samples": ["01", "10"]}, "real numbers"),
        ({"sample_weight": [1, 2]}, "each of the 22 samples"),
        ({"sample_weight": np.arange(22) - 1}, "from -1 to 20"),
        ({"sample_weight": np.zeros(22)}, "not all 0"),
        ({"bond_dimension": 0}, "bond_dimension must be a whole number"),
        ({"max_iter": 2.5}, "max_iter must be a whole number"),
        ({"tol": -1}, "tol must be a finite number"),
        ({"random_state": "one"}, "random_state must be"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**{"samples": IMAGES, "bond_dimension": 2} | arguments)


def test_scoring_needs_a_fit_of_the_same_width():
    with pytest.raises(NotFittedError):
        BornMachine().score(IMAGES)
    with pytest.raises(InputError, match="12 columns, one for each site, but it has 11"):
        fit(IMAGES, 1).score(IMAGES[:, 1:])


def test_a_fit_past_the_memory_is_refused():
    with pytest.raises(TooLargeError, match="Lower bond_dimension"):
        fit(np.zeros((1, 100_000)), 256)


@pytest.mark.parametrize(("shape", "bond_dimension"), [((5, 20), 24), ((3000, 100), 1)])
def test_the_memory_asked_for_covers_the_fit(shape, bond_dimension, mocker):
    samples = np.random.default_rng(0).integers(2, size=shape)
    fit(IMAGES, 1)  # compiles
    asked = mocker.spy(machine, "require_memory")
    tracemalloc.start()
    fit(samples, bond_dimension, max_iter=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < asked.call_args.args[0] < 3 * peak
