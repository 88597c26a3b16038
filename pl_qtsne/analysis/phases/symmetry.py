"""Removal of the part of expectation values that a random choice among degenerate states sets."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from pl_qtsne.circuits.readouts import Word
from pl_qtsne.states.base import Estimates

_MIN_JUMP, _MIN_FLIP = 0.1, 1e-4  # in a Pauli word
_ERRATIC = 0.4  # of the roughness of independent values
_MIRRORED = 0.25  # of the distance between two groups, which a symmetry leaves of it
_ROUNDING = 1e-12


def symmetrised(
    estimates: Estimates, pairs: np.ndarray
) -> Callable[[np.ndarray], np.ndarray] | None:
    """A projection of (N, words) means that drops the directions which jump at random.

    Args:
        pairs: (pairs, 2) states with nearly the same parameters.

    Returns:
        None if no word jumps at random.
    """
    means = estimates.means
    noise = np.sqrt(2 * (1 / estimates.shots.clip(1)).mean(axis=0))
    jumps = np.abs(means[pairs[:, 0]] - means[pairs[:, 1]])
    # One jump is a level crossing, and two may be the ends of a narrow phase.
    is_large = jumps > np.maximum(jumps.max(axis=0) / 4, 4 * noise)
    is_rough = roughness(means - means.mean(axis=0), pairs) > _ERRATIC
    is_odd = _flips_in_patches(means, pairs, jumps > np.maximum(4 * noise, _MIN_FLIP))
    is_erratic = is_rough & (is_large.sum(axis=0) > 2) & ~is_odd
    if not (jumps[:, is_erratic | is_odd] > _MIN_JUMP).any():
        return None
    scores, sizes, axes = np.linalg.svd(means[:, is_erratic], full_matrices=False)
    dropped = axes[(roughness(scores, pairs) > _ERRATIC / 2) & (sizes > _ROUNDING)]

    def project(values: np.ndarray) -> np.ndarray:
        values = values * ~is_odd
        values[:, is_erratic] -= values[:, is_erratic] @ dropped.T @ dropped
        return values

    return project


def _flips_in_patches(values: np.ndarray, pairs: np.ndarray, is_large: np.ndarray) -> np.ndarray:
    """For each column, whether only its sign jumps, and cuts the states into three or more patches.

    Args:
        is_large: (pairs, columns) which jumps count.
    """
    first, second = values[pairs[:, 0]], values[pairs[:, 1]]
    flips = is_large & (np.abs(first + second) < np.abs(first - second) / 2)
    of_sizes = np.square(np.abs(first) - np.abs(second)).sum(axis=0)
    found = (flips.sum(axis=0) > 1) & ((flips * (first - second) ** 2).sum(axis=0) > 10 * of_sizes)
    for column in np.flatnonzero(found):
        kept = pairs[~flips[:, column]]
        graph = coo_array((np.ones(len(kept)), tuple(kept.T)), shape=(len(values),) * 2)
        found[column] = connected_components(graph, directed=False)[0] > 2
    return found


def roughness(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each column, about 1 if its values are independent and 0 if they are smooth."""
    steps = np.square(values[pairs[:, 0]] - values[pairs[:, 1]]).mean(axis=0)
    return steps / (2 * np.square(values).mean(axis=0) + _ROUNDING)


def with_branches_joined(labels: np.ndarray, words: list[Word], means: np.ndarray) -> np.ndarray:
    """The (N,) labels with one for groups that X, Y or Z on all qubits turns into each other.

    Two such groups alone stay apart, since they may be the two sides of a level crossing.
    """
    if (count := labels.max() + 1) < 3:
        return labels
    centres = np.array([means[labels == k].mean(axis=0) for k in range(count)])
    are_branches = np.zeros((count, count), bool)
    for symmetry in "XYZ":
        signs = [(-1) ** sum(pauli != symmetry for _, pauli in word) for word in words]
        are_branches |= cdist(centres * signs, centres) < _MIRRORED * cdist(centres, centres)
    return connected_components(are_branches, directed=False)[1][labels]
