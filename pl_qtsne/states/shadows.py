"""Classical shadows: single shots in random Pauli bases, and the Pauli words that they estimate.

A word's estimate is its mean over the shots whose bases match it. That has a lower variance than
the inverse-channel estimate, which takes every 3^weight-th shot to match.
"""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.readouts import Word, local_words
from pl_qtsne.errors import InputError, TooLargeError, require_memory
from pl_qtsne.states.base import Estimates, States, refuse_first, stacked

MAX_QUBITS = 256
_SURELY_SEEN = 30  # expected matches, at which random bases never give none

# What the codes 2·recipe + bit say of I, X, Y and Z: the outcome, or 0 in another basis.
_OUTCOMES = np.hstack([np.ones((6, 1)), np.kron(np.eye(3), [[1], [-1]])]).astype(np.float32)


class Shadows(States):
    """Classical shadows, stored as (N, shots, n) `codes` of 2·recipe + bit."""

    kind, default_metric = "classical shadows", "correlations"
    n_shots: int

    def __init__(self, codes: np.ndarray) -> None:
        self.codes = codes
        _, self.n_shots, self.n_qubits = codes.shape

    @classmethod
    def checked(cls, bits: Any, recipes: Any) -> Self:
        outcomes, bases = stacked("bits", bits), stacked("recipes", recipes)
        if outcomes.ndim != 3 or not outcomes.size or bases.shape[-2:] != outcomes.shape[1:]:
            raise InputError(
                "bits and recipes must both have shape (states, shots, qubits), but they have "
                f"{outcomes.shape} and {bases.shape}."
            )
        if bases.shape[:-2] not in ((), outcomes.shape[:1]):
            raise InputError(f"bits holds {len(outcomes)} states, but recipes {len(bases)}.")
        if outcomes.shape[2] > MAX_QUBITS:
            raise TooLargeError(
                f"Shadows can have at most {MAX_QUBITS} qubits, but the shape (states, shots, "
                f"qubits) of these is {outcomes.shape}."
            )
        require_memory(6 * outcomes.size, "Holding the shadows", "Take fewer shots.")
        bases = np.broadcast_to(bases, outcomes.shape)
        _require_codes("bits", outcomes, "0 for the outcome +1, or 1 for −1", 2)
        _require_codes("recipes", bases, "0, 1 or 2, for X, Y or Z", 3)
        return cls(2 * bases.real.astype(np.uint8) + outcomes.real.astype(np.uint8))

    def preparations(self) -> NoReturn:
        raise InputError(
            "Classical shadows are records of measurements, so no circuit can prepare them and "
            "their fidelities are out of reach. Compare them by metric='correlations' or "
            "'observables'."
        )

    def identity(self) -> list[Any]:
        return [self.n_qubits, self.codes]

    def expectations(self, words: Sequence[Word]) -> Estimates:
        sums, counts = self._allocate(len(words))
        for k, word in enumerate(words):
            self.require_weight(len(word), "An observable acts on")
            outcomes = np.ones(self.codes.shape[:2], dtype=np.float32)
            for wire, pauli in word:
                outcomes *= _OUTCOMES[:, "IXYZ".index(pauli)][self.codes[..., wire]]
            sums[:, k], counts[:, k] = outcomes.sum(1, dtype=float), np.count_nonzero(outcomes, 1)
        return self._means(sums, counts, np.array(list(map(len, words))))

    def local_expectations(self) -> Estimates:
        self.require_weight(min(2, self.n_qubits), "A correlator acts on")
        words = local_words(self.n_qubits)
        # Column 0 is the identity, so that row 0 of the products holds the words on one qubit.
        columns = [[0] * (2 - len(w)) + [4 * q + "IXYZ".index(p) for q, p in w] for w in words]
        left, right = np.array(columns).T
        sums, counts = self._allocate(len(words))
        width = max(4 * self.n_qubits, 64)
        for shots in row_chunks(self.n_shots, width):  # short enough to count in single precision
            for rows in row_chunks(len(self), (shots.stop - shots.start + width) * width):
                factors = _OUTCOMES.take(self.codes[rows, shots], axis=0)
                flat = factors.reshape(*factors.shape[:2], -1)
                for total, numbers in ((sums, flat), (counts, np.abs(flat))):
                    total[rows] += (numbers.mT @ numbers)[:, left, right]
        return self._means(sums, counts, np.array(list(map(len, words))))

    def all_estimates(self, wires: Sequence[int]) -> Estimates:
        """The (N, 4**k) estimates of all Pauli words on k wires, in base 4 over I, X, Y, Z."""
        totals, n_bins = self._allocate(4 ** len(wires)), 6 ** len(wires)
        for rows in row_chunks(len(self), 16 * max(n_bins, self.n_shots)):
            codes = self.codes[rows]
            bins = np.arange(len(codes))[:, None]
            for wire in wires:
                bins = 6 * bins + codes[..., wire]
            histogram = np.bincount(bins.ravel(), minlength=len(codes) * n_bins).astype(float)
            for total, factors in zip(totals, (_OUTCOMES, np.abs(_OUTCOMES)), strict=True):
                table = histogram
                for _ in wires:  # each turn takes the last wire's axis to the front
                    table = factors.T @ table.reshape(-1, 6).T
                total[rows] = table.reshape(-1, len(codes)).T
        weights = np.count_nonzero(np.indices((4,) * len(wires)), axis=0).ravel()
        return self._means(totals[0], totals[1], weights)

    def require_weight(self, weight: int, subject: str, advice: str = "") -> None:
        """Refuse words that fewer than one shot is expected to match."""
        if 3**weight > self.n_shots:
            raise InputError(
                f"{subject} {weight} qubits. The variance of a shadow's estimate grows as 3 to "
                f"that power, so it needs at least {3**weight:,} shots, and these have "
                f"{self.n_shots:,}.{advice}"
            )

    def _allocate(self, n_words: int) -> np.ndarray:
        require_memory(
            64 * len(self) * n_words, "Estimating from the shadows", "Take fewer states or qubits."
        )
        return np.zeros((2, len(self), n_words))

    def _means(self, sums: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> Estimates:
        refuse_first(
            ((counts == 0) & (3.0**weights * _SURELY_SEEN <= self.n_shots)).any(axis=1),
            lambda _: (
                "lacks some combinations of bases altogether. A shadow needs a random choice of X, "
                "Y or Z for each qubit and shot"
            ),
        )
        counts = np.maximum(counts, 1)
        return Estimates(sums / counts, counts)

    def _take(self, rows: np.ndarray) -> States:
        return Shadows(self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)


def _require_codes(name: str, values: np.ndarray, meaning: str, n_codes: int) -> None:
    wrong = np.ones(values.shape, dtype=bool)
    for code in range(n_codes):
        wrong &= values != code
    refuse_first(
        wrong.any(axis=(1, 2)),
        lambda k: f"has {values[k][wrong[k]][0]} among its {name}, which must be {meaning}",
    )
