"""OpenQASM 2 and 3 files, one for each state."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.io.cells import read_text
from pl_qtsne.states import States

SUFFIXES = (".qasm", ".qasm2", ".qasm3")
_MAX_REGISTER = 1000
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_REGISTER_SIZES = re.compile(r"\b(?:[qc]reg\s+\w+|qubit|bit)\s*\[([^\]]{0,99})|\$(\d+)")
_DECLARED = re.compile(r"\b(?:gate|[qc]reg)\s+(\w+)")
_GATE_DEFINITION = re.compile(r"(\bgate\s+\w+\s*)(\(([^(){}]*)\)[^{}]*\{[^{}]*\})")
_NATIVE_GATES = {"rz", "sx", "x", "id", "cx", "cz", "ecr", "rzz", "rx", "barrier", "delay", "reset"}


def qasm_files_in(folder: Path) -> list[Path]:
    """A folder's OpenQASM files by name, with state_2 before state_10."""

    def natural(path: Path) -> list[Any]:
        parts = re.split(r"(\d+(?:\.\d+)?)", path.name.casefold())
        return [float(part) if k % 2 else part for k, part in enumerate(parts)]

    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    if not (files := [path for path in visible if path.suffix.lower() in SUFFIXES]):
        raise InputError(f"The folder {folder} holds no .qasm file.")
    return sorted(files, key=natural)


def read_qasm(paths: Sequence[Path]) -> States:
    """The states that the files' circuits prepare."""
    circuits = list(map(_circuit, paths))
    _refuse_different_layouts(paths, circuits)
    try:
        return States.from_qiskit(circuits)
    except InputError as error:
        named = re.sub(r"^State (\d+)", lambda m: f"{m[0]} ({paths[int(m[1])]})", str(error))
        raise type(error)(named) from error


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


def _with_sorted_parameters(definition: re.Match[str]) -> str:
    """A gate's definition, with its parameters renamed so that they are in alphabetical order.

    Qiskit's OpenQASM 3 importer binds a gate's arguments in that order, and not as declared.
    """
    names = re.findall(r"\w+", definition[3])
    renamed = {name: f"_{k:06}_{name}" for k, name in enumerate(names)}
    return definition[1] + re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), definition[2])


def _circuit(path: Path) -> Any:
    from qiskit import qasm2, qasm3

    text = read_text(path, "an OpenQASM file").content
    code = _COMMENTS.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    for sizes in _REGISTER_SIZES.findall(code):  # the parsers would make every qubit at once
        if not (size := "".join(sizes).strip()).isdecimal() or float(size) > _MAX_REGISTER:
            raise TooLargeError(
                f"A register's size must be a plain number of at most {_MAX_REGISTER:,}, but one "
                f"in {path} is {size[:20]!r}."
            )
    try:
        if re.match(r"\s*OPENQASM\s+2|(?s:.*)qelib1\.inc", code):
            # Qiskit writes these gates without defining them. A file's own names come first.
            own = set(_DECLARED.findall(code))
            gates = [gate for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if gate.name not in own]
            circuit = qasm2.loads(text, include_path=(), custom_instructions=gates)
        else:
            circuit = qasm3.loads(_GATE_DEFINITION.sub(_with_sorted_parameters, code))
    except Exception as error:  # three parsers, each with errors of its own
        reason = str(error).strip("'\"") or "a syntax error"
        raise InputError(f"{path} cannot be read as OpenQASM: {reason}.") from error
    circuit.name = path.stem
    return circuit
