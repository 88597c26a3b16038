"""Removal of the part of expectation values that a random choice among degenerate states sets."""

from collections.abc import Callable

import numpy as np

from pl_qtsne.states.base import Estimates

_MIN_JUMP = 0.1  # in a Pauli word
_ERRATIC = 0.4  # of the roughness of independent values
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
    flips = is_large & (means[pairs[:, 0]] * means[pairs[:, 1]] < -(jumps**2) / 8)
    is_erratic = (is_large.sum(axis=0) > 2) | (flips.sum(axis=0) > 1)
    is_erratic &= _roughness(means - means.mean(axis=0), pairs) > _ERRATIC
    if not (jumps[:, is_erratic] > _MIN_JUMP).any():
        return None
    scores, sizes, axes = np.linalg.svd(means[:, is_erratic], full_matrices=False)
    dropped = axes[(_roughness(scores, pairs) > _ERRATIC / 2) & (sizes > _ROUNDING)]

    def project(values: np.ndarray) -> np.ndarray:
        values = values.copy()
        values[:, is_erratic] -= values[:, is_erratic] @ dropped.T @ dropped
        return values

    return project


def _roughness(values: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each column, about 1 if its values are independent and 0 if they are smooth."""
    steps = np.square(values[pairs[:, 0]] - values[pairs[:, 1]]).mean(axis=0)
    return steps / (2 * np.square(values).mean(axis=0) + _ROUNDING)
