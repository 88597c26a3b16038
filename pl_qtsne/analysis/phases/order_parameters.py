"""The observables or columns that best tell each phase from the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pl_qtsne.analysis.phases.candidates import candidates
from pl_qtsne.analysis.phases.marginals import MIN_SHOTS, Marginals, estimates_of, paulis_of
from pl_qtsne.circuits.readouts import observable_from_terms
from pl_qtsne.states.base import States
from pl_qtsne.states.rotated import RotatedShots

_PER_PHASE = 3
_RESOLUTION = 0.05  # of a Pauli word: a smaller change counts for little, however cleanly it splits
_MIN_MERIT = 0.1
_MAX_ROTATED_WEIGHT = 4


@dataclass(frozen=True, eq=False)
class OrderParameter:
    """An observable, or a table's column, that tells one phase from the others.

    Attributes:
        name: A short name, such as "mean ZXZ".
        observable: A PennyLane operator, or the column's name or position.
        phase: The label of the phase that it marks.
        score: From 0 to 1, the share of its variance that being in this phase explains, over the
            half of the points that took no part in choosing it.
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
    max_weight = _MAX_ROTATED_WEIGHT if isinstance(states, RotatedShots) else states.n_qubits
    options = candidates(marginals.words, states.n_qubits, paulis_of(states), max_weight)
    words = list(dict.fromkeys([*marginals.words, *(w for each in options for w in each.terms)]))
    means, shots = marginals.estimates
    if further := words[len(marginals.words) :]:
        found = estimates_of(states, further)
        means, shots = np.c_[means, found.means], np.c_[shots, found.shots]
    is_known = np.median(shots, axis=0) >= min(MIN_SHOTS, np.median(shots, axis=0).max())
    position = {word: k for k, word in enumerate(words)}
    options = [each for each in options if all(is_known[position[w]] for w in each.terms)]
    factors = [f / len(each.terms) for each in options for f in each.terms.values()]
    columns = [position[word] for each in options for word in each.terms]
    starts = np.cumsum([0] + [len(each.terms) for each in options])
    values = (csr_array((factors, columns, starts), shape=(len(options), len(words))) @ means.T).T
    families = [each.family for each in options]
    ranked = []
    for k, phase, score in _ranked(values, families, labels, choosing, are_words=True):
        name, _, terms = options[k]
        observable = observable_from_terms((word, f / len(terms)) for word, f in terms.items())
        ranked.append(OrderParameter(name, observable, phase, score, values[:, k].copy()))
    return ranked


def of_table(table: pd.DataFrame, labels: np.ndarray, choosing: np.ndarray) -> list[OrderParameter]:
    """The best columns, chosen on the rows in the (N,) mask and scored on the others."""
    values, columns = table.to_numpy(), table.columns.tolist()
    names = [name if isinstance(name, str) else f"column {name}" for name in columns]
    scaled = (values - values.min(axis=0)) / np.ptp(values, axis=0).clip(1e-300)
    return [
        OrderParameter(names[k], columns[k], phase, score, values[:, k].copy())
        for k, phase, score in _ranked(scaled, names, labels, choosing, are_words=False)
    ]


def alternate_points(labels: np.ndarray, order: np.ndarray) -> np.ndarray:
    """An (N,) mask of every other point of each phase, in the given order of the points."""
    mask = np.zeros(len(labels), bool)
    for phase in np.unique(labels):
        mask[order[labels[order] == phase][::2]] = True
    return mask


def _ranked(
    values: np.ndarray,
    families: Sequence[str],
    labels: np.ndarray,
    choosing: np.ndarray,
    are_words: bool,
) -> list[tuple[int, int, float]]:
    """The column, phase and held-out score of each phase's best columns, by falling score."""
    found: dict[int, tuple[int, int, float]] = {}
    for phase in np.unique(labels).tolist():
        inside = labels == phase
        if len(np.unique(inside[~choosing])) < 2:
            continue  # no held-out point could confirm a choice
        chosen_on, marked = values[choosing], inside[choosing]
        correlations = _correlations(chosen_on, marked, _RESOLUTION)
        within = chosen_on[marked].mean(axis=0)
        if are_words:  # an order parameter vanishes outside its phase
            outside = np.sqrt(np.square(chosen_on[~marked]).mean(axis=0))
            merits = correlations**2 * (1 - (outside / np.abs(within).clip(1e-9)) ** 2).clip(0)
        else:
            merits = correlations**2 * ((correlations > 0) | (labels.max() > 1))
        for k in _best_of_each_family(merits, families):
            held_out = _correlations(values[~choosing][:, [k]], inside[~choosing], 1e-9)[0]
            score = float(max(held_out * np.sign(correlations[k]), 0) ** 2)
            found.setdefault(k, (k, phase, score))
    return sorted(found.values(), key=lambda entry: -entry[2])


def _correlations(values: np.ndarray, inside: np.ndarray, resolution: float) -> np.ndarray:
    """Pearson's r of each column with the mask, as if the columns had noise of `resolution`."""
    centred = (inside - inside.mean()) / inside.std()
    return centred @ values / len(values) / np.sqrt(values.var(axis=0) + resolution**2)


def _best_of_each_family(merits: np.ndarray, families: Sequence[str]) -> Iterator[int]:
    seen: set[str] = set()
    for k in np.argsort(-merits.round(9), kind="stable").tolist():
        if len(seen) == _PER_PHASE or merits[k] < max(_MIN_MERIT, merits.max() / 2):
            return
        if families[k] not in seen:
            seen.add(families[k])
            yield k
