"""A transpiled circuit as islands of qubits that no gate joins, each simulated by itself."""

from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit

from pl_qtsne.backends.compile.steps import bits_read, instructions_of
from pl_qtsne.backends.fake.angles import Angles, linear_angles
from pl_qtsne.backends.fake.ideal import IdealProgram
from pl_qtsne.backends.fake.noise import Noise
from pl_qtsne.backends.fake.noisy import AXES, NoisyProgram

MAX_NOISY_QUBITS = 10  # eight rows of 4^10 numbers are 64 MiB
MAX_IDEAL_QUBITS = 16


class Island(NamedTuple):
    """Some qubits, of which the first are read into `bits`."""

    bits: list[int]
    angles: Angles
    program: IdealProgram | NoisyProgram

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """(rows, outcomes) with readout error, where `bits[k]` counts 2**k in an outcome."""
        found = self.program.probabilities(self.angles.of(values)).clip(0)
        return found / found.sum(axis=1, keepdims=True)


def islands_of(circuit: QuantumCircuit, noise: Noise) -> list[Island] | None:
    """The islands that are read, or None if one is too large or has gates that only Aer knows."""
    steps = [(step, qubits) for step, qubits in instructions_of(circuit) if step.name != "measure"]
    read, graph = bits_read(circuit), nx.Graph()
    if not all(_is_simple(step, qubits) for step, qubits in steps):
        return None
    graph.add_nodes_from(read)
    graph.add_edges_from(qubits for _, qubits in steps if len(qubits) == 2)
    columns = {parameter: k for k, parameter in enumerate(circuit.parameters)}
    islands = []
    for members in nx.connected_components(graph):
        own = [(step, qubits) for step, qubits in steps if qubits[0] in members]
        bits = [bit for bit, qubit in enumerate(read) if qubit in members]
        if not bits:
            continue
        is_noisy = any(noise.transfer(step.name, qubits) is not None for step, qubits in own)
        if len(members) > (MAX_NOISY_QUBITS if is_noisy else MAX_IDEAL_QUBITS):
            return None
        if (angles := linear_angles(own, columns)) is None:
            return None
        qubits = [read[bit] for bit in bits]
        kind = NoisyProgram if is_noisy else IdealProgram
        program = kind(own, qubits + sorted(members - set(qubits)), len(bits), noise)
        islands.append(Island(bits, angles, program))
    return islands


def _is_simple(step: Any, qubits: tuple[int, ...]) -> bool:
    is_gate = step.is_standard_gate() and len(qubits) <= 2
    return is_gate and (step.name in AXES or not step.is_parameterized())
