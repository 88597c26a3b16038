"""Packing a schedule into the arrays that the kernels read."""

from functools import cached_property, reduce
from operator import xor
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne._kernels.simd import REGISTER_WIDTH
from pl_qtsne.circuits.batch import Structure
from pl_qtsne.simulator.masks import (
    IMAGINARY,
    TIMES_MINUS_I,
    Flip,
    Span,
    bits_of,
    parity,
    split_by_parity,
)
from pl_qtsne.simulator.rotations import Expectation, Matrix, Rotation, Rotations
from pl_qtsne.simulator.schedule import WINDOW_BITS, Pass, Window, schedule

PAIR, DIAGONAL, EXPECTATION, MATRIX = range(4)  # the kinds of pass
# In the table, a rotation has a cosine, a tangent or sine, a derivative, and its shared angle.
ITEMS_PER_STEP = 4
_ITEMS_PER_ENTRY = 3  # of a diagonal pass, which has no angles
IMAGINARY_PART = REGISTER_WIDTH  # the address of item 1, as `load_at` counts
_CACHE_SET_BITS = WINDOW_BITS - 3  # the first cache repeats every 4 KiB


def _record(names: str, **others: type) -> np.dtype:
    return np.dtype([*((name, np.int64) for name in names.split()), *others.items()])


# A loop of `n_iter` visits a span by XORing its address with one of the span's masks at each turn,
# as a Gray code does. From position `masks` come `n_inner` masks for that, and `n_outer` for a loop
# round it. That is over a window's cosets, or over the two halves of a pass whose signs differ. A
# diagonal pass has the masks that move through its entries there.
_WINDOW = _record("first last masks n_iter n_inner n_outer")
_PASS = _record("first last masks n_iter n_inner n_outer kind place last_param")
_STEP = _record("flips signs negative column")
_ANGLE = _record("param_index item kind", offset=np.float64)  # with the last parameter of its terms
_TERM = _record("param_index item", rate=np.float64)


class Code(NamedTuple):
    """Windows hold the passes `first` to `last`, and passes hold steps.

    Angles and their terms are sorted by parameter, so those that vary by row come last.
    """

    windows: np.ndarray
    passes: np.ndarray
    steps: np.ndarray
    angles: np.ndarray
    terms: np.ndarray
    masks: np.ndarray
    entries: np.ndarray  # of the matrices, each from its pass's `place`
    entry: np.ndarray  # steps that walk through the given amplitudes
    exit: np.ndarray  # and through the final ones, if no word is read


class Program:
    """A compiled structure. `from_zero` says that every row starts in |0…0⟩.

    Its words go to the given `columns` of the values.
    """

    def __init__(self, structure: Structure, from_zero: bool, columns: list[int]) -> None:
        rotations = Rotations(structure)
        self.phase, self.phase_rates = rotations.phase, rotations.phase_rates
        everything = [1 << k for k in range(structure.n_wires + 1)]
        self._touched = Span([IMAGINARY] if from_zero else everything)
        self._windows = schedule(rotations.steps, self._touched)
        if not structure.words:
            self._touched.extend(everything)
        self._walks = [] if from_zero else rotations.entry, [] if columns else rotations.exit
        self._columns = columns
        self.n_wires = len(self._touched) - 1
        """The state holds 2^n_wires amplitudes, which may be fewer than the structure has."""
        self.tile_size = (2 << self.n_wires) + 2
        """The items of a tile: its amplitudes and its scale, in whole cache lines."""
        self.work = sum(
            len(window.passes) * ((2 << len(window.inside + window.cosets)) + 100)
            for window in self._windows
        ) + (4 << self.n_wires)
        """Roughly, the vector operations of one forward sweep."""

    @cached_property
    def packed(self) -> tuple[Code, int]:
        """The code, and the items that its table takes. Check the memory before asking."""
        packer = _Packer(self._touched, self._columns)
        for window in self._windows:
            packer.add(window)
        return packer.finish(*self._walks)


class _Packer:
    def __init__(self, touched: Span, columns: list[int]) -> None:
        self.touched, self.columns = touched, columns
        # Mask k of the basis becomes bit k of an address, so a growing state stays contiguous. A
        # high one also sets a low bit, or all of a window would compete for the same cache sets.
        self.addresses = {
            1 << k: REGISTER_WIDTH
            * (1 << k | (k > _CACHE_SET_BITS) * 2 << (k - 1) % _CACHE_SET_BITS)
            for k in range(len(touched))
        }
        self.windows: list[tuple[int, ...]] = []
        self.passes: list[tuple[int, ...]] = []
        self.steps: list[tuple[Any, ...]] = []
        self.angles: list[tuple[int, int, int, float]] = []
        self.terms: list[tuple[int, int, float]] = []
        self.masks: list[int] = []
        self.entries = [np.zeros(0, complex)]
        self.n_entries = self.n_items = self.n_spare = 0

    def add(self, window: Window) -> None:
        first, inside = len(self.passes), [*map(self.address, window.inside)]
        for steps in window.passes:
            self.add_pass(steps, inside)
        loops = self.loops(inside, [*map(self.address, window.cosets)])
        self.windows.append((first, len(self.passes), *loops))

    def add_pass(self, steps: Pass, inside: list[int]) -> None:
        first, n_terms, lead, place = len(self.steps), len(self.terms), steps[0], 0
        amplitudes, outer = inside[1:], list[int]()
        if isinstance(lead, Matrix):
            kind, place, inner = MATRIX, self.n_entries, amplitudes
            self.steps += map(self.step, lead.walk)
            self.entries.append(lead.entries.ravel())
            self.n_entries += lead.entries.size
            self.n_spare = max(self.n_spare, 2 * len(lead.entries))
            for z in lead.zs:
                inner, _ = split_by_parity(inner, self.moved(z).signs)
        elif isinstance(lead, Expectation):
            kind = EXPECTATION
            self.steps.append(self.step(lead.flip, column=self.columns[lead.column]))
            word = self.moved(lead.flip)
            others = Span([IMAGINARY_PART, word.flips]).extend(inside)
            inner, outer = split_by_parity(others, word.signs)
        elif lead.is_diagonal:
            kind, place = DIAGONAL, self.n_items
            self.n_items += _ITEMS_PER_ENTRY << len(steps)
            signs = [flip.signs for flip in self.add_rotations(steps, kind)]
            entries = (
                sum(parity(mask & s) << k for k, s in enumerate(signs)) for mask in amplitudes
            )
            inner, outer = amplitudes, [REGISTER_WIDTH * entry for entry in entries]
        else:
            kind = PAIR
            a, b = self.add_rotations([*steps, Rotation(TIMES_MINUS_I)][:2], kind)
            others = Span([a.flips, b.flips]).extend(inside)
            others = [mask ^ a.flips * parity(mask & a.signs) for mask in others]
            # Both rotations' signs can often be held still by starting from another corner.
            corner = b.flips ^ a.flips * parity(b.flips & a.signs)
            others = [mask ^ corner * parity(mask & b.signs) for mask in others]
            inner, outer = split_by_parity(others, b.signs)
        last_param = max((param_index for param_index, *_ in self.terms[n_terms:]), default=-1)
        loops = self.loops(inner, outer)
        self.passes.append((first, len(self.steps), *loops, kind, place, last_param))

    def add_rotations(self, rotations: list[Rotation], kind: int) -> list[Flip]:
        for flip, terms, offset in rotations:
            item = ITEMS_PER_STEP * len(self.steps)
            self.steps.append(self.step(flip))
            self.angles.append((max(terms, default=(-1,))[0], item, kind, offset))
            self.terms += ((param_index, item, rate) for param_index, rate in terms)
        return [Flip(*step[:3]) for step in self.steps[-len(rotations) :]]

    def step(self, flip: Flip, column: int = 0) -> tuple[Any, ...]:
        return (*self.moved(flip), column)

    def loops(self, inner: list[int], outer: list[int]) -> tuple[int, ...]:
        self.masks += inner + outer
        return len(self.masks) - len(inner + outer), 1 << len(inner), len(inner), len(outer)

    def address(self, mask: int) -> int:
        return reduce(
            xor, map(self.addresses.__getitem__, bits_of(self.touched.coordinates(mask))), 0
        )

    def moved(self, flip: Flip) -> Flip:
        """The flip in terms of memory addresses."""
        signs = 0
        for mask, (bit, address) in zip(self.touched.basis, self.addresses.items(), strict=True):
            signs |= REGISTER_WIDTH * bit * (parity(mask & flip.signs) ^ parity(address & signs))
        return Flip(self.address(flip.flips), signs, flip.negative)

    def finish(self, entry: list[Flip], exit: list[Flip]) -> tuple[Code, int]:
        passes = np.array(self.passes, _PASS)
        passes["place"][passes["kind"] == DIAGONAL] += ITEMS_PER_STEP * len(self.steps)
        walks = (np.array([*map(self.step, walk)], _STEP) for walk in (entry, exit))
        code = Code(
            np.array(self.windows, _WINDOW),
            passes,
            np.array(self.steps, _STEP),
            np.array(sorted(self.angles), _ANGLE),
            np.array(sorted(self.terms), _TERM),
            np.array(
                self.masks + [0] * 128, np.int64
            ),  # a loop's last turn reads 64 past its first
            np.concatenate(self.entries),
            *walks,
        )
        return code, ITEMS_PER_STEP * len(self.steps) + self.n_items + self.n_spare
