"""The QPU seconds of Pubs by IBM's formula, their division into jobs, and a counting runner."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from pl_qtsne.backends.config import Config
from pl_qtsne.backends.pubs import Counts, Pub, PubRunner
from pl_qtsne.errors import CircuitError, TooLargeError
from pl_qtsne.runs.run import Run
from pl_qtsne.runs.usage import USUAL_CIRCUIT_SECONDS, Usage

# The control system's instructions for a gate, at least. Any other gate is taken to need 5.
_INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_TO_START = 50
_TWIRLS = 32  # the most random copies that the service makes of a circuit by default
_SHARE_OF_TIME_LIMIT = 0.5  # the formula is rough, and a job that runs over is billed and lost
_MAX_KNOWN_CIRCUITS = 256


class Size(NamedTuple):
    """What one circuit costs."""

    seconds: float  # of one execution
    instructions: int  # on the busiest qubit
    depth: int
    two_qubit_gates: int


class Piece(NamedTuple):
    """Rows of one Pub within a job."""

    pub: int
    rows: slice
    shots: int


class QPUCostModel:
    """The `Size` of circuits on one backend and config, with a cache."""

    def __init__(self, target: Target, config: Config) -> None:
        self._target, self.config = target, config
        self._known: dict[int, tuple[QuantumCircuit, Size]] = {}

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
            self.config.limits.rep_delay_seconds + length,
            copies * (_TO_START + max(load.values(), default=0)),
            circuit.depth(),
            circuit.num_nonlocal_gates(),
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
        self.pubs, self._config = pubs, cost_model.config
        self._sizes = [cost_model.size(pub.circuit) for pub in pubs]
        self._order = sorted(range(len(pubs)), key=lambda k: pubs[k].shots)
        lengths = [len(pubs[k].values) * pubs[k].shots for k in self._order]
        self._starts: list[int] = np.cumsum([0, *lengths]).tolist()

    def cuts(self) -> list[int]:
        """The boundaries of the jobs, from 0 to the number of executions."""
        limits, cuts = self._config.limits, [0]
        seconds = _SHARE_OF_TIME_LIMIT * limits.job_seconds - limits.job_overhead_seconds
        empty = np.array([limits.executions_per_job, seconds, limits.instructions_per_qubit])
        room, shots_of_job = empty, 0
        for k, (at, end) in zip(self._order, pairwise(self._starts), strict=True):
            shots, size = self.pubs[k].shots, self._sizes[k]
            row = np.array([shots, shots * size.seconds, size.instructions])
            most_shots = int(min(empty[0], empty[1] / size.seconds))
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

    def middle(self, first: int, last: int) -> int:
        """Where a job can be cut in two: between rows, unless it has only one."""
        shots = next(self.pieces(first, last)).shots
        unit = shots if last - first > shots else 1
        return first + (last - first) // unit // 2 * unit

    def usage(self, first: int, last: int) -> Usage:
        """seconds = overhead + Σ (rep_delay + circuit length) × executions, for one job."""
        limits = self._config.limits
        total = Usage(jobs=1, qpu_seconds=limits.job_overhead_seconds)
        for k, rows, shots in self.pieces(first, last):
            n_rows, size = rows.stop - rows.start, self._sizes[k]
            total += Usage(n_rows, n_rows * shots, 0, n_rows * shots * size.seconds, *size[2:])
        if self._config.mode == "session":  # billed by the clock, so the rate limit's waits too
            total += Usage(qpu_seconds=max(0, 60 / limits.jobs_per_minute - total.qpu_seconds))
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
        self, backend: BackendV2, config: Config, run: Callable[[], Run], inner: PubRunner | None
    ) -> None:
        self.backend, self._current_run, self._inner = backend, run, inner
        self._cost_model = QPUCostModel(backend.target, config)

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        self._current_run().charge(JobSplitter(pubs, self._cost_model).total())
        return list(map(Counts.blank, pubs)) if self._inner is None else self._inner.run(pubs)

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        return self._current_run().remember(key, compute)
