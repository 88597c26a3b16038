"""A state's sites in another order: an MPS by swaps of neighbours, or a vector by a transpose."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.mps.tensors import Mps, bond_dimension

ROUNDING = 1e-14  # a weight below this is rounding error


class Truncation(NamedTuple):
    """A cut keeps the fewest Schmidt values that lose at most `cutoff`, and at most `max_bond`.

    Beyond `soft_bond` it keeps only as many as hold the loss below `soft_cutoff`.
    """

    max_bond: int
    cutoff: float = ROUNDING
    soft_bond: int | None = None
    soft_cutoff: float = 1e-3

    def split(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An isometry U, U†M normalised and the kept Schmidt weights, of a matrix M of norm 1."""
        weights, vectors = np.linalg.eigh(matrix @ matrix.conj().T)  # 3 times faster than an SVD
        lost = weights.clip(0).cumsum()
        rank = int(np.sum(lost > self.cutoff))
        if self.soft_bond is not None and rank > self.soft_bond:
            rank = max(self.soft_bond, int(np.sum(lost > self.soft_cutoff)))
        rank = max(min(rank, self.max_bond, matrix.shape[1]), 1)
        isometry = np.ascontiguousarray(vectors[:, : -rank - 1 : -1])
        rest = isometry.conj().T @ matrix
        return isometry, rest / np.linalg.norm(rest), weights[: -rank - 1 : -1].clip(0)


class CentredMps:
    """A normalised MPS in mixed canonical form, made from right-canonical tensors.

    `kept` is the product of the weights that its truncations have kept.
    """

    def __init__(self, tensors: Mps) -> None:
        self.tensors, self.centre, self.kept = list(tensors), 0, 1.0

    def move_centre(self, site: int) -> None:
        tensors = self.tensors
        for k in range(self.centre, site):
            isometry, rest = np.linalg.qr(tensors[k].reshape(-1, tensors[k].shape[2]))
            tensors[k] = isometry.reshape(len(tensors[k]), 2, -1)
            tensors[k + 1] = _joined(rest, tensors[k + 1])
        for k in range(self.centre, site, -1):
            isometry, rest = np.linalg.qr(tensors[k].reshape(len(tensors[k]), -1).T)
            tensors[k] = isometry.T.reshape(-1, 2, tensors[k].shape[2])
            tensors[k - 1] = _joined(tensors[k - 1], rest.T)
        self.centre = site

    def pair(self, site: int, swap: bool = False) -> np.ndarray:
        """The (2 · left, 2 · right) matrix across the cut after `site`, in orthonormal bases."""
        self.move_centre(min(max(self.centre, site), site + 1))
        both = _joined(self.tensors[site], self.tensors[site + 1])
        return (both.swapaxes(1, 2) if swap else both).reshape(2 * len(both), -1)

    def cut(self, site: int, rule: Truncation, *, swap: bool, rightwards: bool) -> np.ndarray:
        """Truncate the bond after `site`, with its two sites swapped or not. Returns the weights.

        The centre ends on the right or on the left site.
        """
        matrix = self.pair(site, swap)
        isometry, rest, weights = rule.split(matrix if rightwards else matrix.T)
        left, right = (isometry, rest) if rightwards else (rest.T, isometry.T)
        self.tensors[site] = left.reshape(-1, 2, len(weights))
        self.tensors[site + 1] = right.reshape(len(weights), 2, -1)
        self.centre, self.kept = site + rightwards, self.kept * min(weights.sum(), 1)
        return weights

    def permute(self, order: np.ndarray, rule: Truncation) -> None:
        """Put site `order[k]` on site k.

        A cocktail sort needs the fewest swaps, and settles both ends first, so that the sites
        which are still out of order, and their entanglement, become fewer with each pass.
        """
        targets, rightwards = np.argsort(order).tolist(), True
        while targets != sorted(targets):
            for site in range(len(targets) - 1)[:: 1 if rightwards else -1]:
                if targets[site] > targets[site + 1]:
                    self.cut(site, rule, swap=True, rightwards=rightwards)
                    targets[site], targets[site + 1] = targets[site + 1], targets[site]
            rightwards = not rightwards

    def compress(self, rule: Truncation) -> list[np.ndarray]:
        """Truncate every bond and become right-canonical. Returns each cut's Schmidt weights."""
        sites = range(len(self.tensors) - 2, -1, -1)
        return [self.cut(site, rule, swap=False, rightwards=False) for site in sites][::-1]


def renyi_entropy(weights: np.ndarray) -> float:
    """The Rényi entropy of order 1/2 of a cut's Schmidt weights, in nats."""
    return 2 * np.log(np.sqrt(weights / weights.sum()).sum())


def cut_entropies(tensors: Mps) -> np.ndarray:
    """The (n − 1,) `renyi_entropy` of each cut of a right-canonical state."""
    spectra = CentredMps(tensors).compress(Truncation(bond_dimension(tensors)))
    return np.array([renyi_entropy(weights) for weights in spectra])


def truncated(tensors: Mps, rule: Truncation) -> Mps:
    """A right-canonical state, truncated from the left so that no large matrix is decomposed."""
    chain = CentredMps(tensors)
    for site in range(len(tensors) - 1):
        chain.cut(site, rule, swap=False, rightwards=True)
    chain.move_centre(0)
    return chain.tensors


def while_swapping(tensors: Mps, max_bond: int, cutoff: float) -> Truncation:
    """On its way to a small bond, a state may need a larger one than it came with."""
    own = bond_dimension(tensors)
    return Truncation(max(2 * own, max_bond, 64), cutoff, soft_bond=max(own, max_bond))


def permuted_mps(tensors: Mps, order: np.ndarray, max_bond: int, tolerance: float) -> CentredMps:
    """The right-canonical state with site `order[k]` on site k.

    Schmidt values of a total weight of `tolerance` may be dropped, and more for `max_bond`.
    """
    chain, n_swaps = CentredMps(tensors), np.triu(order[:, None] > order).sum()
    cutoff = max(tolerance / (n_swaps + len(order)), ROUNDING)
    chain.permute(order, while_swapping(tensors, max_bond, cutoff))
    chain.compress(Truncation(max_bond, cutoff))
    return chain


def transposed(vectors: np.ndarray, order: np.ndarray) -> np.ndarray:
    """(N, 2**n, …) amplitudes with qubit `order[k]` as qubit k."""
    by_qubit = vectors.reshape(len(vectors), *(2,) * len(order), -1)
    return by_qubit.transpose(0, *(1 + order), -1).reshape(vectors.shape)


def vector_as_mps(vector: np.ndarray, rule: Truncation) -> CentredMps:
    """The right-canonical MPS of a (2**n,) unit vector."""
    tensors, rest, kept = [], vector[None], 1.0
    while rest.shape[1] > 2:
        bond = len(rest)
        matrix = rest.reshape(bond, -1, 2).transpose(2, 0, 1).reshape(2 * bond, -1)
        isometry, rest, weights = rule.split(matrix)
        tensors.append(isometry.T.reshape(-1, 2, bond))
        kept *= min(weights.sum(), 1)
    chain = CentredMps([rest.T[None], *tensors[::-1]])
    chain.kept = kept
    return chain


def _joined(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The contraction of the last axis of `left` with the first of `right`."""
    product = left.reshape(-1, len(right)) @ right.reshape(len(right), -1)
    return product.reshape(*left.shape[:-1], *right.shape[1:])
