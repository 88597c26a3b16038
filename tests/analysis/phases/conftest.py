from functools import reduce

import numpy as np
import pytest

from pl_qtsne import States

PAULIS = {"I": np.eye(2), "X": np.eye(2)[::-1], "Z": np.diag([1.0, -1])}
PAULIS["Y"] = 1j * PAULIS["X"] @ PAULIS["Z"]


@pytest.fixture
def chain():
    """The matrix of a word, summed along an open chain."""

    def total(n, word):
        spelled = ("I" * k + word + "I" * (n - k - len(word)) for k in range(n - len(word) + 1))
        return sum(reduce(np.kron, [PAULIS[letter] for letter in each]) for each in spelled)

    return total


@pytest.fixture
def ground_states():
    return lambda matrices: States.from_vectors([np.linalg.eigh(m)[1][:, 0] for m in matrices])


@pytest.fixture
def rotated():
    """Product states with every qubit turned by the same angle."""

    def states(angles, n=5):
        qubits = np.c_[np.cos(angles / 2), np.sin(angles / 2)]
        return States.from_vectors([reduce(np.kron, [qubit] * n) for qubit in qubits])

    return states


@pytest.fixture
def sampled():
    """Shots of Z on every qubit."""

    def samples(states, shots, seed=0):
        rng, n = np.random.default_rng(seed), states.n_qubits
        counts = np.broadcast_to(shots, len(states))
        pairs = zip(counts, abs(states.vectors) ** 2, strict=True)
        drawn = [rng.choice(2**n, count, p=chances) for count, chances in pairs]
        return States.from_samples([each[:, None] >> np.arange(n)[::-1] & 1 for each in drawn])

    return samples
