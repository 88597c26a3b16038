"""The loss KL(P ‖ Q), with q_ij ∝ 1 / (1 + ‖y_i − y_j‖²): dense, sparse, or in mini-batches."""

import math
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from pl_qtsne._kernels.bridge import require_finite
from pl_qtsne.seeds import random_sample
from pl_qtsne.tsne.dense_kl import divergence
from pl_qtsne.tsne.sparse_kl import attraction, repulsion

_MAX_REPELLING = 5000  # a sample of so many points gives log Σ w to about 0.01


class Loss(Protocol):
    """What the training loop minimises."""

    def next_rows(self, iteration: int) -> np.ndarray | None:
        """The rows of the next step, or None for all."""

    def evaluate(
        self, y: np.ndarray, rows: np.ndarray | None, iteration: int, exaggeration: float
    ) -> tuple[float, np.ndarray]:
        """The KL of those rows' points, and its gradient with the attraction exaggerated."""


class DenseKL:
    """The loss for an (N, N) matrix P, as in the paper. It is never exaggerated."""

    def __init__(self, affinities: np.ndarray) -> None:
        self.affinities, self.n_points = affinities, len(affinities)

    def sparse(self) -> "SparseKL":
        return SparseKL(sparse.triu(self.affinities), self)

    def next_rows(self, iteration: int) -> None:
        return None

    def evaluate(
        self, y: np.ndarray, rows: Any, iteration: int, exaggeration: float
    ) -> tuple[float, np.ndarray]:
        return divergence(y, self.affinities)

    def kl(self, y: np.ndarray) -> float:
        """The divergence of the whole (N, d) map."""
        return divergence(y, self.affinities)[0]

    quick_kl = kl


class SparseKL:
    """The loss for a sparse P. Its pairs attract each other, and all pairs repel.

    Args:
        upper: The entries of P above the diagonal, or any multiple of them.
        dense: The loss of the P that these are the largest entries of, which then gives `kl`.
    """

    def __init__(self, upper: Any, dense: DenseKL | None = None) -> None:
        pairs = sparse.coo_array(upper)
        self.n_points, self._dense = pairs.shape[0], dense
        self.heads, self.tails = (np.asarray(ends, dtype=np.int32) for ends in pairs.coords)
        self.weights = pairs.data / pairs.data.sum()
        # Where no pair was left out, the dense kernel gives the same in half the time.
        is_whole = dense is not None and 2 * pairs.nnz == np.count_nonzero(dense.affinities)
        self._all_pairs = dense.affinities if dense is not None and is_whole else None
        mean_log_p = xlogy(self.weights, self.weights).sum() - math.log(2)
        self.constant = mean_log_p + math.log(self.n_points * (self.n_points - 1))

    def next_rows(self, iteration: int) -> None:
        return None

    def evaluate(
        self, y: np.ndarray, rows: Any, iteration: int, exaggeration: float
    ) -> tuple[float, np.ndarray]:
        return self.gradient(y, exaggeration)

    def sparse(self) -> "SparseKL":
        return self

    def gradient(self, y: np.ndarray, exaggeration: float = 1.0) -> tuple[float, np.ndarray]:
        """The KL of the whole (N, d) map, and its gradient with the attraction exaggerated."""
        if self._all_pairs is not None:
            return divergence(y, self._all_pairs, exaggeration)
        require_finite("y", y)
        pull, gradient = attraction(y, self.heads, self.tails, self.weights)
        mean_w, push = repulsion(y, np.ones(len(y)))
        return self.constant + pull + math.log(mean_w), exaggeration * gradient + push / mean_w

    def kl(self, y: np.ndarray) -> float:
        """The divergence of the whole (N, d) map: from the dense P if there is one."""
        return self.quick_kl(y) if self._dense is None else self._dense.kl(y)

    def quick_kl(self, y: np.ndarray) -> float:
        """The divergence from the sparse P, in a time that is linear in N."""
        if self._all_pairs is not None:
            return divergence(y, self._all_pairs)[0]
        require_finite("y", y)
        sample = y[random_sample(len(y), _MAX_REPELLING)]
        pull = attraction(y, self.heads, self.tails, self.weights)[0]
        return self.constant + pull + math.log(repulsion(sample, np.ones(len(sample)))[0])

    def degrees(self) -> np.ndarray:
        """The sum of each point's weights."""
        n_points, ends = self.n_points, (self.heads, self.tails)
        return np.add(*(np.bincount(end, self.weights, n_points) for end in ends))

    def transition_matrix(self) -> Any:
        """P with each column scaled to sum to 1."""
        upper = sparse.csr_array((self.weights, (self.heads, self.tails)), (self.n_points,) * 2)
        return (upper + upper.T) @ sparse.diags_array(1 / self.degrees())


class MiniBatchKL:
    """An estimate of a `SparseKL` from the two ends of `n_rows` / 2 pairs that are drawn by P."""

    def __init__(self, whole: SparseKL, n_rows: int, rng: np.random.Generator) -> None:
        self._whole, self._n_pairs, self._rng = whole, n_rows // 2, rng
        self._cumulative, self._degrees = np.cumsum(whole.weights), whole.degrees()

    def next_rows(self, iteration: int) -> np.ndarray:
        size, rng = self._n_pairs, self._rng
        spots = (np.arange(size) + rng.random(size)) * (self._cumulative[-1] / size)
        drawn = np.searchsorted(self._cumulative[:-1], spots)
        ends = np.stack([self._whole.heads[drawn], self._whole.tails[drawn]])
        return rng.permuted(ends, axis=0).ravel()

    def evaluate(
        self, y: np.ndarray, rows: Any, iteration: int, exaggeration: float
    ) -> tuple[float, np.ndarray]:
        require_finite("y", y)
        size = self._n_pairs
        heads, tails = np.arange(2 * size, dtype=np.int32).reshape(2, -1)
        pull, gradient = attraction(y, heads, tails, np.full(size, 1 / size))
        # The two ends of a pair are no random pair, so each half repels by itself. A point with a
        # high degree is drawn often, so it gets a low mass.
        halves = map(repulsion, np.split(y, 2), np.split(1 / self._degrees[rows], 2))
        means, pushes = zip(*halves, strict=True)
        kl = self._whole.constant + pull + math.log(sum(means) / 2)
        return kl, exaggeration * gradient + np.vstack(pushes) / sum(means)
