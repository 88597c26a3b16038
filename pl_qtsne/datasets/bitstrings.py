"""Bitstrings with known correlations: bars and stripes, and ground states of Ising trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import diags_array

from pl_qtsne.datasets.spin_chains import even_ground_state, transverse_field
from pl_qtsne.errors import TooLargeError, require_count, require_memory
from pl_qtsne.seeds import generator

MAX_SIDE = 16
MAX_SPINS = 20


def bars_and_stripes(n_rows: int = 4, n_columns: int = 3) -> np.ndarray:
    """The 2^rows + 2^columns − 2 images whose rows, or whose columns, are each of one colour.

    Returns one image a row, with its pixels in reading order.

    Examples:
        >>> from pl_qtsne import datasets
        >>> datasets.bars_and_stripes(2, 2).tolist()
        [[0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0], [1, 1, 1, 1], [0, 1, 0, 1], [1, 0, 1, 0]]
    """
    n_rows = require_count("n_rows", n_rows, highest=MAX_SIDE)
    n_columns = require_count("n_columns", n_columns, highest=MAX_SIDE)
    stripes = np.repeat(_bits(np.arange(2**n_rows), n_rows), n_columns, axis=1)
    bars = np.tile(_bits(np.arange(1, 2**n_columns - 1), n_columns), n_rows)
    return np.vstack([stripes, bars])


@dataclass(frozen=True, eq=False)
class IsingTree:
    """H = −Σ_{i<j} J_ij Z_i Z_j − Σ_i X_i and its ground state, made by `random_ising_tree`.

    Attributes:
        couplings: The symmetric matrix J, which is zero off the tree's edges.
        ground_state: The 2^n amplitudes, with spin 0 as the highest bit.
    """

    couplings: np.ndarray
    ground_state: np.ndarray

    def sample(self, n_samples: int, random_state: Any = None) -> np.ndarray:
        """Measurements of Z on every spin, one a row. Bit 0 is s = +1, and bit 1 is s = −1."""
        n_samples, n_spins = require_count("n_samples", n_samples), len(self.couplings)
        require_memory(n_samples * (n_spins + 48), f"Drawing {n_samples:,} samples", "Draw fewer.")
        rng = generator(random_state)
        return _bits(rng.choice(2**n_spins, n_samples, p=self.ground_state**2), n_spins)


def random_ising_tree(n_spins: int = 12, random_state: Any = None) -> IsingTree:
    """A uniformly random tree, with |J_ij| uniform on [0.5, 1.5] and a random sign on each edge.

    The transverse field equals the mean |J|. Without it a tree would have two ground states,
    in which every pair of spins is fully correlated whatever J is.

    Examples:
        >>> from pl_qtsne import datasets
        >>> tree = datasets.random_ising_tree(5, random_state=0)
        >>> tree.couplings.shape, tree.ground_state.shape, tree.sample(100, random_state=0).shape
        ((5, 5), (32,), (100, 5))
    """
    import networkx  # slow to import, and not needed for a user's own file

    if require_count("n_spins", n_spins, lowest=2) > MAX_SPINS:
        raise TooLargeError(
            f"n_spins must be at most {MAX_SPINS}, since the ground state is found exactly, but it "
            f"is {n_spins:,}."
        )
    rng = generator(random_state)
    tree = networkx.from_prufer_sequence(rng.integers(n_spins, size=n_spins - 2).tolist())
    i, j = np.array(tree.edges).T
    couplings = np.zeros((n_spins, n_spins))
    couplings[i, j] = rng.uniform(0.5, 1.5, n_spins - 1) * rng.choice([-1, 1], n_spins - 1)
    couplings += couplings.T
    spins = 1.0 - 2.0 * _bits(np.arange(2 ** (n_spins - 1)), n_spins)  # the states with s_0 = +1
    bonds = diags_array(-np.einsum("xi,xi->x", spins @ couplings, spins) / 2)
    return IsingTree(couplings, even_ground_state(bonds - transverse_field(n_spins)))


def _bits(numbers: np.ndarray, width: int) -> np.ndarray:
    """Each number as a row of `width` bits, the highest first."""
    digits = np.unpackbits(numbers.astype(">u4")[:, None].view(np.uint8), axis=1)
    return np.ascontiguousarray(digits[:, -width:])
