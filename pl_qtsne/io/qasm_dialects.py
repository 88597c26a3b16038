"""OpenQASM as Qiskit, PennyLane, Cirq, Braket and Quantinuum write it, as a Qiskit circuit."""

import re
from functools import cache
from typing import Any

import openqasm3
import qiskit_qasm3_import
from openqasm3 import ast
from qiskit import QuantumCircuit, qasm2, qasm3

from pl_qtsne.errors import TooLargeError
from pl_qtsne.io.qasm3_unrolling import DISCARDED_BIT, unrolled

MAX_REGISTER = 1000
_COMMENTS = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_DECLARED = re.compile(r"\b(?:gate|opaque|[qc]reg|(?:qu)?bit(?:\s*\[[^\]]*\])?)\s+(\w+)")
_GATE_DEFINITION = re.compile(r"(\bgate\s+\w+\s*)(\(([^(){}]*)\)[^{}]*\{[^{}]*\})")
_STANDARD = {gate.name for gate in qasm3.STDGATES_INC_GATES}
_QUANTINUUM = {
    "Rz": "(t) a { rz(t) a; }",
    "U1q": "(t, f) a { rz(-f) a; rx(t) a; rz(f) a; }",
    "ZZ": " a, b { rzz(pi/2) a, b; }",
    "RZZ": "(t) a, b { rzz(t) a, b; }",
    "Rxxyyzz": "(i, j, k) a, b { rxx(i) a, b; sx a; sx b; rzz(j) a, b; sxdg a; sxdg b; "
    "rzz(k) a, b; }",
}
_ZZ = "cx a, b; rz(t) b; cx a, b;"
_XX, _YY = f"h a; h b; {_ZZ} h a; h b;", f"sx a; sx b; {_ZZ} inv @ sx a; inv @ sx b;"
_XY = f"{_XX} {_YY}".replace("(t)", "(-t / 2)")
# Braket's built-in gates, and those of qelib1.inc that stdgates.inc lacks, up to a global phase.
# Parameters are in alphabetical order, for the reason in `_with_sorted_parameters`.
_UNDECLARED = {
    "i": " a { id a; }",
    "si": " a { sdg a; }",
    "ti": " a { tdg a; }",
    "v": " a { sx a; }",
    "vi": " a { inv @ sx a; }",
    "sxdg": " a { inv @ sx a; }",
    "u": "(i, j, k) a { U(i, j, k) a; }",
    "phaseshift": "(t) a { p(t) a; }",
    "prx": "(i, j) a { rz(-j) a; rx(i) a; rz(j) a; }",
    "gpi": "(t) a { rz(-t) a; x a; rz(t) a; }",
    "gpi2": "(t) a { rz(-t) a; rx(pi / 2) a; rz(t) a; }",
    "cnot": " a, b { cx a, b; }",
    "ccnot": " a, b, c { ccx a, b, c; }",
    "cv": " a, b { h b; cp(pi / 2) a, b; h b; }",
    "cphaseshift00": "(t) a, b { x a; x b; cp(t) a, b; x a; x b; }",
    "cphaseshift01": "(t) a, b { x a; cp(t) a, b; x a; }",
    "cphaseshift10": "(t) a, b { x b; cp(t) a, b; x b; }",
    "iswap": " a, b { s a; s b; cz a, b; swap a, b; }",
    "pswap": "(t) a, b { cx a, b; p(t) b; cx a, b; swap a, b; }",
    "ecr": " a, b { s a; sx b; cx a, b; x a; gphase(-pi / 4); }",
    "xy": f"(t) a, b {{ {_XY} }}",
    "ms": f"(i, j, t) a, b {{ rz(-i) a; rz(-j) b; {_XX} rz(i) a; rz(j) b; }}",
    **dict.fromkeys(["cphaseshift", "cu1"], "(t) a, b { cp(t) a, b; }"),
    **dict.fromkeys(["xx", "rxx"], f"(t) a, b {{ {_XX} }}"),
    **dict.fromkeys(["yy", "ryy"], f"(t) a, b {{ {_YY} }}"),
    **dict.fromkeys(["zz", "rzz"], f"(t) a, b {{ {_ZZ} }}"),
}


def parse_qasm(text: str) -> QuantumCircuit:
    """The circuit of an OpenQASM 2 or 3 program. No other file is opened."""
    code = _COMMENTS.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    # The parsers would make every qubit at once.
    for sizes in re.findall(r"\b[qc]reg\s+\w+\s*\[\s*(\d+)|\$(\d+)", code):
        _require_register(float("".join(sizes)))
    if re.match(r"\s*OPENQASM\s+2|(?s:.*)(qelib1|hqslib1)\.inc", code):
        return _version_2(code)
    return _version_3(code)


def _require_register(size: float) -> None:
    if size > MAX_REGISTER:
        raise TooLargeError(
            f"a register has {size:,.0f} bits, and at most {MAX_REGISTER:,} are read"
        )


def _version_2(code: str) -> QuantumCircuit:
    own = set(_DECLARED.findall(code))
    if "gphase" not in own:  # PennyLane writes this gate of version 3
        code = re.sub(r"\bgphase\s*\([^;]*;", "", code)
    if "hqslib1" in code:  # its gates have capitals, which the standard does not allow
        gates = " ".join(f"gate {name}{body}" for name, body in _QUANTINUUM.items())
        code = re.sub(r'include\s*"hqslib1\w*\.inc"\s*;', f'include "qelib1.inc"; {gates}', code)
        code = re.sub(rf"\b({'|'.join(_QUANTINUUM)})\b", r"quantinuum_\1", code)
    # Qiskit writes these gates without defining them. A file's own names come first.
    known = [gate for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if gate.name not in own]
    return qasm2.loads(code, include_path=(), custom_instructions=known)


def _version_3(code: str) -> QuantumCircuit:
    own = set(_DECLARED.findall(code))
    if "stdgates.inc" not in code and (taken := own & _STANDARD):
        code = re.sub(rf"\b({'|'.join(taken)})\b", r"\1_", code)
    program = openqasm3.parse(_GATE_DEFINITION.sub(_with_sorted_parameters, code))
    statements = [node for node in unrolled(program.statements) if not _is_standard_include(node)]
    for node in statements:
        size = getattr(getattr(node, "type", node), "size", None)
        _require_register(getattr(size, "value", 0))
    words = set(re.findall(r"\w+", code)) - own
    needed = [_definition(name) for name in _UNDECLARED if name in words]
    bit = ast.ClassicalDeclaration(ast.BitType(None), ast.Identifier(DISCARDED_BIT), None)
    start = [ast.Include("stdgates.inc"), bit, *needed]
    return qiskit_qasm3_import.convert(ast.Program([*start, *statements], program.version))


def _is_standard_include(node: Any) -> bool:
    return isinstance(node, ast.Include) and node.filename in ("stdgates.inc", "braket_gates.inc")


@cache
def _definition(name: str) -> Any:
    return openqasm3.parse(f"gate {name}{_UNDECLARED[name]}").statements[0]


def _with_sorted_parameters(definition: re.Match[str]) -> str:
    """A gate's definition, with its parameters renamed so that they are in alphabetical order.

    Qiskit's OpenQASM 3 importer binds a gate's arguments in that order, and not as declared.
    """
    names = re.findall(r"\w+", definition[3])
    renamed = {name: f"_{k:06}_{name}" for k, name in enumerate(names)}
    return definition[1] + re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), definition[2])
