"""The KL divergence of ordinary t-SNE for a fit's own affinities. It spends no shot."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.seeds import random_sample
from pl_qtsne.tsne.free_map import free_map
from pl_qtsne.tsne.metric import Metric

_MOST_POINTS, _SAMPLED_POINTS = 2000, 1000
_SCALES = 2.0 ** np.arange(-3, 0.1, 0.25)


class Yardstick(NamedTuple):
    """The KL divergences of the free map and of the fit's own, for the same `n_points` points."""

    free: float
    own: float
    n_points: int


def yardstick(embedding: np.ndarray, metric: Metric, most_points: int) -> Yardstick:
    """By exact distances, on all the points or else on a sample of up to `most_points`."""
    is_whole = len(embedding) <= min(most_points, _MOST_POINTS)
    size = len(embedding) if is_whole else min(most_points, _SAMPLED_POINTS)
    sample = np.sort(random_sample(len(embedding), size))
    loss = metric.subset(sample).exact().loss(DeviceSpec())
    free = free_map(loss.sparse(), embedding.shape[1], np.random.default_rng(0))
    # A map of many points is wider than one of a sample should be, so it gets its best scale.
    own = min(loss.kl(scale * embedding[sample]) for scale in ([1.0] if is_whole else _SCALES))
    return Yardstick(loss.kl(free), own, size)
