"""Shots that are drawn from the values of window words, against whole bitstrings."""

import numpy as np
import pytest

from pl_qtsne.circuits.windows import window_sampler, window_words


def signs_of(words, n_wires):
    bits = np.arange(2**n_wires)[:, None] >> np.arange(n_wires)[::-1] & 1
    return np.array([(1 - 2 * bits[:, [w for w, _ in word]]).prod(axis=1) for word in words]).T


def markov_chain(n_wires, rng):
    chances = rng.dirichlet([1, 1])
    for _ in range(n_wires - 1):
        chances = (chances.reshape(-1, 2, 1) * rng.dirichlet([0.5, 0.5], 2)).ravel()
    return chances


@pytest.mark.parametrize(("n_wires", "window"), [(1, 4), (3, 4), (4, 4), (7, 4), (6, 3)])
def test_the_means_and_covariances_are_those_of_bitstrings(n_wires, window):
    rng, words = np.random.default_rng(n_wires), window_words(n_wires, window)
    words = tuple(words[k] for k in rng.permutation(len(words)))
    chances = (
        rng.dirichlet(np.full(2**n_wires, 0.3)) if n_wires <= 4 else markov_chain(n_wires, rng)
    )
    signs = signs_of(words, n_wires)
    means = chances @ signs
    drawn = window_sampler(words).draw(np.tile(means, (20_000, 1)), 5, rng)
    np.testing.assert_allclose(drawn.mean(axis=0), means, atol=0.015)
    covariance = (signs.T * chances) @ signs - np.outer(means, means)
    np.testing.assert_allclose(5 * np.cov(drawn.T), covariance.squeeze(), atol=0.05)
    np.testing.assert_allclose(5 * drawn % 2, 1, atol=1e-9)  # sums of five signs


def test_other_words_have_no_sampler():
    assert len(window_words(4)) == 15 and len(window_words(10)) == 15 + 6 * 8
    assert window_sampler(window_words(4)[:-2]) is None
    assert window_sampler((((0, "Z"),), ((1, "X"),))) is None


@pytest.mark.parametrize("shots", [255, 256])
@pytest.mark.parametrize(("n_wires", "window"), [(1, 4), (4, 4), (6, 4), (5, 3)])
def test_the_noise_of_many_shots_has_their_covariance(n_wires, window, shots):
    rng, words = np.random.default_rng(n_wires), window_words(n_wires, window)
    chances, signs = markov_chain(n_wires, rng), signs_of(words, n_wires)
    means = chances @ signs
    noise = window_sampler(words).noise(np.tile(means, (20_000, 1)), shots, rng) * shots**0.5
    np.testing.assert_allclose(noise.mean(axis=0), 0, atol=0.03)
    covariance = (signs.T * chances) @ signs - np.outer(means, means)
    np.testing.assert_allclose(np.cov(noise.T), covariance.squeeze(), atol=0.05)
