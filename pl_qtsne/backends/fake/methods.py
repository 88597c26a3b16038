"""The choice among a circuit's samplers by estimated time, and the refusal of what none can do.

The estimates are for one core of a laptop. They use no clock, so that a seed repeats a run.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from qiskit import QuantumCircuit
from qiskit.providers import BackendV2

from pl_qtsne._kernels.simd import WIDTH
from pl_qtsne.backends.compile.translation import bits_read, gates_of
from pl_qtsne.backends.fake.islands import Angles, are_simple, islands_of, linear_angles
from pl_qtsne.backends.fake.noise import Noise, StoredNoise, noise_of
from pl_qtsne.backends.fake.samplers import (
    MAX_DENSITY_QUBITS,
    BackendSampler,
    ExactSampler,
    Sampler,
    SweepSampler,
    on_active_qubits,
)
from pl_qtsne.backends.fake.schedule import Stage, amplitudes_touched, schedule
from pl_qtsne.backends.fake.trajectories import TrajectoryProgram
from pl_qtsne.errors import TooLargeError, require_memory

_MAX_ROW_SECONDS = 300  # a row cannot be shared among workers
_MAX_SECONDS = 1800  # of one call on one machine
_SECONDS_TO_WARN = 120
SECONDS_PER_TASK = 0.05
_WORK_PER_TASK = 2**28  # of exact distributions: lines of code × size of the state × rows
_LEAST_ROWS = 64  # of such a task, so that its tiles can still be shared among threads
_TOO_SHORT_TO_CHOOSE = 0.02  # seconds. Preparing a second method takes as long
_MOST_QUBITS_COUNTED = 200  # so that 2**n stays a float

# Seconds: about twice those measured on a core with AVX-512.
_EXACT_WORK, _EXACT_OUTCOME, _EXACT_BIT = 2e-10, 5e-8, 2e-8
_SWEEP_GATE, _SWEEP_BLOCK, _SWEEP_AMPLITUDE = 1e-7, 4e-8, 1e-9
_AER_ROW, _AER_SHOT, _AER_AMPLITUDE, _AER_OTHER_METHOD = 0.015, 2e-6, 2e-9, 1.0
_AER_DENSE_METHODS = ("automatic", "statevector", "density_matrix")


class Method(NamedTuple):
    """A sampler, with its estimated cost for `n_rows` rows. It is built by the call."""

    sampler: Callable[[], Sampler]
    seconds: float
    n_rows: int
    rows_per_task: int
    n_bytes: int  # of the state, where that can be large
    job: str  # for a refusal

    @property
    def row_seconds(self) -> float:
        return self.seconds / max(1, self.n_rows)

    @property
    def is_too_slow(self) -> bool:
        """Whether one machine would refuse it."""
        return self.row_seconds > _MAX_ROW_SECONDS or self.seconds > _MAX_SECONDS


class Methods:
    """The ways to sample a circuit on a local backend."""

    def __init__(self, circuit: QuantumCircuit, backend: BackendV2) -> None:
        self._circuit, self._backend, self._noise = circuit, backend, noise_of(backend)
        self._steps, self._read = gates_of(circuit), bits_read(circuit)
        self._n_qubits = len({*self._read, *(q for _, qubits in self._steps for q in qubits)})
        self._is_ideal = type(self._noise) is Noise

    def fastest(self, n_rows: int, shots: int) -> Method:
        exact = self._exact(n_rows, shots)
        if exact and exact.seconds < _TOO_SHORT_TO_CHOOSE:
            return exact
        methods = exact or self._by_backend(n_rows, shots), self._sweep(n_rows, shots)
        return min(filter(None, methods), key=lambda method: method.seconds)

    def _job(self, shots: int, at_once: int) -> str:
        kind = "qubits" if self._is_ideal else "noisy qubits"
        return f"Simulating {shots:,} shots of {self._n_qubits} {kind}, {at_once} of them at once,"

    def _exact(self, n_rows: int, shots: int) -> Method | None:
        if (sampler := self._exact_sampler) is None:
            return None
        n_bits = len(self._read)
        draw = _EXACT_OUTCOME * 2**n_bits if sampler.as_table else _EXACT_BIT * shots * n_bits
        seconds = _EXACT_WORK * sampler.work * _whole_tiles(n_rows) + draw * n_rows
        rows = max(_LEAST_ROWS, _WORK_PER_TASK // sampler.work)
        widest = max(len(island.bits) for island in sampler.islands)
        return Method(lambda: sampler, seconds, n_rows, rows, 0, self._job(shots, widest))

    def _sweep(self, n_rows: int, shots: int) -> Method | None:
        if not (stages := self._stages):
            return None
        widest = max(len(stage.alive) for stage in stages)
        amplitudes = min(amplitudes_touched(stages), 2**_MOST_QUBITS_COUNTED)
        shot = _SWEEP_BLOCK * len(stages) + _SWEEP_AMPLITUDE * amplitudes
        row = _SWEEP_GATE * len(self._steps) + shot * _whole_tiles(shots)
        rows, job = math.ceil(SECONDS_PER_TASK / row), self._job(shots, widest)
        n_bytes = 16 * WIDTH << widest
        return Method(lambda: self._sweep_sampler, row * n_rows, n_rows, rows, n_bytes, job)

    def _by_backend(self, n_rows: int, shots: int) -> Method:
        n_qubits, size = self._n_qubits, 2 ** min(self._n_qubits, _MOST_QUBITS_COUNTED)
        is_dense = not self._is_ideal and n_qubits <= MAX_DENSITY_QUBITS
        size, runs = (size**2, 1) if is_dense else (size, 1 if self._is_ideal else shots)
        row = _AER_ROW + _AER_SHOT * shots + _AER_AMPLITUDE * size * runs * len(self._steps)
        if getattr(self._backend.options, "method", "automatic") not in _AER_DENSE_METHODS:
            row, size = _AER_OTHER_METHOD, 0  # the user's choice, whose cost we cannot tell
        job = self._job(shots, n_qubits)
        return Method(lambda: self._backend_sampler, row * n_rows, n_rows, 1, 16 * size, job)

    @cached_property
    def _exact_sampler(self) -> ExactSampler | None:
        islands = self._noise and islands_of(self._circuit, self._noise)
        return ExactSampler(islands, len(self._read)) if islands else None

    @cached_property
    def _angles(self) -> Angles | None:
        columns = {parameter: k for k, parameter in enumerate(self._circuit.parameters)}
        return linear_angles(self._steps, columns) if are_simple(self._steps) else None

    @cached_property
    def _stages(self) -> list[Stage]:
        """The sweep, or nothing if only the backend knows the noise or the gates."""
        if self._noise is None or self._angles is None:
            return []
        return schedule([qubits for _, qubits in self._steps], self._read)

    @cached_property
    def _sweep_sampler(self) -> SweepSampler:
        assert self._noise is not None and self._angles is not None
        program = TrajectoryProgram(self._steps, self._stages, self._read, self._noise)
        return SweepSampler(self._angles, program, len(self._read))

    @cached_property
    def _backend_sampler(self) -> BackendSampler:
        if isinstance(self._noise, StoredNoise):
            return on_active_qubits(self._circuit, self._noise)
        return BackendSampler(self._backend, self._circuit)


def require_feasible(methods: Sequence[Method], on_one_machine: bool) -> None:
    """Refuse the methods of one call if they need too much time or memory. Warn of a long wait."""
    advice = "Use fewer qubits, layers or shots, or gates that join only neighbours on a chain."
    for method in methods:
        if method.row_seconds > _MAX_ROW_SECONDS:
            raise TooLargeError(
                f"{method.job} would take {_duration(method.row_seconds)} for each row, and the "
                f"limit is {_MAX_ROW_SECONDS // 60} minutes. {advice}"
            )
        require_memory(method.n_bytes, method.job, advice)
    seconds = sum(method.seconds for method in methods)
    if not on_one_machine or seconds < _SECONDS_TO_WARN:
        return
    job = max(methods, key=lambda method: method.seconds).job
    if seconds > _MAX_SECONDS:
        raise TooLargeError(
            f"{job} would take {_duration(seconds)} for all rows, and the limit is "
            f"{_MAX_SECONDS // 60} minutes. {advice} An executor lifts this limit."
        )
    warnings.warn(f"{job} will take {_duration(seconds)} of one core for all rows.", stacklevel=2)


def _duration(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:,.0f} hours" if seconds < 365 * 24 * 3600 else "over a year"


def _whole_tiles(count: int) -> int:
    return -(-count // WIDTH) * WIDTH
