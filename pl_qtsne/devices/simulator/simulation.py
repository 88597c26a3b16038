"""Simulating a batch exactly: its words or its states, and their derivatives."""

from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.light_cone import without_idle_gates, without_idle_wires
from pl_qtsne.cpu import lanes
from pl_qtsne.cpu.memory import require_memory
from pl_qtsne.cpu.threads import run_in_threads, thread_limit
from pl_qtsne.devices.simulator import sweeps
from pl_qtsne.devices.simulator.program import lower

_KEPT_BYTES = 2**27  # final states up to this size wait for the adjoint sweep; more are redone
_WIRES_ALWAYS_IN_LANES = 12  # up to here, empty lanes cost less than compiling a second kernel
_MAX_WIRES_IN_LANES = 22  # a tile of eight states is then 512 MiB


class Gradient(NamedTuple):
    """The derivatives of a real number by the parts of a batch."""

    shared: np.ndarray
    varying: np.ndarray
    amplitudes: np.ndarray | None = None  # ∂/∂Re + i·∂/∂Im


def require_room_for(n_wires: int, n_states: int) -> None:
    """Refuse a simulation whose state vectors would not fit in memory."""
    require_memory(
        16 * n_states << min(n_wires, 64),
        f"Simulating {n_wires} qubits",
        "Use fewer qubits: each one less halves the memory.",
    )


class Simulation:
    """One run of a batch. If its structure has words, these are read; if not, the states are."""

    def __init__(self, batch: Batch, differentiable: bool = False) -> None:
        self._batch = batch
        self._from_zero = batch.amplitudes is None
        structure = batch.structure
        if structure.words:
            structure = (without_idle_wires if self._from_zero else without_idle_gates)(structure)
        n_wires = structure.n_wires
        in_lanes = n_wires <= (_MAX_WIRES_IN_LANES if len(batch) > 2 else _WIRES_ALWAYS_IN_LANES)
        self._width = lanes.WIDTH if in_lanes else 1
        n_tiles = -(-len(batch) // self._width)
        self._keeps_states = not (structure.words and self._from_zero) or (
            differentiable and 16 * n_tiles * self._width << n_wires <= _KEPT_BYTES
        )
        held = 3 * n_tiles if self._keeps_states else 2 * min(n_tiles, thread_limit())
        require_room_for(n_wires, held * self._width)

        self._program = lower(structure, self._from_zero)
        self._shared = np.array(batch.shared, dtype=np.float64)
        self._varying = lanes.to_tiles(batch.varying, self._width)
        self._values = lanes.empty((n_tiles, len(structure.words)), self._width)
        self._final: np.ndarray | None = self._evolve_all()

    @property
    def values(self) -> np.ndarray:
        """<word> for each row and word."""
        return lanes.from_tiles(self._values, len(self._batch))

    @property
    def states(self) -> np.ndarray:
        """The final state of each row, for a structure without words."""
        assert self._final is not None
        return lanes.from_tiles(self._final, len(self._batch)).view(complex) * self._phases()

    @property
    def probabilities(self) -> np.ndarray:
        """|states|², without the cost of their global phases."""
        assert self._final is not None
        squares = np.square(self._final)
        return lanes.from_tiles(squares[:, ::2] + squares[:, 1::2], len(self._batch))

    def gradient(self, cotangents: np.ndarray) -> Gradient:
        """Pull back a number's derivatives by `values`, or by `states` as ∂/∂Re + i·∂/∂Im."""
        batch, program = self._batch, self._program
        if self._final is None and self._keeps_states:
            self._final = self._evolve_all()
        by_shared = np.zeros((len(self._varying), len(self._shared)))
        by_varying = np.zeros_like(self._varying)
        adjoints, by_phase = None, None
        if not len(program.code.words):
            by_phase = -(cotangents.conj() * self.states).sum(axis=1).imag
            adjoints = self._state_tiles(cotangents * self._phases().conj() / 2)
            cotangents = np.zeros((len(batch), 0))
        elif not self._from_zero:
            adjoints = self._new_states(len(self._varying))
        weights = lanes.to_tiles(cotangents, self._width)
        final, self._final = self._final, None  # the sweep undoes them in place

        def sweep(start: int, stop: int) -> None:
            adjoint = self._new_states(1) if adjoints is None else adjoints[start:stop]
            table = lanes.empty((program.table_size,), self._width)

            def undo(tiles: slice, states: np.ndarray) -> None:
                angles = (self._shared, self._varying[tiles])
                slopes = (by_shared[tiles], by_varying[tiles])
                sweeps.backward(
                    program.code, *angles, states, adjoint, table, weights[tiles], *slopes
                )

            if final is not None:
                return undo(slice(start, stop), final[start:stop])
            state = self._new_states(1)
            for tile in range(start, stop):
                self._evolve(slice(tile, tile + 1), state)
                undo(slice(tile, tile + 1), state)
            return None

        run_in_threads(sweep, len(self._varying), 3 * program.work)
        gradient = Gradient(by_shared.sum(axis=0), lanes.from_tiles(by_varying, len(batch)))
        if by_phase is not None:
            rates = np.split(self._phase_rates(), [len(self._shared)])
            gradient.shared[:] += by_phase.sum() * rates[0]
            gradient.varying[:] += np.outer(by_phase, rates[1])
        if adjoints is None or self._from_zero:
            return gradient
        return gradient._replace(
            amplitudes=2 * lanes.from_tiles(adjoints, len(batch)).view(complex)
        )

    def _evolve_all(self) -> np.ndarray | None:
        final = None
        if self._batch.amplitudes is not None:
            final = self._state_tiles(self._batch.amplitudes)
        elif self._keeps_states:
            final = self._new_states(len(self._varying))

        def sweep(start: int, stop: int) -> None:
            states = self._new_states(1) if final is None else final[start:stop]
            self._evolve(slice(start, stop), states)

        run_in_threads(sweep, len(self._varying), self._program.work)
        return final

    def _evolve(self, tiles: slice, states: np.ndarray) -> None:
        table = lanes.empty((self._program.table_size,), self._width)
        angles = (self._shared, self._varying[tiles])
        sweeps.forward(
            self._program.code, *angles, states, table, self._from_zero, self._values[tiles]
        )

    def _new_states(self, n_tiles: int) -> np.ndarray:
        return lanes.empty((n_tiles, 2 << self._program.n_wires), self._width)

    def _state_tiles(self, states: np.ndarray) -> np.ndarray:
        parts = np.ascontiguousarray(states, dtype=complex).view(np.float64)
        return lanes.to_tiles(parts, self._width)

    def _phase_rates(self) -> np.ndarray:
        rates = np.zeros(len(self._shared) + self._batch.varying.shape[1])
        rates[list(self._program.phase_rates)] = list(self._program.phase_rates.values())
        return rates

    def _phases(self) -> np.ndarray:
        phases = self._program.phase + self._batch.table() @ self._phase_rates()
        return np.exp(1j * phases)[:, None]
