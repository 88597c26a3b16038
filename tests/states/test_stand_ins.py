import numpy as np
import pytest
from qiskit import QuantumCircuit

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.execution.context import context_of
from pl_qtsne.states.stand_ins import stand_ins
from pl_qtsne.training.measure_once import chosen_collection


def ladders(lengths):
    circuits = [QuantumCircuit(3) for _ in lengths]
    for circuit, length in zip(circuits, lengths, strict=True):
        for k in range(length):
            circuit.ry(0.7 * length, k % 2)
            circuit.cx(k % 2, k % 2 + 1)
    return States.from_qiskit(circuits)


def test_each_structure_gives_way_to_the_largest_of_its_group():
    states = ladders([4, 1, 2, 3, 1, 6, 5])
    assert stand_ins(states, 6, 2) is states
    counts = np.empty(7)
    for part in stand_ins(states, 5, 2).preparations():
        counts[part.rows] = sum(len(gate.wires) == 2 for gate in part.gates)
    assert counts.tolist() == [6, 3, 3, 3, 3, 6, 6]


@pytest.mark.slow
def test_the_plan_of_many_structures_is_close_above_their_count():
    states = ladders(range(1, 17))
    model = QuantumTSNE(device="fake_fez", strategy="shadows")
    exact = chosen_collection(model, states, None, context_of(model)).plan.total
    estimate = model.plan(states)
    assert (estimate.circuits, estimate.shots) == (exact.circuits, exact.shots)
    assert exact.qpu_seconds <= estimate.qpu_seconds <= 1.02 * exact.qpu_seconds


def test_the_plan_of_wide_circuits_on_the_simulator_is_what_their_fit_uses():
    circuits = [QuantumCircuit(18) for _ in range(11)]
    for angle, circuit in enumerate(circuits):
        circuit.ry(0.1 * angle, range(18))
        circuit.cz(range(17), range(1, 18))
    model = QuantumTSNE(max_iter=2, head="linear", random_state=0)
    plan = model.plan(states := States.from_qiskit(circuits))
    usage = model.fit(states).usage_
    assert (plan.circuits, plan.depth) == (usage.circuits, usage.depth)
