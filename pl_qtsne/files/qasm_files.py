"""OpenQASM 2 and 3 files, one for each state."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.files.cells import read_text
from pl_qtsne.states import States

SUFFIXES = (".qasm", ".qasm2", ".qasm3")
_MAX_REGISTER = 1000
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_REGISTER_SIZES = re.compile(r"\b(?:[qc]reg\s+\w+|qubit|bit)\s*\[([^\]]{0,99})|\$(\d+)")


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
    try:
        return States.from_qiskit(circuits)
    except InputError as error:
        named = re.sub(r"^State (\d+)", lambda m: f"{m[0]} ({paths[int(m[1])]})", str(error))
        raise type(error)(named) from error


def _circuit(path: Path) -> Any:
    from qiskit import qasm2, qasm3

    text = read_text(path, "an OpenQASM file")
    code = _COMMENTS.sub("", text)
    for sizes in _REGISTER_SIZES.findall(code):  # the parsers would make every qubit at once
        if not (size := "".join(sizes).strip()).isdecimal() or float(size) > _MAX_REGISTER:
            raise TooLargeError(
                f"A register's size must be a plain number of at most {_MAX_REGISTER:,}, but one "
                f"in {path} is {size[:20]!r}."
            )
    try:
        if re.match(r"\s*OPENQASM\s+2|(?s:.*)qelib1\.inc", code):
            gates = qasm2.LEGACY_CUSTOM_INSTRUCTIONS  # what Qiskit writes without defining it
            circuit = qasm2.loads(text, include_path=(), custom_instructions=gates)
        else:
            circuit = qasm3.loads(text)
    except Exception as error:  # three parsers, each with errors of its own
        reason = str(error).strip("'\"") or "a syntax error"
        raise InputError(f"{path} cannot be read as OpenQASM: {reason}.") from error
    circuit.name = path.stem
    return circuit
