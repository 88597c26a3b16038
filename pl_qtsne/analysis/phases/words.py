"""Expectation values of many Pauli words in states of any kind."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.states.base import Estimates, States
from pl_qtsne.states.measured import MeasuredStates
from pl_qtsne.states.shadows import _OUTCOMES, Shadows, _means


def estimates_of(states: States, words: Sequence[Word]) -> Estimates:
    """The (N, words) expectation values. A word that no shot measures has 0 shots."""
    if isinstance(states, Shadows):
        return _of_shadows(states, words)
    if isinstance(states, MeasuredStates):
        return states.estimates(words)
    return states.expectations(words)


def _of_shadows(shadows: Shadows, words: Sequence[Word]) -> Estimates:
    """`Shadows.estimates`, with one product for all words that differ only in their last letter."""
    endings: dict[tuple[Word, int], list[int]] = defaultdict(list)
    for k, word in enumerate(words):
        endings[word[:-1], word[-1][0]].append(k)
    totals = shadows._allocate(len(words), 3)
    for rows in row_chunks(len(shadows), 4 * shadows.codes[0].size):
        codes = np.ascontiguousarray(shadows.codes[rows].transpose(2, 0, 1))
        factors = _OUTCOMES.T[1:].take(codes, axis=1)  # Pauli, wire, state, shot
        if (gains := shadows._gains(rows, slice(None), slice(None))) is not None:
            factors *= gains.transpose(2, 0, 1)
        for (prefix, wire), members in endings.items():
            outcomes = factors[["XYZ".index(words[k][-1][1]) for k in members], wire]
            for earlier, pauli in prefix:
                outcomes *= factors["XYZ".index(pauli), earlier]
            matches = (outcomes != 0).view(np.uint8).sum(axis=2, dtype=np.uint32)
            found = outcomes.sum(axis=2), matches, np.vecdot(outcomes, outcomes)
            totals[:, rows, members] = np.array(found).mT
    return _means(*totals)
