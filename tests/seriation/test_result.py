import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy.sparse import csgraph
from scipy.stats import spearmanr

from pl_qtsne.errors import InputError
from pl_qtsne.seriation import (
    METHODS,
    mutual_information,
    seriate_samples,
    seriate_similarity,
    two_sum,
)

TFIM = Path(__file__).parents[3] / "shared/data/qucumber_tfim/tfim1d_data.txt"
NO_ORDER = "The data supports no order"


def path_graph(n_sites):
    return np.eye(n_sites, k=1) + np.eye(n_sites, k=-1)


def random_weights(rng, n_sites):
    weights = np.triu(rng.random((n_sites, n_sites)), 1)
    return weights + weights.T


@pytest.mark.skipif(not TFIM.exists(), reason="needs the QuCumber samples")
@pytest.mark.parametrize("method", METHODS)
def test_the_shuffled_ising_chain_comes_back(is_chain, rng, method):
    shuffle = rng.permutation(10)
    result = seriate_samples(np.loadtxt(TFIM)[:, shuffle], method=method)
    assert is_chain(shuffle[result.order])
    assert result.eigenvalues[1:3] == pytest.approx([0.2356, 0.3795], abs=5e-5)
    assert result.supported and result.stability > 0.99


def test_a_named_table(bit_chain, rng):
    frame = pd.DataFrame(bit_chain(rng, 3000, 6), columns=list("abcdef"))[list("caefbd")]
    result = seriate_samples(frame)
    assert "".join(result.ordered_names) in ("abcdef", "fedcba")
    np.testing.assert_array_equal(result.similarity, mutual_information(frame))
    assert result.cost == two_sum(result.similarity, result.order)
    assert result.initial_cost == two_sum(result.similarity)
    assert (result.stability, result.neighbours_kept, result.n_redraws) == (1, 1, 20)
    text = str(result)
    assert ", ".join(result.ordered_names) in text and "Stability: 1.000" in text
    assert f"{result.initial_cost:.6g} before, {result.cost:.6g} after" in text
    assert NO_ORDER not in text and "in part" not in text


def test_the_spectrum_and_embedding_of_a_path():
    result, modes = seriate_similarity(path_graph(12)), np.pi * np.arange(12) / 12
    np.testing.assert_allclose(result.eigenvalues, 2 - 2 * np.cos(modes), atol=1e-13)
    assert result.gap == pytest.approx(2 * np.cos(modes[1]) - 2 * np.cos(modes[2]))
    waves = np.cos(np.outer(np.arange(12) + 0.5, modes[1:4])) / np.sqrt(6)
    np.testing.assert_allclose(np.abs(waves.T @ result.embedding(3)), np.eye(3), atol=1e-12)
    assert result.supported and result.stability is None and "not measured" in str(result)


def test_the_normalised_embedding_solves_the_generalised_problem(rng):
    weights = random_weights(rng, 9) ** 4
    vectors = scipy.linalg.eigh(csgraph.laplacian(weights), np.diag(weights.sum(0)))[1][:, 1:3]
    points = seriate_similarity(weights).embedding(normalized=True)
    np.testing.assert_allclose(np.abs(points), np.abs(vectors) / np.linalg.norm(vectors, axis=0))


def test_a_degenerate_embedding_does_not_depend_on_rounding(rng):
    ring = path_graph(10) + np.eye(10, k=9) + np.eye(10, k=-9)
    result = seriate_similarity(ring)
    assert result.gap < 1e-12 and "no gap" in str(result)
    np.testing.assert_allclose(np.hypot(*result.embedding().T), np.sqrt(0.2))
    nudged = seriate_similarity(ring * (1 + 1e-14 * random_weights(rng, 10)))
    np.testing.assert_allclose(nudged.embedding(), result.embedding(), atol=1e-10)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("between", [0, 0.02])
def test_clusters_find_blocks_and_their_number(rng, normalized, between):
    block = rng.permutation(np.repeat([0, 1, 2, 3], [5, 8, 3, 6]))
    same = block[:, None] == block
    result = seriate_similarity(np.where(same, 1, between) * (1 + random_weights(rng, 22)))
    labels = result.clusters(normalized=normalized)
    assert np.array_equal(labels[:, None] == labels, same)
    assert np.array_equal(labels, result.clusters(4, normalized=normalized))
    assert labels[result.order].tolist() == sorted(labels)
    assert ("4 unlinked groups" in str(result)) == (between == 0)


def test_the_sparse_graph_is_the_tree_that_made_the_data(rng):
    parents, bits = [rng.integers(k) for k in range(1, 15)], [rng.random(3000) < 0.5]
    for parent in parents:
        bits.append(bits[parent] ^ (rng.random(3000) < 0.15))
    result = seriate_samples(np.transpose(bits), n_redraws=0)
    assert result.sparse_graph().tolist() == sorted([p, k] for k, p in enumerate(parents, 1))
    strongest = np.argsort(-result.similarity)[:, :3]
    expected = {tuple(sorted((i, j))) for i, row in enumerate(strongest) for j in row}
    assert set(map(tuple, result.sparse_graph(3))) == expected | {
        *map(tuple, result.sparse_graph())
    }


def test_the_sparse_graph_keeps_faint_links_and_joins_unlinked_sites():
    weights = np.zeros((5, 5))
    weights[0, 3], weights[1, 3], weights[0, 1] = 1, 2e-30, 1e-30
    edges = seriate_similarity(weights + weights.T).sparse_graph().tolist()
    assert len(edges) == 4 and [1, 3] in edges and [0, 1] not in edges
    assert set(np.ravel(edges)) == set(range(5))


def test_constant_columns_stay_out_of_the_way(bit_chain, is_chain, rng):
    bits = bit_chain(rng, 2000, 6)
    result, plain = seriate_samples(np.insert(bits, [0, 3], 1, axis=1)), seriate_samples(bits)
    varying = [1, 2, 3, 5, 6, 7]
    assert is_chain([varying.index(site) for site in result.order if site in varying])
    assert result.cost == pytest.approx(plain.cost) and result.stability == 1
    np.testing.assert_allclose(result.embedding()[varying], plain.embedding(), atol=1e-10)
    assert np.flatnonzero(result.clusters() == -1).tolist() == [0, 4]
    assert f"no other site: 0, 4. The gap of the other sites is {plain.gap:.4g}" in str(result)


UNORDERED = {
    "fair bits": lambda rng: rng.random((1000, 8)) < 0.5,
    "rare and common bits": lambda rng: rng.random((300, 8)) < np.geomspace(0.01, 0.5, 8),
    "counts with unequal ranges": lambda rng: rng.poisson(np.geomspace(0.1, 3, 8), (300, 8)),
    "measurements": lambda rng: rng.normal(size=(300, 8)),
    "a noisy GHZ state": lambda rng: (rng.random((1000, 1)) < 0.5) ^ (rng.random((1000, 8)) < 0.1),
    "a GHZ state": lambda rng: (rng.random((100, 1)) < 0.5).repeat(8, axis=1),
    "one common factor": lambda rng: rng.normal(size=(500, 1)) + rng.normal(size=(500, 8)),
    "constants": lambda rng: np.ones((10, 4)),
    "two sites": lambda rng: rng.random((100, 1)).repeat(2, axis=1),
}


@pytest.mark.parametrize("n_redraws", [0, 20])
@pytest.mark.parametrize("kind", UNORDERED)
def test_it_says_when_the_data_supports_no_order(rng, kind, n_redraws):
    for _ in range(3):
        result = seriate_samples(UNORDERED[kind](rng), n_redraws=n_redraws)
        assert not result.supported and NO_ORDER in str(result)


@pytest.mark.parametrize("n_redraws", [0, 20])
def test_chains_are_supported(bit_chain, gaussian_chain, rng, n_redraws):
    for table in bit_chain(rng, 300, 8), bit_chain(rng, 3000, 14, 0.4), gaussian_chain(rng, 300, 6):
        assert seriate_samples(table, n_redraws=n_redraws).supported


def test_stability_rises_with_the_number_of_samples(bit_chain, rng):
    few, many = (seriate_samples(bit_chain(rng, n_rows, 16, 0.35)) for n_rows in (250, 20_000))
    assert few.stability < 0.8 and "only in part" in str(few)
    assert many.stability > 0.99 and many.neighbours_kept > few.neighbours_kept


def test_ties_do_not_pass_for_stability():
    assert seriate_samples(np.ones((10, 20))).stability < 0.4


@pytest.mark.parametrize("n_sites", [7, 15])
def test_stability_is_the_rank_correlation_with_the_redrawn_order(n_sites):
    other = np.r_[2, 1, 0, 3:n_sites]
    redrawn = path_graph(n_sites)[np.ix_(other, other)]
    result = seriate_similarity(path_graph(n_sites), redraw=lambda _: redrawn, n_redraws=3)
    assert result.stability == pytest.approx(spearmanr(other, range(n_sites)).statistic)
    assert result.neighbours_kept == pytest.approx(1 - 1 / (n_sites - 1))


def test_noise_and_redraws_decide_whether_a_matrix_is_supported(rng):
    weights = 0.01 + 0.001 * path_graph(6)
    assert seriate_similarity(weights).supported
    assert not seriate_similarity(np.ones((6, 6))).supported
    assert not seriate_similarity(weights, noise=0.02).supported
    assert not seriate_similarity(weights, noise=weights - 0.001).supported
    for scatter, supported in (1e-5, True), (5e-3, False):
        result = seriate_similarity(
            weights, redraw=lambda rng, size=scatter: weights + size * random_weights(rng, 6)
        )
        assert result.supported == supported


def test_the_seed_moves_the_stability_but_not_the_order(bit_chain, rng):
    bits = bit_chain(rng, 100, 12, 0.35)
    first, again, other = (seriate_samples(bits, random_state=seed) for seed in (1, 1, 2))
    assert first.stability == again.stability != other.stability
    assert np.array_equal(first.order, other.order)


@pytest.mark.parametrize("n_sites", [1, 2, 3])
@pytest.mark.parametrize("value", [0, 1])
def test_the_smallest_results_are_whole(n_sites, value):
    result = seriate_similarity(np.full((n_sites, n_sites), value))
    assert result.gap == pytest.approx(0) and NO_ORDER in result.summary()
    assert result.embedding().shape == (n_sites, 2) and len(set(result.clusters())) == 1
    assert result.sparse_graph().shape == (n_sites - 1, 2)


def test_names_come_from_a_frame_and_are_printed_as_text():
    frame = pd.DataFrame(path_graph(3), columns=["a\nb", "[red]c", "\x1b[2J"])
    assert str(seriate_similarity(frame)).splitlines()[0] == r"Order: 'a\nb', [red]c, '\x1b[2J'"


@pytest.mark.parametrize(
    "option",
    [
        *({"method": "best"}, {"names": ["a"]}, {"names": "abc"}, {"random_state": "x"}),
        *({"n_redraws": -1}, {"n_redraws": 10**9}, {"random_state": -1}),
        *({"noise": -1}, {"noise": np.nan}, {"noise": np.ones(3)}, {"noise": None}),
        *({"redraw": 3}, {"redraw": lambda _: np.eye(2)}),
    ],
)
def test_bad_options_are_refused_by_name(option):
    with pytest.raises(InputError, match=f"^{next(iter(option))} must"):
        seriate_similarity(path_graph(3), **option)


def test_bad_views_are_refused():
    result = seriate_similarity(path_graph(4))
    for view in result.embedding, result.clusters, result.sparse_graph:
        with pytest.raises(InputError, match="whole number from"):
            view(5)


@pytest.mark.slow
def test_a_thousand_sites_of_a_hundred_thousand_samples(bit_chain, is_chain, rng):
    shuffle = rng.permutation(1000)
    bits = np.vstack([bit_chain(rng, 10_000, 1000, 0.1)[:, shuffle] for _ in range(10)])
    tracemalloc.start()
    result = seriate_samples(bits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert is_chain(shuffle[result.order]) and result.stability > 0.99
    assert peak < 2**30
