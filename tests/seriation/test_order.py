import subprocess
import sys
from itertools import combinations, permutations

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import quadratic_assignment
from scipy.sparse import csgraph

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.seriation import METHODS, best_order, laplacian, mutual_information, search, two_sum
from pl_qtsne.seriation.annealing import Annealer
from pl_qtsne.seriation.descent import descend, move_costs, shifts
from pl_qtsne.seriation.search import exact_order

seeds = st.integers(0, 2**32)


def distances(n_sites):
    return np.abs(np.subtract.outer(range(n_sites), range(n_sites)))


def mirrored(matrix):
    return np.triu(matrix, 1) + np.triu(matrix, 1).T


def reordered(matrix, order):
    return matrix[np.ix_(order, order)]


def random_graph(seed, n_sites):
    """Dense or sparse, with weights that are tied, alike, or spread over many decades."""
    rng, shape = np.random.default_rng(seed), (n_sites, n_sites)
    weights = [np.ones(shape), rng.random(shape), rng.lognormal(0, 8, shape)][rng.integers(3)]
    return mirrored(weights * (rng.random(shape) < rng.choice([0.1, 0.3, 0.7, 1])))


def cost_by_definition(weights, order):
    pairs = combinations(enumerate(order), 2)
    return sum(weights[i, j] * (a - b) ** 2 for (a, i), (b, j) in pairs)


def brute_force(weights):
    positions = np.array(list(permutations(range(len(weights)))))
    pairs = combinations(range(len(weights)), 2)
    return np.min(sum(weights[i, j] * (positions[:, i] - positions[:, j]) ** 2 for i, j in pairs))


@given(seeds, st.integers(1, 12))
def test_cost_and_laplacian_follow_their_definitions(seed, n_sites):
    weights, order = random_graph(seed, n_sites), np.random.default_rng(seed).permutation(n_sites)
    assert two_sum(weights, order) == pytest.approx(cost_by_definition(weights, order))
    assert two_sum(weights + np.eye(n_sites)) == two_sum(weights, range(n_sites))
    np.testing.assert_allclose(laplacian(weights), csgraph.laplacian(weights))


@given(seeds, st.integers(1, 7))
def test_few_sites_get_the_optimum(seed, n_sites):
    weights = random_graph(seed, n_sites)
    assert two_sum(weights, best_order(weights)) == pytest.approx(brute_force(weights), rel=1e-10)


@pytest.mark.parametrize("n_sites", [8, 9])
def test_up_to_nine_sites_get_the_optimum(rng, n_sites):
    weights = mirrored(rng.random((n_sites, n_sites)))
    assert two_sum(weights, best_order(weights)) == pytest.approx(brute_force(weights), rel=1e-12)


def test_the_search_finds_the_optimum_where_that_is_known(monkeypatch, rng):
    monkeypatch.setattr(search, "MAX_EXACT_SITES", 3)
    for _ in range(10):
        weights = mirrored(rng.random((10, 10)) ** 4)
        optimum = two_sum(weights, exact_order(weights))
        assert two_sum(weights, best_order(weights)) == pytest.approx(optimum, rel=1e-12)


def test_spectral_sorts_the_fiedler_vector(rng):
    weights = mirrored(rng.random((25, 25)))
    expected = np.linalg.eigh(csgraph.laplacian(weights))[1][:, 1].argsort().tolist()
    assert best_order(weights, "spectral").tolist() in (expected, expected[::-1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_sites", [3, 9, 40, 300])
def test_a_shuffled_robinson_matrix_comes_back(is_chain, rng, method, n_sites):
    places, shuffle = rng.uniform(0.1, 1, n_sites).cumsum(), rng.permutation(n_sites)
    for weights in np.exp(-np.abs(places - places[:, None])), distances(n_sites) == 1:
        assert is_chain(shuffle[best_order(reordered(weights, shuffle), method)])


@given(seeds, st.integers(3, 25), st.sampled_from(["auto", "spectral"]))
def test_a_robinson_matrix_with_ties_gets_its_true_cost(seed, n_sites, method):
    rng, weights = np.random.default_rng(seed), np.zeros((n_sites, n_sites))
    for start, stop in np.sort(rng.integers(n_sites + 1, size=(rng.integers(1, 12), 2))):
        weights[start:stop, start:stop] += 1
    shuffled = reordered(weights, rng.permutation(n_sites))
    assert two_sum(shuffled, best_order(shuffled, method)) == two_sum(weights)


@given(seeds, st.integers(1, 30))
def test_orders_are_valid_and_repeatable_and_the_default_is_cheapest(seed, n_sites):
    weights = random_graph(seed, n_sites)
    orders = {method: best_order(weights, method) for method in METHODS}
    for method, order in orders.items():
        assert sorted(order) == list(range(n_sites))
        assert np.array_equal(order, best_order(weights, method))
    rivals = [two_sum(weights), *(two_sum(weights, order) for order in orders.values())]
    assert two_sum(weights, orders["auto"]) <= min(rivals) * (1 + 1e-11)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_sites", [1, 2, 6, 20])
def test_ties_keep_the_given_order(method, n_sites):
    apart = distances(n_sites)
    for weights in 0 * apart, apart >= 0, apart == 1, 0.5**apart:
        assert best_order(weights, method).tolist() == list(range(n_sites))


@pytest.mark.parametrize("n_sites", [8, 31])
def test_a_ring_is_folded_in_two(rng, n_sites):
    ring = reordered(np.isin(distances(n_sites), [1, n_sites - 1]), rng.permutation(n_sites))
    for method in METHODS:
        assert two_sum(ring, best_order(ring, method)) == 4 * n_sites - 6


@pytest.mark.parametrize("method", METHODS)
def test_unlinked_groups_are_ordered_one_by_one(rng, method):
    chains = [distances(size) == 1 for size in (14, 1, 5, 2, 1)]
    weights = reordered(scipy.sparse.block_diag(chains).toarray(), rng.permutation(23))
    assert two_sum(weights, best_order(weights, method)) == 13 + 4 + 1


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**900])
def test_the_unit_of_similarity_does_not_matter(rng, scale):
    weights = mirrored(rng.random((15, 15)))
    assert np.array_equal(best_order(scale * weights), best_order(weights))


def test_every_move_is_priced_exactly(rng):
    weights, sites = mirrored(rng.random((8, 8))), np.arange(8)
    expected = np.zeros((8, 4, 8))
    for a, b in combinations(range(8), 2):
        run = list(range(a, b + 1))
        for move, moved in enumerate(
            [[b, *run[1:-1], a], [*run[1:], a], [b, *run[:-1]], run[::-1]]
        ):
            order = np.r_[:a, moved, b + 1 : 8]
            expected[a, move, b] = two_sum(weights, order) - two_sum(weights)
            sources, targets = shifts(move, a, b)
            assert np.array_equal(order[targets], sites[sources])
    np.testing.assert_allclose(move_costs(weights), expected, atol=1e-11)


def test_the_descent_ends_where_no_move_helps(rng):
    weights = mirrored(rng.random((30, 30)) ** 4)
    order = descend(weights, np.arange(30), 1000)
    assert two_sum(weights, order) < two_sum(weights)
    assert move_costs(reordered(weights, order)).min() > -1e-8


@pytest.mark.parametrize("n_sites", [20, 21])
def test_annealing_alone_sorts_a_chain(is_chain, rng, n_sites):
    weights = mirrored(0.7 ** distances(n_sites))
    starts = np.array([rng.permutation(n_sites) for _ in range(20)])
    orders = Annealer(weights, np.arange(n_sites)).cool(starts, 1.0, 150)
    assert (np.sort(orders) == np.arange(n_sites)).all()
    assert sum(map(is_chain, orders)) > 15


def test_the_relaxation_improves_on_the_fiedler_order(rng):
    weights = mirrored(rng.random((40, 40)) ** 6)
    spectral, relaxed = (two_sum(weights, best_order(weights, m)) for m in METHODS[1:])
    assert relaxed < 0.95 * spectral


@pytest.mark.parametrize("n_sites", [50, pytest.param(120, marks=pytest.mark.slow)])
def test_no_dearer_than_twenty_starts_of_scipy(bit_chain, rng, n_sites):
    noise, points = mirrored(rng.random((n_sites, n_sites))), rng.random((n_sites, 1, 2))
    for weights in [
        noise,
        noise * (noise > 0.9),
        np.exp(-distances(n_sites) / 5) + 0.3 * noise,
        np.exp(-25 * ((points - points[:, 0]) ** 2).sum(axis=2)),
        mutual_information(bit_chain(rng, 300, n_sites)),
    ]:
        weights = reordered(weights, rng.permutation(n_sites))
        problem = {"A": weights, "B": distances(n_sites) ** 2.0}
        options = {"P0": "randomized", "rng": rng}
        theirs = min(quadratic_assignment(**problem, options=options).fun for _ in range(20)) / 2
        assert two_sum(weights, best_order(weights)) <= theirs * (1 + 1e-12)


@pytest.mark.parametrize(
    ("similarity", "message"),
    [
        (np.ones((2, 3)), r"square.*\(2, 3\)"),
        (np.ones(3), "square"),
        (np.ones((0, 0)), "at least one site"),
        ([[0, 1], [1]], "differ in length"),
        ([[0, 1, 2], [1, 0, 3], [2, 4, 0]], r"symmetric.*\[1, 2\] is 3.*\[2, 1\] is 4"),
        ([[0, 1], [np.nan, 0]], r"finite.*\[1, 0\] is nan"),
        ([[0, np.inf], [np.inf, 0]], r"finite.*\[0, 1\] is inf"),
        ([[0, -2], [-2, 0]], r"non-negative.*\[0, 1\] is -2"),
        ([[0, 1j], [1j, 0]], r"real.*\[0, 1\]"),
        ([[0, 1e308], [1e308, 0]], r"cost to be finite.*\[0, 1\]"),
        ([["a", "b"], ["b", "a"]], "must hold numbers"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_entry_at_fault(similarity, message):
    for function in best_order, laplacian, two_sum:
        with pytest.raises(InputError, match=message):
            function(similarity)


def test_rounding_is_no_asymmetry_and_the_input_is_left_alone(rng):
    weights = 0.5 ** distances(5) + 1e-9 * rng.random((5, 5))
    before = weights.copy()
    assert best_order(weights).tolist() == best_order(scipy.sparse.csr_array(weights)).tolist()
    assert np.array_equal(weights, before)


def test_other_bad_arguments_are_refused():
    with pytest.raises(InputError, match=r"method must be one of.*'fiedler'"):
        best_order(np.eye(3), "fiedler")
    for order in [0, 1, 1], [0, 1], [0.0, 1.0, 2.0], "012":
        with pytest.raises(InputError, match="each of 0 to 2 once"):
            two_sum(np.eye(3), order)
    with pytest.raises(TooLargeError, match="at most 5,000"):
        best_order(scipy.sparse.eye_array(10**6))


def test_seriation_needs_neither_torch_nor_pennylane_nor_a_compiler():
    program = (
        "import sys, numpy, pl_qtsne.seriation as s;"
        "s.seriate_samples(numpy.random.default_rng(0).random((50, 3)).repeat(5, 1));"
        "print({'torch', 'pennylane', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
