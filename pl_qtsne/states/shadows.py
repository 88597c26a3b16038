"""Classical shadows: single shots in Pauli bases, and the Pauli words that they estimate.

A word's estimate is its mean over the shots whose bases match it. That has a lower variance than
the inverse-channel estimate, and it holds for fixed bases as well as for random ones.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.readouts import Word, local_words
from pl_qtsne.errors import InputError
from pl_qtsne.states.base import Estimates, States, as_numbers, refuse_first
from pl_qtsne.states.measured import BITS, MeasuredStates, per_state, require_codes, require_room

NO_SHOT = 6  # the code that pads a state with fewer shots than others
_STATES_TO_CHECK = 4

# What each code says of I, X, Y and Z: the outcome, or 0 in another basis.
_OUTCOMES = np.zeros((NO_SHOT + 1, 4), dtype=np.float32)
_OUTCOMES[:NO_SHOT] = np.hstack([np.ones((6, 1)), np.kron(np.eye(3), [[1], [-1]])])


class Shadows(MeasuredStates):
    """Classical shadows, stored as (N, shots, n) `codes` of 2·recipe + bit, or `NO_SHOT`."""

    kind = "classical shadows"

    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes.shape[2], np.count_nonzero(codes[..., 0] != NO_SHOT, axis=1))
        self.codes = codes

    @classmethod
    def checked(cls, bits: Any, recipes: Any) -> Self:
        outcomes = per_state("bits", bits, ("shots", "qubits"))
        require_room([len(part) for part in outcomes], outcomes[0].shape[1])
        is_list = isinstance(recipes, list | tuple) or getattr(recipes, "dtype", None) == "O"
        first = recipes[0] if is_list and len(recipes) else None
        n_axes = as_numbers("recipes", recipes if first is None else [first]).ndim
        is_shared = n_axes == 2  # one (shots, n) table for all states
        bases = per_state(
            "recipes", [recipes] * len(outcomes) if is_shared else recipes, ("shots", "qubits")
        )
        if len(bases) != len(outcomes):
            raise InputError(f"bits holds {len(outcomes)} states, but recipes {len(bases)}.")
        refuse_first(
            np.array([a.shape != b.shape for a, b in zip(outcomes, bases, strict=True)]),
            lambda k: f"has bits of shape {outcomes[k].shape}, but recipes of {bases[k].shape}",
        )
        require_codes("bits", outcomes, BITS, 2)
        require_codes("recipes", bases, "0, 1 or 2, for X, Y or Z", 3)
        return cls(padded_codes(outcomes, bases))

    @property
    def has_random_bases(self) -> bool:
        """Judged by the number of distinct settings on each four qubits in a row."""
        wires = np.arange(min(self.n_qubits, 4))
        for first in range(0, self.n_qubits, len(wires)):
            window = self.codes[:_STATES_TO_CHECK, :, (first + wires) % self.n_qubits]
            for codes, n_shots in zip(window, self.shot_counts, strict=False):
                n_settings = 3 ** len(wires)
                seen = len(np.unique(codes[:n_shots] // 2 @ 3**wires))
                if seen < 0.8 * n_settings * (1 - (1 - 1 / n_settings) ** n_shots) - 1:
                    return False
        return True

    def identity(self) -> list[Any]:
        return [self.n_qubits, self.codes]

    def estimates(self, words: Sequence[Word] | None = None) -> Estimates:
        words = local_words(self.n_qubits) if words is None else words
        if len(words) > self.n_qubits and set(map(len, words)) <= {1, 2}:
            return self._pair_estimates(words, "".join({p: 0 for w in words for _, p in w}))
        endings: dict[tuple[Word, int], list[int]] = defaultdict(list)
        for k, word in enumerate(words):  # those that differ in their last letter share a product
            endings[word[:-1], word[-1][0] if word else 0].append(k)
        totals, numbers = self._allocate(len(words), 3), {"X": 1, "Y": 2, "Z": 3}
        for rows in row_chunks(len(self), 4 * self.codes[0].size):
            codes = np.ascontiguousarray(self.codes[rows].transpose(2, 0, 1))
            factors = _OUTCOMES.T.take(codes, axis=1)  # Pauli, wire, state, shot
            if (gains := self._gains(rows, slice(None), slice(None))) is not None:
                factors[1:] *= gains.transpose(2, 0, 1)
            for (prefix, wire), members in endings.items():
                last = [numbers[words[k][-1][1]] if words[k] else 0 for k in members]
                outcomes = factors[last, wire]
                for earlier, pauli in prefix:
                    outcomes *= factors[numbers[pauli], earlier]
                matches = (outcomes != 0).view(np.uint8).sum(axis=2, dtype=np.uint32)
                found = outcomes.sum(axis=2), matches, np.vecdot(outcomes, outcomes)
                totals[:, rows, members] = np.array(found).mT
        return _means(*totals)

    def _gains(self, rows: slice, shots: slice, wires: slice) -> np.ndarray | None:
        """The factors on these outcomes that undo readout error, if that was calibrated."""
        return None

    def _pair_estimates(self, words: Sequence[Word], paulis: str) -> Estimates:
        """`estimates` of words of `paulis` on one or two qubits, by matrix products."""
        # Column 0 is the identity, so that row 0 of the products holds the words on one qubit.
        columns = [
            [0] * (2 - len(word)) + [1 + len(paulis) * q + paulis.index(p) for q, p in word]
            for word in words
        ]
        left, right = np.array(columns).T
        totals = self._allocate(len(words), 3)
        table = _OUTCOMES[:, ["IXYZ".index(pauli) for pauli in paulis]]
        width = max(len(paulis) * self.n_qubits + 1, 64)
        for shots in row_chunks(self.codes.shape[1], width):  # few enough for single precision
            for rows in row_chunks(len(self), (shots.stop - shots.start + width) * width):
                codes = self.codes[rows, shots]
                factors = table.take(codes, axis=0)
                if (gains := self._gains(rows, shots, slice(None))) is not None:
                    factors *= gains[..., None]
                ones = _OUTCOMES[codes[..., :1], 0]
                flat = np.concatenate([ones, factors.reshape(*codes.shape[:2], -1)], axis=2)
                terms = [flat, (flat != 0).astype(flat.dtype)] + (
                    [] if gains is None else [flat**2]
                )
                found = [(numbers.mT @ numbers)[:, left, right] for numbers in terms]
                totals[:, rows] += [*found[:2], found[-1]]  # squares of ±1 are their count
        return _means(*totals)

    def all_estimates(self, wires: Sequence[int]) -> Estimates:
        """The (N, 4**k) estimates of all Pauli words on k wires, in base 4 over I, X, Y, Z."""
        totals, n_bins = self._allocate(4 ** len(wires)), NO_SHOT ** len(wires)
        outcomes = _OUTCOMES[:NO_SHOT]
        for rows in row_chunks(len(self), 16 * max(n_bins, self.codes.shape[1])):
            codes = self.codes[rows]
            bins = np.arange(len(codes))[:, None]
            for wire in wires:
                bins = NO_SHOT * bins + codes[..., wire]
            taken = bins[codes[..., wires[0]] != NO_SHOT]
            histogram = np.bincount(taken, minlength=len(codes) * n_bins).astype(float)
            for total, factors in zip(totals, (outcomes, np.abs(outcomes)), strict=True):
                table = histogram
                for _ in wires:  # each turn takes the last wire's axis to the front
                    table = factors.T @ table.reshape(-1, NO_SHOT).T
                total[rows] = table.reshape(-1, len(codes)).T
        weights = np.count_nonzero(np.indices((4,) * len(wires)), axis=0).ravel()
        found = Estimates(totals[0] / totals[1].clip(1), totals[1])
        refuse_first(
            self._missing(found, weights).any(axis=1),
            lambda _: (
                "lacks some combinations of bases altogether. A circuit can act on a shadow only "
                "if it has a random choice of X, Y or Z for each qubit and shot. For a model "
                "that places these shots, fit it on collect_shadows of its training states"
            ),
        )
        return Estimates(found.means, found.shots.clip(1))

    def resampled(self, rng: np.random.Generator) -> "Shadows":
        codes = self.codes.copy()
        for own, n_shots in zip(codes, self.shot_counts, strict=True):
            own[:n_shots] = own[rng.integers(n_shots, size=n_shots)]
        return type(self)(codes)

    def _take(self, rows: np.ndarray) -> States:
        return type(self)(self.codes[rows, : self.shot_counts[rows].max()])


def _means(sums: np.ndarray, counts: np.ndarray, squares: np.ndarray) -> Estimates:
    """Outcomes whose mean square exceeds 1 are noisier, and count as fewer shots."""
    return Estimates(sums / counts.clip(1), counts**2 / squares.clip(1))


def padded_codes(bits: Sequence[np.ndarray], recipes: Sequence[Any]) -> np.ndarray:
    """The (N, shots, n) codes for each state's (shots, n) bits and its recipes."""
    codes = np.full((len(bits), max(map(len, bits)), bits[0].shape[1]), NO_SHOT, dtype=np.uint8)
    for row, outcomes, bases in zip(codes, bits, recipes, strict=True):
        row[: len(outcomes)] = 2 * np.asarray(bases).real + outcomes.real
    return codes
