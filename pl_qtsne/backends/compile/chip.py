"""A chip's calibration: the error of each gate, and which qubits and couplers still work."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any

import networkx as nx
from qiskit.providers import BackendV2
from qiskit.transpiler import InstructionProperties, Target

from pl_qtsne.backends.compile.translation import STANDARD_GATES

# Fractional gates are left out: RZZ takes only some angles, and neither it nor RX can be twirled.
_NATIVE = ("measure", "rz", "sx", "x", "u1", "u2", "u3", "cz", "ecr", "cx")
_PULSES = ("sx", "u2")


def calibration_of(backend: BackendV2) -> dict[str, list[list[Any]]]:
    """For each native gate, the rows [*qubits, error]. Empty if any two qubits are coupled."""
    target = backend.target
    couplers = target.build_coupling_map() if (target.num_qubits or 0) > 1 else None
    if couplers is None:
        return {}
    # The oldest fake backends list no measurement.
    rows: dict[str, list[list[Any]]] = {"measure": [[q, 0.0] for q in range(target.num_qubits)]}
    for name in _NATIVE:
        if name not in target:
            continue
        places = target[name]
        if None in places:
            singles = [(qubit,) for qubit in range(target.num_qubits)]
            places = dict.fromkeys(singles if STANDARD_GATES[name].num_qubits == 1 else couplers)
        errors = {qubits: getattr(found, "error", None) for qubits, found in places.items()}
        # Where the others have a figure, a gate without one has failed its calibration.
        unknown = float(any(errors.values()))
        rows[name] = [[*qubits, unknown if e is None else float(e)] for qubits, e in errors.items()]
    return rows


def has_errors(backend: BackendV2) -> bool:
    """Whether the backend has a noise model, or reports an error for some gate."""
    if getattr(backend.options, "noise_model", None) is not None:
        return True
    places = (backend.target[name].values() for name in backend.target)
    return any(getattr(found, "error", None) for own in places for found in own)


class Chip:
    """A calibration, in which a qubit or a coupler with an error above `dead_error` is dead."""

    def __init__(self, name: str, calibration: dict[str, Any], dead_error: float) -> None:
        self.name, self.dead_error = name, dead_error
        self.errors: dict[tuple[str, tuple[int, ...]], float] = {
            (gate, tuple(row[:-1])): row[-1] for gate, rows in calibration.items() for row in rows
        }

    def __hash__(self) -> int:
        return hash((self.name, self.dead_error, *self.errors.items()))

    def __eq__(self, other: object) -> bool:
        """By the calibration, so that a plan and its run share the search for a layout."""
        return isinstance(other, Chip) and (self.name, self.dead_error, self.errors) == (
            other.name,
            other.dead_error,
            other.errors,
        )

    @cached_property
    def graph(self) -> nx.Graph:
        """All qubits, with their `readout` and `pulse` errors, and couplers, with their `error`."""
        graph = nx.Graph()
        for qubit in sorted({qubit for _, qubits in self.errors for qubit in qubits}):
            pulses = [self.errors[g, (qubit,)] for g in _PULSES if (g, (qubit,)) in self.errors]
            readout = self.errors.get(("measure", (qubit,)), 1.0)
            graph.add_node(qubit, readout=readout, pulse=min(pulses, default=1.0))
        for (_, qubits), error in sorted(self.errors.items()):
            if len(qubits) == 2:
                known = graph.get_edge_data(*qubits, {"error": 1.0})["error"]
                graph.add_edge(*qubits, error=min(error, known))
        return graph

    @cached_property
    def working(self) -> nx.Graph:
        """`graph` without the dead qubits and couplers."""
        graph, limit = self.graph.copy(), self.dead_error
        graph.remove_edges_from([(a, b) for a, b, e in self.graph.edges(data="error") if e > limit])
        graph.remove_nodes_from(
            [qubit for qubit, errors in self.graph.nodes.items() if max(errors.values()) > limit]
        )
        return graph

    def mean_gate_loss(self, chains: Sequence[Sequence[int]]) -> float:
        """−ln of the process fidelity of a coupler and of two pulses on each of its qubits.

        A process infidelity is (d + 1) / d times the error that a calibration reports.
        """
        graph = self.working
        pairs = [pair for chain in chains for pair in pairwise(chain) if graph.has_edge(*pair)]
        return fmean(
            5 / 4 * loss(graph.edges[pair]["error"])
            + 2 * 3 / 2 * sum(loss(graph.nodes[qubit]["pulse"]) for qubit in pair)
            for pair in pairs or graph.edges
        )

    def region_around(self, qubits: Sequence[int]) -> list[int]:
        """The qubits if working couplers connect them, or else their whole connected component."""
        if nx.is_connected(self.working.subgraph(qubits)):
            return sorted(qubits)
        return sorted(nx.node_connected_component(self.working, qubits[0]))

    def target(self, region: Sequence[int]) -> Target:
        """A Qiskit Target with the working gates of `region`, its qubits renumbered from 0."""
        number = {qubit: k for k, qubit in enumerate(region)}
        gates: dict[str, dict[tuple[int, ...], InstructionProperties]] = {}
        for (gate, qubits), error in sorted(self.errors.items()):
            if error <= self.dead_error and all(qubit in number for qubit in qubits):
                places = gates.setdefault(gate, {})
                places[tuple(number[q] for q in qubits)] = InstructionProperties(error=error)
        target = Target(num_qubits=len(region))
        for gate, places in gates.items():
            target.add_instruction(STANDARD_GATES[gate], places)
        return target


def loss(error: float) -> float:
    """−ln(1 − error), which adds up over gates."""
    return -math.log1p(-min(error, 1 - 1e-9))
