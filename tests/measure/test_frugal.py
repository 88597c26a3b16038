import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne import States, datasets, fidelity_matrix, overlap_matrix
from pl_qtsne.errors import InputError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import geometry_of
from pl_qtsne.measure.frugal import _likely_neighbours, _uniform_pairs, passes_for


def recall(estimates, exact):
    found, true = (np.argsort(-m + 9 * np.eye(len(m)))[:, :10] for m in (estimates, exact))
    return (found[:, :, None] == true[:, None]).any(axis=2).mean()


def turned(n_states, seed=0):
    angles = np.random.default_rng(seed).uniform(0, 2, (n_states, 2))
    return States.from_circuit(qp.AngleEmbedding, angles, 2)


def measuring(states, method="inversion"):
    def work(context):
        spec = DeviceSpec(context, 1024, packed=True)
        return geometry_of(states, "infidelity", None, method, spec, 30).values

    return work


def usage_of(work, device="qtsne.qubit"):
    context = ExecutionContext(device)
    work(context)
    return context.run.usage


@pytest.mark.parametrize("method", ["swap", "inversion"])
def test_a_tenth_of_the_shots_finds_the_annealing_states_neighbours(method):
    states, context = (
        datasets.annealing(steps=[3000]).snapshots[3000],
        ExecutionContext("qtsne.qubit"),
    )
    exact, found = fidelity_matrix(states), -measuring(states, method)(context)
    every_pair = np.random.default_rng(0).binomial(1024, (1 + exact) / 2)
    every_pair = np.triu(every_pair) + np.triu(every_pair, 1).T
    assert 10 * context.run.usage.shots <= 1024 * 200 * 199 / 2
    assert recall(found, exact) > recall(every_pair / 1024, exact) > 0.65


@pytest.mark.parametrize("method", ["swap", "bell", "inversion"])
def test_near_pairs_get_their_fidelities(method):
    states = turned(60)
    exact = fidelity_matrix(states)
    found = fidelity_matrix(states, method, shots=1024, frugal_for=20, random_state=0)
    assert np.sqrt(np.mean((found - exact)[exact > 0.8] ** 2)) < 0.012
    np.testing.assert_array_equal(found, found.T)
    np.testing.assert_array_equal(found.diagonal(), 1)


@pytest.mark.parametrize("device", ["qtsne.qubit", "fake_manila", "fake_fez"])
def test_the_plan_is_exact_and_depends_only_on_the_shape(device):
    used = usage_of(measuring(turned(50)), device)
    assert ExecutionContext(device).count(measuring(turned(50, seed=1))).total == used
    assert used.jobs <= 5 and used.shots < 1024 * 50 * 11


@pytest.mark.parametrize("device", ["fake_manila", "fake_fez"])
def test_a_chips_noise_is_corrected(device):
    weights = np.random.default_rng(0).uniform(0, 1, (50, 3, 3))
    states = States.from_circuit(qp.BasicEntanglerLayers, weights, 3)
    exact = fidelity_matrix(states)
    frugal, every_pair = (
        (fidelity_matrix(states, device=device, frugal_for=p, random_state=0) - exact)[exact > 0.7]
        for p in (15, None)
    )
    assert abs(frugal.mean()) < 0.02 and np.mean(frugal**2) < 2 * np.mean(every_pair**2)


@pytest.mark.parametrize("vectors", [np.ones((64, 4)) / 2, np.eye(64)], ids=["equal", "orthogonal"])
def test_sets_without_any_structure(vectors):
    states = States.from_vectors(vectors)
    found = fidelity_matrix(states, "inversion", shots=256, frugal_for=20, random_state=0)
    np.testing.assert_allclose(found, fidelity_matrix(states), atol=0.02)


def test_all_pairs_are_tested_where_the_frugal_way_does_not_apply(random_matrices):
    def branching(row):
        qp.RY(row[0], 0)
        if row[0] > 1:
            qp.X(0)

    unlike = States.from_circuit(branching, np.linspace(0, 2, 60)[:, None], 1)
    for states in (turned(20), unlike, States.from_density_matrices(random_matrices(60, 1))):
        options = {"shots": 100, "random_state": 0}
        frugal = overlap_matrix(states, "bell", frugal_for=10, **options)
        np.testing.assert_array_equal(frugal, overlap_matrix(states, "bell", **options))
    exact = fidelity_matrix(turned(60), "bell", frugal_for=10)
    np.testing.assert_allclose(exact, fidelity_matrix(turned(60)), atol=1e-12)
    with pytest.raises(InputError, match="frugal_for must be a finite number"):
        fidelity_matrix(turned(60), frugal_for=True)


def test_the_shots_grow_with_the_number_of_states():
    small, large = (sum(n * s for n, s in passes_for(size, 1024, 30)) for size in (400, 4000))
    assert large == 10 * small


@given(st.integers(2, 40), st.floats(0, 1))
def test_a_pass_has_as_many_different_pairs_as_it_planned(n_states, share):
    n_pairs = max(int(share * n_states * (n_states - 1) / 2), 1)
    overlaps = np.random.default_rng(n_states).integers(0, 3, (n_states, n_states)) / 2
    for pairs in (_uniform_pairs(n_states, n_pairs), _likely_neighbours(overlaps, n_pairs)):
        first, second = np.divmod(pairs, n_states)
        assert len(set(pairs)) == n_pairs and (first < second).all()
    degrees = np.bincount(np.ravel(np.divmod(_uniform_pairs(n_states, n_pairs), n_states)))
    assert degrees.max() <= 2 * -(-n_pairs // n_states)
