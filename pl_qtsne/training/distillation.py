"""Teaching a layer the free map: on the training points, and on synthetic rows round them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from pl_qtsne._kernels.simd import kernel
from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.tsne.loss import DenseKL, Loss, SparseKL
from pl_qtsne.tsne.neighbours import nearest_anchors, nearest_rows

_NEIGHBOURS, _DIFFERENCES = 15, 4  # of a row; and those that are added to a synthetic one
_TOWARDS, _ALONG = 0.6, 0.4  # the longest move to a neighbour, and the spread along a difference
_VOTERS, _SHARPNESS = 5, 4.0
_WEIGHT = 0.02  # of a distance on the map, beside the KL divergence
_POINTS_PER_SCORE = 40  # so that scoring takes a small and constant share of the time


class Guidance(NamedTuple):
    """The part of a fit that follows the free map.

    Attributes:
        n_steps: The first steps, in which the real points follow it too, in place of the KL.
        n_real: The real points in each of those steps.
        n_synthetic: The synthetic rows in each step on exact values.
        is_preconditioned: Whether the steps are sized for SOAP, which then takes Adam's place.
    """

    n_steps: int = 0
    n_real: int = 0
    n_synthetic: int = 0
    is_preconditioned: bool = False


class FreeMap(NamedTuple):
    """The (members, d) free map `y` of the real points at the positions `members`."""

    members: np.ndarray
    y: np.ndarray


class SyntheticRows:
    """The real (N, d) rows, followed by `count` random blends of those at the positions `members`.

    A blend is a row, moved towards a neighbour and along differences between its neighbours. It is
    computed when it is indexed.

    Args:
        coordinates: The members' coordinates in which neighbours are sought.
    """

    def __init__(
        self,
        rows: np.ndarray,
        members: np.ndarray,
        coordinates: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._rows = rows
        self._member_rows, self._coordinates = map(
            np.ascontiguousarray, (rows[members], coordinates)
        )
        self.real = torch.from_numpy(rows)
        near = nearest_rows(coordinates, min(_NEIGHBOURS, (len(members) + 1) // 3)).indices
        own = rng.integers(len(members), size=(count, 1))
        self._terms = np.hstack(
            [own, near[own, rng.integers(near.shape[1], size=(count, 1 + 2 * _DIFFERENCES))]]
        )
        towards, along = (
            _TOWARDS * rng.random((count, 1)),
            rng.normal(0, _ALONG, (count, _DIFFERENCES)),
        )
        self._factors = np.hstack([1 - towards, towards, along, -along])

    def __getitem__(self, indices: np.ndarray) -> torch.Tensor:
        """Real rows must come first among the indices."""
        n_real = np.count_nonzero(indices < len(self._rows))
        taken = np.empty((len(indices), self._rows.shape[1]))
        taken[:n_real] = self._rows[indices[:n_real]]
        blends = indices[n_real:] - len(self._rows)
        _blend(self._member_rows, self._terms, self._factors, blends, 1.0, taken[n_real:])
        return torch.from_numpy(taken)

    @one_blas_thread()
    def targets(self, y: np.ndarray) -> np.ndarray:
        """Where the blends belong on the members' map y: at a median of their nearest members."""
        points, parts = self._coordinates, []
        for chosen in np.split(np.arange(len(self._terms)), range(2048, len(self._terms), 2048)):
            blends = np.empty((len(chosen), points.shape[1]))
            _blend(points, self._terms, self._factors, chosen, np.inf, blends)
            voters = nearest_anchors(blends, points, min(_VOTERS, len(points)))
            gaps = points[voters] - blends[:, None]
            squares = np.vecdot(gaps, gaps)
            votes = np.exp(
                -_SHARPNESS * (squares + 1e-12) / (squares.min(axis=1, keepdims=True) + 1e-12)
            )
            parts.append(_geometric_median(y[voters], votes))
        return np.vstack(parts)


@kernel
def _blend(
    members: np.ndarray,
    terms: np.ndarray,
    factors: np.ndarray,
    chosen: np.ndarray,
    limit: float,
    out: np.ndarray,
) -> None:
    """Write Σ factor · members[term] for each of the `chosen` blends, held within ±`limit`."""
    for row, blend in enumerate(chosen):
        for j in range(out.shape[1]):
            out[row, j] = 0.0
        for k in range(terms.shape[1]):
            member, factor = members[terms[blend, k]], factors[blend, k]
            for j in range(out.shape[1]):
                out[row, j] += factor * member[j]
        for j in range(out.shape[1]):
            out[row, j] = min(max(out[row, j], -limit), limit)


class GuidedKL:
    """Σ √(1 + ‖y − target‖²) over points with a target, and then the KL for the real points.

    Args:
        loss: That of the steps after the first `guidance.n_steps`.
        whole: Scores the map in the first steps, from where each point was last read.
        all_points: Gives the whole map at no cost.
        targets: Those of the synthetic rows.
        n_exact_steps: The steps that run on exact values, and so can afford synthetic rows.
    """

    def __init__(
        self,
        loss: Loss,
        whole: DenseKL | SparseKL,
        guidance: Guidance,
        start: FreeMap,
        all_points: Callable[[], np.ndarray],
        rng: np.random.Generator,
        targets: np.ndarray | None = None,
        n_exact_steps: int = 0,
    ) -> None:
        self._loss, self._whole, self._guidance = loss, whole, guidance
        self._members, self._all_points, self._rng = start.members, all_points, rng
        self._targets = np.zeros((whole.n_points, start.y.shape[1]))
        self._targets[start.members] = start.y
        if targets is not None:
            self._targets = np.vstack([self._targets, targets])
        self._n_exact_steps = n_exact_steps
        self._latest: np.ndarray | None = None
        self._kl = np.nan

    def next_rows(self, iteration: int) -> np.ndarray | None:
        n_points, (n_steps, n_real, n_synthetic, _) = self._whole.n_points, self._guidance
        if iteration >= n_steps:
            real = self._loss.next_rows(iteration)
        else:
            real = None if n_real >= n_points else self._rng.choice(self._members, n_real)
        if not n_synthetic or iteration >= self._n_exact_steps:
            return real
        synthetic = self._rng.integers(n_points, len(self._targets), n_synthetic)
        return np.concatenate([np.arange(n_points) if real is None else real, synthetic])

    def evaluate(
        self, y: np.ndarray, rows: np.ndarray | None, iteration: int, exaggeration: float
    ) -> tuple[float, np.ndarray]:
        rows, n_points = np.arange(len(y)) if rows is None else rows, self._whole.n_points
        n_real, gaps = int(np.count_nonzero(rows < n_points)), y - self._targets[rows]
        gradient = gaps * (_WEIGHT / np.sqrt(1 + np.vecdot(gaps, gaps)))[:, None]
        if iteration < self._guidance.n_steps:
            return self._score(y[:n_real], rows[:n_real], iteration), gradient / len(y)
        # A map of more points grows beyond that of the members.
        gradient *= len(self._members) / n_points / max(len(y) - n_real, 1)
        kl, gradient[:n_real] = self._loss.evaluate(y[:n_real], rows[:n_real], iteration, 1.0)
        return kl, gradient

    def _score(self, y: np.ndarray, rows: np.ndarray, iteration: int) -> float:
        if len(rows) == self._whole.n_points:
            return self._whole.quick_kl(y)
        is_first = self._latest is None
        self._latest = self._all_points() if self._latest is None else self._latest
        self._latest[rows] = y
        if is_first or iteration % -(-len(self._latest) // _POINTS_PER_SCORE) == 0:
            if len(self._members) < len(self._latest) and not is_first:  # the others are stale
                self._latest = self._all_points()
            self._kl = self._whole.quick_kl(self._latest)
        return self._kl


def _geometric_median(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row's (k, d) points, by Weiszfeld's iteration with distances softened at 1."""
    shares = weights
    for _ in range(6):
        median = (shares[:, None] @ points)[:, 0] / shares.sum(axis=1, keepdims=True)
        gaps = points - median[:, None]
        shares = weights / np.sqrt(1 + np.vecdot(gaps, gaps))
    return median
