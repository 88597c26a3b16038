"""Running a fidelity test on pairs of states, and correcting it for the device's noise."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.overlap_tests import OverlapObservable, n_wires_of_test, overlap_circuit
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.errors import InputError, NoSignalError
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.loading import loaded
from pl_qtsne.states.base import States

_SELF_REPEATS = 4  # a state's own error reaches its whole row, so it gets more shots
_LEAST_KEPT = 0.05  # dividing by less would leave only shot noise
_NUMBERS_PER_GATE = 16
_NUMBERS_PER_GROUP = 2**20


class _Test(NamedTuple):
    """The circuit for some pairs, and the positions in the set of each pair's two states."""

    first: np.ndarray
    second: np.ndarray
    circuit: Preparation
    observable: OverlapObservable


class PairTests:
    """The swap, Bell or inversion test of a set's states on one device.

    Noise turns an overlap F into floor + √(s_i s_j)·(F − floor), and the test of a pure state
    against itself shows its s.
    """

    def __init__(self, states: States, method: str, spec: DeviceSpec) -> None:
        require_testable(states := loaded(states, spec), method)
        self.n_states, self.parts = len(states), states.preparations()
        self._n_qubits, self._method = states.n_qubits, method
        self.are_mixed = self.parts[0].n_wires > states.n_qubits
        self._width = n_wires_of_test(method, self.parts[0].n_wires)
        self._runner = spec.runner(self._width)
        if spec.capabilities.prepares_by_gates:  # each register by itself, not their wide product
            self.parts = [part.as_gates() for part in self.parts]
        self.is_corrected = spec.capabilities.corrects_self_overlap and not self.are_mixed

    @cached_property
    def observable(self) -> OverlapObservable:
        one = self.parts[0].take(slice(1))
        return self._test(one, one).observable

    def matrix(self, shots: int | None) -> np.ndarray:
        """The (N, N) overlaps Tr(ρ_i ρ_j). The diagonal is 1 for pure states."""
        result, kept = np.eye(self.n_states), self.kept_signal(shots)
        floor = self.observable.of_noise
        for i, j, values in self._measured(self._all_tests(), shots):
            if self.is_corrected:
                values = floor + (values - floor) / np.sqrt(kept[i] * kept[j])
            result[i, j] = result[j, i] = values
        return result

    def listed(self, first: np.ndarray, second: np.ndarray, shots: int) -> np.ndarray:
        """The unmitigated overlaps of `first[k]` and `second[k]`, for states with equal gates."""
        (part,) = self.parts
        undone = self._undone(part)
        tests = (
            self._test(part.take(first[chunk]), undone.take(second[chunk]))
            for chunk in row_chunks(len(first), self._numbers_per_pair(part, undone))
        )
        return np.concatenate([values for _, _, values in self._measured(tests, shots)])

    def kept_signal(self, shots: int | None) -> np.ndarray:
        """The (N,) signal fractions s_i, from each state's measured overlap with itself."""
        own = np.zeros(self.n_states)
        if self.is_corrected:
            repeated = (p.take(np.arange(len(p.rows)).repeat(_SELF_REPEATS)) for p in self.parts)
            for rows, _, values in self._measured((self._test(p, p) for p in repeated), shots):
                np.add.at(own, rows, values / _SELF_REPEATS)
        if not own.any():
            return np.ones_like(own)
        floor = self.observable.of_noise
        kept = (own - floor) / (1 - floor)
        # Few shots scatter the shares, and dividing by them would spread that over the matrix.
        variance = max(1 - own.mean(), 0) * (own.mean() - self.observable.low) / (1 - floor) ** 2
        chance = max(variance, 0) / (_SELF_REPEATS * (shots or np.inf))
        kept = kept.mean() + (kept - kept.mean()) * max(0, 1 - chance / max(kept.var(), 1e-300))
        if kept.min() < _LEAST_KEPT:
            raise NoSignalError(
                f"State {kept.argmin()} measures an overlap of {own[kept.argmin()]:.3f} with "
                f"itself, where pure noise gives {floor:.3f}, so no pair was run. Use shallower "
                "circuits, the inversion test or more shots, or set self_overlap = false."
            )
        return kept

    def _all_tests(self) -> Iterator[_Test]:
        for left, right in combinations_with_replacement(self.parts, 2):
            undone = self._undone(right)
            for i, j in _pairs(left, right, self.are_mixed, self._numbers_per_pair(left, undone)):
                yield self._test(left.take(i), undone.take(j))

    def _test(self, left: Preparation, right: Preparation) -> _Test:
        circuit, observable = overlap_circuit(self._method, left, right, self._n_qubits)
        return _Test(left.rows, right.rows, circuit, observable)

    def _undone(self, part: Preparation) -> Preparation:
        return part.as_gates() if self._method == "inversion" else part

    def _numbers_per_pair(self, left: Preparation, right: Preparation) -> int:
        n_angles = left.angles.shape[1] + right.angles.shape[1]
        return n_angles + (0 if left.amplitudes is None else 2 << self._width)

    def _measured(
        self, tests: Iterable[_Test], shots: int | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the first states, second states and mean outcomes of each test, run in groups."""
        for group in _groups(tests):
            batches = [(t.circuit.batch(shots=shots), t.observable) for t in group]
            for test, values in zip(group, self._runner.run_tests(batches), strict=True):
                yield test.first, test.second, values


def require_testable(states: States, method: str) -> None:
    if method == "inversion" and states.preparations()[0].n_wires > states.n_qubits:
        raise InputError("No circuit undoes a mixed state. Use the 'swap' or the 'bell' test.")


def _groups(tests: Iterable[_Test]) -> Iterator[list[_Test]]:
    group, size = [], 0
    for test in tests:
        group.append(test)
        circuit = test.circuit
        size += len(test.first) + circuit.angles.size + _NUMBERS_PER_GATE * len(circuit.gates)
        size += 0 if circuit.amplitudes is None else circuit.amplitudes.size
        if size >= _NUMBERS_PER_GROUP:
            yield group
            group, size = [], 0
    if group:
        yield group


def _pairs(
    left: Preparation, right: Preparation, with_diagonal: bool, numbers_per_pair: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield chunks of index arrays (i, j) that cover each unordered pair once."""
    lowest = np.zeros(len(left.rows), dtype=int)
    if left is right:
        lowest = np.arange(len(lowest)) + (not with_diagonal)
    ends = np.cumsum(len(right.rows) - lowest)
    for chunk in row_chunks(int(ends[-1]), numbers_per_pair):
        pair = np.arange(chunk.start, chunk.stop)
        first = np.searchsorted(ends, pair, side="right")
        yield first, len(right.rows) - (ends[first] - pair)
