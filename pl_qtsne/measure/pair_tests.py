"""Running a fidelity test on each pair of states, and correcting it for the device's noise."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.circuits.overlap_tests import Verdict, n_wires_of_test, overlap_circuit
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.devices.runner import Runner
from pl_qtsne.errors import NoSignalError
from pl_qtsne.states.base import States

_SELF_REPEATS = 4  # a state's own error reaches its whole row, so it gets more shots
_LEAST_KEPT = 0.05  # dividing by less would leave only shot noise
_NUMBERS_PER_GATE = 16
_NUMBERS_PER_GROUP = 2**20


def measured_overlaps(runner: Runner, states: States, method: str, shots: int | None) -> np.ndarray:
    """Tr(ρ_i ρ_j) by the swap, Bell or inversion test. A pure state's own is taken to be 1."""
    parts, result = states.preparations(), np.eye(len(states))
    if runner.prepares_by_gates:  # each register by itself, not their product of twice the width
        parts = [part.as_gates() for part in parts]
    is_mixed = parts[0].n_wires > states.n_qubits
    tests = _pair_tests(parts, method, states.n_qubits, is_mixed)
    if is_mixed or not runner.corrects_self_overlap:
        for i, j, values, _ in _measured(runner, tests, shots):
            result[i, j] = result[j, i] = values
        return result
    # Noise leaves floor + s·(F − floor), and a state's test against itself shows its own s.
    kept = _kept_signal(runner, _self_tests(parts, method, states.n_qubits), shots)
    for i, j, values, floor in _measured(runner, tests, shots):
        result[i, j] = result[j, i] = floor + (values - floor) / np.sqrt(kept[i] * kept[j])
    return result


class _Test(NamedTuple):
    """The circuit for some pairs, and the positions in the set of each pair's two states."""

    first: np.ndarray
    second: np.ndarray
    circuit: Preparation
    verdict: Verdict


def _pair_tests(
    parts: Sequence[Preparation], method: str, n_qubits: int, with_diagonal: bool
) -> Iterator[_Test]:
    width = n_wires_of_test(method, parts[0].n_wires)
    for left, right in combinations_with_replacement(parts, 2):
        undone = right.as_gates() if method == "inversion" else right
        size = left.angles.shape[1] + undone.angles.shape[1]
        size += 0 if left.amplitudes is None else 2 << width
        for i, j in _pairs(left, right, with_diagonal, size):
            test = overlap_circuit(method, left.take(i), undone.take(j), n_qubits)
            yield _Test(left.rows[i], right.rows[j], *test)


def _self_tests(parts: Sequence[Preparation], method: str, n_qubits: int) -> list[_Test]:
    repeated = (part.take(np.arange(len(part.rows)).repeat(_SELF_REPEATS)) for part in parts)
    return [_Test(p.rows, p.rows, *overlap_circuit(method, p, p, n_qubits)) for p in repeated]


def _kept_signal(runner: Runner, tests: list[_Test], shots: int | None) -> np.ndarray:
    """For each state, the share of its overlap with itself that the device shows."""
    own = np.zeros(sum(len(test.first) for test in tests) // _SELF_REPEATS)
    for rows, _, values, _ in _measured(runner, tests, shots):
        np.add.at(own, rows, values / _SELF_REPEATS)
    floor = tests[0].verdict.of_noise
    if not own.any():  # a dry run measures nothing
        return np.ones_like(own)
    kept = (own - floor) / (1 - floor)
    # Few shots scatter the states' shares, and dividing by them would spread that over the matrix.
    variance = max(1 - own.mean(), 0) * (own.mean() - tests[0].verdict.low) / (1 - floor) ** 2
    chance = max(variance, 0) / (_SELF_REPEATS * (shots or np.inf))
    kept = kept.mean() + (kept - kept.mean()) * max(0, 1 - chance / max(kept.var(), 1e-300))
    if kept.min() < _LEAST_KEPT:
        raise NoSignalError(
            f"State {kept.argmin()} measures an overlap of {own[kept.argmin()]:.3f} with itself, "
            f"where pure noise gives {floor:.3f}, so no pair was run. Use shallower circuits, the "
            "inversion test or more shots, or set self_overlap = false."
        )
    return kept


def _measured(
    runner: Runner, tests: Iterable[_Test], shots: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, float]]:
    """The positions, mean verdicts and noise floor of each test. Small tests run together."""
    for group in _groups(tests):
        means = runner.mean_verdicts([(t.circuit.batch(shots=shots), t.verdict) for t in group])
        for test, values in zip(group, means, strict=True):
            yield test.first, test.second, values, test.verdict.of_noise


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
    """Each pair once, in batches."""
    lowest = np.zeros(len(left.rows), dtype=int)
    if left is right:
        lowest = np.arange(len(lowest)) + (not with_diagonal)
    ends = np.cumsum(len(right.rows) - lowest)
    for chunk in row_chunks(int(ends[-1]), numbers_per_pair):
        pair = np.arange(chunk.start, chunk.stop)
        first = np.searchsorted(ends, pair, side="right")
        yield first, len(right.rows) - (ends[first] - pair)
