"""Phases of small systems without parameters, from the spectrum of the fidelity matrix.

A few qubits round a transition off so much that it leaves no gap between the states. The phases are
still nearly orthogonal to each other, and each such group gives one large eigenvalue.
"""

import numpy as np
from scipy.linalg import eigh
from sklearn.cluster import KMeans

from pl_qtsne.analysis.phases.long_range import SATURATED
from pl_qtsne.seeds import random_sample

_MAX_GROUPS, _MAX_STATES = 8, 600
_LARGE, _GAP = 0.3, 2.0
_PILE_UP = 2.5  # the ratio of the wide spacings between states to the narrow ones


def orthogonal_groups(squares: np.ndarray) -> np.ndarray:
    """The (N,) nearly orthogonal groups, from (N, N) −log F. One, unless the spectrum has a gap."""
    sample = random_sample(len(squares), _MAX_STATES)
    to_sample = squares[:, sample]
    values = _leading(to_sample[sample], min(_MAX_GROUPS + 1, len(sample)))[0]
    count = int(np.sum(values > _LARGE))
    if not 1 < count < len(values) or values[count - 1] < _GAP * values[count]:
        return np.zeros(len(squares), int)
    # The square of F gives sharper groups than F, whose spectrum counts them better.
    values, vectors = _leading(2 * to_sample[sample], count)
    kernel = np.exp(-2 * to_sample)
    coordinates = kernel @ vectors / kernel.sum(axis=1, keepdims=True).clip(1e-300) * values
    return np.asarray(KMeans(count, n_init=4, random_state=0).fit_predict(coordinates), int)


def are_phases(groups: np.ndarray, squares: np.ndarray, means: np.ndarray) -> bool:
    """Whether groups are more than stretches of a smooth family.

    The states must pile up somewhere, and each group needs a local word, among the (N, words)
    `means`, that nearly saturates in it alone.
    """
    rank = max(len(squares) // 10, 2)
    narrow, wide = np.sqrt(np.percentile(np.partition(squares, rank)[:, rank], [10, 90]))
    return wide >= _PILE_UP * narrow and all(has_order(means, groups == k) for k in set(groups))


def _leading(squares: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues and eigenvectors of the random walk with weights exp(−squares)."""
    kernel = np.exp(-squares)
    size = len(kernel)
    degrees = np.diag(kernel.sum(axis=1))
    values, vectors = eigh(kernel, degrees, subset_by_index=(size - count, size - 1))
    return values[::-1], vectors[:, ::-1]


def has_order(means: np.ndarray, inside: np.ndarray, percentile: float = 90) -> bool:
    """Whether one of the (N, words) `means` nearly saturates `inside` the mask alone."""
    signs = np.sign(means[inside].mean(axis=0))
    highest = np.percentile(signs * means[inside], percentile, axis=0)
    outside = signs * means[~inside].mean(axis=0)
    return bool(np.any((highest > SATURATED) & (outside < highest / 2)))
