"""OpenQASM 2 and 3 files, one for each state."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.io.cells import read_text
from pl_qtsne.io.state_files import StatesInFiles, naming_files
from pl_qtsne.states import States

SUFFIXES = (".qasm", ".qasm2", ".qasm3")
_NATIVE_GATES = {"rz", "sx", "x", "id", "cx", "cz", "ecr", "rzz", "rx", "barrier", "delay", "reset"}


def read_qasm(paths: Sequence[Path]) -> StatesInFiles:
    """The states that the files' circuits prepare before their final measurements."""
    circuits = list(map(_circuit, paths))
    n_measured = sum(map(_drop_final_measurements, paths, circuits))
    _refuse_different_layouts(paths, circuits)
    with naming_files(paths):
        states = States.from_qiskit(circuits)
    note = f". Dropped the final measurements and barriers of {n_measured:,}" * bool(n_measured)
    return StatesInFiles(states, list(paths), [""] * len(paths), note)


def _circuit(path: Path) -> Any:
    from pl_qtsne.io.qasm_dialects import parse_qasm  # Qiskit is slow to import

    text = read_text(path, "an OpenQASM file").content
    try:
        circuit = parse_qasm(text)
    except Exception as error:  # three parsers, each with errors of its own
        reason = str(error).strip("'\"") or "a syntax error"
        kind = TooLargeError if isinstance(error, TooLargeError) else InputError
        raise kind(f"{path} cannot be read as OpenQASM: {reason}.") from error
    circuit.name = path.stem
    return circuit


def _drop_final_measurements(path: Path, circuit: Any) -> bool:
    """Remove the measurements and barriers, and say whether there were any."""
    from qiskit.circuit import Barrier, Delay, Measure

    kept, measured = [], set()
    for instruction in circuit.data:
        operation = None if instruction.is_standard_gate() else instruction.operation
        if isinstance(operation, Measure):
            measured.update(instruction.qubits)
        elif isinstance(operation, Barrier):
            continue
        elif not isinstance(operation, Delay) and (
            instruction.is_control_flow() or measured.intersection(instruction.qubits)
        ):
            raise InputError(
                f"{path} has {instruction.name!r} after a measurement or under a condition, so it "
                "prepares no single state. Only final measurements can be dropped."
            )
        else:
            kept.append(instruction)
    if has_changed := len(kept) < len(circuit.data):
        circuit.data = kept
    return has_changed


def _refuse_different_layouts(paths: Sequence[Path], circuits: list[Any]) -> None:
    """Refuse circuits in a chip's native gates that lie on different parts of the chip.

    OpenQASM 2 writes a transpiled circuit on one register, with no sign of its layout.
    """
    names = {name for circuit in circuits for name in circuit.count_ops()}
    if "sx" not in names or not names <= _NATIVE_GATES:
        return
    path_of: dict[frozenset[int], Path] = {}
    for path, circuit in zip(paths, circuits, strict=True):
        gates = (gate for gate in circuit.data if gate.name not in ("barrier", "delay", "reset"))
        used = {qubit for gate in gates for qubit in gate.qubits}
        path_of.setdefault(frozenset(circuit.find_bit(qubit).index for qubit in used), path)
    has_idle_qubits = len(frozenset().union(*path_of)) < circuits[0].num_qubits
    for first, second in combinations(path_of, 2):
        if has_idle_qubits or (first - second and second - first):
            raise InputError(
                f"{path_of[first]} and {path_of[second]} were transpiled to different qubits of a "
                "chip, and OpenQASM does not record which of them holds which qubit of the state. "
                "Export the circuits before transpiling them, or pass them to States.from_qiskit."
            )
