import json
from itertools import pairwise

import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit.quantum_info import Operator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

from pl_qtsne.backends.compile.translation import (
    CircuitSpec,
    couplings_of,
    instructions_of,
    to_qiskit,
)
from pl_qtsne.backends.compile.transpiling import Transpiler
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.circuits.gates import NAMED_GATES, ROTATIONS, Gate, as_gate, operators
from pl_qtsne.errors import NoSignalError


def spec(n_wires, gates, **keywords):
    gates = tuple(gates)
    return CircuitSpec(n_wires, gates, tuple(range(n_wires)), couplings_of(gates), **keywords)


def transpiler(name, **settings):
    pub_runner = LocalPubRunner(local_backend(name), np.random.default_rng(0))
    return Transpiler(Config(backend=name).changed(**settings), pub_runner)


def layers(pairs, n_wires, n_layers):
    for layer in range(n_layers):
        yield from (Gate("RY", (wire,), layer * n_wires + wire) for wire in range(n_wires))
        yield from (Gate("CZ", pair) for pair in pairs)


def assert_same_unitary(gates, n_wires, angles):
    circuit = to_qiskit(spec(n_wires, gates)).remove_final_measurements(inplace=False)
    bound = circuit.assign_parameters([angles[p.index] for p in circuit.parameters])
    tape = qp.tape.QuantumScript(operators(gates, angles))
    assert Operator(bound).reverse_qargs().equiv(qp.matrix(tape, wire_order=range(n_wires)))


@pytest.mark.parametrize("name", sorted(NAMED_GATES))
def test_each_gate_keeps_its_matrix(name):
    wires = (2, 0, 3, 1)[: getattr(qp, name).num_wires or 3]
    assert_same_unitary([Gate(name, wires, 0 if name in ROTATIONS else None)], 4, [0.7])


@given(st.data())
def test_circuits_keep_their_matrix(random_structures, data):
    structure, n_params, rng = data.draw(random_structures)
    assert_same_unitary(structure.gates, structure.n_wires, rng.normal(size=n_params))


def test_a_matrix_keeps_its_wire_order_and_may_be_in_single_precision():
    matrix = qp.matrix(qp.CRot(0.3, 0.4, 0.5, [0, 1])).astype(np.complex64)
    assert_same_unitary([as_gate(qp.QubitUnitary(matrix, wires=[2, 0]), None)], 3, [])


@pytest.mark.parametrize("name", ["fake_manila", "fake_torino", "fake_brisbane"])
def test_the_ansatz_needs_no_swap_and_the_backend_takes_it(name):
    own = transpiler(name)
    found = own(spec(4, layers(list(pairwise(range(4))), 4, 8)))
    pairs = [set(qubits) for _, qubits in instructions_of(found.circuit) if len(qubits) == 2]
    assert 21 <= len(pairs) <= 24  # the last CZ gates cannot be seen, and may go
    assert all(pair in map(set, pairwise(found.layout)) for pair in pairs)
    assert found.read == found.layout == own.layout(4)
    assert not is_isa_circuit(found.circuit, local_backend(name).target)  # it names the fault
    assert own(spec(4, [Gate("RX", (3,), 0)])).layout == found.layout


def test_a_ring_is_routed_over_working_couplers_and_keeps_one_layout():
    own, ring = transpiler("fake_torino"), [(0, 1), (1, 2), (2, 3), (0, 3)]
    first, second = (own(spec(4, layers(ring, 4, n_layers))) for n_layers in (2, 3))
    assert first.layout == second.layout == own.layout(4)
    target = local_backend("fake_torino").target
    assert not is_isa_circuit(second.circuit, target)
    assert all(target[step.name][at].error < 0.25 for step, at in instructions_of(second.circuit))


def test_bindings_follow_the_parameters_that_the_transpiler_keeps():
    # Over ten slots, so that sorting by name would show. The last RZ cannot be seen, and goes.
    gates = [Gate("RY", (0,), param_index) for param_index in range(1, 12)] + [Gate("RZ", (0,), 0)]
    found = transpiler("fake_manila", transpilation={"optimization_level": 3})(spec(1, gates))
    assert found.param_indices.tolist() == list(range(1, 12))
    assert found.pub(np.arange(12.0)[None], 5).values.tolist() == [list(range(1, 12))]


def test_a_barrier_keeps_a_circuit_from_cancelling_its_inverse():
    gates = [Gate("Hadamard", (0,)), Gate("CNOT", (0, 1))]
    own, there_and_back = transpiler("fake_fez"), gates + gates[::-1]
    assert "cz" not in own(spec(2, there_and_back)).circuit.count_ops()
    assert own(spec(2, there_and_back, barrier=2)).circuit.count_ops()["cz"] == 2


def test_a_run_keeps_its_calibration_and_layout_when_the_backends_changes():
    backend, config = FakeManilaV2(), Config(backend="fake_manila")
    ring = spec(3, layers([(0, 1), (1, 2), (0, 2)], 3, 2))
    pub_runner = LocalPubRunner(backend, np.random.default_rng(0))
    before = Transpiler(config, pub_runner)(ring)
    backend.target["measure"][(before.layout[0],)].error = 0.9
    resumed = LocalPubRunner(backend, np.random.default_rng(1))
    fresh = Transpiler(config, resumed).chip
    assert before.layout[0] not in fresh.working
    resumed._memory = json.loads(json.dumps(pub_runner._memory))
    after = Transpiler(config, resumed)(ring)
    assert after.layout == before.layout
    assert str(after.circuit) == str(before.circuit)


def test_a_circuit_that_leaves_no_signal_is_refused():
    deep = spec(3, layers([(0, 1), (1, 2)], 3, 250))
    with pytest.raises(NoSignalError, match="500 entangling gates"):
        transpiler("fake_manila")(deep)
    assert transpiler("fake_manila", mitigation={"min_signal": 0})(deep).circuit.depth() > 500


def test_a_wide_circuit_has_signal_in_each_bit_though_not_in_all_at_once():
    pairs = [(k, k + 1) for k in [*range(0, 39, 2), *range(1, 39, 2)]]
    own = transpiler("fake_torino", mitigation={"min_signal": 0.5})
    wide = spec(40, layers(pairs, 40, 3))
    assert len(own(wide).read) == 40
    with pytest.raises(NoSignalError):
        own(wide, needs_all_bits=True)
