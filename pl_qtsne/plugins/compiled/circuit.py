"""A tape whose parameters are tracers, as a function from arrays to results."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.tape import QuantumScript

from pl_qtsne.circuits.batch import Batch, Hashed, Structure, map_wires
from pl_qtsne.circuits.decomposition import parameters_of
from pl_qtsne.circuits.gates import decompose, operators
from pl_qtsne.circuits.preparation import amplitude_positions
from pl_qtsne.plugins.compiled.measurements import compile_measurements
from pl_qtsne.plugins.compiled.tracer import (
    Replay,
    Trace,
    Tracer,
    UntraceableError,
    position_of,
    value_of,
    view_of,
)
from pl_qtsne.plugins.fusion import Layout
from pl_qtsne.plugins.tapes import starts_with_amplitudes
from pl_qtsne.simulator.simulation import Simulation, require_room_for

Pullback = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class Gather:
    """A (*shape, angles) table: scales · flat[indices] + offsets.

    `flat` is a zero followed by the sources' entries, and `starts` has each source's first place.
    """

    def __init__(self, angles: list[Any], shape: tuple[int, ...], starts: dict[int, int]) -> None:
        self.indices = np.zeros((*shape, len(angles)), np.intp)
        self.scales, self.offsets = np.ones(len(angles)), np.zeros(self.indices.shape)
        for k, angle in enumerate(angles):
            if isinstance(angle, Tracer):
                source, indices, self.scales[k], self.offsets[..., k] = view_of(angle)
                self.indices[..., k] = starts[source] + indices
            else:
                self.offsets[..., k] = value_of(angle)

    def __call__(self, flat: np.ndarray) -> np.ndarray:
        return flat.take(self.indices) * self.scales + self.offsets

    def pull_back(self, cotangent: np.ndarray, size: int) -> np.ndarray:
        return np.bincount(self.indices.ravel(), (cotangent * self.scales).ravel(), size)


class TracedCircuit:
    """The gates and measurements of a traced tape.

    `sources` computes, from the trace's inputs, the arrays in which all angles are affine. The
    initial amplitudes follow them, if they are traced.
    """

    def __init__(self, tape: QuantumScript, trace: Trace) -> None:
        observed = [p for m in tape.measurements if m.obs is not None for p in parameters_of(m.obs)]
        if any(map(_is_tracer, observed)):
            raise UntraceableError("an observable depends on an argument")
        prepares = starts_with_amplitudes(tape)
        tape = decompose(tape, _is_tracer, prepares, derivative_order=2)
        labels = {label: wire for wire, label in enumerate(tape.wires)}
        self._n_rows = tape.batch_size or 1
        steps = tape.operations[prepares:]

        layout = Layout.of(steps)
        shared, varying = ([steps[k].data[0] for k in some] for some in layout[1:])
        if any(np.iscomplexobj(value_of(angle)) for angle in shared + varying):
            raise UntraceableError("an angle is complex")
        gates = map_wires(layout.gates, labels)
        self._measurements = [measurement.map_wires(labels) for measurement in tape.measurements]
        self._measure = compile_measurements(self._measurements, len(labels), prepares)
        self._structure = Structure(len(labels), Hashed(gates), self._measure.words)

        positions = sorted({view_of(a).source for a in shared + varying if _is_tracer(a)})
        sizes = [value_of(trace.tracers[position]).size for position in positions]
        self._parts = list(starmap(slice, pairwise(accumulate(sizes, initial=1))))
        starts = {k: part.start for k, part in zip(positions, self._parts, strict=True)}
        self._shared = Gather(shared, (), starts)
        self._varying = Gather(varying, (self._n_rows,), starts)

        self._prepared_wires = [labels[label] for label in tape[0].wires] if prepares else []
        self._amplitudes = None  # if they are constant
        if prepares:
            self._places = amplitude_positions(self._prepared_wires, len(labels))
            if _is_tracer(tape[0].data[0]):
                positions.append(position_of(tape[0].data[0]))
            else:
                self._amplitudes = value_of(tape[0].data[0]).copy()
        self.sources = Replay(trace, positions)
        if trace.refusal:
            raise UntraceableError(trace.refusal)

    def run(self, sources: Sequence[np.ndarray], differentiable: bool) -> tuple[Any, Pullback]:
        """Each measurement's results, by rows, and their pullback to the sources."""
        n_affine = len(self._parts)
        flat = np.concatenate([[0.0], *sources[:n_affine]], axis=None)
        amplitudes = None
        if self._prepared_wires:
            require_room_for(self._structure.n_wires, self._n_rows)
            amplitudes = np.zeros((self._n_rows, 2**self._structure.n_wires), complex)
            amplitudes[:, self._places] = self._initial(sources)
        batch = Batch(self._structure, self._shared(flat), self._varying(flat), amplitudes)
        simulation = Simulation(batch, differentiable)
        results, through_measurements = self._measure(simulation)

        def pull_back(cotangents: Sequence[np.ndarray]) -> list[np.ndarray]:
            by_rows = [c.reshape(r.shape) for c, r in zip(cotangents, results, strict=True)]
            gradient = simulation.gradient(through_measurements(by_rows), len(sources) > n_affine)
            by_flat = self._shared.pull_back(gradient.shared, len(flat))
            by_flat = by_flat + self._varying.pull_back(gradient.varying, len(flat))
            gradients = [
                by_flat[part].reshape(source.shape)
                for part, source in zip(self._parts, sources, strict=False)
            ]
            if gradient.amplitudes is not None:
                by_state = gradient.amplitudes[:, self._places]
                by_state = by_state if sources[-1].ndim == 2 else by_state.sum(axis=0)
                gradients.append(by_state if np.iscomplexobj(sources[-1]) else by_state.real)
            return gradients

        return results, pull_back

    @qp.QueuingManager.stop_recording()
    def backpropagated(self, sources: Sequence[Any], interface: str) -> list[Any]:
        """The results from `default.qubit`, which has derivatives of every order."""
        parts = [qp.math.reshape(source, (-1,)) for source in sources[: len(self._parts)]]
        parts = [qp.math.asarray(np.zeros(1), like=interface), *parts]
        flat = qp.math.concatenate(parts, like=interface)
        shared, varying = (
            flat[table.indices] * qp.math.convert_like(table.scales, flat)
            + qp.math.convert_like(table.offsets, flat)
            for table in (self._shared, self._varying)
        )
        steps = operators(self._structure.gates, [*shared, *qp.math.transpose(varying)])
        if self._prepared_wires:
            steps.insert(0, qp.StatePrep(self._initial(sources), self._prepared_wires))
        device = qp.device("default.qubit", wires=self._structure.n_wires, seed=0)
        (results,) = qp.execute([QuantumScript(steps, self._measurements)], device, "backprop")
        return list(results) if len(self._measurements) > 1 else [results]

    def _initial(self, sources: Sequence[Any]) -> Any:
        return sources[-1] if self._amplitudes is None else self._amplitudes


def _is_tracer(parameter: Any) -> bool:
    return isinstance(parameter, Tracer)
