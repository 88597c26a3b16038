"""Ordering rotations so that they touch little memory, and grouping them into passes.

A state that starts in |0…0⟩ is zero outside the span of the flips so far, so that span is widened
as late as possible. A state too large for the first cache is worked on in windows: the steps whose
flips lie in a small span are all done on one coset of that span before the next is fetched.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import islice
from operator import or_, xor
from typing import Any, NamedTuple

from pl_qtsne._kernels.simd import REGISTER_WIDTH
from pl_qtsne.simulator.masks import IMAGINARY, Flip, Span, bits_of
from pl_qtsne.simulator.rotations import Expectation, Instruction, Matrix, Rotation

WINDOW_BITS = (2**14 // (8 * REGISTER_WIDTH)).bit_length() - 1  # 16 KiB, and as much for λ
_DIAGONALS_AT_ONCE = 6  # their table has 2^6 entries
_STEPS_AT_ONCE = 1024  # ordering takes the square of this

# One or two rotations that are not diagonal, several that are, one expectation, or one matrix.
Pass = list[Any]


class Window(NamedTuple):
    """Passes over the span of `inside`, which are repeated for each sum of the `cosets`."""

    inside: list[int]
    cosets: list[int]
    passes: list[Pass]


def schedule(steps: list[Instruction], touched: Span) -> list[Window]:
    """The windows that do the steps. `touched` grows to the span in which the state ends."""
    windows: list[Window] = []
    run: list[Rotation | Expectation] = []
    for step in steps:
        if isinstance(step, Matrix) or len(run) == _STEPS_AT_ONCE:
            windows += _Graph(run).windows(touched)
            run = []
        if isinstance(step, Matrix):
            touched.extend(flip.flips for flip in step.walk)
            windows.append(Window(list(touched.basis), [], [[step]]))
        else:
            run.append(step)
    return [*windows, *_Graph(run).windows(touched)]


class _Graph:
    """The dependency graph: for each instruction, a mask of the earlier ones that anticommute."""

    def __init__(self, steps: list[Rotation | Expectation]) -> None:
        self.steps: list[Rotation | Expectation] = []
        self.needs: list[int] = []
        self.done = 0
        flipping, signed = defaultdict[int, int](int), defaultdict[int, int](int)
        latest: dict[Flip, int] = {}
        for step in steps:
            flips, signs = list(bits_of(step.flip.flips)), list(bits_of(step.flip.signs))
            needs = reduce(xor, [*(signed[b] for b in flips), *(flipping[b] for b in signs)], 0)
            if isinstance(step, Rotation):
                if (k := latest.get(step.flip)) is not None and not needs >> k:
                    _, terms, offset = self.steps[k]  # type: ignore[misc]
                    self.steps[k] = Rotation(step.flip, terms + step.terms, offset + step.offset)
                    continue
                k = latest[step.flip] = len(self.steps)
                for sets, bits in ((flipping, flips), (signed, signs)):
                    for bit in bits:
                        sets[bit] |= 1 << k
            self.steps.append(step)
            self.needs.append(needs)
        self.flips = [step.flip.flips & ~IMAGINARY for step in self.steps]
        self.is_diagonal = [isinstance(s, Rotation) and s.is_diagonal for s in self.steps]

    def windows(self, touched: Span) -> Iterator[Window]:
        # A chain is cheapest when it grows from one end, and which end depends on its gates.
        orders = [list(self._stages(Span(touched.basis), pick)) for pick in (min, max)]
        stages = min(orders, key=lambda order: sum(len(s) << k for k, (_, s) in enumerate(order)))
        waiting: list[int] = []
        for basis, members in stages:
            touched.extend(basis)
            waiting = sorted(waiting + members)
            # A diagonal rotation waits until it is needed, so that more can join it.
            while wanted := [k for k in waiting if not self.is_diagonal[k]]:
                yield self._window(waiting, wanted, touched)
                waiting = [k for k in waiting if not self.done >> k & 1]
        if waiting:
            yield self._window(waiting, waiting, touched)

    def _stages(
        self, span: Span, pick: Callable[..., int]
    ) -> Iterator[tuple[list[int], list[int]]]:
        """Each wider span's basis, and the steps that it is the first to allow."""
        waiting, done = list(range(len(self.steps))), 0
        while True:
            members, done = self._within(span, waiting, done, limit=0)
            yield list(span.basis), members
            if not (waiting := [k for k in waiting if not done >> k & 1]):
                return
            span.extend([pick(self.flips[k] for k in waiting if not self.needs[k] & ~done)])

    def _within(self, span: Span, waiting: list[int], done: int, limit: int) -> Any:
        """The steps that can be done in a span, which grows to `limit` bits, and all done then."""
        members = []
        for k in waiting:
            if not self.needs[k] & ~done and (len(span) < limit or self.flips[k] in span):
                span.extend([self.flips[k]])
                members.append(k)
                done |= 1 << k
        return members, done

    def _window(self, waiting: list[int], wanted: list[int], touched: Span) -> Window:
        span = Span([IMAGINARY])
        members, _ = self._within(span, waiting, self.done, WINDOW_BITS)
        span.extend(touched.basis)
        wanted = sorted(set(members) & set(wanted))
        diagonals = [k for k in members if self.is_diagonal[k]]
        passes = []
        while wanted:
            chosen = self._next_pass(wanted, diagonals, len(touched) - 1)
            passes.append([self.steps[k] for k in chosen])
            self.done |= sum(1 << k for k in chosen)
            wanted, diagonals = ([k for k in ks if k not in chosen] for ks in (wanted, diagonals))
        return Window(span.basis[:WINDOW_BITS], span.basis[WINDOW_BITS:], passes)

    def _next_pass(self, wanted: list[int], diagonals: list[int], n_wires: int) -> list[int]:
        """An expectation or a pair of rotations if one is ready, else the diagonals that block
        them.
        """

        def ready(among: list[int], done: int) -> Iterator[int]:
            return (k for k in among if not self.needs[k] & ~done)

        firsts = list(islice((k for k in ready(wanted, self.done) if not self.is_diagonal[k]), 1))
        for first in firsts:
            if isinstance(self.steps[first], Expectation):
                return firsts
            for second in ready(wanted, self.done | 1 << first):
                step = self.steps[second]
                if isinstance(step, Rotation) and step.flip.flips != self.steps[first].flip.flips:
                    return [first, second]
        awaited = reduce(or_, (self.needs[k] | 1 << k for k in wanted))
        found = sorted(ready(diagonals, self.done), key=lambda k: not awaited >> k & 1)
        if found and awaited >> found[0] & 1:
            return found[: min(_DIAGONALS_AT_ONCE, max(n_wires, 2))]
        return firsts
