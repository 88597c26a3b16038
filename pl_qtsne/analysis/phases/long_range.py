"""Long-range order: the correlations of qubits that are half the chain apart."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.analysis.phases.marginals import Marginals

SATURATED = 0.7  # of a Pauli word
_VANISHED = 0.25  # of the largest value
_CONNECTED = 1 / 3  # random superpositions of two branches have 1/2 on average
_SIGMAS = 3.0


class LongRange(NamedTuple):
    """(N, Paulis) mean ⟨PP⟩ of distant pairs, the same less ⟨P⟩⟨P⟩, and a sample of noise."""

    values: np.ndarray
    connected: np.ndarray
    errors: np.ndarray

    def among(self, rows: np.ndarray) -> "LongRange":
        return LongRange(*(part[rows] for part in self))

    def onset(self) -> int | None:
        """The column that nearly saturates in some states and vanishes in others, if one does.

        A field that merely aligns the qubits does the same, but leaves no connected part.
        """
        highest = self.values.max(axis=0)
        is_ordered = self.values >= highest - abs(highest) / 2
        strengths = np.average(self.connected, axis=0, weights=is_ordered)
        strengths *= (highest > SATURATED) & (self.values.min(axis=0) < _VANISHED * highest)
        strengths *= self.values.std(axis=0) > _SIGMAS * self.errors.std(axis=0)
        return int(strengths.argmax()) if strengths.max() > _CONNECTED else None


def long_range_of(marginals: Marginals, errors: np.ndarray) -> LongRange | None:
    """The correlations, or None for under six qubits. A pair counts with its usual sign.

    Args:
        errors: (N, words) a sample of the means' shot noise.
    """
    position = {word: k for k, word in enumerate(marginals.words)}
    means, gap, columns = marginals.estimates.means, marginals.n_qubits // 2, []
    for pauli in "XYZ" if gap >= 3 else "":
        words = [((a, pauli), (a + gap, pauli)) for a in range(marginals.n_qubits)]
        if found := [
            [position[w], position[w[:1]], position[w[1:]]] for w in words if w in position
        ]:
            pairs, first, second = np.transpose(found)
            signs = np.sign(means[:, pairs].sum(axis=0)) / len(pairs)
            connected = means[:, pairs] - means[:, first] * means[:, second]
            columns.append(
                [each @ signs for each in (means[:, pairs], connected, errors[:, pairs])]
            )
    return LongRange(*np.transpose(columns, (1, 2, 0))) if columns else None
