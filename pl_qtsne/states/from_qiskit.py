"""Qiskit's circuits and states. Its qubit k is our wire k, but its bits count from the right."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, ControlFlowOp, Delay, Measure, QuantumCircuit, Reset
from qiskit.circuit.library import UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import DensityMatrix, Operator, Statevector

from pl_qtsne.circuits.gates import MATRIX_GATE, PENNYLANE_NAMES, Gate
from pl_qtsne.circuits.preparation import grouped
from pl_qtsne.errors import CircuitError, InputError, TooLargeError, require_count, require_memory
from pl_qtsne.states.base import States, refuse_first
from pl_qtsne.states.circuits import MAX_QUBITS, CircuitStates
from pl_qtsne.states.qiskit_layout import without_layout

MAX_GATES = 10**6  # in one circuit, since nested definitions can multiply without bound
_NO_EFFECT = ("id", "global_phase")
_KINDS = (QuantumCircuit, Statevector, DensityMatrix)
_MAX_MATRIX_QUBITS = 10

_GateAndAngle = tuple[Gate, float | None]


def converted_states(given: Any) -> States:
    """Circuits stay circuits, unless vectors or matrices are among them."""
    items = [given] if isinstance(given, _KINDS) or not np.iterable(given) else list(given)
    if not items:
        raise InputError("from_qiskit needs at least one state, but the list is empty.")
    refuse_first(
        np.array([not isinstance(item, _KINDS) for item in items]),
        lambda k: (
            f"has the type {type(items[k]).__name__}, and must be a QuantumCircuit, a Statevector "
            "or a DensityMatrix"
        ),
    )
    items = [_on_source_qubits(k, item) for k, item in enumerate(items)]
    counts = [item.num_qubits for item in items]
    refuse_first(
        np.array([not count for count in counts]),
        lambda _: "has no qubits, or a length that is no power of two",
    )
    refuse_first(
        np.array(counts) != counts[0],
        lambda k: f"has {counts[k]} qubits, unlike state 0 with {counts[0]}{_idle_qubits(items)}",
    )
    n_qubits = require_count("The number of qubits", counts[0], highest=MAX_QUBITS)
    circuits = [_compiled(k, item) for k, item in enumerate(items) if isinstance(item, _KINDS[0])]
    if len(circuits) == len(items):
        return CircuitStates(grouped(circuits, n_qubits))
    mixed = any(isinstance(item, DensityMatrix) for item in items)
    require_memory(48 * len(items) << n_qubits * (1 + mixed), "Holding the states", "Take fewer.")
    arrays = [
        (DensityMatrix if mixed else Statevector)(item).reverse_qargs().data for item in items
    ]
    return (States.from_density_matrices if mixed else States.from_vectors)(arrays)


def _idle_qubits(items: list[Any]) -> str:
    """The end of a message, if the widest state is a circuit that leaves qubits idle."""
    state, widest = max(enumerate(items), key=lambda pair: pair[1].num_qubits)
    gates = [gate for gate in getattr(widest, "data", []) if isinstance(gate, CircuitInstruction)]
    used = {qubit for gate in gates if not _has_no_effect(gate) for qubit in gate.qubits}
    if len(used) in (0, widest.num_qubits):
        return ""
    return (
        f". State {state} leaves {widest.num_qubits - len(used)} of its {widest.num_qubits} qubits "
        "idle. A circuit that was transpiled twice, or rebuilt after transpiling as by decompose, "
        "keeps the whole chip and loses its layout: pass the circuit from before that"
    )


def _on_source_qubits(state: int, item: Any) -> Any:
    """A transpiled circuit without its layout, and anything else as it is."""
    if getattr(item, "layout", None) is None:
        return item
    _compiled(state, item)  # refuses all but gates, and resets of qubits that are still |0⟩
    gates = [g for g in item.data if not (_has_no_effect(g) or isinstance(g.operation, Reset))]
    try:
        return without_layout(item, gates)
    except (CircuitError, QiskitError) as error:
        raise CircuitError(f"{_subject(state, item)} cannot be used: {error}") from error


def _subject(state: int, circuit: QuantumCircuit) -> str:
    return f"State {state}, the circuit {circuit.name!r},"


def _compiled(state: int, circuit: QuantumCircuit) -> tuple[tuple[Gate, ...], list[float]]:
    subject = _subject(state, circuit)
    if circuit.parameters:
        raise CircuitError(
            f"{subject} has {circuit.num_parameters} unbound parameters. Give each state its "
            "values with assign_parameters."
        )
    gates: list[Gate] = []
    angles: list[float] = []
    try:
        for gate, angle in _gates_of(circuit, range(circuit.num_qubits), set()):
            gates.append(gate if angle is None else gate._replace(param_index=len(angles)))
            angles += [] if angle is None else [angle]
            if len(gates) > MAX_GATES:
                raise TooLargeError(f"{subject} has more than the limit of {MAX_GATES:,} gates.")
    except (CircuitError, QiskitError) as error:
        raise CircuitError(f"{subject} cannot be used: {error}") from error
    return tuple(gates), angles


def _gates_of(
    circuit: QuantumCircuit, wires: Sequence[int], used: set[int]
) -> Iterator[_GateAndAngle]:
    """The circuit's gates on `wires`. `used` gathers the wires that may have left |0⟩."""
    wire_of = dict(zip(circuit.qubits, wires, strict=True))
    for instruction in circuit.data:
        name, on = instruction.name, tuple(wire_of[qubit] for qubit in instruction.qubits)
        is_standard = instruction.is_standard_gate()
        # By type and not by name, which a user's own gate may share with any of Qiskit's.
        other = None if is_standard else instruction.operation
        if _has_no_effect(instruction) or (isinstance(other, Reset) and on[0] not in used):
            continue
        if isinstance(other, Measure):
            raise CircuitError("it has measurements. Drop them with remove_final_measurements().")
        if isinstance(other, Reset | ControlFlowOp):
            raise CircuitError(f"it has the instruction {name!r}, and must only apply gates.")
        if is_standard and name == "u":
            theta, phi, lam = map(float, instruction.params)
            yield from ((Gate("RZ", on), lam), (Gate("RY", on), theta), (Gate("RZ", on), phi))
        # CSWAP goes by its definition, on which the fingerprints of stored runs depend.
        elif is_standard and name in PENNYLANE_NAMES and name != "cswap":
            angle = float(*instruction.params) if instruction.params else None
            yield Gate(PENNYLANE_NAMES[name], on), angle
        elif (definition := _definition(instruction.operation)) is not None:
            yield from _gates_of(definition, on, used)
            continue
        elif len(on) <= _MAX_MATRIX_QUBITS:
            matrix = Operator(instruction.operation).data.astype(complex)
            yield Gate(MATRIX_GATE, on[::-1], None, matrix.tobytes()), None
        else:
            raise CircuitError(f"{name!r} on {len(on)} qubits has no gates. Transpile it first.")
        used.update(on)


def _has_no_effect(instruction: CircuitInstruction) -> bool:
    if instruction.is_standard_gate():
        return instruction.name in _NO_EFFECT
    return instruction.is_directive() or isinstance(instruction.operation, Delay)


def _definition(operation: Any) -> QuantumCircuit | None:
    return None if isinstance(operation, UnitaryGate) else getattr(operation, "definition", None)
