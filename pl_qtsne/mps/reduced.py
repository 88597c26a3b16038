"""The reduced states of a few sites, as purifications or as the values of all Pauli words."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pl_qtsne.mps.expectations import REAL_PAULIS
from pl_qtsne.mps.tensors import Stack

_TWO_SITES = np.kron(*[REAL_PAULIS.mT.reshape(4, 4).astype(float)] * 2)


class ReducedStates:
    """The reduced density matrices of a stack of right-canonical states."""

    def __init__(self, stack: Stack) -> None:
        self._stack, n_states = stack, len(stack[0])
        # A square root of each site's left environment.
        self._left: list[np.ndarray] = [np.ones((n_states, 1, 1))]
        for tensor in stack[:-1]:
            longer = _extended(self._left[-1], tensor).reshape(n_states, -1, tensor.shape[3])
            self._left.append(_triangle(longer))

    def purification(self, sites: Sequence[int], rank: int) -> np.ndarray:
        """(states, 2**sites, rank) factors F of ρ = F F†. `rank` is at least `rank_bound`."""
        factors = self._factors(sites)
        if factors.shape[2] > rank:
            factors = _triangle(factors.mT).mT
        return np.pad(factors, [(0, 0), (0, 0), (0, rank - factors.shape[2])])

    def pauli_values(self, sites: Sequence[int]) -> np.ndarray:
        """The (states, 4**sites) values of all Pauli words, in base 4 over I, X, Y, Z."""
        factors, k = self._factors(sites), len(sites)
        matrices = factors @ factors.conj().mT
        # A word is symmetric or antisymmetric, so it sees only one of these two parts.
        table = (matrices.real + matrices.imag).reshape(-1, *(2,) * 2 * k)
        table = table.transpose(0, *(1 + site + side for site in range(k) for side in (0, k)))
        for step in [_TWO_SITES] * (k // 2) + [REAL_PAULIS.mT.reshape(4, 4)] * (k % 2):
            table = step @ table.reshape(len(factors), -1, len(step)).mT  # last sites to the front
        return table.reshape(len(factors), -1) * _signs(k)

    def _factors(self, sites: Sequence[int]) -> np.ndarray:
        """Factors of any rank, with the sites in the given order."""
        block = self._left[min(sites)][:, :, None]  # state, traced out, kept, bond
        for site in range(min(sites), max(sites) + 1):
            n_states, _, kept, _ = block.shape
            tensor, bond = self._stack[site], self._stack[site].shape[3]
            block = _extended(block, tensor).reshape(n_states, -1, 2 * kept, bond)
            if site not in sites:
                block = block.reshape(n_states, -1, kept, 2, bond).swapaxes(2, 3)
                block = _triangle(block.reshape(n_states, -1, kept * bond))
                block = block.reshape(n_states, -1, kept, bond)
        n_states, traced, kept, bond = block.shape
        by_site = block.reshape(n_states, traced, *(2,) * len(sites), bond)
        axes = 2 + np.argsort(np.argsort(sites))
        return by_site.transpose(0, *axes, 1, -1).reshape(n_states, kept, -1)


def rank_bound(bonds: Sequence[int], sites: Sequence[int]) -> int:
    """A power of two that holds the purification. `bonds[k]` is the largest left of site k."""
    first, last = min(sites), max(sites)
    rank = int(bonds[first]) * int(bonds[last + 1]) << last + 1 - first - len(sites)
    return 1 << min((rank - 1).bit_length(), len(sites))


def _triangle(matrices: np.ndarray) -> np.ndarray:
    """R with R†R = M†M, and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def _extended(block: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    n_states, left = tensor.shape[:2]
    return block.reshape(n_states, -1, left) @ tensor.reshape(n_states, left, -1)


@lru_cache(maxsize=16)
def _signs(n_sites: int) -> np.ndarray:
    """What the factors of i in each word's Ys come to."""
    n_ys = (np.indices((4,) * n_sites, dtype=np.int8) == 2).sum(axis=0).ravel()
    return np.array([1.0, -1, -1, 1])[n_ys % 4]
