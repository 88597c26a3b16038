"""Whether the data supports an order, and how far the order holds when the data is redrawn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from pl_qtsne.errors import InputError, require_memory
from pl_qtsne.seriation.matrix import as_similarity, centred_positions
from pl_qtsne.seriation.order import order_of

_ALIKE = 1e-7  # of the largest entry: exact entries that are closer count as equal
_FALSE_ALARMS = 1e-3
_FEWEST_REDRAWS = 5  # to judge their scatter by


@dataclass(frozen=True)
class Redraws:
    """The mean rank correlation and share of kept neighbours, and (redraws, pairs) roots √W."""

    correlation: float
    neighbours_kept: float
    roots: np.ndarray

    @classmethod
    def of(
        cls,
        weights: np.ndarray,
        order: np.ndarray,
        method: str,
        redraw: Callable[[np.random.Generator], Any],
        n_redraws: int,
        rng: np.random.Generator,
    ) -> "Redraws":
        """Redraw the matrix `n_redraws` times, and order each afresh."""
        n_sites, linked = len(order), weights.max(axis=0) > 0
        n_pairs = n_sites * (n_sites - 1) // 2
        require_memory(8 * n_redraws * n_pairs, "Keeping the redraws", "Lower n_redraws.")
        # A site that depends on no other, such as a constant, fits anywhere and does not count.
        counted = order[linked[order]] if linked.sum() > 2 else order
        roots, agreements = np.empty((n_redraws, n_pairs)), []
        for row in roots:
            matrix = as_similarity(redraw(rng))
            if matrix.shape != weights.shape:
                raise InputError(
                    f"redraw must return a matrix of shape {weights.shape}, but one has shape "
                    f"{matrix.shape}."
                )
            row[:] = _pair_roots(matrix)
            # Ties go to the given order, which would pass for agreement. So the sites are shuffled.
            sites = rng.permutation(n_sites)
            other = sites[order_of(matrix[np.ix_(sites, sites)], method, sites.argsort()[order])]
            agreements.append(_rank_agreement(counted, other))
        correlation, neighbours_kept = np.mean(agreements, axis=0)
        return cls(float(correlation), float(neighbours_kept), roots)


def pairs_differ(
    weights: np.ndarray, noise: np.ndarray, spread: float, redraws: Redraws | None
) -> bool:
    """Whether some pairs are more alike than others, by more than sampling explains.

    Independent sites and a GHZ state both fail this test. Agreement between redraws could not
    replace it, since a redraw shares the sample's own noise and so tends to repeat its order.

    Args:
        weights: The matrix.
        noise: The matrix that independent sites would give.
        spread: The standard error of an entry's root, for when there are too few redraws.
        redraws: Their scatter shows what sampling explains.
    """
    roots, floor = _pair_roots(weights), _pair_roots(noise)
    if len(roots) < 2 or np.all(roots <= floor) or np.ptp(roots) <= _ALIKE * roots.max():
        return False
    contrast = roots - floor
    contrast -= contrast.mean()
    if redraws is None or len(redraws.roots) < _FEWEST_REDRAWS:
        return bool(np.abs(contrast).max() > -ndtri(_FALSE_ALARMS / len(roots)) * spread)
    n_redraws, centre = len(redraws.roots), redraws.roots.mean(axis=0)
    by_chance = np.array([_sizes(row - centre) for row in redraws.roots])
    by_chance *= np.sqrt(n_redraws / (n_redraws - 1))
    margin = -stdtrit(n_redraws - 1, _FALSE_ALARMS) * by_chance.std(axis=0, ddof=1)
    return bool(np.any(_sizes(contrast) > by_chance.mean(axis=0) + margin))


def _rank_agreement(sites: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """|Spearman's ρ| of `sites` with their places in `other`, and the share of neighbours kept."""
    places = centred_positions(len(sites))
    moved = other.argsort()[sites].argsort().argsort()
    return abs(places @ moved) / (places @ places), np.mean(np.abs(np.diff(moved)) == 1)


def _pair_roots(weights: np.ndarray) -> np.ndarray:
    """√W[i, j] for i < j. Sampling moves the root of a mutual information about equally for all."""
    return np.sqrt(weights[~np.tri(len(weights), dtype=bool)])


def _sizes(differences: np.ndarray) -> np.ndarray:
    """Two test statistics: the largest deviation from the mean, and the standard deviation."""
    return np.array([np.abs(differences - differences.mean()).max(), differences.std()])
