from functools import reduce
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare, entropy

from pl_qtsne.born import MatrixProductState, random_mps
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.seriation import mutual_information


@st.composite
def chains(draw):
    """Complex cores in no gauge, whose bonds may be wider than the state can use."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    bonds = [1, *draw(st.lists(st.integers(1, 6), max_size=5)), 1]
    return [rng.normal(size=(a, 2, 2 * b)).view(complex) for a, b in pairwise(bonds)]


def all_bitstrings(n_sites):
    return np.array(list(product([0, 1], repeat=n_sites)))


def amplitudes(cores):
    psi = reduce(lambda a, b: np.tensordot(a, b, 1), cores).ravel()
    return psi / np.linalg.norm(psi)


def ghz(n_sites):
    core = np.einsum("ab,bc->abc", np.eye(2), np.eye(2))
    return MatrixProductState([np.eye(2)[None], *[core] * (n_sites - 2), np.eye(2)[..., None]])


@given(chains())
def test_probabilities_are_those_of_the_contracted_tensor(cores):
    state, psi = MatrixProductState(cores), amplitudes(cores)
    np.testing.assert_allclose(amplitudes(state.cores), psi, atol=1e-12)
    np.testing.assert_allclose(state.probabilities(), abs(psi) ** 2, atol=1e-12)
    logs = state.log_probabilities(all_bitstrings(len(cores)))
    np.testing.assert_allclose(logs, np.log(abs(psi) ** 2), atol=1e-9)


@given(chains())
def test_kl_is_scipys(cores):
    rng, bitstrings = np.random.default_rng(0), all_bitstrings(len(cores))
    picks, weights = rng.integers(len(bitstrings), size=50), rng.integers(3, size=50)
    state, exact = MatrixProductState(cores), abs(amplitudes(cores)) ** 2
    for weight in (None, weights):
        expected = entropy(np.bincount(picks, weight, len(exact)), exact)
        assert state.kl_divergence(bitstrings[picks], weight) == pytest.approx(expected)


def test_samples_follow_the_probabilities():
    rng = np.random.default_rng(0)
    cores = [rng.normal(size=(a, 2, 2 * b)).view(complex) for a, b in pairwise([1, 3, 4, 3, 2, 1])]
    samples = MatrixProductState(cores).sample(100_000, random_state=0)
    counts = np.bincount(samples @ 2 ** np.arange(5)[::-1], minlength=32)
    assert chisquare(counts, 100_000 * abs(amplitudes(cores)) ** 2).pvalue > 0.01


def test_a_long_ghz_state():
    state = ghz(1500)
    samples = state.sample(200, random_state=0)
    assert (samples == samples[:, :1]).all() and 70 < samples[:, 0].sum() < 130
    samples[0, 700] ^= 1
    np.testing.assert_allclose(state.log_probabilities(samples[:2]), [-np.inf, -np.log(2)])
    assert state.kl_divergence(samples[:2]) == np.inf


def test_probabilities_below_the_range_of_a_double_keep_their_logarithm():
    state = MatrixProductState([np.full((1, 2, 1), 1e5)] * 2000)
    assert state.log_probabilities(np.zeros((1, 2000)))[0] == pytest.approx(-2000 * np.log(2))


def test_a_random_state_has_its_bond_dimension_and_its_seed():
    state = random_mps(8, 3, random_state=1)
    ranks = [np.linalg.matrix_rank(amplitudes(state.cores).reshape(2**k, -1)) for k in range(1, 8)]
    assert ranks == [2, 3, 3, 3, 3, 3, 2]
    np.testing.assert_array_equal(state.sample(20, 0), random_mps(8, 3, 1).sample(20, 0))
    assert not np.allclose(state.probabilities(), random_mps(8, 3, 2).probabilities())


def test_a_random_states_correlations_decay_along_the_chain():
    information = mutual_information(random_mps(60, 4, 0).sample(5000, 0))
    near, further, far = (information.diagonal(distance).mean() for distance in (1, 3, 10))
    assert near > 2 * further > 4 * far


@pytest.mark.parametrize(
    ("cores", "message"),
    [
        ([], "it is empty"),
        (None, "arrays of numbers"),
        (["a"], "arrays of numbers"),
        ([np.ones((1, 2, 2)), np.ones((3, 2, 1))], r"cores\[1\] must have the shape \(2, 2, 1\)"),
        ([np.ones((1, 2, 2))], r"\(1, 2, 1\), but it has \(1, 2, 2\)"),
        ([np.ones((1, 3, 1))], r"but it has \(1, 3, 1\)"),
        ([np.full((1, 2, 1), np.nan)], "must be finite"),
        ([np.ones((1, 2, 1)), np.zeros((1, 2, 1))], "amplitudes are zero"),
    ],
)
def test_bad_cores_are_refused(cores, message):
    with pytest.raises(InputError, match=message):
        MatrixProductState(cores)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: ghz(27).probabilities(), "at most 26 sites"),
        (lambda: ghz(3).sample(10**15), "of memory"),
        (lambda: random_mps(10**9), "n_sites must be at most 100,000"),
        (lambda: random_mps(12, 10**6), "bond_dimension must be at most 256"),
    ],
)
def test_huge_jobs_are_refused(job, message):
    with pytest.raises(TooLargeError, match=message):
        job()
