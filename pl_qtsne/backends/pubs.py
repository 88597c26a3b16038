"""PUBs (circuits with rows of bindings), their counts, and the protocol for running them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2

REGISTER = "bits"  # the one classical register of every circuit
_MAX_BITS_TO_TALLY = 6


class Pub(NamedTuple):
    """A transpiled circuit with rows of bindings. SamplerV2 takes `pub[:3]`.

    Attributes:
        parts: Groups of bits that are read apart from each other. If there are any, the Counts
            have a row for each part of each row, with the bits of that part alone.
    """

    circuit: QuantumCircuit
    values: np.ndarray  # (rows, parameters), in the order of `circuit.parameters`
    shots: int  # of each row
    parts: tuple[tuple[int, ...], ...] = ()
    copies: int = 1  # of a smaller circuit, side by side


def most_copies(pubs: Sequence[Pub]) -> int:
    return max((pub.copies for pub in pubs), default=1)


class Selection(NamedTuple):
    """Where some parts of a Pub lie within outcomes that hold a subset of its bits."""

    numbers: np.ndarray  # (chosen,) among all `n_parts`
    places: np.ndarray  # (chosen, bits of the widest part), filled up with `n_bits`
    n_parts: int
    n_bits: int

    @classmethod
    def of(
        cls, parts: Sequence[tuple[int, ...]], numbers: Sequence[int], bits: Sequence[int]
    ) -> "Selection":
        places = np.full((len(numbers), max(map(len, parts))), len(bits))
        for own, number in zip(places, numbers, strict=True):
            own[: len(parts[number])] = list(map(bits.index, parts[number]))
        return cls(np.array(numbers), places, len(parts), len(bits))


class Counts(NamedTuple):
    """Sparse counts of each row of a Pub. An outcome may be listed more than once."""

    rows: np.ndarray  # (entries,)
    outcomes: np.ndarray  # (entries, bytes) of uint8, packed as in Qiskit's BitArray
    tallies: np.ndarray  # (entries,)

    @classmethod
    def of_bits(cls, bits: BitArray) -> "Counts":
        """From SamplerV2's `result[k].data[REGISTER]`."""
        packed = bits.array.reshape(-1, *bits.array.shape[-2:])
        n_rows, n_shots, n_bytes = packed.shape
        if n_bytes == 1:
            ordered = np.sort(packed, axis=1, kind="stable")
        else:
            order = np.lexsort(np.moveaxis(packed, 2, 0), axis=1)
            ordered = np.take_along_axis(packed, order[..., None], axis=1)
        is_new = np.ones((n_rows, n_shots), dtype=bool)
        is_new[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=2)
        starts = np.flatnonzero(is_new)
        return cls(starts // n_shots, ordered[is_new], np.diff(starts, append=is_new.size))

    @classmethod
    def of_table(cls, table: np.ndarray, n_bits: int) -> "Counts":
        """From (rows, 2**n_bits) tallies, where classical bit k counts 2**k."""
        rows, outcomes = np.nonzero(table)
        packed = outcomes.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - (n_bits + 7) // 8 :]
        return cls(rows, packed.copy(), table[rows, outcomes])

    @classmethod
    def blank(cls, pub: Pub) -> "Counts":
        """Counts with no entries, as a dry run returns them."""
        nothing, n_bytes = np.zeros(0, dtype=np.int64), (pub.circuit.num_clbits + 7) // 8
        return cls(nothing, np.zeros((0, n_bytes), dtype=np.uint8), nothing)

    @classmethod
    def joined(cls, parts: Sequence["Counts"], first_rows: Sequence[int] = ()) -> "Counts":
        """Concatenate counts, with `first_rows[k]` added to the row numbers of part k."""
        pairs = zip(parts, first_rows or [0] * len(parts), strict=True)
        moved = [part._replace(rows=part.rows + k) if k else part for part, k in pairs]
        return moved[0] if len(moved) == 1 else cls(*map(np.concatenate, zip(*moved, strict=True)))

    def split(self, new_rows: Sequence[np.ndarray]) -> Iterator["Counts"]:
        """For each of `new_rows`, the counts of the next rows, which get those row numbers."""
        if len(new_rows) == 1:
            yield self._replace(rows=new_rows[0].take(self.rows))
            return
        order, starts = np.argsort(self.rows, kind="stable"), np.cumsum([0, *map(len, new_rows)])
        pieces = np.split(order, np.searchsorted(self.rows[order], starts[1:-1]))
        for rows, start, own in zip(new_rows, starts, pieces, strict=False):
            yield Counts(rows[self.rows[own] - start], self.outcomes[own], self.tallies[own])

    def bits(self, n_bits: int) -> np.ndarray:
        """The (entries, n_bits) outcomes, with classical bit k in column k."""
        return np.unpackbits(self.outcomes[:, ::-1], axis=1, count=n_bits, bitorder="little")

    def of(self, selection: Selection) -> "Counts":
        """The marginal counts of the selected parts. Part p of row r is row r·n_parts + p."""
        numbers, places, n_parts, n_bits = selection
        n_chosen, width = places.shape
        if n_bits <= _MAX_BITS_TO_TALLY >= width:
            n_rows, outcomes = self.rows.max(initial=0) + 1, np.arange(2**n_bits)
            table = np.bincount(
                (self.rows << n_bits) + self.outcomes[:, 0], self.tallies, n_rows << n_bits
            )
            own = (outcomes[:, None, None] >> places & 1) @ 2 ** np.arange(width)
            is_own = (own[..., None] == np.arange(2**width)).reshape(2**n_bits, -1)
            tallies = (table.reshape(n_rows, -1) @ is_own).astype(np.int64)
            found = Counts.of_table(tallies.reshape(n_rows * n_chosen, -1), width)
            rows, chosen = np.divmod(found.rows, n_chosen)
            return found._replace(rows=rows * n_parts + numbers[chosen])
        bits, each = np.pad(self.bits(n_bits), ((0, 0), (0, 1))).T.copy(), []
        for number, own in zip(numbers, places, strict=True):
            if width <= _MAX_BITS_TO_TALLY:  # few outcomes, so each is listed once
                indices = sum(bits[place] << k for k, place in enumerate(own))
                size = self.rows.max(initial=0) + 1 << width
                table = np.bincount((self.rows << width) + indices, self.tallies, size)
                part = Counts.of_table(table.astype(np.int64).reshape(-1, 2**width), width)
            else:
                packed = np.packbits(bits[own].T, axis=1, bitorder="little")[:, ::-1]
                part = Counts(self.rows, packed, self.tallies)
            each.append(part._replace(rows=part.rows * n_parts + number))
        return Counts.joined(each)

    def as_asked(self, pub: Pub) -> "Counts":
        """The marginal counts of each of the Pub's parts, or all bits if it has no parts."""
        everything = range(len(pub.parts)), range(pub.circuit.num_clbits)
        return self.of(Selection.of(pub.parts, *everything)) if pub.parts else self

    def mean(self, values: np.ndarray, n_rows: int) -> np.ndarray:
        """The (n_rows,) means over shots of the (entries,) values; 0 for a row with no shots."""
        shots = np.bincount(self.rows, self.tallies, n_rows)
        return np.bincount(self.rows, values * self.tallies, n_rows) / np.maximum(shots, 1)


class PubRunner(Protocol):
    """Runs Pubs: on a local simulator, through IBM's service, or only to count them."""

    @property
    def backend(self) -> BackendV2:
        """The backend whose target and calibration the circuits are transpiled for."""

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        """The counts of each Pub, from new shots."""

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed once and kept for the whole run. It may call `run`."""
