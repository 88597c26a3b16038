"""The outcome distributions of a few neighbouring qubits in each Pauli basis.

Their Hellinger distance is the classical counterpart of the Bures distance, and shots estimate it.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import compress, product

import numpy as np
from scipy.linalg import hadamard

from pl_qtsne.analysis.phases.words import estimates_of
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import InputError
from pl_qtsne.states.base import Estimates, States
from pl_qtsne.states.samples import Samples

MIN_SHOTS = 8  # that match a word, in a typical state
_MAX_WINDOWS = 128
_SIGMAS = 6.0
_EXACT = 1e6  # the shots that an exact mean counts as


def paulis_of(states: States) -> str:
    return "Z" if isinstance(states, Samples) else "XYZ"


@dataclass(frozen=True, eq=False)
class Marginals:
    """Pauli words, their estimates, and the bases whose distributions they determine.

    `bases` holds a (bases, 2**k) array for each number k of qubits: the positions in `words` of
    all words that a basis measures, in binary order, with −1 for the identity.
    """

    words: list[Word]
    estimates: Estimates
    bases: list[np.ndarray]

    def root_probabilities(self, means: np.ndarray) -> np.ndarray:
        """The (N, outcomes) square roots of all probabilities, for (N, words) `means`."""
        table, parts = np.c_[means, np.ones(len(means))], []
        for members in self.bases:
            size = members.shape[1]
            probabilities = table[:, members].reshape(-1, size) @ (hadamard(size) / size)
            parts.append(np.sqrt(probabilities.clip(0)).reshape(len(means), -1))
        # Scaled by the bases that each qubit is in, squared distances are of the size of −log F.
        per_qubit = sum(len(b) * np.log2(b.shape[1]) for b in self.bases) / self.n_qubits
        return np.hstack(parts) / np.sqrt(per_qubit / 2)

    def rotation_invariants(self, means: np.ndarray) -> np.ndarray:
        """(N, invariants) numbers that rotations of single qubits leave as they are.

        They are the size of each pair's connected correlations and, where all three
        Paulis are measured, the length of each Bloch vector.
        """
        column = dict(zip(self.words, means.T, strict=True))
        is_measured = np.median(self.estimates.shots, axis=0) > 0
        parts: dict[tuple[int, ...], list[np.ndarray]] = defaultdict(list)
        for word in compress(self.words, is_measured):
            if len(word) <= 2:
                apart = column[word[:1]] * column[word[1:]] if len(word) == 2 else 0
                parts[tuple(wire for wire, _ in word)].append(column[word] - apart)
        # A lone correlation keeps its sign, which lets its noise average out.
        found = [
            own[0] if len(own) == 1 else np.linalg.norm(own, axis=0)
            for wires, own in parts.items()
            if len(wires) == 2 or len(own) == 3
        ]
        return np.column_stack(found or [np.zeros(len(means))])

    def are_independent(self) -> bool:
        """Whether each word's mean is the product of its letters' means, but for shot noise."""
        means, shots = self.estimates
        column = dict(zip(self.words, means.T, strict=True))
        apart = [np.prod([column[letter,] for letter in word], axis=0) for word in self.words]
        is_used = (np.median(shots, axis=0) > 0) & [len(word) > 1 for word in self.words]
        if not is_used.any():
            return self.n_qubits == 1
        sigmas = ((means - np.transpose(apart)) * np.sqrt(shots.clip(max=_EXACT)))[:, is_used]
        pooled = sigmas.sum(axis=0) / np.sqrt(len(sigmas))
        return bool(
            max(abs(sigmas).max(), abs(pooled).max()) < _SIGMAS
            and np.mean(pooled**2) < 1 + _SIGMAS * np.sqrt(2 / len(pooled))
        )

    @property
    def n_qubits(self) -> int:
        return 1 + max(word[-1][0] for word in self.words)


def marginals_of(states: States) -> Marginals:
    """The marginals of each three qubits in a row, or of fewer where the shots are too few."""
    if states.n_shots is not None and states.n_shots < MIN_SHOTS:
        raise InputError(
            f"Finding phases takes at least {MIN_SHOTS} shots of each state, but these have "
            f"{states.n_shots}. Give all shots at the same parameters as one state."
        )
    for width in range(min(states.n_qubits, 3), 0, -1):
        # Samples measure every word equally often, so narrower windows would gain nothing.
        min_shots = 0 if isinstance(states, Samples) else (0, 1, MIN_SHOTS)[width - 1]
        found = _marginals(states, _windows(states.n_qubits, width), min_shots)
        if found.bases:
            return found
    raise InputError("These states were measured in no common basis, so they cannot be compared.")


def _windows(n_qubits: int, width: int) -> list[list[tuple[int, ...]]]:
    """Runs of neighbours, and some distant pairs, which show long-range order."""
    starts = range(0, n_qubits - width + 1, min(1 + n_qubits // _MAX_WINDOWS, width))
    runs = [tuple(range(start, start + width)) for start in starts]
    gaps = [gap for gap in {n_qubits // 4, n_qubits // 2} if gap >= width > 1]
    pairs: list[tuple[int, ...]] = [(a, a + g) for g in gaps for a in starts if a + g < n_qubits]
    return [runs, pairs] if pairs else [runs]


def _marginals(states: States, groups: list[list[tuple[int, ...]]], min_shots: int) -> Marginals:
    position: dict[Word, int] = {(): -1}
    bases = []
    for windows in groups:
        rows = []
        for wires in windows:
            for paulis in product(paulis_of(states), repeat=len(wires)):
                parts = product(*[((), (letter,)) for letter in zip(wires, paulis, strict=True)])
                rows.append([position.setdefault(sum(p, ()), len(position) - 1) for p in parts])
        bases.append(np.array(rows))
    words = list(position)[1:]
    estimates = estimates_of(states, words)
    is_known = np.median(estimates.shots, axis=0) > min_shots
    bases = [members[is_known[members[:, -1]]] for members in bases]
    return Marginals(words, estimates, [b for b in bases if len(b)] if len(bases[0]) else [])
