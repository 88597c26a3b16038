"""What a training step minimises: KL(P ‖ Q) over all pairs, over near pairs, or over a sample."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.special import xlogy

from pl_qtsne.nn.loss import divergence
from pl_qtsne.nn.scaling import random_sample
from pl_qtsne.nn.state_embedding import DeviceInput
from pl_qtsne.nn.tensors import require_finite
from pl_qtsne.tsne.kl_kernels import attraction, repulsion

Encoder = Callable[[Any], torch.Tensor]

_MAX_REPELLING = 5000  # a sample of so many points gives log Σ w to about 0.01


class Evaluation(NamedTuple):
    """Points of the map, their KL divergence, and the gradient by them that a step follows."""

    y: torch.Tensor
    kl: float
    slope: np.ndarray
    rows: np.ndarray | None = None  # of a mini-batch

    def backward(self) -> None:
        self.y.backward(torch.from_numpy(self.slope).to(self.y))


class AllPairs:
    """A dense P, as the paper has it."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.n_points = matrix, len(matrix)

    def kl(self, y: np.ndarray) -> float:
        return divergence(y, self.matrix)[0]

    quick_kl = kl

    def evaluate(self, encoder: Encoder, x: Any, exaggeration: float) -> Evaluation:
        y = encoder(x)
        kl, slope = divergence(_numbers(y), self.matrix)
        return Evaluation(y, kl, slope)


class NearPairs:
    """A sparse P. Only its pairs attract each other, and all pairs repel.

    Args:
        upper: The entries of P above the diagonal, or any multiple of them.
        whole: The P that these were the largest entries of, by which a map is then scored.
    """

    def __init__(self, upper: Any, whole: AllPairs | None = None) -> None:
        pairs = sparse.coo_array(upper)
        self.n_points, self._whole = pairs.shape[0], whole
        self._heads, self._tails = (np.asarray(ends, dtype=np.int32) for ends in pairs.coords)
        self._weights = pairs.data / pairs.data.sum()
        mean_log_p = xlogy(self._weights, self._weights).sum() - math.log(2)
        self._constant = mean_log_p + math.log(self.n_points * (self.n_points - 1))
        self._batches: tuple[int, np.random.Generator] | None = None

    def in_batches(self, n_rows: int, rng: np.random.Generator) -> None:
        """From now on, a step takes only the two ends of `n_rows` / 2 pairs that are drawn by P."""
        self._batches = n_rows // 2, rng

    def kl(self, y: np.ndarray) -> float:
        return self.quick_kl(y) if self._whole is None else self._whole.kl(y)

    def quick_kl(self, y: np.ndarray) -> float:
        """The divergence from the sparse P, in a time that is linear in the number of points."""
        require_finite("y", y)
        some = y[random_sample(len(y), _MAX_REPELLING)]
        pull = attraction(y, self._heads, self._tails, self._weights)[0]
        return self._constant + pull + math.log(repulsion(some, np.ones(len(some)))[0])

    def evaluate(self, encoder: Encoder, x: Any, exaggeration: float) -> Evaluation:
        """The slope has the attraction multiplied by `exaggeration`, and the KL has not."""
        if self._batches is None:
            y, heads, tails, weights = encoder(x), self._heads, self._tails, self._weights
            groups, taken = [(slice(None), np.ones(len(y)))], None
        else:
            size, rng = self._batches
            spots = (np.arange(size) + rng.random(size)) * (self._cumulative[-1] / size)
            drawn = np.searchsorted(self._cumulative[:-1], spots)
            ends = np.stack([self._heads[drawn], self._tails[drawn]])
            ends = rng.permuted(ends, axis=0)
            y = _points_of(encoder, x, taken := ends.ravel())
            heads, tails = np.arange(2 * size, dtype=np.int32).reshape(2, -1)
            weights = np.full(size, 1 / size)
            # The ends of one pair are no random pair, and a point with many pairs is drawn often.
            halves = slice(size), slice(size, None)
            groups = list(zip(halves, 1 / self._shares[ends], strict=True))
        points = _numbers(y)
        require_finite("y", points)
        pull, slope = attraction(points, heads, tails, weights)
        pushes = [repulsion(points[rows], masses) for rows, masses in groups]
        closeness = sum(value for value, _ in pushes)
        slope = exaggeration * slope + np.vstack([push for _, push in pushes]) / closeness
        kl = self._constant + pull + math.log(closeness / len(groups))
        return Evaluation(y, kl, slope, taken)

    def handing_on(self) -> Any:
        """The matrix that shares each point's value out among its neighbours, as P does."""
        shape = (self.n_points, self.n_points)
        upper = sparse.csr_array((self._weights, (self._heads, self._tails)), shape=shape)
        return (upper + upper.T) @ sparse.diags_array(1 / self._shares)

    @cached_property
    def _cumulative(self) -> np.ndarray:
        return np.cumsum(self._weights)

    @cached_property
    def _shares(self) -> np.ndarray:
        as_head, as_tail = (
            np.bincount(ends, self._weights, self.n_points) for ends in (self._heads, self._tails)
        )
        return as_head + as_tail


Objective = AllPairs | NearPairs


def _numbers(y: torch.Tensor) -> np.ndarray:
    return y.double().numpy(force=True)


def _points_of(encoder: Encoder, x: Any, rows: np.ndarray) -> torch.Tensor:
    """Shadows are denoised together, so all of them are read."""
    if isinstance(x, DeviceInput):
        return encoder(x.take(rows))
    return encoder(torch.from_numpy(x.numpy()[rows])) if torch.is_tensor(x) else encoder(x)[rows]
