"""Level crossings on a line that leave the local state as it was, as those of parity do."""

from itertools import pairwise

import numpy as np

_AT_REST = 1e-6  # a squared speed
_ALIKE = 0.3  # a squared distance
_LAST_STRETCH = 1.5  # times the widest one between crossings


def bridged(gram: np.ndarray, crossings: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The Gram matrix of nodes at `x`, where the edges `crossings` take the faster slope beside.

    Where the state is at rest on both sides, the crossings are all the change there is, and stay.
    """
    areas = np.outer(np.diff(x), np.diff(x))
    slopes = np.diff(np.diff(gram, axis=0), axis=1) / areas
    source = np.arange(len(slopes))
    plain = np.setdiff1d(source, crossings)
    for edge in crossings if len(plain) else []:
        beside = plain[(np.searchsorted(plain, edge) - np.arange(2)).clip(0, len(plain) - 1)]
        faster = beside[slopes.diagonal()[beside].argmax()]
        if slopes[faster, faster] > _AT_REST:
            source[edge] = faster
    return np.pad((slopes[np.ix_(source, source)] * areas).cumsum(axis=0).cumsum(axis=1), (1, 0))


def envelope(speeds: np.ndarray, crossings: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """The (E,) speeds without the dips between crossings, which a longer chain would fill in."""
    if len(crossings) < 2:
        return speeds
    knots, reach = crossings.tolist(), _LAST_STRETCH * np.diff(crossings).max()
    knots = [0] * bool(knots[0] < reach) + knots
    knots += [len(speeds) - 1] * bool(len(speeds) - knots[-1] < reach)
    filled = speeds.copy()
    for first, last in pairwise(knots):
        middle = (first + last + 1) // 2
        if gram[first, first] + gram[middle, middle] - 2 * gram[first, middle] < _ALIKE:
            line = np.interp(np.arange(first, last + 1), crossings, speeds[crossings])
            filled[first : last + 1] = np.maximum(speeds[first : last + 1], line)
    return filled
