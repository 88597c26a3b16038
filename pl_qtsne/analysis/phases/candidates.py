"""The observables among which order parameters are sought. The qubits are taken as a chain."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.readouts import Word

_MAX_CORRELATED = 16  # qubits, in the middle of the chain, whose pairs are all summed
_STRING_LENGTHS = (4, 5, 6, 7, 8, 9, 16, 17)
# How readily each kind of observable is named. Strings count as sums.
_CORRELATOR, _LONG_PERIOD, _SUM, _WORD = 1.0, 0.99, 0.9, 0.75


class Candidate(NamedTuple):
    """The mean of Pauli words, each times its factor. A `family` differs only in place or size."""

    name: str
    family: str
    terms: dict[Word, float]
    kind: float = _SUM

    @property
    def weight(self) -> int:
        return max(map(len, self.terms))

    @property
    def is_correlator(self) -> bool:
        return self.kind > _SUM

    @property
    def preference(self) -> float:
        """A factor that, among observables that do about as well, favours sums and short words."""
        return self.kind * self.weight**-0.2


def candidates(local: list[Word], n_qubits: int, paulis: str, max_weight: int) -> list[Candidate]:
    """The `local` words and their sums, correlators of all pairs, and strings of `paulis`."""
    found = [*_local(local), *_correlators(n_qubits, paulis), *_strings(n_qubits, paulis)]
    return [each for each in found if each.weight <= max_weight]


def _spelled(word: Word) -> str:
    return " ".join(f"{pauli}{wire}" for wire, pauli in word)


def _local(words: list[Word]) -> Iterator[Candidate]:
    shifted: dict[str, list[Word]] = {}
    for word in sorted(words):
        letters = dict(word)
        pattern = "".join(letters.get(wire, "I") for wire in range(word[0][0], word[-1][0] + 1))
        shifted.setdefault(pattern, []).append(word)
    for pattern, copies in shifted.items():
        family = pattern.replace("I", "")
        if len(copies) > 1:
            name = pattern if pattern == family else f"{family} at distance {len(pattern) - 1}"
            yield Candidate(f"mean {name}", family, dict.fromkeys(copies, 1.0))
            yield Candidate(f"staggered {name}", family, {w: (-1.0) ** w[0][0] for w in copies})
        for word in copies:
            yield Candidate(_spelled(word), family, {word: 1.0}, _WORD)


def _correlators(n_qubits: int, paulis: str) -> Iterator[Candidate]:
    """Structure factors, which show order even in states that keep the symmetry."""
    wires = range(max(n_qubits - _MAX_CORRELATED, 0) // 2, n_qubits)
    pairs = list(combinations(wires[:_MAX_CORRELATED], 2))
    periods = {"uniform": 1, "staggered": 2, "period-3": 3, "period-4": 4}
    for pauli, (name, period) in product(paulis, periods.items()):
        factors = [round(np.cos(2 * np.pi * (b - a) / period), 12) for a, b in pairs]
        terms: dict[Word, float] = {
            ((a, pauli), (b, pauli)): float(f)
            for (a, b), f in zip(pairs, factors, strict=True)
            if f
        }
        if n_qubits > max(period, 2):
            kind = _CORRELATOR if period <= 2 else _LONG_PERIOD
            yield Candidate(f"{name} {2 * pauli} correlator", f"{pauli} correlator", terms, kind)


def _strings(n_qubits: int, paulis: str) -> Iterator[Candidate]:
    """A symmetry on a stretch of the chain, alone or between two ends such as Z…Z or ZY…YZ."""
    lengths = {*_STRING_LENGTHS, n_qubits - 2, n_qubits - 1, n_qubits}
    for length in sorted(n for n in lengths if 4 <= n <= min(n_qubits, max(_STRING_LENGTHS))):
        for body in paulis:
            others = paulis.replace(body, "")
            ends = ["", *others, *([others, others[::-1]] if others and length > 4 else [])]
            spelled = {
                f"{end}({body}…{body}){end[::-1]}": end + body * (length - 2 * len(end)) + end[::-1]
                for end in ends
            }
            if length % 2:
                alternate = (body + "I") * (length // 2 - 1) + body
                spelled |= {f"{end}({body}I{body}…){end}": end + alternate + end for end in others}
            middle = (n_qubits - length) // 2
            for (family, letters), first in product(spelled.items(), (middle, middle + 1)):
                if first + length <= n_qubits:
                    word = tuple((first + k, p) for k, p in enumerate(letters) if p != "I")
                    name = f"string {letters} on qubits {first} to {first + length - 1}"
                    yield Candidate(name, family, {word: 1.0})
