"""OpenQASM as tools export it, against PennyLane's own gates."""

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import read_data
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.states.exact import amplitudes_of

QASM2 = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n'
QASM3 = 'OPENQASM 3.0;\ninclude "stdgates.inc";\n'
START = "rx(0.4) q[0]; ry(1.1) q[1]; rz(0.3) q[1];"


def start():
    qp.RX(0.4, 0), qp.RY(1.1, 1), qp.RZ(0.3, 1)


def state_of(*functions):
    def circuit():
        for function in functions:
            function()
        return qp.state()

    return qp.QNode(circuit, qp.device("default.qubit", wires=2))


@pytest.fixture
def read(tmp_path):
    def data(text):
        (tmp_path / "state.qasm").write_text(text)
        return read_data(tmp_path / "state.qasm")

    return data


def fidelity(data, qnode):
    return abs(np.vdot(amplitudes_of(data.features.preparations())[0], qnode())) ** 2


def in_plane(angle):
    return np.cos(angle) * qp.X.compute_matrix() + np.sin(angle) * qp.Y.compute_matrix()


def rotation(generator, angle, wires):
    matrix = np.cos(angle / 2) * np.eye(len(generator)) - 1j * np.sin(angle / 2) * generator
    return qp.QubitUnitary(matrix, wires)


BRAKET = {
    "cnot q[1], q[0]; v q[0]; si q[1]": lambda: [qp.CNOT([1, 0]), qp.SX(0), qp.adjoint(qp.S(1))],
    "xy(0.7) q[0], q[1]": lambda: qp.IsingXY(0.7, [0, 1]),
    "yy(0.7) q[0], q[1]": lambda: qp.IsingYY(0.7, [0, 1]),
    "iswap q[0], q[1]": lambda: qp.ISWAP([0, 1]),
    "pswap(0.7) q[0], q[1]": lambda: qp.PSWAP(0.7, [0, 1]),
    "ecr q[0], q[1]": lambda: qp.ECR([0, 1]),
    "cphaseshift01(0.7) q[0], q[1]": lambda: qp.CPhaseShift01(0.7, [0, 1]),
    "prx(0.7, 0.2) q[1]": lambda: rotation(in_plane(0.2), 0.7, 1),
    "ms(0.1, 0.9, 0.7) q[0], q[1]": lambda: rotation(
        np.kron(in_plane(0.1), in_plane(0.9)), 0.7, [0, 1]
    ),
}


@pytest.mark.parametrize("gates", BRAKET)
def test_brakets_gates_need_no_definition(read, gates):
    text = (
        f"OPENQASM 3.0; bit[2] b; qubit[2] q; {START} {gates}; b[0] = measure q[0]; measure q[1];"
    )
    data = read(text + "\n#pragma braket result probability all\n")
    assert fidelity(data, state_of(start, BRAKET[gates])) == pytest.approx(1)


def test_quantinuums_gates(read):
    gates = "U1q(0.7, 0.2) q[1]; ZZ q[0], q[1]; Rxxyyzz(0.1, 0.5, 0.9) q[0], q[1];"
    data = read(f'OPENQASM 2.0; include "hqslib1.inc"; qreg q[2]; {START} {gates}')

    def expected():
        rotation(in_plane(0.2), 0.7, 1), qp.IsingZZ(np.pi / 2 + 0.9, [0, 1])
        qp.IsingXX(0.1, [0, 1]), qp.IsingYY(0.5, [0, 1])

    assert fidelity(data, state_of(start, expected)) == pytest.approx(1)


def test_pennylanes_export_with_its_phases_and_measurements(read):
    qnode = state_of(lambda: qp.StatePrep(np.array([0.1, 0.7j, -0.5, 0.5]), [0, 1]))
    data = read(qp.to_openqasm(qnode)())
    assert fidelity(data, qnode) == pytest.approx(1)
    assert "Dropped the final measurements" in data.notes[0]


def test_constants_and_loops(read):
    program = """const int n = 2; const float step = sqrt(pi) / n; qubit[n] q; float total = 0;
        gate turn(n) a { ry(n * step) a; }
        for int k in [n - 1:-1:0] { for int j in {1, 3} { total += j; turn(total) q[k]; }
            if (k % 2 == 1) { cx q[k], q[k - 1]; } }"""

    def expected():
        qp.RY(5 * np.pi**0.5 / 2, 1), qp.CNOT([1, 0]), qp.RY(13 * np.pi**0.5 / 2, 0)

    assert fidelity(read(QASM3 + program), state_of(expected)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (QASM2 + "qreg q[1]; creg c[1]; measure q -> c; h q;", InputError, "'h' after a measure"),
        (
            QASM2 + "qreg q[2]; creg c[1]; measure q[0] -> c[0]; if(c==1) x q[1];",
            InputError,
            "cond",
        ),
        (QASM3 + "qubit q; rx(1/2) q;", InputError, "could be 0 or 0.5"),
        (
            QASM3 + "qubit q;\n#pragma braket noise bit_flip(0.1) q\n",
            InputError,
            "only apply gates",
        ),
        (QASM3 + "const int n = 10**9; qubit[n] q;", TooLargeError, "at most 1,000"),
        (QASM3 + "const int n = 10**9; bit[n] c;", TooLargeError, "at most 1,000"),
        (QASM3 + "qubit q; for int k in [0:10**9] { h q; }", TooLargeError, "unroll"),
    ],
)
def test_what_prepares_no_state_or_is_too_large_is_refused(read, text, error, message):
    with pytest.raises(error, match=message):
        read(text)


def test_folders_are_labels(tmp_path):
    names = ["hot/s2.qasm", "hot/s10.qasm", "cold/s2.qasm", "cold/deep/s2.qasm"]
    for k, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{QASM2} qreg q[1]; ry({k}) q[0];")
    for source in tmp_path, [tmp_path / "cold", tmp_path / "hot"]:
        data = read_data(source)
        assert list(data.labels) == ["cold/deep", "cold", "hot", "hot"]
        excited = abs(amplitudes_of(data.features.preparations())[:, 1])
        np.testing.assert_allclose(excited, np.sin(np.array([3, 2, 0, 1]) / 2), atol=1e-12)
    (tmp_path / "k.csv").write_text("".join(f"{name},{k}\n" for k, name in enumerate(names)))
    assert list(read_data(tmp_path, label=str(tmp_path / "k.csv")).labels) == [3, 2, 0, 1]
