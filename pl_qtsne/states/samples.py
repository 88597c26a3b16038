"""Samples: shots of each state in one basis, which is called Z."""

import re
from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import InputError
from pl_qtsne.states.base import Estimates
from pl_qtsne.states.measured import (
    BITS,
    per_state,
    require_codes,
    require_one_width,
    require_room,
)
from pl_qtsne.states.shadows import Shadows, padded_codes

_Z = 2  # as a recipe
_BITSTRING = re.compile(r"[01]+(?: [01]+)*")  # with spaces between registers


class Samples(Shadows):
    """Shots whose recipes are all Z."""

    kind = "sets of samples"

    def correlators(self) -> tuple[tuple[Word, ...], Estimates]:
        singles = [(wire, "Z") for wire in range(self.n_qubits)]
        words = (*((single,) for single in singles), *combinations(singles, 2))
        return words, self.estimates(words)

    def require_weight(self, weight: int, subject: str, advice: str = "") -> None:
        """Every shot measures every word of Z, whatever its weight."""


def checked_samples(samples: Any) -> Samples:
    """Samples from (N, shots, n) bits, or from a list of (shots, n) arrays or of counts."""
    if isinstance(samples, Mapping):
        raise InputError(
            "samples must be a list with the shots or the counts of each state, but it is one "
            "dictionary. Pass [counts] for one state, or list(samples.values()) for several."
        )
    if isinstance(samples, list | tuple) or getattr(samples, "dtype", None) == "O":
        items = [item.get_counts() if hasattr(item, "get_counts") else item for item in samples]
        counts = {k: _parsed(k, item) for k, item in enumerate(items) if isinstance(item, Mapping)}
        if counts:
            sizes = [sum(numbers) for _, numbers in counts.values()]
            require_room(sizes, max(bits.shape[1] for bits, _ in counts.values()))
        samples = [
            np.repeat(*counts[k], axis=0) if k in counts else item for k, item in enumerate(items)
        ]
    bits = per_state("samples", samples, ("shots", "qubits"))
    require_room([len(part) for part in bits], bits[0].shape[1])
    require_codes("samples", bits, BITS, 2)
    return Samples(padded_codes(bits, [_Z] * len(bits)))


def _parsed(state: int, counts: Mapping[Any, Any]) -> tuple[np.ndarray, list[int]]:
    """The (outcomes, n) bits of Qiskit's counts, whose rightmost is qubit 0, and their numbers."""
    for key, count in counts.items():
        if not (isinstance(key, str) and _BITSTRING.fullmatch(key)):
            raise InputError(
                f"State {state} has the key {key!r:.70} in its counts, whose keys must be "
                "bitstrings such as '011'."
            )
        if not (isinstance(count, Real) and 0 <= float(count) < 1e18 and count % 1 == 0):
            raise InputError(
                f"State {state} has the count {count!r:.70}, but counts must be whole numbers of "
                "shots. Multiply probabilities by the number of shots, and round."
            )
    if not any(counts.values()):
        raise InputError(f"State {state} has no shots in its counts.")
    keys = [key.replace(" ", "")[::-1] for key in counts]
    if len(widths := sorted(set(map(len, keys)))) > 1:
        raise InputError(f"State {state} has bitstrings of {widths[0]} and of {widths[-1]} bits.")
    require_one_width(widths)
    bits = np.frombuffer("".join(keys).encode(), np.uint8).reshape(len(keys), -1) - ord("0")
    return bits, [int(count) for count in counts.values()]
