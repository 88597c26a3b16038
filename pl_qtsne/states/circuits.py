"""States given as circuits. Only their gates and angles are kept."""

import inspect
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pennylane as qp
import torch
from pennylane.operation import Channel

from pl_qtsne.circuits.blocks import Group, QuantumFunction, TracedBlock, name_of
from pl_qtsne.circuits.gates import Gate, decompose
from pl_qtsne.circuits.preparation import Preparation, grouped
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import CircuitError, InputError, require_count
from pl_qtsne.mps.evolution import chain_sites
from pl_qtsne.states.base import Estimates, States, refuse_first, stacked
from pl_qtsne.states.exact import joined_wires
from pl_qtsne.states.mps import MAX_DENSE_SITES, MpsStates, circuits_as_mps
from pl_qtsne.states.tiles import TiledMatrix

MAX_QUBITS = 1000


class CircuitStates(States):
    """States given as circuits, with one `Preparation` for each distinct sequence of gates."""

    kind, needs_device = "circuits", True

    def __init__(self, parts: list[Preparation]) -> None:
        self._parts, self.n_qubits = parts, parts[0].n_wires
        faulty = np.zeros(len(self), dtype=bool)
        for part in parts:
            faulty[part.rows] = ~np.isfinite(part.angles).all(axis=1)
        refuse_first(faulty, lambda _: "has a gate whose angle is NaN or infinite")

    @classmethod
    def of_groups(cls, groups: list[Group], n_qubits: int) -> "CircuitStates":
        """The states that a compiled block prepares from its arguments."""
        return cls(
            [
                Preparation(
                    np.arange(len(angles)) if members is None else np.array(members),
                    n_qubits,
                    gates,
                    angles.numpy(force=True).copy(),
                )
                for members, gates, angles, _ in groups
            ]
        )

    def preparations(self) -> list[Preparation]:
        return self._parts

    @property
    def default_metric(self) -> str:
        return MpsStates.default_metric if self._is_wide else super().default_metric

    def as_mps(self) -> MpsStates | None:
        return self._mps

    def expectations(self, words: Sequence[Word]) -> Estimates:
        return self._mps.expectations(words) if self._mps else super().expectations(words)

    def overlaps(self) -> TiledMatrix:
        return self._mps.overlaps() if self._mps else super().overlaps()

    @cached_property
    def _is_wide(self) -> bool:
        return max(map(len, joined_wires(self._parts))) > MAX_DENSE_SITES

    @cached_property
    def _mps(self) -> MpsStates | None:
        if not self._is_wide:
            return None
        sites = chain_sites(self._parts)
        moved = [part.on_wires(sites.tolist(), self.n_qubits) for part in self._parts]
        chains = circuits_as_mps(moved)
        return None if chains is None else MpsStates(chains.tensors, sites)

    def _take(self, rows: np.ndarray) -> States:
        part_of, place = np.empty((2, len(self)), dtype=int)
        for k, part in enumerate(self._parts):
            part_of[part.rows], place[part.rows] = k, range(len(part.rows))
        chosen = {k: np.flatnonzero(part_of[rows] == k) for k in np.unique(part_of[rows])}
        return CircuitStates(
            [self._parts[k].take(place[rows[new]])._replace(rows=new) for k, new in chosen.items()]
        )

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self._parts)


def traced_states(qfunc: QuantumFunction, params: Any, n_qubits: int) -> CircuitStates:
    """Trace the function once for all rows if it allows that, and row by row otherwise."""
    if isinstance(qfunc, qp.QNode):
        raise CircuitError(
            "qfunc is a QNode, which ends in a measurement. Pass a function that only applies the "
            "gates."
        )
    if not callable(qfunc):
        raise InputError(f"qfunc must be a quantum function, but it is {qfunc!r}.")
    n_qubits = require_count("n_qubits", n_qubits, highest=MAX_QUBITS)
    rows = stacked("params", params)
    wires = inspect.signature(qfunc).parameters.get("wires")
    call = qfunc
    if wires is not None and (wires.default is wires.empty or wires.default is None):
        call = partial(qfunc, wires=list(range(n_qubits)))

    def function(row: Any, wires: Any = None) -> Any:
        return call(row)

    function.__name__ = name_of(qfunc)
    block = TracedBlock("circuit", function, rows.shape[1:], n_qubits)
    trace = partial(_trace, block, rows)
    ends = {row: trace(row) for row in (0, len(rows) - 1)}
    if rows.dtype.kind == "f":
        group = block.trace_together(torch.tensor(rows.reshape(len(rows), -1), dtype=torch.float64))
        if group is not None and all(
            group.gates == gates and np.allclose(group.angles[row].detach(), angles, 1e-12, 1e-12)
            for row, (gates, angles) in ends.items()
        ):
            return _with_gates(CircuitStates.of_groups([group], n_qubits), block)
    return _with_gates(CircuitStates(grouped(map(trace, range(len(rows))), n_qubits)), block)


def _trace(block: TracedBlock, rows: np.ndarray, row: int) -> tuple[tuple[Gate, ...], list[float]]:
    argument = rows[row].astype(float) if rows.dtype.kind == "f" else rows[row].copy()
    try:
        with qp.QueuingManager.stop_recording():
            tape = qp.tape.make_qscript(block.function)(argument)
            if tape.measurements or any("Measure" in op.name for op in tape.operations):
                raise block.refusal("has measurements, and must only apply gates")
            if any(isinstance(operator, Channel) for operator in tape.operations):
                raise block.refusal("has a noise channel. Use States.from_density_matrices")
            gates, angles = block.compiled(tape, decompose(tape, lambda _: False).operations)
            return gates, [float(qp.math.toarray(angle)) for angle in angles]
    except CircuitError as error:
        raise CircuitError(f"State {row}: {error}") from error
    except Exception as error:
        raise CircuitError(
            f"State {row}: {name_of(block.function)} failed on its row of params, of shape "
            f"{argument.shape} ({type(error).__name__}: {error})."
        ) from error


def _with_gates(states: CircuitStates, block: TracedBlock) -> CircuitStates:
    if not any(part.gates for part in states.preparations()):
        raise block.refusal("applies no gate. For amplitudes, use States.from_vectors")
    return states
