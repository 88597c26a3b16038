"""`States.expval`, against default.qubit."""

from functools import reduce

import numpy as np
import pennylane as qp
import pytest
from scipy.stats import unitary_group

from pl_qtsne import States, collect_shadows, compile_states
from pl_qtsne.errors import InputError

ANGLES = np.random.default_rng(0).uniform(0, 3, (2, 2, 3, 3))
OF_Z = [qp.Z(2), 0.5 * qp.Z(2) @ qp.Z(0) - qp.Z(1) + 2 * qp.I(0), qp.Projector([1, 0], [2, 0])]
OBSERVABLES = [
    *OF_Z,
    qp.X(0) @ qp.Y(2),
    qp.Hamiltonian([0.3, -0.4], [qp.Y(1), qp.X(1) @ qp.Z(0)]),
    qp.Hermitian([[1, 0.5j], [-0.5j, 0]], 1),
    qp.Hadamard(2),
]


def prepare(angles):
    qp.StronglyEntanglingLayers(angles, range(3))


@qp.qnode(qp.device("default.qubit"))
def reference(angles):
    prepare(angles)
    return qp.state(), *map(qp.expval, OBSERVABLES)


VECTORS, *COLUMNS = map(np.array, zip(*map(reference, ANGLES), strict=True))
EXPECTED = np.transpose(COLUMNS)


def shots_after(turns, shots):
    rng = np.random.default_rng(0)
    chances = np.array([abs(VECTORS @ reduce(np.kron, layer).T) ** 2 for layer in turns])
    drawn = np.array([[rng.choice(8, shots, p=p) for p in own] for own in chances.swapaxes(0, 1)])
    return drawn[..., None] >> np.arange(3)[::-1] & 1


def as_mps(vector):
    return [np.eye(2)[None], vector.reshape(2, 2, 2), np.eye(2)[..., None]]


TURNS = unitary_group.rvs(2, 150, random_state=0).reshape(50, 3, 2, 2)
KINDS = {
    "vectors": lambda: States.from_vectors(VECTORS),
    "circuits": lambda: States.from_circuit(prepare, ANGLES, 3),
    "mps": lambda: States.from_mps(list(map(as_mps, VECTORS))),
    "compiled": lambda: compile_states(States.from_vectors(VECTORS), fidelity=0.9999),
    "shadows": lambda: collect_shadows(States.from_vectors(VECTORS), shots=40_000, random_state=0),
    "rotated": lambda: States.from_shadows(shots_after(TURNS, 1000), unitaries=TURNS),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] * (k == "compiled")) for k in KINDS]
)
def test_every_kind_gives_the_values_of_default_qubit(kind):
    states = KINDS[kind]()
    tolerance = 1e-10 if kind in ("vectors", "circuits", "mps") else 0.05
    np.testing.assert_allclose(states.expval(OBSERVABLES), EXPECTED, atol=tolerance)
    np.testing.assert_allclose(states.expval(OBSERVABLES[3]), EXPECTED[:, 3], atol=tolerance)
    assert states.expval(3 * qp.I(0)).tolist() == [3, 3]


def test_a_mixture_gives_the_mean_and_hides_its_purification():
    mixed = States.from_density_matrices([KINDS["vectors"]().density_matrices.mean(axis=0)])
    np.testing.assert_allclose(mixed.expval(OBSERVABLES), [EXPECTED.mean(axis=0)], atol=1e-10)
    with pytest.raises(InputError, match="wire 3, but these states have the qubits 0 to 2"):
        mixed.expval(qp.Z(3))


def test_samples_give_words_of_z_and_refuse_others():
    samples = States.from_samples(shots_after([[np.eye(2)] * 3], 20_000)[:, 0])
    np.testing.assert_allclose(samples.expval(OF_Z), EXPECTED[:, :3], atol=0.03)
    with pytest.raises(InputError, match="no shots in a basis that measures X1"):
        samples.expval(qp.Z(0) + qp.X(1))


def test_a_word_that_one_state_lacks_by_chance_is_not_taken_as_zero():
    recipes = np.full((3, 20, 3), 2)
    recipes[1, :, 0] = 0
    shadows = States.from_shadows(0 * recipes, recipes)
    with pytest.raises(InputError, match="State 1 has no shots in a basis that measures Z0"):
        shadows.expval(qp.Z(0))
    with pytest.raises(InputError, match="needs at least 27 shots, and these have 20"):
        shadows.expval(qp.X(0) @ qp.X(1) @ qp.X(2))


def test_a_wide_circuit_gives_the_closed_form():
    def ghz(angle):
        qp.RY(angle[0], 0)
        for wire in range(39):
            qp.CNOT([wire, wire + 1])

    angles = np.array([0.4, 2.0])
    found = States.from_circuit(ghz, angles[:, None], 40).expval(
        [qp.Z(39), qp.prod(*map(qp.X, range(40)))]
    )
    np.testing.assert_allclose(found, np.c_[np.cos(angles), np.sin(angles)], atol=1e-10)


@pytest.mark.parametrize(
    "observable, message",
    [
        ("Z0", "PennyLane operators"),
        (qp.expval(qp.Z(0)), "PennyLane operators"),
        (qp.Z("a"), "wire"),
        (1j * qp.Z(0), "Hermitian"),
        (qp.RX(0.3, 0), "Hermitian"),
    ],
)
def test_what_is_no_observable_is_named(observable, message):
    with pytest.raises(InputError, match=message):
        States.from_vectors(VECTORS).expval(observable)
