"""Observables as sums of Pauli words, and the measurement settings that read those words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp
from pennylane.operation import Operator

from pl_qtsne.circuits.gates import Gate, pauli_sentence
from pl_qtsne.errors import CircuitError, require_count

Word = tuple[tuple[int, str], ...]  # (wire, "X" | "Y" | "Z"), by rising wire
Factor = tuple[Sequence[int], Any]  # wires, and a value for each of their 2**len(wires) outcomes

PARITY = (1, -1)  # the eigenvalues of Z
PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

_TO_Z_BASIS = {"X": ("Hadamard",), "Y": ("SX",), "Z": ()}
_MAX_MATRIX_WIRES = 6
_MAX_CACHED_WIRES = 11  # 16 KiB for a word's signs


def word_operator(word: Word) -> Operator:
    """The PennyLane observable for a word."""
    return qp.pauli.PauliWord(dict(word)).operation()


@lru_cache(maxsize=8)
def local_words(n_wires: int) -> tuple[Word, ...]:
    """X, Y and Z on each wire, then XX, XY, …, ZZ on each pair, as `np.triu_indices` lists them."""
    singles = [[(wire, pauli) for pauli in "XYZ"] for wire in range(n_wires)]
    pairs = (word for first, second in combinations(singles, 2) for word in product(first, second))
    return (*((single,) for three in singles for single in three), *pairs)


@dataclass(frozen=True, eq=False)
class Readouts:
    """<O_k> = offsets[k] + Σ_t <words[t]> · coefficients[t, k]."""

    words: tuple[Word, ...]
    coefficients: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, observables: Sequence[Operator]) -> "Readouts":
        """Expand observables on whole-number wires in Pauli words."""
        if not isinstance(observables, list | tuple):
            raise CircuitError(f"observables must be a list, but it is {observables!r}.")
        sums = [pauli_terms(observable) for observable in observables]
        words = tuple(dict.fromkeys(word for terms in sums for word in terms if word))
        row_of = {word: row for row, word in enumerate(((), *words))}
        table = np.zeros((len(row_of), len(sums)))
        for column, terms in enumerate(sums):
            table[[row_of[word] for word in terms], column] = list(terms.values())
        return cls(words, table[1:], table[0])

    @classmethod
    def of_words(cls, words: Sequence[Word]) -> "Readouts":
        """Each word as a readout."""
        return cls(tuple(words), np.eye(len(words)), np.zeros(len(words)))

    @property
    def wires(self) -> set[int]:
        return {wire for word in self.words for wire, _ in word}

    def on_wires(self, targets: Sequence[int]) -> "Readouts":
        """The same readouts with wire k moved to `targets[k]`."""
        moved = (sorted((int(targets[wire]), pauli) for wire, pauli in word) for word in self.words)
        return replace(self, words=tuple(map(tuple, moved)))

    @cached_property
    def are_words(self) -> bool:
        """Whether readout k is simply word k."""
        identity = np.eye(len(self.offsets))
        return np.array_equal(self.coefficients, identity) and not self.offsets.any()

    def observables(self) -> list[Operator]:
        """The readouts as PennyLane observables."""
        columns = np.vstack([self.offsets, self.coefficients]).T.tolist()
        return [observable_from_terms(zip(((), *self.words), c, strict=True)) for c in columns]


def observable_from_terms(terms: Iterable[tuple[Iterable[tuple[int, str]], float]]) -> Operator:
    """The inverse of `pauli_terms`."""
    sentence = {qp.pauli.PauliWord(dict(word)): factor for word, factor in terms if factor}
    return qp.pauli.PauliSentence(sentence).operation(wire_order=[0])


def pauli_terms(observable: Operator) -> dict[Word, float]:
    """The real factor of each Pauli word in an observable. The empty word is the identity."""
    if not isinstance(observable, Operator):
        raise CircuitError(
            f"observables must be PennyLane operators such as qp.X(0), but one is {observable!r}."
        )
    if observable.pauli_rep is None and len(observable.wires) > _MAX_MATRIX_WIRES:
        raise CircuitError(
            f"The observable {observable.name} is a matrix on {len(observable.wires)} wires, "
            f"and the limit is {_MAX_MATRIX_WIRES}. Write it as a sum of Pauli words."
        )
    for wire in observable.wires:
        require_count(f"Each wire of the observable {observable.name}", wire, lowest=0)
    sentence = pauli_sentence(observable)
    terms = {tuple(sorted(word.items())): complex(factor) for word, factor in sentence.items()}
    if any(abs(factor.imag) > 1e-10 for factor in terms.values()):
        raise CircuitError(f"observables must be Hermitian, but {observable} is not.")
    return {word: factor.real for word, factor in terms.items() if factor.real}


def outcome_indices(wires: Sequence[int], bits: Any) -> np.ndarray:
    """The integers whose binary digits are the arrays `bits[wire]`, the first wire on top."""
    indices = np.asarray(bits[wires[0]] if wires else 0, dtype=np.int64)
    for wire in wires[1:]:
        indices = 2 * indices + bits[wire]
    return indices


def shot_values(factors: Iterable[Factor], bits: Any) -> np.ndarray:
    """The value of a diagonal observable for each shot: the product of its factors' values.

    `bits[wire]` is an array of that wire's bits, and the result has their broadcast shape.
    """
    each = [np.asarray(values, float).take(outcome_indices(on, bits)) for on, values in factors]
    return reduce(np.multiply, each) if each else np.ones(())


def diagonal(factors: Iterable[Factor], wires: Sequence[int]) -> np.ndarray:
    """The (2**len(wires),) `shot_values` of all outcomes, where the first wire is the top bit."""
    values = np.empty((2,) * len(wires))
    values[...] = shot_values(factors, dict(zip(wires, _all_bits(len(wires)), strict=True)))
    return values.ravel()


@lru_cache(maxsize=32)
def _all_bits(n_wires: int) -> tuple[np.ndarray, ...]:
    return np.indices((2,) * n_wires, sparse=True)


class Shots(NamedTuple):
    """Single shots of Z on some wires, and what a read 0 and a read 1 count as in a mean."""

    bits: np.ndarray  # (rows, shots, wires)
    values: np.ndarray  # (rows, wires, 2)

    @classmethod
    def unmitigated(cls, bits: np.ndarray) -> "Shots":
        return cls(bits, np.broadcast_to(PARITY, (len(bits), bits.shape[2], 2)))


class Setting(NamedTuple):
    """A measurement setting: a Pauli basis for each measured wire, and the words it covers."""

    basis: Word
    members: tuple[int, ...]  # positions in the list of words

    @property
    def wires(self) -> list[int]:
        return [wire for wire, _ in self.basis]

    @property
    def rotations(self) -> tuple[Gate, ...]:
        """The gates after which a measurement of Z is one in this basis."""
        return tuple(Gate(name, (w,)) for w, pauli in self.basis for name in _TO_Z_BASIS[pauli])

    def averages(self, frequencies: np.ndarray, words: Sequence[Word]) -> np.ndarray:
        """The (rows, members) expectation values from (rows, 2**len(wires)) frequencies."""
        signs = _cached_signs if len(self.basis) <= _MAX_CACHED_WIRES else _signs
        return np.column_stack([frequencies @ signs(words[k], self.basis) for k in self.members])


def _signs(word: Word, basis: Word) -> np.ndarray:
    return diagonal([((wire,), PARITY) for wire, _ in word], [wire for wire, _ in basis])


_cached_signs = lru_cache(maxsize=1024)(_signs)


@lru_cache(maxsize=64)
def settings_for(words: tuple[Word, ...]) -> tuple[Setting, ...]:
    """Group the words greedily into settings whose words commute qubit-wise."""
    groups: list[tuple[dict[int, str], list[int]]] = []
    for position, word in enumerate(words):
        for basis, members in groups:
            if all(basis.get(wire, pauli) == pauli for wire, pauli in word):
                basis.update(word)
                members.append(position)
                break
        else:
            groups.append((dict(word), [position]))
    return tuple(Setting(tuple(sorted(basis.items())), tuple(found)) for basis, found in groups)
