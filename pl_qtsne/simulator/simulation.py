"""Exact simulation of a batch: expectation values or state vectors, and their gradients."""

from typing import NamedTuple

import numpy as np

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.threads import run_in_threads, thread_limit
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import wrapped
from pl_qtsne.errors import require_memory
from pl_qtsne.simulator import sweeps
from pl_qtsne.simulator.cones import cones_of
from pl_qtsne.simulator.program import Program

_KEPT_BYTES = 2**27  # final states up to this size wait for the adjoint sweep; more are redone
_REDONE_BYTES = 2**18  # so many at a time, which stay in the second cache
_ALWAYS_SIMD_WIRES = 16  # up to here, padding rows cost less than compiling a second kernel
_MAX_SIMD_WIRES = 22  # a tile of eight states is then 512 MiB


class Gradient(NamedTuple):
    """The gradient of a scalar with respect to a `Batch`'s arrays, each in that array's shape."""

    shared: np.ndarray
    varying: np.ndarray
    amplitudes: np.ndarray | None = None  # ∂/∂Re + i·∂/∂Im


def require_room_for(n_wires: int, n_states: int) -> None:
    """Raise `TooLargeError` unless `n_states` state vectors of `n_wires` qubits fit in memory."""
    require_memory(
        16 * n_states << min(n_wires, 64),
        f"Simulating {n_wires} qubits",
        "Use fewer qubits: each one less halves the memory. A wide model needs few layers, since "
        "each readout's light cone is then simulated by itself.",
    )


def require_room_to_train(structure: Structure) -> None:
    """Refuse ahead of time a circuit from |0…0⟩ whose widest light cone would not fit."""
    require_room_for(max(program.n_wires for program in cones_of(structure, True).programs), 2)


class Simulation:
    """One exact run of a batch: `values` if the structure has Pauli words, and else `states`."""

    def __init__(self, batch: Batch, differentiable: bool = False) -> None:
        self._batch, n_rows = batch, len(batch)
        self._programs, n_values, self._products = cones_of(
            batch.structure, batch.amplitudes is None
        )
        n_wires = max(program.n_wires for program in self._programs)
        use_simd = n_wires <= (_MAX_SIMD_WIRES if n_rows > 2 else _ALWAYS_SIMD_WIRES)
        self._width = simd.REGISTER_WIDTH if use_simd else 1
        self._n_tiles = -(-n_rows // self._width)
        self._work = sum(program.work for program in self._programs)
        at_work = (1 + differentiable) * min(self._n_tiles, thread_limit()) * self._width
        require_room_for(n_wires, at_work + (0 if n_values else 2 * n_rows))

        self._shared, self._varying = (
            _doubles(wrapped(batch.shared)),
            _doubles(wrapped(batch.varying)),
        )
        self._empty = np.empty((n_rows, 0))
        self._starts = self._empty if batch.amplitudes is None else _pairs(batch.amplitudes)
        self._values = np.empty((n_rows, n_values))
        self._ends = self._empty if n_values else np.empty((n_rows, 2 << n_wires))
        self._kept: list[np.ndarray] | None = None
        n_amplitudes = sum(1 << program.n_wires for program in self._programs)
        if differentiable and 16 * n_amplitudes * self._n_tiles * self._width <= _KEPT_BYTES:
            self._kept = [self._states(program, self._n_tiles) for program in self._programs]
        run_in_threads(self._evolve, self._n_tiles, self._work)

    @property
    def values(self) -> np.ndarray:
        """The (rows, words) expectation values."""
        return self._products.values(self._values) if self._products else self._values

    @property
    def states(self) -> np.ndarray:
        """The (rows, 2**n_wires) final amplitudes, for a structure without words."""
        return self._ends.view(complex) * self._phases()

    @property
    def probabilities(self) -> np.ndarray:
        """The (rows, 2**n_wires) probabilities |states|²."""
        return np.square(self._ends[:, ::2]) + np.square(self._ends[:, 1::2])

    def gradient(self, cotangents: np.ndarray, by_amplitudes: bool = False) -> Gradient:
        """The vector-Jacobian product, by the adjoint method.

        `cotangents` has the shape of `values`, or of `states` as ∂/∂Re + i·∂/∂Im. `by_amplitudes`
        also asks for the gradient with respect to the initial amplitudes.
        """
        by_values = by_ends = by_starts = self._empty
        if not self._values.shape[1]:
            by_ends = _pairs(cotangents * self._phases().conj())
        elif self._products:
            by_values = _doubles(self._products.pull_back(self._values, cotangents))
        else:
            by_values = _doubles(cotangents)
        if by_amplitudes:
            by_starts = np.empty_like(self._starts)
        # Sums are taken tile by tile, so that they do not depend on the thread count.
        by_shared = np.zeros((self._n_tiles, len(self._shared)))
        by_varying = np.zeros(self._varying.shape)
        kept, self._kept = self._kept, None  # the sweep undoes them in place

        def sweep(start: int, stop: int) -> None:
            for k, program in enumerate(self._programs):
                code, (adjoint, table) = program.packed[0], self._scratch(program)
                at_once = stop - start if kept else max(1, _REDONE_BYTES // adjoint.nbytes)
                states = kept[k][start:stop] if kept else self._states(program, at_once)
                for first in range(start, stop, at_once):
                    last = min(first + at_once, stop)
                    rows = slice(first * self._width, last * self._width)
                    if not kept:
                        self._forward(program, rows, states, table)
                    given = code, self._shared, self._varying[rows], states, adjoint[0], table
                    gradients = by_shared[first:last], by_varying[rows], by_starts[rows]
                    sweeps.backward(*given, by_values[rows], by_ends[rows], *gradients)

        if self._n_tiles:
            run_in_threads(sweep, self._n_tiles, 3 * self._work)
        gradient = Gradient(
            by_shared.sum(axis=0), by_varying, by_starts.view(complex) if by_starts.size else None
        )
        if by_ends.size:
            by_phase = -(cotangents.conj() * self.states).sum(axis=1).imag
            of_shared, of_varying = np.split(self._phase_rates(), [len(self._shared)])
            gradient.shared[:] += by_phase.sum() * of_shared
            gradient.varying[:] += np.outer(by_phase, of_varying)
        return gradient

    def _evolve(self, start: int, stop: int) -> None:
        rows = slice(start * self._width, stop * self._width)
        for k, program in enumerate(self._programs):
            state, table = self._scratch(program)
            self._forward(program, rows, self._kept[k][start:stop] if self._kept else state, table)

    def _forward(
        self, program: Program, rows: slice, states: np.ndarray, table: np.ndarray
    ) -> None:
        given = program.packed[0], self._shared, self._varying[rows], self._starts[rows]
        sweeps.forward(*given, states, table, self._values[rows], self._ends[rows])

    def _states(self, program: Program, n_tiles: int) -> np.ndarray:
        return simd.registers((n_tiles, program.tile_size), self._width)

    def _scratch(self, program: Program) -> tuple[np.ndarray, np.ndarray]:
        """One tile of states, and a table."""
        room = simd.registers((program.tile_size + program.packed[1],), self._width)
        return room[: program.tile_size].reshape(1, -1), room[program.tile_size :]

    def _phase_rates(self) -> np.ndarray:
        rates = np.zeros(len(self._shared) + self._varying.shape[1])
        for param_index, rate in self._programs[0].phase_rates.items():
            rates[param_index] = rate
        return rates

    def _phases(self) -> np.ndarray:
        phases = self._programs[0].phase + wrapped(self._batch.table()) @ self._phase_rates()
        return np.exp(1j * phases)[:, None]


def _doubles(array: np.ndarray) -> np.ndarray:
    """Contiguous and writable, or numba would compile the kernels again for another type."""
    doubles = np.ascontiguousarray(array, np.float64)
    return doubles if doubles.flags.writeable else doubles.copy()


def _pairs(amplitudes: np.ndarray) -> np.ndarray:
    return _doubles(np.ascontiguousarray(amplitudes, complex).view(np.float64))
