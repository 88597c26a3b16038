import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3, transpile
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector, state_fidelity
from qiskit.transpiler import CouplingMap

from pl_qtsne import States, fidelity_matrix, read_data
from pl_qtsne.errors import InputError

QASM2 = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n'
QASM3 = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'


def on_a_line(circuit, gate="cz", length=9, **options):
    line = CouplingMap.from_line(length)
    options = {"seed_transpiler": 0} | options
    return transpile(circuit, basis_gates=["rz", "sx", "x", gate], coupling_map=line, **options)


def entangled(n_qubits=3):
    circuit = QuantumCircuit(n_qubits)
    for qubit in range(n_qubits):
        circuit.ry(0.4 + qubit, qubit)
    for qubit in range(1, n_qubits):
        circuit.cx(0, qubit)
    return circuit


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("gate", ["cx", "cz", "ecr"])
def test_a_transpiled_circuit_prepares_the_state_of_its_source(gate, level):
    source = random_circuit(4, 5, max_operands=3, seed=level)
    routed = [
        on_a_line(source, gate, optimization_level=level, initial_layout=layout)
        for layout in (None, [3, 1, 0, 2], [8, 0, 5, 2])
    ]
    states = States.from_qiskit([source, *routed])
    assert (states.kind, states.n_qubits) == ("circuits", 4)
    np.testing.assert_allclose(fidelity_matrix(states), 1, atol=1e-6)
    mixed = States.from_qiskit([Statevector(source), routed[-1]])
    np.testing.assert_allclose(fidelity_matrix(mixed), 1, atol=1e-6)


def test_a_swap_that_the_transpiler_drops_is_undone():
    source = entangled()
    source.swap(0, 2)
    compiled = transpile(source, basis_gates=["rz", "sx", "x", "cx"])
    np.testing.assert_allclose(fidelity_matrix(States.from_qiskit([source, compiled])), 1)


def test_a_circuit_too_wide_to_simulate_loses_its_ancillas():
    source = QuantumCircuit(40)
    source.h(0)
    source.cx(range(39), range(1, 40))
    routed = on_a_line(source, length=80, initial_layout=list(range(0, 80, 2)))
    assert States.from_qiskit(routed).n_qubits == 40


def test_an_ancilla_that_stays_entangled_is_refused():
    routed = on_a_line(entangled(), initial_layout=[0, 1, 2])
    routed.cx(2, 7)
    with pytest.raises(InputError, match=r"State 0.* ancilla 7"):
        States.from_qiskit(routed)


@pytest.mark.parametrize("exporter", [qasm2, qasm3])
@pytest.mark.parametrize("other", [[4, 3, 2], [3, 0, 1]])
def test_exports_that_have_lost_their_layouts_are_refused(tmp_path, exporter, other):
    for k, layout in enumerate([[0, 1, 2], other]):
        routed = on_a_line(entangled(), initial_layout=layout)
        (tmp_path / f"{k}.qasm").write_text(exporter.dumps(routed))
    with pytest.raises(InputError, match=r"0\.qasm.*before transpiling"):
        read_data(tmp_path)


def test_native_gates_on_the_same_qubits_are_read(tmp_path):
    sources = [entangled(), entangled().reverse_bits()]
    for k, source in enumerate(sources):
        native = transpile(source, basis_gates=["rz", "sx", "x", "cz"])
        (tmp_path / f"{k}.qasm").write_text(qasm2.dumps(native))
    expected = state_fidelity(*map(Statevector, sources))
    assert fidelity_matrix(read_data(tmp_path).features)[0, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("head", "name", "register"),
    [
        *((QASM2, name, "qreg q[2];") for name in ("rzz", "cp", "swap", "delay", "global_phase")),
        *((QASM3, name, "qubit[2] q;") for name in ("rzz", "ecr", "global_phase")),
        ("OPENQASM 2.0;", "id", "qreg q[2];"),
        ("OPENQASM 3.0;", "cx", "qubit[2] q;"),
        (QASM2, "own", "qreg p[1]; qreg u[1]; creg sx[1];"),
    ],
)
def test_a_files_own_names_come_before_qiskits(tmp_path, head, name, register):
    definition = f"gate {name}(t, s2) a, b {{ U(t, 0, 0) a; U(2 * s2, 0, 0) b; }}"
    qubits = "q[0], q[1]" if "q;" in register or "q[" in register else "p[0], u[0]"
    (tmp_path / "0.qasm").write_text(f"{head}{definition}{register}{name}(0.5, 0.9) {qubits};")
    (tmp_path / "1.qasm").write_text(f"{QASM2}qreg q[2]; ry(0.5) q[0]; ry(1.8) q[1];")
    np.testing.assert_allclose(fidelity_matrix(read_data(tmp_path).features), 1)


def test_a_lost_layout_is_named():
    circuit = QuantumCircuit(2)
    circuit.h(0)
    circuit.cx(0, 1)
    chip = {"coupling_map": [[k, k + 1] for k in range(4)], "basis_gates": ["rz", "sx", "cx"]}
    once = transpile(circuit, **chip, seed_transpiler=0)
    for rebuilt in transpile(once, **chip, seed_transpiler=0), once.decompose():
        with pytest.raises(InputError, match=r"3 of its 5 qubits idle.*transpiled twice"):
            States.from_qiskit([circuit, rebuilt])
