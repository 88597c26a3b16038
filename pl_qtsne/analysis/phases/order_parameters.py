"""The observables or columns that best tell each phase from the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pl_qtsne.analysis.phases.candidates import Candidate, candidates
from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.marginals import MIN_SHOTS, Marginals, paulis_of
from pl_qtsne.analysis.phases.words import estimates_of
from pl_qtsne.circuits.readouts import observable_from_terms
from pl_qtsne.states.base import States
from pl_qtsne.states.rotated import RotatedShots

_PER_PHASE = 3
_RESOLUTION = 0.05  # of a Pauli word: a smaller change counts for little, however cleanly it splits
_MIN_MERIT, _NEARLY_AS_GOOD, _TIED_MERIT = 0.1, 0.75, 0.5
_TIE = 0.05  # in a score
_SIGN_CHANGE = 0.7
_MIN_ONSET = 0.4  # of an order that sets in without a boundary
_MAX_ROTATED_WEIGHT = 4


@dataclass(frozen=True, eq=False)
class OrderParameter:
    """An observable, or a table's column, that tells one phase from the others.

    Attributes:
        name: A short name, such as "mean ZXZ".
        observable: A PennyLane operator for `States.expval`, or the column's name or position.
        phase: The label of the phase that it marks.
        score: From 0 to 1, the share of its variance that being in this phase explains, over the
            half of the points that took no part in choosing it. With one phase, the share that
            the main direction of change explains.
        values: Its (N,) expectation values, or the column.
    """

    name: str
    observable: Any = field(repr=False)
    phase: int
    score: float
    values: np.ndarray = field(repr=False)


def of_states(
    states: States, marginals: Marginals, labels: np.ndarray, choosing: np.ndarray
) -> list[OrderParameter]:
    """The best observables, chosen on the states in the (N,) mask and scored on the others."""
    options, values = _evaluated(states, marginals)
    preferences = np.array([each.preference for each in options])
    found = []
    for phase in np.unique(labels).tolist():
        inside = labels == phase
        if not (outside := values[choosing & ~inside]).size:
            continue
        # An order parameter vanishes outside its phase or, failing that, changes its sign.
        within = values[choosing & inside].mean(axis=0)
        vanishing = (1 - np.square(outside).mean(axis=0) / np.square(within).clip(1e-18)).clip(0)
        flips = (within * outside < 0).all(axis=0) & (abs(within) > abs(outside.mean(axis=0)) / 2)
        vanishing = np.maximum(vanishing, _SIGN_CHANGE * flips)
        families = [each.family for each in options]
        best = _best(values, inside, choosing, vanishing, families, preferences)
        # Strings are listed only for a phase that no local observable marks as well.
        has_local_order = bool(best) and options[best[0][0]].weight < 3
        for k, score in best:
            if options[k].weight <= 3 or not has_local_order:
                found.append(_described(options[k], phase, score, values[:, k]))
    return _ranked(found)


def of_crossover(
    states: States, marginals: Marginals, distances: Distances, choosing: np.ndarray
) -> list[OrderParameter]:
    """The correlator whose order sets in along a family with no boundary, if there is one."""
    if distances.only_rotations or not distances.squares.any():
        return []
    options, values = _evaluated(states, marginals)
    sizes = np.abs(values[choosing])
    sets_in = (np.ptp(sizes, axis=0) > _MIN_ONSET) & (sizes.min(axis=0) < sizes.max(axis=0) / 3)
    weights = sets_in * [each.is_correlator for each in options]
    first, last = np.unravel_index(distances.squares.argmax(), distances.squares.shape)
    progress = distances.squares[first] - distances.squares[last]
    best = _best(values, progress, choosing, weights, [each.family for each in options])[:1]
    return [_described(options[k], 0, score, values[:, k]) for k, score in best]


def of_table(table: pd.DataFrame, labels: np.ndarray, choosing: np.ndarray) -> list[OrderParameter]:
    """The best columns, chosen on the rows in the (N,) mask and scored on the others."""
    values, columns = table.to_numpy(), table.columns.tolist()
    names = [name if isinstance(name, str) else f"column {name}" for name in columns]
    scaled = (values - values.min(axis=0)) / np.ptp(values, axis=0).clip(1e-300)
    found = []
    for phase in np.unique(labels).tolist() if labels.any() else []:
        inside = labels == phase
        # Of two phases, a column marks the one in which it is farther from 0.
        sizes = [np.abs(values[choosing & part].mean(axis=0)) for part in (inside, ~inside)]
        weights = (sizes[0] >= sizes[1]) | (labels.max() > 1)
        for k, score in _best(scaled, inside, choosing, weights, names):
            found.append(OrderParameter(names[k], columns[k], phase, score, values[:, k].copy()))
    return [each for each in _ranked(found) if each.score >= _MIN_MERIT]


def alternate_points(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """An (N,) mask of every other point of each phase, in the given order of the points."""
    mask = np.zeros(len(labels), bool)
    for phase in np.unique(labels):
        mask[order[labels[order] == phase][::2]] = True
    return mask


def _evaluated(states: States, marginals: Marginals) -> tuple[list[Candidate], np.ndarray]:
    """The candidates that the data can estimate, and their (N, candidates) values."""
    max_weight = _MAX_ROTATED_WEIGHT if isinstance(states, RotatedShots) else states.n_qubits
    options = candidates(marginals.words, states.n_qubits, paulis_of(states), max_weight)
    words = list(dict.fromkeys([*marginals.words, *(w for each in options for w in each.terms)]))
    means, shots = marginals.estimates
    if further := words[len(marginals.words) :]:
        found = estimates_of(states, further)
        means, shots = np.c_[means, found.means], np.c_[shots, found.shots]
    usual = np.median(shots, axis=0)
    is_known = usual >= min(MIN_SHOTS, usual.max())
    position = {word: k for k, word in enumerate(words)}
    options = [each for each in options if all(is_known[position[w]] for w in each.terms)]
    factors = [f / len(each.terms) for each in options for f in each.terms.values()]
    columns = [position[word] for each in options for word in each.terms]
    starts = np.cumsum([0] + [len(each.terms) for each in options])
    table = csr_array((factors, columns, starts), shape=(len(options), len(words)))
    return options, (table @ means.T).T


def _described(option: Candidate, phase: int, score: float, values: np.ndarray) -> OrderParameter:
    terms = ((word, factor / len(option.terms)) for word, factor in option.terms.items())
    return OrderParameter(option.name, observable_from_terms(terms), phase, score, values.copy())


def _best(
    values: np.ndarray,
    target: np.ndarray,
    choosing: np.ndarray,
    weights: np.ndarray,
    families: Sequence[str],
    preferences: np.ndarray | None = None,
) -> list[tuple[int, float]]:
    """The columns that follow the (N,) `target` best, one of a family, with held-out scores.

    Those that do about as well as the best are taken in the order of their `preferences`.
    """
    target = target.astype(float)
    if not (np.ptp(target[choosing]) and (~choosing).any() and np.ptp(target[~choosing])):
        return []  # no held-out point could confirm a choice
    correlations = _correlations(values[choosing], target[choosing], _RESOLUTION)
    shares = correlations**2
    preferences = np.ones(len(shares)) if preferences is None else preferences
    merits = (preferences * weights * shares).round(9)
    is_tied = shares > _tied_with(shares[merits.argmax()], choosing.sum())
    is_good = merits >= np.where(is_tied, _TIED_MERIT, _NEARLY_AS_GOOD) * merits.max()
    order = np.lexsort([-merits, -preferences * is_tied])
    chosen: dict[str, int] = {}
    for k in order[(is_good & (merits >= _MIN_MERIT))[order]].tolist():
        chosen.setdefault(families[k], k)
    best = np.array([*chosen.values()][:_PER_PHASE], int)
    held_out = _correlations(values[:, best][~choosing], target[~choosing], 1e-9)
    scores = (held_out * np.sign(correlations[best])).clip(0, 1) ** 2
    # The list is read by score, so a slight lead over a simpler observable must not be in it.
    leads = (scores[:, None] >= scores) & (scores > _tied_with(scores, (~choosing).sum())[:, None])
    is_kept = ~(leads & (preferences[best, None] < preferences[best])).any(axis=1)
    return list(zip(best[is_kept].tolist(), scores[is_kept].tolist(), strict=True))


def _tied_with(shares: np.ndarray, n_points: int) -> np.ndarray:
    """The least r² that is about as good as these: within `_TIE` and their standard error."""
    return shares - _TIE - 2 * np.sqrt(shares / n_points) * (1 - shares)


def _correlations(values: np.ndarray, target: np.ndarray, resolution: float) -> np.ndarray:
    """Pearson's r of each column with the target, as if the columns had noise of `resolution`."""
    centred = (target - target.mean()) / target.std()
    return centred @ values / len(values) / np.sqrt(values.var(axis=0) + resolution**2)


def _ranked(found: list[OrderParameter]) -> list[OrderParameter]:
    """By falling score, with each observable once."""
    once: dict[str, OrderParameter] = {}
    for each in sorted(found, key=lambda each: -each.score):
        once.setdefault(each.name, each)
    return list(once.values())
