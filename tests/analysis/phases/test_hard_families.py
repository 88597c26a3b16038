"""Families with few shots, bad states, level crossings or no interactions."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pl_qtsne import States, collect_shadows, datasets, find_phases
from pl_qtsne.errors import InputError

FIELDS = np.linspace(0.1, 2, 30)


@pytest.fixture(scope="module")
def ising():
    return datasets.ising_chain(7, FIELDS)[0]


@pytest.mark.parametrize("low, count", [(0, 5), (0.2, 5), (1.1, 0)])
def test_500_shots_show_the_transition_wherever_the_scan_starts(
    chain, ground_states, sampled, low, count
):
    fields, zz, x = np.linspace(low, 2, 31), chain(8, "ZZ"), chain(8, "X")
    states = ground_states(-zz - h * x for h in fields)
    found = [find_phases(sampled(states, 500, seed), fields) for seed in range(5)]
    places = np.concatenate([each.boundaries.ravel() for each in found])
    assert len(places) == count and np.all(abs(places - 0.72) < 0.15)


def test_a_near_miss_says_where_and_what_would_help(ising):
    near = find_phases(datasets.ising_chain(5, FIELDS[3:])[0], FIELDS[3:])
    assert near.n_phases == 1 and "a peak near parameter = 0.5" in str(near)
    assert "wider range" in str(near)
    assert "No boundary stands out." in str(find_phases(ising[14:], FIELDS[14:]))
    assert "stands out" not in str(find_phases(ising, FIELDS, n_phases=1))


@pytest.mark.parametrize("rows", [[20], [3, 29]])
def test_an_excited_state_is_named_and_splits_no_phase(ising, chain, rows):
    vectors, clean = ising.vectors.copy(), find_phases(ising, FIELDS)
    for row in rows:
        vectors[row] = np.linalg.eigh(-chain(7, "ZZ") - FIELDS[row] * chain(7, "X"))[1][:, 3]
    phases = find_phases(States.from_vectors(vectors), FIELDS)
    assert phases.outliers.tolist() == rows and not clean.outliers.size
    assert phases.labels.tolist() == clean.labels.tolist()
    assert phases.boundaries.item() == pytest.approx(clean.boundaries.item(), abs=0.01)
    assert ", ".join(map(str, rows)) in phases.notes[0]


def test_one_point_between_unlike_sides_is_no_outlier():
    x = np.arange(21.0)
    assert not find_phases(np.c_[x < 10, x == 10, x > 10] + x[:, None] / 100, x).outliers.size


@pytest.mark.parametrize("size, count", [(1e-6, 2), (1e3, 20)])
def test_columns_of_noise_hide_no_jump(size, count):
    t = np.linspace(1, 4, 40)
    table = pd.DataFrame(size * np.random.default_rng(0).normal(size=(40, count)))
    table["m"], table["T"] = np.where(t < 2.269, abs(1 - np.sinh(2 / t) ** -4) ** 0.125, 0), t
    phases = find_phases(table, "T")
    assert phases.boundaries.item() == pytest.approx(2.269, abs=0.04)
    assert phases.parameter_names == ("T",) and phases.order_parameters[0].name == "m"
    assert find_phases(table.drop(columns="m"), ["T"]).n_phases == 1


def test_one_noisy_column_seldom_makes_a_boundary():
    rng = np.random.default_rng(7)
    scans = [rng.random(size) for size in rng.integers(20, 80, 200)]
    found = [find_phases(x + 0.03 * rng.normal(size=len(x)), x).n_phases > 1 for x in scans]
    assert np.mean(found) <= 0.02


def test_columns_that_vanish_hide_no_cluster():
    rows, truth = make_blobs(60, 1, centers=[[0], [1]], cluster_std=0.03, random_state=0)
    noise = 1e-6 * np.random.default_rng(0).normal(size=(60, 20))
    assert adjusted_rand_score(truth, find_phases(np.c_[rows, noise]).labels) == 1


@pytest.fixture
def xy(chain, ground_states):
    xx, yy, z = (chain(6, word).real for word in ("XX", "YY", "Z"))
    return lambda points: ground_states(
        -(1 + g) / 2 * xx - (1 - g) / 2 * yy - h * z for g, h in points
    )


@pytest.mark.parametrize("anisotropy", [0.1, 0.3, 0.6])
def test_crossings_of_parity_are_no_boundaries(xy, anisotropy):
    fields = np.linspace(-1.7, 1.8, 45)
    phases = find_phases(xy((anisotropy, h) for h in fields), fields)
    np.testing.assert_allclose(phases.boundaries.ravel(), [-0.85, 0.85], atol=0.15)


@pytest.mark.parametrize("kind", ["samples", "shadows"])
@pytest.mark.parametrize("top, places", [(0.72, []), (1.8, [0.9])])
def test_crossings_of_parity_are_no_boundaries_in_shots(xy, sampled, kind, top, places):
    fields = np.linspace(-0.5, top, 36)
    states = xy((0.2, h) for h in fields)
    draw = (
        sampled if kind == "samples" else lambda s, n: collect_shadows(s, shots=n, random_state=0)
    )
    shots = draw(states, 2000)
    np.testing.assert_allclose(find_phases(shots, fields).boundaries.ravel(), places, atol=0.07)
    assert find_phases(shots).n_phases == len(places) + 1


def test_sectors_of_parity_are_no_phases_without_parameters(xy):
    fields = np.linspace(0.05, 1.8, 40)
    labels = find_phases(xy((0.4, h) for h in fields)).labels
    assert set(labels[fields < 0.7]) == {0} and set(labels[fields > 1]) == {1}


def test_clusters_that_are_locally_alike_or_few_stay_apart(sampled):
    rng = np.random.default_rng(0)
    truth = np.arange(3).repeat(8)
    vectors = rng.normal(size=(3, 512))[truth] + 0.1 * rng.normal(size=(24, 512))
    generic = States.from_vectors(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    settings = sampled(datasets.ising_chain(6, np.array([0.2, 0.7, 2])[truth])[0], 4000)
    for states in (generic, settings):
        assert adjusted_rand_score(truth, find_phases(states).labels) == 1


@pytest.mark.parametrize("low, high, count", [(0.1, 2.5, 2), (0.02, 0.5, 1), (1.5, 4, 1)])
def test_order_that_sets_in_on_a_weak_peak_is_a_boundary(chain, ground_states, low, high, count):
    """The infinite chain's cluster phase ends at 1. Its edge modes are degenerate."""
    couplings, zxz, yy = np.linspace(low, high, 24), chain(8, "ZXZ"), chain(8, "YY").real
    states = ground_states(-zxz - j * yy for j in couplings)
    phases = find_phases(states, couplings)
    np.testing.assert_allclose(phases.boundaries.ravel(), [1] * (count - 1), atol=0.15)
    if high > 1:  # without parameters, the edge modes' sectors still split the cluster phase
        assert find_phases(states).n_phases == count


def test_a_solvers_random_choices_hide_no_peak(chain, ground_states):
    """An idle spin in a random state makes some neighbours orthogonal, as crossings do."""
    fixed, x = -chain(6, "ZZ") - 0.05 * chain(6, "Z"), chain(6, "X")
    states = ground_states(fixed - h * x for h in FIELDS)
    places = []
    for angles in np.random.default_rng(0).uniform(0, np.pi, (8, 30)):
        idle = np.c_[np.cos(angles), np.sin(angles)]
        both = States.from_vectors(list(map(np.kron, states.vectors, idle)))
        places += find_phases(both, FIELDS).boundaries.ravel().tolist()
    assert places == pytest.approx([find_phases(states, FIELDS).boundaries.item()] * 8, abs=0.03)


def test_samples_show_the_ferromagnet_without_parameters(ising, sampled):
    labels = find_phases(sampled(ising, 500)).labels
    assert set(labels[FIELDS < 0.65]) == {0} and set(labels[FIELDS > 0.95]) == {1}


def test_noise_on_the_shoulder_of_a_crossover_is_no_peak(chain, ground_states, sampled):
    fields, fixed, x = np.linspace(0, 5, 40), -chain(7, "ZZ") - chain(7, "Z"), chain(7, "X")
    states = ground_states(fixed - h * x for h in fields)
    for seed in range(15):
        assert find_phases(sampled(states, 1000, seed), fields).n_phases == 1


def test_the_xy_chain_has_two_ferromagnets(xy):
    g, h = np.reshape(np.meshgrid(np.linspace(-1, 1, 10), np.linspace(0.05, 1.8, 12)), (2, -1))
    phases = find_phases(xy(zip(g, h, strict=True)), {"g": g, "h": h})
    is_deep = (h < 0.6) | (h > 1.1)
    truth = np.where(h > 1, 0, np.sign(g))
    assert phases.n_phases == 3 and adjusted_rand_score(truth[is_deep], phases.labels[is_deep]) == 1


@pytest.mark.parametrize("kappa, count", [(0.2, 2), (1.0, 3)])
def test_separate_cuts_share_only_the_phases_that_are_alike(chain, ground_states, kappa, count):
    points = np.reshape(np.meshgrid([0, kappa], np.linspace(0.1, 1.6, 13)), (2, -1)).T
    zz, ziz, x = (chain(8, word) for word in ("ZZ", "ZIZ", "X"))
    phases = find_phases(ground_states(-zz + k * ziz - h * x for k, h in points), points)
    assert phases.n_phases == count and phases.labels[-1] == phases.labels[-2]
    assert (phases.labels[0] == phases.labels[1]) == (count == 2)
    assert phases.boundaries[:, 0].tolist() == [0, kappa]


@pytest.mark.parametrize("x", [np.linspace(-4, 4, 41), np.linspace(-20, 20, 60)])
def test_free_spins_are_one_phase_in_any_parametrisation(rotated, sampled, x):
    for angles in (np.arctan(x), np.tanh(x)):
        assert find_phases(rotated(angles), x).n_phases == 1
    assert find_phases(sampled(rotated(1.5 + np.arctan(x)), 500), x).n_phases == 1
    temperatures = (x - x.min()) / 2 + 0.1
    ups = 1 / (1 + np.exp(2 / temperatures))
    thermal = [reduce(np.kron, [np.diag([1 - up, up])] * 4) for up in ups]
    assert find_phases(States.from_density_matrices(thermal), temperatures).n_phases == 1


def test_a_mean_field_transition_is_a_boundary(rotated):
    phases = find_phases(rotated(np.arcsin(FIELDS.clip(max=1))), FIELDS)
    assert phases.boundaries.item() == pytest.approx(1, abs=0.1)


def test_mistaken_arguments_are_named(ising):
    grids = np.meshgrid(np.arange(5), np.arange(6))
    for arguments, message in [
        ((ising.vectors.real, FIELDS), "States.from_vectors"),
        ((FIELDS, ising), "The order is"),
        ((FIELDS, ising.vectors.real), "swapped"),
        ((ising, grids), "ravel"),
        ((ising, dict(zip("gh", grids, strict=True))), "ravel"),
        ((ising, "h"), "only a DataFrame"),
        ((pd.DataFrame({"T": FIELDS}), "t"), "no column 't'"),
    ]:
        with pytest.raises(InputError, match=message):
            find_phases(*arguments)


def test_a_constant_parameter_has_no_error(rotated):
    x, y = np.indices((6, 10)).reshape(2, -1)
    summary = str(find_phases(rotated(x > 2), {"x": x, "J": 1 + 0 * x, "y": y}))
    assert "boundary points" in summary and "in J" not in summary
