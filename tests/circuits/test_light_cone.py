import numpy as np
import pennylane as qp
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.gates import Gate, operators
from pl_qtsne.circuits.light_cone import light_cones, without_idle_wires
from pl_qtsne.circuits.readouts import word_operator


@given(st.data())
def test_gates_and_wires_outside_a_cone_do_not_touch_the_word(random_structures, data):
    structure, n_params, rng = data.draw(random_structures)
    angles, wires = rng.uniform(-3, 3, n_params), range(structure.n_wires)
    cones = light_cones(structure)

    def carried_back(gates, word):
        matrix = qp.matrix(word_operator(word), wire_order=wires)
        for operator in reversed(operators(gates, angles)):
            unitary = qp.matrix(operator, wire_order=wires)
            matrix = unitary.conj().T @ matrix @ unitary
        return matrix

    for k, word in enumerate(structure.words):
        whole = carried_back(structure.gates, word)
        inside = [g for g, c in zip(structure.gates, cones.of_gates, strict=True) if c >> k & 1]
        np.testing.assert_allclose(carried_back(inside, word), whole, atol=1e-12)
        for wire in (w for w in wires if not cones.of_wires[w] >> k & 1):
            for pauli in (qp.X, qp.Z):
                other = qp.matrix(pauli(wire), wire_order=wires)
                np.testing.assert_allclose(other @ whole, whole @ other, atol=1e-12)


def test_a_cone_does_not_spread_through_commuting_gates():
    turns = tuple(Gate("RY", (wire,), wire) for wire in range(6))
    chain = tuple(Gate("CZ", (wire, wire + 1)) for wire in reversed(range(5)))
    structure = Structure(6, turns + chain, (((0, "X"),), ((4, "Z"),)))
    assert light_cones(structure).of_wires == (1, 1, 0, 0, 2, 0)
    assert without_idle_wires(structure) == Structure(
        3,
        (Gate("RY", (0,), 0), Gate("RY", (1,), 1), Gate("RY", (2,), 4), Gate("CZ", (0, 1))),
        (((0, "X"),), ((2, "Z"),)),
    )
