"""The affinities p_ij = (p_j|i + p_i|j) / 2N, with p_j|i ∝ exp(−d_ij² / 2σ_i²) (Eqs. 1 and 2)."""

import math
from typing import Any

import numpy as np
import torch
from scipy import sparse

from pl_qtsne._kernels.bridge import require_finite
from pl_qtsne.errors import InputError, TooLargeError, require_memory, require_positive
from pl_qtsne.tsne.neighbours import Neighbours

MAX_POINTS, MAX_DENSE_POINTS = 1_000_000, 30_000
_ENTRIES_AT_ONCE = 2**18  # the search runs on blocks of rows that stay in the cache
_BEYOND = 4.0
_MAX_STEPS = 100
_ENTROPY_TOLERANCE = 1e-10
_MAX_EXPONENT = 200.0  # smaller affinities would become subnormal numbers, which are slow
_MAX_LOG_PRECISION = 80.0  # reached only where more points tie than the perplexity has room for


def perplexity_for(perplexity: float | str, n_points: int) -> float:
    """The perplexity with "auto" resolved. Refuses too few or too many points."""
    if n_points < 3:
        raise InputError(f"A map needs at least 3 rows, but the data has {n_points} sample(s).")
    if n_points > MAX_POINTS:
        raise TooLargeError(
            f"The data has {n_points:,} rows, and a fit takes at most {MAX_POINTS:,}. Fit a "
            "random subset, then place all rows with transform."
        )
    if perplexity == "auto":
        return min(30.0, max((n_points - 1) / 3, 1.5))
    perplexity = require_positive("perplexity", perplexity)
    if not 1 <= perplexity < n_points - 1:
        raise InputError(
            f"perplexity must be at least 1 and below {n_points - 1} for {n_points} rows, but "
            f"it is {perplexity:g}. Change it, or leave it at 'auto'."
        )
    return perplexity


@torch.no_grad()
def dense_affinities(data: torch.Tensor, perplexity: float, precomputed: bool) -> torch.Tensor:
    """The (N, N) matrix P, from (N, d) points or from (N, N) unsquared distances, as doubles."""
    n_points, entropy = len(data), math.log(perplexity)
    require_dense_size(n_points)
    if precomputed:
        data = torch.from_numpy(with_finite_distances(data.numpy()))
    require_finite("x", data.numpy())
    if precomputed and (data.shape[1] != n_points or data.min() < 0):
        raise InputError(
            "Precomputed distances must be a square matrix without negative entries, but x "
            f"has shape {tuple(data.shape)} and a least entry of {data.min():g}."
        )
    require_memory(9 * n_points**2, f"A fit of {n_points:,} rows", "Fit a random subset.")
    if not precomputed:
        data = data - data.median(dim=0).values
    data = data / data.abs().max().clamp_min(1e-300)  # so that squares cannot overflow

    affinities = data.new_empty(n_points, n_points)
    step = max(1, _ENTRIES_AT_ONCE // n_points)
    for start in range(0, n_points, step):
        distances = data[start : start + step]
        if not precomputed:
            # The matrix-product form gives duplicate rows a distance that is not zero.
            distances = torch.cdist(distances, data, compute_mode="donot_use_mm_for_euclid_dist")
        affinities[start : start + step] = _conditional(distances**2, entropy, start)
    for start in range(0, n_points, step):  # in place, since P may take gigabytes
        rows = slice(start, start + step)
        joint = (affinities[rows, start:] + affinities[start:, rows].T) / (2 * n_points)
        affinities[rows, start:], affinities[start:, rows] = joint, joint.T
    return affinities


def sparse_affinities(neighbours: Neighbours, perplexity: float) -> Any:
    """The entries of P above its diagonal, as a sparse array, between neighbours only."""
    indices, (n_points, k) = neighbours.indices, neighbours.indices.shape
    entropy, squares = math.log(perplexity), with_finite_distances(neighbours.squares)
    conditional = np.empty(squares.shape)
    for start in range(0, n_points, step := max(1, _ENTRIES_AT_ONCE // k)):
        some = torch.tensor(squares[start : start + step])
        conditional[start : start + step] = _conditional(some, entropy) / (2 * n_points)
    own = np.arange(n_points, dtype=np.int32)[:, None]
    others = indices.astype(np.int32, copy=False)
    ends = np.minimum(own, others).ravel(), np.maximum(own, others).ravel()
    return sparse.csr_array((conditional.ravel(), ends), shape=(n_points, n_points))


def require_dense_size(n_points: int) -> None:
    """Refuse more points than an N × N array is made for."""
    if n_points > MAX_DENSE_POINTS:
        raise TooLargeError(
            f"The data has {n_points:,} rows, and the affinities of all pairs are held for at most "
            f"{MAX_DENSE_POINTS:,}. They are needed for given or measured distances, and by "
            "strategy='textbook'. Fit a random subset, then place all rows with transform."
        )


def with_finite_distances(distances: np.ndarray) -> np.ndarray:
    """The matrix, with infinite distances replaced by one that is far beyond all others."""
    if not (infinite := distances == math.inf).any():
        return distances
    return np.where(infinite, _BEYOND * distances.max(where=~infinite, initial=0) or 1, distances)


def _conditional(squared: torch.Tensor, entropy: float, first_row: int | None = None) -> Any:
    """Rows of p_j|i, by Newton's method on log(1/2σ²) within a bracket, for all rows at once.

    Args:
        first_row: The first point's own column, if the points are among the columns.
    """
    own = squared[:0] if first_row is None else squared.diagonal(first_row)
    own.fill_(math.inf)
    nearest = squared.min(dim=1, keepdim=True).values
    squared -= nearest
    squared[squared < 1e-12 * nearest] = 0  # or the search would break ties by their rounding
    own.zero_()
    squared /= squared.mean(dim=1, keepdim=True).clamp_min(1e-300)

    result = torch.empty_like(squared)
    active = torch.arange(len(squared))
    guess = squared.new_full((len(squared),), 2.0)
    low, high = guess - _MAX_LOG_PRECISION, guess + _MAX_LOG_PRECISION
    for _ in range(_MAX_STEPS):
        exponents = (squared[active] * guess.exp()[:, None]).clamp_max_(_MAX_EXPONENT)
        weights = exponents.neg().exp_()
        if first_row is not None:
            weights[torch.arange(len(active)), active + first_row] = 0
        total = weights.sum(dim=1)
        weights /= total[:, None]
        result[active] = weights
        weights *= exponents
        mean = weights.sum(dim=1)
        variance = weights.mul_(exponents).sum(dim=1) - mean**2  # minus the entropy's slope
        excess = total.log() + mean - entropy

        low, high = torch.where(excess > 0, guess, low), torch.where(excess > 0, high, guess)
        newton = guess + (excess / variance.clamp_min(1e-300)).clamp(-4, 4)
        guess = torch.where((low < newton) & (newton < high), newton, (low + high) / 2)
        open_ = (excess.abs() > _ENTROPY_TOLERANCE) & (high - low > 1e-12)
        active, guess, low, high = active[open_], guess[open_], low[open_], high[open_]
        if not len(active):
            break
    return result
