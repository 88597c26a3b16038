"""The number of phases and where they meet."""

from functools import reduce

import numpy as np
import pandas as pd
import pennylane as qp
import pytest
from scipy.stats import unitary_group
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pl_qtsne import States, collect_shadows, datasets, find_phases
from pl_qtsne.errors import InputError, TooLargeError

FIELDS = np.linspace(0.1, 2, 30)


@pytest.fixture(scope="module")
def ising():
    return datasets.ising_chain(7, FIELDS)[0]


def susceptibility_peak(n_qubits):
    fields = np.linspace(0.3, 1.2, 91)
    vectors = datasets.ising_chain(n_qubits, fields)[0].vectors
    return fields[abs(np.vecdot(vectors[1:], vectors[:-1])).argmin()] + 0.005


def test_the_boundary_is_the_peak_of_the_fidelity_susceptibility(ising):
    phases = find_phases(ising, FIELDS)
    [[place]], [[error]] = phases.boundaries, phases.boundary_errors
    assert place == pytest.approx(susceptibility_peak(7), abs=0.02)
    assert phases.labels.tolist() == (place < FIELDS).tolist()
    larger = find_phases(datasets.ising_chain(11, FIELDS)[0], FIELDS)
    assert place < larger.boundaries.item() < 1 and larger.boundary_errors.item() < error


def test_order_units_repeats_and_idle_columns_change_nothing(ising):
    plain = find_phases(ising, FIELDS.tolist())
    rows = np.random.default_rng(0).permutation(np.r_[:30, 5:12])
    frame = pd.DataFrame({"J": 1.0, "h": 1e9 * FIELDS[rows], "rest": 2 - FIELDS[rows]})
    phases = find_phases(ising[rows], frame)
    assert phases.parameter_names == ("J", "h", "rest")
    assert phases.labels.tolist() == plain.labels[rows].tolist()
    place = plain.boundaries.item()
    np.testing.assert_allclose(phases.boundaries, [[1, 1e9 * place, 2 - place]], rtol=1e-6)


def test_a_curve_through_a_plane_is_one_parameter(ising):
    phases = find_phases(ising, np.c_[FIELDS, (FIELDS - 1) ** 2])
    assert phases.boundaries.shape == (1, 2)


def test_values_that_nearly_coincide_make_no_boundary():
    fields = np.r_[FIELDS, FIELDS + 1e-7]
    assert find_phases(datasets.ising_chain(6, fields)[0], fields).n_phases == 2


def rotated_shots(states, rng):
    turns = unitary_group.rvs(2, 40 * 7, random_state=rng).reshape(40, 7, 2, 2)
    chances = np.array([abs(states.vectors @ reduce(np.kron, each).T) ** 2 for each in turns])
    drawn = np.array([[rng.choice(128, 40, p=p) for p in own] for own in chances.swapaxes(0, 1)])
    return States.from_shadows(drawn[..., None] >> np.arange(7)[::-1] & 1, unitaries=turns)


@pytest.mark.parametrize(
    "kind", ["mixed", "samples", "shadows", pytest.param("rotated", marks=pytest.mark.slow)]
)
def test_other_kinds_of_states_give_the_same_boundary(ising, sampled, kind):
    states = {
        "mixed": lambda: States.from_density_matrices(
            0.9 * ising.density_matrices + 0.1 * np.eye(128) / 128
        ),
        "samples": lambda: sampled(ising, np.arange(400, 1000, 20)),
        "shadows": lambda: collect_shadows(ising, shots=1000, random_state=0),
        "rotated": lambda: rotated_shots(ising, np.random.default_rng(0)),
    }[kind]()
    phases = find_phases(states, FIELDS)
    assert phases.boundaries.item() == pytest.approx(susceptibility_peak(7), abs=0.12)
    assert {each.phase for each in phases.order_parameters} >= {0}


@pytest.mark.parametrize("width, n_phases", [(0.03, 2), (3.0, 1)])
def test_wide_circuits_with_a_sharp_change_and_without(width, n_phases):
    def circuit(angle):
        for wire in range(24):
            qp.RY(angle[0], wire)
        for wire in range(23):
            qp.CZ([wire, wire + 1])

    x = np.linspace(0, 1, 24)
    angles = np.pi / 4 * (1 + np.tanh((x - 0.4) / width))
    phases = find_phases(States.from_circuit(circuit, angles[:, None], 24), x)
    assert phases.n_phases == n_phases
    np.testing.assert_allclose(phases.boundaries, np.full((n_phases - 1, 1), 0.4), atol=0.025)


def test_two_boundaries_among_fifteen_states():
    fields = np.linspace(-2, 2, 15)
    phases = find_phases(datasets.ising_chain(9, fields + 0.01)[0], fields)
    np.testing.assert_allclose(phases.boundaries.ravel(), [-0.75, 0.75], atol=0.15)


def test_a_level_crossing_near_the_end_is_placed_to_half_a_step(chain, ground_states):
    fields = np.arange(-0.975, 0.15, 0.05)
    fixed = -chain(5, "ZZ") - 0.3 * chain(5, "X")
    phases = find_phases(ground_states(fixed - g * chain(5, "Z") for g in fields), fields)
    np.testing.assert_allclose(
        [phases.boundaries, phases.boundary_errors], [[[0]], [[0.025]]], atol=1e-6
    )
    assert "mean Z" in [each.name for each in phases.order_parameters]


def test_random_symmetry_breaking_is_one_phase(chain, ground_states):
    pins = 0.02 * np.random.default_rng(0).choice([-1, 1], len(FIELDS))
    zz, x, z = (chain(7, word) for word in ("ZZ", "X", "Z"))
    states = ground_states(-zz - h * x + pin * z for h, pin in zip(FIELDS, pins, strict=True))
    assert find_phases(states, FIELDS).boundaries.item() == pytest.approx(0.8, abs=0.15)
    without = find_phases(states)
    assert without.n_phases == 2 and len(set(without.labels[:8])) == 1
    assert len(set(pins[:8])) == 2


@pytest.mark.parametrize("is_grid", [True, False])
def test_a_curved_jump_in_a_plane_with_unequal_units(rotated, is_grid):
    grid = np.reshape(np.meshgrid(np.linspace(-1, 1, 16), np.linspace(-1, 1, 9)), (2, -1)).T
    points = grid if is_grid else np.random.default_rng(0).uniform(-1, 1, (150, 2))
    beyond = points[:, 0] + points[:, 1] ** 2 > 0.3
    phases = find_phases(rotated(0.3 * points[:, 0] + 1.5 * beyond), points * [1e-3, 1e6])
    assert phases.labels.tolist() == beyond.tolist()
    x, y = (phases.boundaries / [1e-3, 1e6]).T
    assert np.median(abs(x + y**2 - 0.3)) < 0.08


@pytest.mark.parametrize("with_parameters", [True, False])
@pytest.mark.parametrize("family", ["curved", "uneven", "paramagnet", "quench", "same"])
def test_a_smooth_family_is_one_phase(rotated, chain, sampled, family, with_parameters):
    x = np.linspace(0, 1, 40)
    if family == "uneven":
        x = np.random.default_rng(0).beta(0.4, 0.4, 80)
    energies, modes = np.linalg.eigh(chain(6, "ZZ") + chain(6, "X"))
    states = {
        "curved": lambda: rotated(2 * np.sin(6 * x)),
        "uneven": lambda: rotated(3 * x),
        "paramagnet": lambda: datasets.ising_chain(6, 1.3 + 2 * x)[0],
        "quench": lambda: States.from_vectors(
            np.exp(-2j * np.outer(x, energies)) * modes[0] @ modes.T
        ),
        "same": lambda: rotated(np.ones(40)),
    }[family]()
    for data in (states, sampled(states, 300)):
        phases = find_phases(data, x if with_parameters else None)
        assert phases.n_phases == 1 and phases.boundaries.size == 0


def test_shot_noise_alone_gives_no_boundary(ising, sampled):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        states = sampled(ising[[10] * 40], rng.integers(20, 400, 40), seed)
        phases = find_phases(states, rng.random((40, 1 + seed % 2)))
        assert phases.n_phases == 1 and not phases.order_parameters


@pytest.mark.parametrize("step, n_phases", [(0.0, 1), (1.0, 2)])
def test_a_table_with_scatter_of_unknown_size(step, n_phases):
    rng = np.random.default_rng(0)
    x = rng.random(120)
    table = pd.DataFrame(0.05 * rng.normal(size=(120, 3)), columns=["drift", "order", "idle"])
    table["drift"] += x
    table["order"] += 0.3 * x + step * (x > 0.7)
    phases = find_phases(table, x)
    assert phases.n_phases == n_phases
    if step:
        assert phases.boundaries.item() == pytest.approx(0.7, abs=0.03)
        assert phases.order_parameters[0].observable == "order"


def test_clusters_without_parameters_and_a_given_number():
    rows, truth = make_blobs([20, 60, 100], 6, random_state=0)
    phases = find_phases(rows)
    assert adjusted_rand_score(truth, phases.labels) == 1
    assert phases.parameters is None and phases.boundaries.shape == (0, 0)
    assert [find_phases(rows, n_phases=k).n_phases for k in (1, 2, 5)] == [1, 2, 5]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_given_number_along_a_parameter(ising, count):
    phases = find_phases(ising, FIELDS, count)
    assert phases.n_phases == count and len(phases.boundaries) == count - 1


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((np.eye(5), [1, 2]), "a row for each of the 5"),
        ((np.eye(5), np.ones((2, 5))), "Transpose"),
        ((np.eye(5), [1, 2, np.nan, 4, 5]), "row 2 has nan"),
        ((np.eye(5), [1] * 5), "the same for all"),
        ((np.eye(5), pd.DataFrame({"h": list("abcde")})), "not numeric"),
        ((np.eye(5), None, 6), "n_phases"),
        ((np.ones((5, 2)), None, 2), "only 1 that can be told apart"),
        ((np.eye(5) * 1j,), "States.from_"),
        ((np.eye(3),), "not 3"),
        ((States.from_samples(np.zeros((9, 1, 3))),), "at least 8 shots"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        find_phases(*arguments)


def test_too_many_points_are_refused():
    with pytest.raises(TooLargeError, match="5,001"):
        find_phases(np.zeros((5001, 1)))
