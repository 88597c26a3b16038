"""Linear algebra over bit masks, where XOR adds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

IMAGINARY = 1  # the bit of an index that picks the imaginary part of an amplitude


def parity(mask: int) -> int:
    return mask.bit_count() & 1


def bits_of(mask: int) -> Iterator[int]:
    """The set bits, each as a mask."""
    while mask:
        yield mask & -mask
        mask &= mask - 1


class Flip(NamedTuple):
    """(Fv)[i] = (−1)^(negative + |i & signs|) · v[i ^ flips].

    With a state as a real vector, every Pauli word has this form, and so has the factor i.
    """

    flips: int
    signs: int
    negative: int = 0

    def __matmul__(self, other: "Flip") -> "Flip":
        negative = self.negative ^ other.negative ^ parity(self.flips & other.signs)
        return Flip(self.flips ^ other.flips, self.signs ^ other.signs, negative)


IDENTITY = Flip(0, 0)
TIMES_I, TIMES_MINUS_I = Flip(IMAGINARY, IMAGINARY, 1), Flip(IMAGINARY, IMAGINARY, 0)


class Span:
    """The masks that XOR makes of `basis`."""

    def __init__(self, masks: Iterable[int] = ()) -> None:
        self.basis: list[int] = []
        self._echelon: list[tuple[int, int]] = []  # masks, and the members of `basis` in each
        self.extend(masks)

    def __len__(self) -> int:
        return len(self.basis)

    def __contains__(self, mask: int) -> bool:
        return not self._reduced(mask)[0]

    def extend(self, masks: Iterable[int]) -> list[int]:
        """Add those masks to the basis that are new to the span, and return them."""
        before = len(self.basis)
        for mask in masks:
            rest, members = self._reduced(mask)
            if rest:
                self._echelon.append((rest, members | 1 << len(self.basis)))
                self.basis.append(mask)
        return self.basis[before:]

    def coordinates(self, mask: int) -> int:
        """Bit k says whether `basis[k]` is part of a mask of the span."""
        return self._reduced(mask)[1]

    def _reduced(self, mask: int) -> tuple[int, int]:
        members = 0
        for row, parts in self._echelon:
            if mask ^ row < mask:
                mask, members = mask ^ row, members ^ parts
        return mask, members


def split_by_parity(masks: list[int], signs: int) -> tuple[list[int], list[int]]:
    """A basis of the same span: masks that leave the parity of i & signs alone, and the other."""
    odd = [mask for mask in masks if parity(mask & signs)]
    even = [mask for mask in masks if not parity(mask & signs)]
    return even + [mask ^ odd[0] for mask in odd[1:]], odd[:1]
