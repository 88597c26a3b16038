"""The search for a layout: layers are added, and then the least useful CZs are removed."""

from collections.abc import Iterator

import numpy as np

from pl_qtsne.loading.fitting import Fit, Fitter
from pl_qtsne.loading.layout import Layout

MAX_LAYERS = 12
EXACT = 1e-7  # a loss that counts as 0
_MAX_WORK, _SITES_FOR_WORK = 6e6, 50  # of one overlap; a longer chain may take more in proportion
_NEAR_THE_GOAL, _WORK_NEAR_THE_GOAL = 5, 10  # factors on the loss, and on that work
_LEAST_GAIN = 0.02  # of the loss, for more gates to be worth it
_NEGLIGIBLE = 0.003  # of the loss
_RECOVERY = 4  # refining wins back most of the rise that removing a CZ causes
_MAX_THIN_LAYERS = 4
_UNUSED = 0.04
_SECOND_CZ = 0.1  # the share of its rise that is left after refining
_MAX_FAILURES, _MAX_KICKS, _NEAR = 4, 2, 2


def best(fitter: Fitter, max_gates: int | None) -> Fit:
    """The fewest gates found for losses within the goal, or the lowest loss within `max_gates`."""
    limit = np.inf if max_gates is None else max_gates
    kept: list[Fit] = []
    for fits in _by_layers(fitter):
        fits = [_rescued(fitter, fit) for fit in fits]
        enough = [_fewest(fitter, fit) for fit in fits if fit.losses.max() <= fitter.goal]
        fit = min(enough, key=lambda fit: fit.n_gates) if enough else min(fits, key=_mean_loss)
        if fit.n_gates >= (1 - _UNUSED) * limit:
            fit = _lean(fitter, fit)
        is_beyond = fit.n_gates > limit
        while fit.n_gates > limit:
            fit = _pruned(fitter, fit, int(max(limit, _step_below(fitter, fit.n_gates))))
        if fit.losses.max() <= fitter.goal:
            return _fewest(fitter, fit) if is_beyond else fit
        if not kept or _gains(fit, kept[0]):
            kept = [fit]
        # Where the gates allowed are nearly all in use, a pruned further layer gains little.
        if is_beyond or fit.n_gates >= (1 - _UNUSED) * limit:
            break
    return _lean(fitter, kept[0])


def rising(fitter: Fitter) -> Iterator[Fit]:
    """Fits of more and more gates, each better than the last, by about half a CZ for each bond."""
    tops = (min(fits, key=_mean_loss) for fits in _by_layers(fitter))
    yield (last := next(tops))
    for top in tops:
        fits = [_lean(fitter, top)] if _gains(top, last) else []
        while fits and _gains(fits[-1], last):
            count = _step_below(fitter, fits[-1].n_gates)
            if count <= last.n_gates + fitter.n_sites // 6:
                break
            fits.append(_pruned(fitter, fits[-1], count))
        for fit in reversed(fits):
            if fit.n_gates > last.n_gates and _gains(fit, last):
                yield (last := fit)


def _by_layers(fitter: Fitter) -> Iterator[list[Fit]]:
    """For 0, 1, 2, … CZs on each bond, the fits of full layers that are within the limits.

    Layers of one CZ a block mostly give more for their gates, at half the depth. Those of two hold
    any bond dimension of 2 exactly, and are much cheaper to contract when there are many.
    """
    most_work = _MAX_WORK * max(1, fitter.n_sites / _SITES_FOR_WORK)
    yield [product := fitter.without_gates()]
    if product.losses.max() < EXACT:
        return
    thick = fitter.first_layer()
    thin = fitter.shrunk(thick.circuits, np.ones(fitter.n_sites - 1, dtype=int))
    yield [thin]
    for depth in range(2, 2 * MAX_LAYERS + 1):
        if min(thin.losses.max(), thick.losses.max() if depth > 2 else np.inf) < EXACT:
            return
        fits = []
        if depth <= _MAX_THIN_LAYERS and fitter.work(_full(fitter, depth)) <= most_work / 4:
            fits.append(thin := fitter.deepened(thin, 1))
        if depth % 2 == 0:
            is_near = thick.losses.max() < _NEAR_THE_GOAL * fitter.goal
            allowed = most_work * (_WORK_NEAR_THE_GOAL if is_near else 1)
            if depth > 2 and fitter.work(_full(fitter, depth // 2)) > allowed:
                return
            fits.append(thick := fitter.deepened(thick, 2) if depth > 2 else thick)
        if fits:
            yield fits


def _full(fitter: Fitter, n_layers: int) -> Layout:
    return Layout(np.ones((n_layers, fitter.n_sites - 1), dtype=int))


def _rescued(fitter: Fitter, fit: Fit) -> Fit:
    """The fit after new tries for the states that miss the goal, if all are near it."""
    for seed in range(_MAX_KICKS):
        if fitter.goal < fit.losses.max() < _NEAR * fitter.goal:
            fit = fitter.kicked(fit, fit.losses > fitter.goal, seed)
    return fit


def _lean(fitter: Fitter, fit: Fit) -> Fit:
    """The fit without the CZs that gain next to nothing for any state."""
    slack = _NEGLIGIBLE * fit.losses + max(EXACT, fitter.goal / 100)
    while fit.n_gates:
        sizes = _within(fit, fitter.rises(fit) / slack[:, None, None], 1)
        if sizes.sum() == fit.n_gates:
            break
        trial = fitter.shrunk(fit.circuits, sizes)
        if (trial.losses > fit.losses + slack).any():
            break
        fit = trial
    return fit


def _fewest(fitter: Fitter, fit: Fit) -> Fit:
    """The fit with as many CZs removed as leaves every state's loss within the goal."""
    n_failures, allowed, shares = 0, float(_RECOVERY), None
    while fit.n_gates and n_failures < _MAX_FAILURES:
        if shares is None:
            shares = _rises(fitter, fit) / (fitter.goal - fit.losses + 1e-12)[:, None, None]
        sizes = _within(fit, shares, allowed, at_least=1)
        trial = _rescued(fitter, fitter.shrunk(fit.circuits, sizes))
        if trial.losses.max() <= fitter.goal:
            fit, shares = trial, None
            continue
        n_failures, changed = n_failures + 1, np.flatnonzero(sizes != fit.circuits.layout.sizes)
        if len(changed) == 1:
            shares[:, changed, sizes[changed]] = 1e30
        else:
            allowed /= 2
    return fit


def _rises(fitter: Fitter, fit: Fit) -> np.ndarray:
    """`Fitter.rises` with less for a block's second CZ, which other blocks mostly make up for."""
    return fitter.rises(fit) * [1, _SECOND_CZ]


def _within(fit: Fit, shares: np.ndarray, allowed: float, at_least: int = 0) -> np.ndarray:
    """Lower CZ counts, whose (states, blocks, 2) `shares` sum to `allowed` at most."""
    blocks, sizes = _cheapest_first(fit, shares.max(axis=0))
    totals = np.cumsum(shares[:, blocks, sizes], axis=1).max(axis=0)
    count = max(np.count_nonzero(totals <= allowed), at_least)
    return _sizes_with(fit, blocks[:count], sizes[:count])


def _pruned(fitter: Fitter, fit: Fit, n_gates: int) -> Fit:
    """The fit cut down to `n_gates` CZs, without those that add the least to the mean loss."""
    blocks, sizes = _cheapest_first(fit, _rises(fitter, fit).mean(axis=0))
    left = fit.n_gates - np.cumsum(fit.circuits.layout.sizes[blocks] - sizes)
    count = np.count_nonzero(left > n_gates) + 1
    return fitter.shrunk(fit.circuits, _sizes_with(fit, blocks[:count], sizes[:count]))


def _cheapest_first(fit: Fit, rises: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blocks by their (blocks, 2) rise for each CZ saved, and each one's best lower count."""
    saved = fit.circuits.layout.sizes[:, None] - np.arange(2)
    prices = np.where(saved > 0, (rises + 1e-9) / saved.clip(1), np.inf)
    blocks = np.argsort(prices.min(axis=1), kind="stable")
    return blocks, prices.argmin(axis=1)[blocks]


def _sizes_with(fit: Fit, blocks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    changed = fit.circuits.layout.sizes.copy()
    changed[blocks] = sizes
    return changed


def _step_below(fitter: Fitter, n_gates: int) -> int:
    """The next multiple of half a CZ for each bond that is clearly below `n_gates`."""
    step = (fitter.n_sites - 1) / 2
    return int(step * np.floor((n_gates - max(step / 3, 1)) / step))


def _mean_loss(fit: Fit) -> float:
    return float(fit.losses.mean())


def _gains(fit: Fit, other: Fit) -> bool:
    return _mean_loss(fit) < (1 - _LEAST_GAIN) * _mean_loss(other)
