"""The search for a layout: layers are added, and then the least useful CZs are removed."""

from collections.abc import Iterator

import numpy as np

from pl_qtsne.loading.fitting import Fit, Fitter
from pl_qtsne.loading.layout import LEFT_END, Layout

MAX_LAYERS = 12
EXACT = 1e-7  # a loss that counts as 0
_MAX_WORK, _SITES_FOR_WORK = 6e6, 50  # of one overlap; a longer chain may take more in proportion
_NEAR_THE_GOAL, _WORK_NEAR_THE_GOAL = 5, 10  # factors on the loss, and on that work
_REACH, _WORK_WITHIN_REACH = 0.01, 3  # a loss for each site, and a factor on that work
_DEEP, _SLOW_WORK = 8, 1e6  # CZs on each bond, and the work, from which a search starts again
_TIGHT = 3  # CZs on each bond
_PRUNED_SHARES = [1.0, 1 / 3, 1 / 8]
_SHORT_CHAIN = 24  # sites; on longer ones the last share takes too many steps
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
    # The first layers often end in poor minima, which a deeper circuit leaves before it is pruned.
    is_tight = limit < _TIGHT * (fitter.n_sites - 1)
    shares = _PRUNED_SHARES if fitter.n_sites <= _SHORT_CHAIN else _PRUNED_SHARES[:2]
    shares = shares if is_tight else shares[:1]
    kept: list[Fit] = []
    for depth, (own, fits) in enumerate(_towards_goal(fitter)):
        fits = [_rescued(own, fit) for fit in fits]
        if enough := [_fewest(own, fit) for fit in fits if fit.losses.max() <= own.goal]:
            fits = [min(enough, key=lambda fit: fit.n_gates)]
            if fits[0].circuits.layout.centre == LEFT_END:  # pruning refines deep fits too briefly
                fits = [_fewest(own, own.polished(fits[0]))]
        elif not is_tight:
            fits = [min(fits, key=_mean_loss)]
        fits = [_lean(own, fit) if fit.n_gates >= (1 - _UNUSED) * limit else fit for fit in fits]
        is_beyond = any(fit.n_gates > limit for fit in fits)
        fit = min((_capped(own, f, limit, share) for f in fits for share in shares), key=_mean_loss)
        if fit.losses.max() <= own.goal:
            return _fewest(own, fit) if is_beyond else fit
        if not kept or _gains(fit, kept[0]):
            kept, fitter = [fit], own
        # Where the gates allowed are nearly all in use, a pruned further layer gains little.
        is_full = is_beyond or fit.n_gates >= (1 - _UNUSED) * limit
        if is_full and (not is_tight or depth >= _MAX_THIN_LAYERS or not limit):
            break
    return _lean(fitter, kept[0])


def rising(fitter: Fitter, prunes: bool = True) -> Iterator[Fit]:
    """Fits of more and more gates, each better than the last, by about half a CZ for each bond.

    Unless it `prunes`, there is only one for each number of layers.
    """
    tops = (min(fits, key=_mean_loss) for fits in _by_layers(fitter))
    yield (last := next(tops))
    for top in tops:
        fits = [_lean(fitter, top, is_thorough=prunes)] if _gains(top, last) else []
        while prunes and fits and _gains(fits[-1], last):
            count = _step_below(fitter, fits[-1].n_gates)
            if count <= last.n_gates + fitter.n_sites // 6:
                break
            fits.append(_pruned(fitter, fits[-1], count))
        for fit in reversed(fits):
            if fit.n_gates > last.n_gates and _gains(fit, last):
                yield (last := fit)


def _towards_goal(fitter: Fitter) -> Iterator[tuple[Fitter, list[Fit]]]:
    """`_by_layers`, and deeper fits where those get slow, each with the fitter that made it.

    The deeper ones start again from one end of the chain. A further layer then takes twice the
    work and not four times, which leaves time for more layers and to refine them for longer.
    """
    n_sites, scale = fitter.n_sites, max(1, fitter.n_sites / _SITES_FOR_WORK)
    for fits in _by_layers(fitter):
        yield fitter, fits
        top = min(fits, key=_mean_loss)
        loss, layout = top.losses.max(), top.circuits.layout
        is_within_reach = loss < max(_NEAR_THE_GOAL * fitter.goal, _REACH * n_sites)
        is_deep = top.n_gates >= _DEEP * (n_sites - 1)
        if is_within_reach and is_deep and fitter.work(layout) > _SLOW_WORK * scale:
            break
    if loss < EXACT or not is_within_reach:
        return
    fitter = fitter.coarse(max(fitter.goal, loss / _NEAR_THE_GOAL))
    fit = fitter.first_layer(LEFT_END)
    for n_layers in range(2, MAX_LAYERS + 1):
        is_near = fit.losses.max() < _NEAR * fitter.goal
        allowed = _MAX_WORK * scale * (_WORK_NEAR_THE_GOAL if is_near else _WORK_WITHIN_REACH)
        if fitter.work(_full(fitter, n_layers, LEFT_END)) > allowed:
            return
        fit = fitter.deepened_patiently(fit)
        if fit.losses.max() < loss:
            yield fitter, [fit]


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


def _full(fitter: Fitter, n_layers: int, centre: int | None = None) -> Layout:
    return Layout(np.ones((n_layers, fitter.n_sites - 1), dtype=int), centre)


def _rescued(fitter: Fitter, fit: Fit) -> Fit:
    """The fit after new tries for the states that miss the goal, if all are near it."""
    is_settled = fit.circuits.layout.centre == LEFT_END  # a quick try does not beat a patient fit
    for seed in range(0 if is_settled else _MAX_KICKS):
        if fitter.goal < fit.losses.max() < _NEAR * fitter.goal:
            fit = fitter.kicked(fit, fit.losses > fitter.goal, seed)
    return fit


def _lean(fitter: Fitter, fit: Fit, is_thorough: bool = True) -> Fit:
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
        if not is_thorough:
            break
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
    if n_failures and len(changed) > 1:  # CZs that do nothing have been tried only with others
        lean = _lean(fitter, fit)
        return lean if lean.losses.max() <= fitter.goal else fit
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


def _capped(fitter: Fitter, fit: Fit, limit: float, share: float) -> Fit:
    """The fit pruned to `limit` CZs, by at most this `share` of the excess at a time."""
    while (count := fit.n_gates) > limit:
        below = max(count - np.ceil(share * (count - limit)), _step_below(fitter, count))
        fit = _pruned(fitter, fit, int(below))
    return fit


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
