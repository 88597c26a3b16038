"""Whether the data supports an order, and how far the order holds when the data is redrawn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_ALIKE = 1e-7  # of the largest entry: exact entries that are closer count as equal
_FALSE_ALARMS = 1e-3
_STANDARD_DEVIATIONS = 4.0


@dataclass(frozen=True)
class Agreement:
    """Means over the redraws, each of which was ordered afresh."""

    correlation: float
    neighbours_kept: float
    n_redraws: int


def agreement(order: np.ndarray, others: Iterable[np.ndarray], linked: np.ndarray) -> Agreement:
    """|Spearman's ρ| with each other order, and the share of neighbours that stay neighbours.

    Only the `linked` sites count: one that depends on no other, such as a constant, fits anywhere.
    """
    if linked.sum() < 2:
        linked = np.ones_like(linked)
    sites, correlations, kept = order[linked[order]], [], []
    places = np.arange(len(sites)) - (len(sites) - 1) / 2
    for other in others:
        moved = np.argsort(np.argsort(np.argsort(other)[sites]))
        correlations.append(abs(places @ moved) / (places @ places))
        kept.append(np.mean(np.abs(np.diff(moved)) == 1))
    return Agreement(float(np.mean(correlations)), float(np.mean(kept)), len(kept))


def pair_roots(weights: np.ndarray) -> np.ndarray:
    """√W[i, j] for i < j. Sampling moves the root of a mutual information about equally for all."""
    return np.sqrt(weights[np.triu_indices_from(weights, 1)])


def pairs_differ(roots: np.ndarray, floor: np.ndarray, redrawn: np.ndarray | None) -> bool:
    """Whether some pairs are more alike than others, by more than sampling explains.

    Independent sites and a GHZ state both fail this test. Agreement between redraws could not
    replace it, since a redraw shares the sample's own noise and so tends to repeat its order.

    Args:
        roots: `pair_roots` of the matrix.
        floor: `pair_roots` of the matrix that independent sites would give.
        redrawn: `pair_roots` of each redraw, as rows.
    """
    if len(roots) < 2 or np.all(roots <= floor) or np.ptp(roots) <= _ALIKE * roots.max():
        return False
    contrast = roots - floor
    contrast -= contrast.mean()
    if redrawn is None:
        reach = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(roots))
        return bool(np.any(np.abs(contrast) > reach * floor))
    scatter = redrawn - redrawn.mean(axis=0)
    scatter -= scatter.mean(axis=1, keepdims=True)
    scatter *= np.sqrt(len(redrawn) / (len(redrawn) - 1))
    # The largest entry shows a few strong links, and the root mean square many weak ones.
    sizes: list[Callable[..., np.ndarray]] = [lambda x, axis: np.abs(x).max(axis), np.std]
    for size in sizes:
        by_chance = size(scatter, axis=1)
        if size(contrast, axis=0) > by_chance.mean() + _STANDARD_DEVIATIONS * by_chance.std(ddof=1):
            return True
    return False
