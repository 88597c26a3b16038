from functools import reduce

import numpy as np
import pytest


@pytest.fixture
def random_mps():
    """Unnormalised chains in no canonical form, with uneven bonds. Every second one is complex."""

    def make(n_states, n_sites, bond, seed=0):
        rng, chains = np.random.default_rng(seed), []
        for state in range(n_states):
            bonds = [1, *rng.integers(max(bond // 2, 1), bond + 1, n_sites - 1), 1]
            shapes = [(bonds[k], 2, bonds[k + 1]) for k in range(n_sites)]
            chains.append(
                [rng.normal(size=s) + (1j * rng.normal(size=s) if state % 2 else 0) for s in shapes]
            )
        return chains

    return make


@pytest.fixture
def dense():
    """The normalised state vectors of chains."""

    def contract(chains):
        vectors = np.array([reduce(lambda a, b: np.tensordot(a, b, 1), c).ravel() for c in chains])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return contract
