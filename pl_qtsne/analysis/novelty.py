"""Novelty: how unusual a point is beside the training data, as a calibrated share.

A point's score is its squared Mahalanobis distance from the nearest k-means cluster, whose
covariance is a few directions, a floor and the point's own shot noise (a mixture of probabilistic
PCA). Its novelty is the share of cross-validated training scores that are lower, at the same noise.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import betabinom, false_discovery_control

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.errors import OutOfRangeWarning
from pl_qtsne.seeds import random_sample
from pl_qtsne.tsne.neighbours import nearest_anchors

THRESHOLD = 0.99  # the novelty above which a point is called a stranger

_LEAST_GROUP, _MOST_CENTRES, _LLOYD_STEPS = 10, 128, 4
_MOST_DIRECTIONS, _POINTS_PER_DIRECTION = 8, 5
_FOLDS, _FOLDED_POINTS = (5, 20), 3000  # few points get more folds, which are nearer the whole fit
_SAMPLED_POINTS, _SAMPLED_CELLS = (300, 2000), 2**19
_ADDED_NOISE = np.r_[0, 4.0 ** np.arange(-8, 1)]  # variances: 65,536 shots to 1
_TAIL_POINTS = 15
_PARETO_SCALE = 4  # in units of the tail's first score; up to about here the tail is exponential
_SOFT_LIMIT = np.log(1e-8)  # smaller tail shares fall more slowly, so that 1 − share keeps them
_NEIGHBOURS = 3
_FALSE_ALARMS = 0.005  # of ordinary batches
_TAIL_DOUBT = 4  # times the fitted tail's share, since real tails are often heavier
_FALSE_DISCOVERIES = 0.2
_MOST_LISTED = 20
_TINY = 1e-24  # a squared distance that is only rounding


class Features(NamedTuple):
    """The (N, d) values by which points are compared.

    Attributes:
        noise: For values of Pauli words, 1 / shots, in a shape that broadcasts to theirs.
        device_noise: The variance that a device's errors add to that, likewise.
    """

    values: np.ndarray
    noise: Any = 0.0
    device_noise: Any = 0.0

    def noise_levels(self) -> tuple[np.ndarray, np.ndarray]:
        """Each point's mean error variance: as if its values were 0, and at its own values."""
        if not (np.any(self.noise) or np.any(self.device_noise)):
            return np.zeros(len(self.values)), np.zeros(len(self.values))
        noise = np.broadcast_to(self.noise, self.values.shape)
        own = noise * (1 - self.values**2).clip(0)
        return (noise + self.device_noise).mean(axis=1), (own + self.device_noise).mean(axis=1)


class Clusters(NamedTuple):
    """Means of ten or more points, and the leading directions of the scatter round each."""

    centres: np.ndarray  # (k, d)
    directions: np.ndarray  # (k, r, d), orthonormal or 0
    variances: np.ndarray  # (k, r), along them
    floor: float  # added to the variance in every direction

    @classmethod
    def of(cls, values: np.ndarray) -> "Clusters":
        """From (N, d) values in random order."""
        centres, labels = _k_means(values)
        gaps, sizes = values - centres[labels], np.bincount(labels)
        ranks = np.minimum(sizes // _POINTS_PER_DIRECTION, min(_MOST_DIRECTIONS, values.shape[1]))
        variances = np.zeros((len(centres), ranks.max()))
        directions = np.zeros((*variances.shape, values.shape[1]))
        for k, rank in enumerate(ranks):
            _, lengths, axes = np.linalg.svd(gaps[labels == k], full_matrices=False)
            variances[k, :rank], directions[k, :rank] = lengths[:rank] ** 2 / sizes[k], axes[:rank]
        return cls(centres, directions, variances, float(np.square(gaps).mean()) + _TINY)

    def scores(self, values: np.ndarray, added: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The (N,) squared Mahalanobis distances, in units where the narrowest direction counts 1.

        Args:
            added: Each point's noise variance beyond that of the training points.
            missing: The variance by which its own noise falls short of the calibration's.
        """
        found, nearest = np.empty(len(values)), nearest_anchors(values, self.centres, 1)[:, 0]
        order = np.argsort(nearest.astype(np.uint8), kind="stable")
        for k, rows in enumerate(np.split(order, np.cumsum(np.bincount(nearest))[:-1])):
            gaps, variances = values[rows] - self.centres[k], self.variances[k]
            excused = variances / (variances + self.floor + added[rows, None])
            inside = np.vecdot(np.square(gaps @ self.directions[k].T), excused)
            freedom = values.shape[1] - excused.sum(axis=1)
            found[rows] = np.vecdot(gaps, gaps) - inside + freedom * missing[rows]
        return found.clip(_TINY)


class Novelty(NamedTuple):
    """A fitted novelty score. It holds no point.

    Attributes:
        clusters: None where a point is its distances to the training points.
        noise: The mean noise variance of the training points.
        reference: The (levels, n) sorted scores of held-out points. Row k has `_ADDED_NOISE[k]`.
        training: The (N,) novelty of the training points, each as if it had been left out.
    """

    clusters: Clusters | None
    noise: float
    reference: np.ndarray
    training: np.ndarray

    @classmethod
    @one_blas_thread()
    def fit(cls, features: Features, errors: Any = None, outliers: Any = ()) -> "Novelty":
        """The score for these training points.

        Args:
            errors: For values that shots can read: a function from positions to (draws, positions,
                d) errors, as the shots' noise at a `noise` of 1.
            outliers: The positions of points that are not to count as ordinary.
        """
        values, (levels, own) = features.values, features.noise_levels()
        usual = np.delete(np.arange(len(values)), np.array(outliers, dtype=int))
        most = np.clip(_SAMPLED_CELLS // values.shape[1], *_SAMPLED_POINTS)
        sample, noise = usual[random_sample(len(usual), most)], float(levels.mean())
        unit = None if errors is None else errors(sample)
        held_out = []
        folds = np.arange(len(sample)) % np.clip(_FOLDED_POINTS // len(sample), *_FOLDS)
        for fold in np.unique(folds):
            part, rest = sample[folds == fold], sample[folds != fold]
            draws = None if unit is None else unit[:, folds == fold]
            others = Clusters.of(values[rest if len(rest) else part])
            held_out.append(_noisy_scores(others, values[part], noise, own[part], draws))
        scores = np.concatenate(held_out, axis=2)
        # Each run of as many sorted scores as there are draws stands for one point.
        ranked = np.sort(scores.reshape(len(scores), -1)).reshape(len(scores), len(sample), -1)
        clusters, reference = Clusters.of(values[sample]), ranked.mean(axis=2)
        training = clusters.scores(values, np.zeros(len(values)), noise - own)
        training[sample[np.argsort(folds, kind="stable")]] = scores[0, 0]
        return cls(
            clusters, noise, reference, _shares_below(training, reference[0], unit is not None)
        )

    @classmethod
    def fit_distances(cls, distances: np.ndarray) -> "Novelty":
        """The score for points that are given by their distances to these (N, N) ones."""
        scores = _neighbour_scores(distances, skipped=1)
        reference = np.sort(scores[random_sample(len(scores), _SAMPLED_POINTS[1])])
        return cls(None, 0.0, reference[None], _shares_below(scores, reference))

    @one_blas_thread()
    def __call__(self, features: Features) -> np.ndarray:
        """The (N,) novelty of new points, in [0, 1]."""
        if self.clusters is None:
            return _shares_below(_neighbour_scores(features.values), self.reference[0])
        levels, own = features.noise_levels()
        added = (levels - self.noise).clip(0)
        scores = self.clusters.scores(features.values, added, self.noise + added - own)
        if len(self.reference) == 1:
            return _shares_below(scores, self.reference[0])
        for level in np.unique(added):
            place = np.interp(level, _ADDED_NOISE, range(len(_ADDED_NOISE)))
            reference = (1 - np.abs(np.arange(len(_ADDED_NOISE)) - place)).clip(0) @ self.reference
            scores[added == level] = _shares_below(scores[added == level], reference, True)
        return scores

    def strangers(self, novelty: np.ndarray) -> np.ndarray:
        """The positions above `THRESHOLD` that chance does not explain in a batch of this size.

        There are none unless one point is very unusual, or too many pass. Then Benjamini and
        Hochberg's rule leaves out those that are likely to be the batch's ordinary 1%.
        """
        found, n_points = np.flatnonzero(novelty > THRESHOLD), len(novelty)
        if not len(found):
            return found
        # The threshold's own error, from a finite training set, makes the count beta-binomial.
        above = max((1 - THRESHOLD) * self.reference.shape[1], 0.5)
        fewer = betabinom.pmf(np.arange(len(found)), n_points, above, above / (1 - THRESHOLD))
        if min(1 - fewer.sum(), _TAIL_DOUBT * (1 - novelty.max()) * n_points) > _FALSE_ALARMS:
            return found[:0]
        rates = false_discovery_control(1 - novelty[found]) * n_points / len(found)
        return found[rates <= _FALSE_DISCOVERIES]

    def arrays(self) -> dict[str, np.ndarray]:
        """For a file."""
        named = self._asdict() | (self.clusters._asdict() if self.clusters else {})
        return {name: np.asarray(value) for name, value in named.items() if name != "clusters"}

    @classmethod
    def from_arrays(cls, shape: tuple[int, int], is_noisy: bool, **arrays: Any) -> "Novelty":
        """The inverse of `arrays`, for training features of `shape`. Damage is a `ValueError`."""
        fits = all(np.isfinite(array).all() for array in arrays.values())
        noise, reference, training = (arrays.pop(name) for name in cls._fields[1:])
        fits &= training.shape == shape[:1] and reference.ndim == 2 and reference.min() > 0
        fits &= len(reference) == (len(_ADDED_NOISE) if is_noisy else 1)
        if clusters := Clusters(**arrays) if arrays else None:
            clusters = clusters._replace(floor=float(clusters.floor))
            fits &= clusters.centres.shape[1:] == shape[1:] and len(clusters.centres) > 0
            fits &= clusters.variances.shape[:-1] == clusters.centres.shape[:1]
            fits &= clusters.directions.shape == (*clusters.variances.shape, shape[1])
        if not fits:
            raise ValueError("its novelty arrays do not fit together, or are not finite")
        return cls(clusters, float(noise), reference, training)


def warn_of_strangers(positions: np.ndarray, n_points: int, noun: str, stacklevel: int) -> None:
    """Name the `positions` among `n_points` rows or states, if there are any."""
    if len(positions):
        listed = ", ".join(map(str, positions[:_MOST_LISTED]))
        warnings.warn(
            f"{len(positions):,} of {n_points:,} {noun} are unlike the training data, at positions "
            f"{listed}{', …' * (len(positions) > _MOST_LISTED)}. The map cannot show that, so "
            "their places may mislead. Check them, or fit again with them included.",
            OutOfRangeWarning,
            stacklevel=stacklevel + 1,
        )


def _k_means(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres and labels by Lloyd's method, which here dissolves groups of fewer than ten."""
    centres = values[: np.clip(len(values) // _LEAST_GROUP, 1, _MOST_CENTRES)]
    for step in range(len(values) + _LLOYD_STEPS):
        labels = nearest_anchors(values, centres, 1)[:, 0]
        members = (labels == np.arange(len(centres))[:, None]).astype(float)
        sizes = members.sum(axis=1)
        centres = members @ values / sizes.clip(1)[:, None]
        small = np.argsort(sizes, kind="stable")[: min(sum(sizes < _LEAST_GROUP), len(sizes) - 1)]
        if step >= _LLOYD_STEPS and not len(small):
            break
        # Half of them, since their points may fill the other half.
        centres = np.delete(centres, small[: -(-len(small) // 2) * (step > 0)], axis=0)
    return centres, labels


def _noisy_scores(
    clusters: Clusters, values: np.ndarray, noise: float, own: np.ndarray, errors: np.ndarray | None
) -> np.ndarray:
    """The (levels, draws, N) scores of points with each `_ADDED_NOISE`, or (1, 1, N) with none."""
    if errors is None:
        return clusters.scores(values, np.zeros(len(values)), noise - own)[None, None]
    scores, own = [], np.tile(own, len(errors))
    for added in _ADDED_NOISE:
        drawn = Features((values + np.sqrt(added) * errors).reshape(len(own), -1), added)
        missing = noise + added - own - drawn.noise_levels()[1]
        scores.append(clusters.scores(drawn.values, np.full(len(own), added), missing))
    return np.reshape(scores, (len(scores), *errors.shape[:2]))


def _neighbour_scores(distances: np.ndarray, skipped: int = 0) -> np.ndarray:
    """The mean square of each row's few smallest distances, after the `skipped` smallest."""
    stop = min(_NEIGHBOURS + skipped, distances.shape[1])
    scores = np.empty(len(distances))
    for rows in row_chunks(*distances.shape):
        nearest = np.sort(np.partition(distances[rows], stop - 1)[:, :stop])[:, skipped:]
        scores[rows] = np.square(nearest.clip(0, 1e75)).mean(axis=1)
    return scores.clip(1e-150, 1e150)


def _shares_below(
    scores: np.ndarray, reference: np.ndarray, is_bounded: bool = False
) -> np.ndarray:
    """The chance that an ordinary score is below each of `scores`, from n sorted ordinary ones.

    The i-th of those has i / (n + 1). The highest few give a tail that goes on rising beyond
    the last of them: Pareto's, or an exponential one for values that are bounded. Its predictive
    form allows for the error of its scale.
    """
    n = len(reference)
    k = min(max(n // 3, 1), _TAIL_POINTS)
    start = reference[max(n - k - 1, 0)]
    steps, first = np.unique(np.r_[0, reference], return_index=True)  # ties count as not below
    shares = np.interp(scores, steps, first / (n + 1))
    if (is_high := scores > start * (1 + 1e-9)).any():
        ratios = np.r_[reference[-k:], scores[is_high]] / start
        excess = ratios - 1 if is_bounded else np.log1p((ratios - 1) / _PARETO_SCALE)
        logs = np.log((k + 1) / (n + 1)) - k * np.log1p(excess[k:] / max(excess[:k].sum(), k / 100))
        logs = logs.clip(_SOFT_LIMIT) - np.log1p((_SOFT_LIMIT - logs).clip(0))
        shares[is_high] = -np.expm1(logs)
    return shares
