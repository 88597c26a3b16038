"""The QPU seconds of Pubs by IBM's formula, their division into jobs, and a counting runner."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from pl_qtsne.backends.config import USUAL_REP_DELAY, Config
from pl_qtsne.backends.pubs import Counts, Pub, PubRunner
from pl_qtsne.errors import CircuitError, TooLargeError
from pl_qtsne.runs.rates import Bill, Rates, whole_seconds
from pl_qtsne.runs.run import Run
from pl_qtsne.runs.usage import USUAL_CIRCUIT_SECONDS, Usage

# The control system's instructions for a gate, at least. Any other gate is taken to need 5.
_INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_TO_START = 50
_TWIRLS = 32  # the most random copies that the service makes of a circuit by default
TWIRLED_SHOTS = 64  # the fewest for each of them
_SHOT_OVERHEAD = 10e-6  # seconds, which measured bills show beside IBM's formula
_SHARE_OF_TIME_LIMIT = 0.5  # the formula is rough, and a job that runs over is billed and lost
_MAX_KNOWN_CIRCUITS = 256


class Size(NamedTuple):
    """What one circuit costs."""

    seconds: float  # of one execution, by the formula
    instructions: int  # on the busiest qubit
    depth: int
    two_qubit_gates: int
    length: float  # the part of those seconds that its gates take


class Piece(NamedTuple):
    """Rows of one Pub within a job."""

    pub: int
    rows: slice
    shots: int


def rep_delay_of(backend: Any) -> float:
    """The seconds that a backend waits before each shot, or the usual ones if it does not say."""
    described = backend.configuration() if hasattr(backend, "configuration") else None
    return getattr(described, "default_rep_delay", None) or USUAL_REP_DELAY


def formula_for(backend: BackendV2 | None, config: Config) -> Rates:
    """The rates before any bill, with the backend's rep_delay unless the config sets another."""
    limits, delay = config.limits, config.limits.rep_delay_seconds
    delay = rep_delay_of(backend) if delay == USUAL_REP_DELAY else delay
    return Rates(limits.job_overhead_seconds, delay + _SHOT_OVERHEAD, limits.row_seconds)


class QPUCostModel:
    """The rates on one backend and config, and the `Size` of circuits on its `target`.

    Args:
        backend: Gives the rep_delay.
        bills: Gives the bills that correct the formula's rates.
    """

    def __init__(
        self,
        target: Target,
        config: Config,
        backend: BackendV2 | None = None,
        bills: Callable[[], list[Bill]] = list,
    ) -> None:
        self._target, self.config, self._bills = target, config, bills
        self.formula = formula_for(backend, config)
        self._known: dict[int, tuple[QuantumCircuit, Size]] = {}

    @property
    def rates(self) -> Rates:
        return self.formula.corrected(self._bills())

    def shots_run(self, shots: int) -> int:
        """The shots that run for a row. Twirling rounds them up to whole randomisations."""
        each = max(TWIRLED_SHOTS, -(-shots // _TWIRLS)) if self.config.mitigation.twirling else 1
        return -(-shots // each) * each

    def size(self, circuit: QuantumCircuit) -> Size:
        if id(circuit) not in self._known:
            if len(self._known) >= _MAX_KNOWN_CIRCUITS:
                self._known.clear()
            self._known[id(circuit)] = circuit, self._measured(circuit)
        return self._known[id(circuit)][1]

    def _measured(self, circuit: QuantumCircuit) -> Size:
        try:
            length = circuit.estimate_duration(self._target)
        except QiskitError:  # an ideal backend has no durations
            length = USUAL_CIRCUIT_SECONDS
        load: Counter[object] = Counter()
        for gate in circuit.data:
            for qubit in gate.qubits:
                load[qubit] += _INSTRUCTIONS.get(gate.name, 5)
        copies = _TWIRLS if self.config.mitigation.twirling else 1
        return Size(
            self.formula.shot + length,
            copies * (_TO_START + max(load.values(), default=0)),
            circuit.depth(),
            circuit.num_nonlocal_gates(),
            length,
        )


class JobSplitter:
    """Divides Pubs into as few jobs as the config's limits allow.

    Executions (one shot of one row) are numbered by shot count, then by Pub and row. A job is a
    range [first, last) of them. It holds whole rows with equal shots, as the newest client
    demands, or else some of the shots of one row.
    """

    def __init__(self, pubs: Sequence[Pub], cost_model: QPUCostModel) -> None:
        if not all(np.isfinite(pub.values).all() for pub in pubs):  # the client would submit it
            raise CircuitError("A gate's angle is NaN or infinite, so nothing was sent.")
        self.pubs, self._config, self._costs = pubs, cost_model.config, cost_model
        self._sizes = [cost_model.size(pub.circuit) for pub in pubs]
        self._order = sorted(range(len(pubs)), key=lambda k: pubs[k].shots)
        lengths = [len(pubs[k].values) * pubs[k].shots for k in self._order]
        self._starts: list[int] = np.cumsum([0, *lengths]).tolist()

    def cuts(self) -> list[int]:
        """The boundaries of the jobs, from 0 to the number of executions."""
        limits, rates, cuts = self._config.limits, self._costs.rates, [0]
        seconds = _SHARE_OF_TIME_LIMIT * limits.job_seconds - rates.job
        empty = np.array([limits.executions_per_job, seconds, limits.instructions_per_qubit])
        room, shots_of_job = empty, 0
        for k, (at, end) in zip(self._order, pairwise(self._starts), strict=True):
            shots, size = self.pubs[k].shots, self._sizes[k]
            n_run, each = self._costs.shots_run(shots), rates.shot + size.length
            row = np.array([n_run, rates.row + n_run * each, size.instructions])
            most_shots = int(min(empty[0], (empty[1] - rates.row) / each))
            if most_shots < 1 or size.instructions > empty[2]:
                raise TooLargeError(
                    f"A circuit of depth {size.depth:,} does not fit into one job under the "
                    "config's limits."
                )
            if shots > most_shots:
                rows = range(at, end, shots)
                cuts += [cut for first in rows for cut in range(first, first + shots, most_shots)]
                shots_of_job = 0
                continue
            while at < end:
                if shots != shots_of_job or (room < row).any():
                    cuts.append(at)
                    room, shots_of_job = empty, shots
                n_rows = min((end - at) // shots, max(1, int((room / row).min())))
                room, at = room - n_rows * row, at + n_rows * shots
        return sorted({*cuts, self._starts[-1]})

    def pieces(self, first: int, last: int) -> Iterator[Piece]:
        """The rows of each Pub that the job [first, last) holds."""
        for k, (start, end) in zip(self._order, pairwise(self._starts), strict=True):
            low, high, shots = max(first, start) - start, min(last, end) - start, self.pubs[k].shots
            if low < high:
                yield Piece(k, slice(low // shots, -(-high // shots)), min(shots, high - low))

    def job(self, first: int, last: int) -> list[Pub]:
        """The Pubs to send for the job [first, last)."""
        return [
            self.pubs[k]._replace(values=self.pubs[k].values[rows], shots=shots)
            for k, rows, shots in self.pieces(first, last)
        ]

    def first_part(self, first: int, last: int, n_parts: int = 2) -> int:
        """Where the first of a job's `n_parts` ends: between rows, unless it has only one."""
        shots = next(self.pieces(first, last)).shots
        unit = shots if last - first > shots else 1
        n_units = (last - first) // unit
        return first + max(n_units // n_parts, n_units > 1) * unit

    def usage(self, first: int, last: int) -> Usage:
        """The usage of one job, whose seconds are rounded up as IBM bills them."""
        total = self._unpriced(first, last)
        seconds = self._costs.rates.seconds(total) + total.qpu_seconds
        if self._config.mode == "session":  # billed by the clock, so the rate limit's waits too
            seconds = max(seconds, 60 / self._config.limits.jobs_per_minute)
        return replace(total, qpu_seconds=whole_seconds(seconds))

    def circuit_seconds(self, first: int, last: int) -> float:
        """The lengths of a job's circuits, summed over all its shots."""
        return self._unpriced(first, last).qpu_seconds

    def _unpriced(self, first: int, last: int) -> Usage:
        total = Usage(jobs=1)
        for k, rows, shots in self.pieces(first, last):
            n_rows, size = rows.stop - rows.start, self._sizes[k]
            n_run = n_rows * self._costs.shots_run(shots)
            total += Usage(n_rows, n_run, 0, n_run * size.length, size.depth, size.two_qubit_gates)
        return total

    def total(self) -> Usage:
        """The usage of all the jobs."""
        return sum((self.usage(*job) for job in pairwise(self.cuts())), Usage())

    def signature(self) -> list[float]:
        """A checksum of the Pubs that is stable under rounding and a new transpilation."""
        numbers: list[float] = []
        for circuit, values, shots, *_ in self.pubs:
            weights = np.sin(np.arange(1, len(values) + 1) * math.e)
            numbers += [len(values), shots, circuit.num_clbits, float(weights @ values.sum(axis=1))]
        return numbers

    def joined(self, results: dict[tuple[int, int], list[Counts]]) -> list[Counts]:
        """Each Pub's counts, from those of the pieces of each job."""
        parts = [[(Counts.blank(pub), 0)] for pub in self.pubs]
        for job, counts in sorted(results.items()):
            for piece, part in zip(self.pieces(*job), counts, strict=True):
                parts[piece.pub].append((part, piece.rows.start))
        whole = (Counts.joined(*zip(*of_pub, strict=True)) for of_pub in parts)
        return list(map(Counts.as_asked, whole, self.pubs))


class CountingPubRunner:
    """Charges each call to the current run. Without an `inner` runner, it is a dry run."""

    def __init__(
        self,
        backend: BackendV2,
        config: Config,
        run: Callable[[], Run],
        inner: PubRunner | None,
        bills: Callable[[], list[Bill]] = list,
    ) -> None:
        self.backend, self._current_run, self._inner = backend, run, inner
        self._cost_model = QPUCostModel(backend.target, config, backend, bills)

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        self._current_run().charge(JobSplitter(pubs, self._cost_model).total())
        return list(map(Counts.blank, pubs)) if self._inner is None else self._inner.run(pubs)

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        return self._current_run().remember(key, compute)
