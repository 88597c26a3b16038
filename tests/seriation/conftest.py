import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def bit_chain():
    """Bits of which each is its left neighbour, flipped with probability `flip`."""

    def draw(rng, n_rows, n_sites, flip=0.15):
        flips = rng.random((n_rows, n_sites), dtype=np.float32) < [0.5] + [flip] * (n_sites - 1)
        return np.logical_xor.accumulate(flips, axis=1).astype(np.uint8)

    return draw


@pytest.fixture(scope="session")
def gaussian_chain():
    """Columns i and j have correlation ρ^|i − j|."""

    def draw(rng, n_rows, n_sites, rho=0.7):
        covariance = rho ** np.abs(np.subtract.outer(range(n_sites), range(n_sites)))
        return rng.multivariate_normal(np.zeros(n_sites), covariance, n_rows, method="cholesky")

    return draw


@pytest.fixture(scope="session")
def is_chain():
    """Whether sites come in ascending or descending order, with none left out."""
    return lambda sites: set(np.diff(sites).tolist()) in ({1}, {-1})
