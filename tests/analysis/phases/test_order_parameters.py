"""What separates the phases, and the families that the manual reports on."""

from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
from sklearn.metrics import adjusted_rand_score

from pl_qtsne import States, collect_shadows, datasets, find_phases
from pl_qtsne.analysis.phases import order_parameters
from pl_qtsne.analysis.phases.marginals import marginals_of
from pl_qtsne.analysis.phases.words import estimates_of

AQUILA = Path(__file__).parents[4] / "shared/data/aquila_sweep/aquila_sweep_time.npz"


def test_values_are_those_of_the_observable_in_default_qubit():
    states, fields = datasets.ising_chain(6, np.linspace(0.1, 2, 20))
    phases = find_phases(states, fields)
    found = phases.order_parameters

    @qp.qnode(qp.device("default.qubit"))
    def values():
        qp.StatePrep(states.vectors, range(6))
        return [qp.expval(each.observable) for each in found]

    np.testing.assert_allclose([each.values for each in found], values(), atol=1e-10)
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
    marks = {each.name: each.phase for each in found}
    assert marks["uniform ZZ correlator"] == 0 and 1 in marks.values()
    assert all(text in str(phases) for text in ("2 phases", "Boundary at field = 0.6", *marks))


@pytest.mark.parametrize("n_qubits, highest", [(4, 2), (5, 1.3), (6, 2), (8, 1.3)])
def test_the_ising_chain_gets_its_textbook_order_parameters(
    chain, ground_states, sampled, n_qubits, highest
):
    fields, zz, x = np.linspace(0.2, highest, 20), chain(n_qubits, "ZZ"), chain(n_qubits, "X")
    states = ground_states(-zz - h * x for h in fields)
    for data, expected in [
        (states, {0: "uniform ZZ correlator", 1: "mean X"}),
        (sampled(states, 300), {0: "uniform ZZ correlator"}),
    ]:
        found = find_phases(data, fields, 2).order_parameters
        assert {each.phase: each.name for each in reversed(found)} == expected
        for each in found:
            np.testing.assert_allclose(data.expval(each.observable), each.values, atol=1e-6)


@pytest.mark.parametrize("noise, first", [(0.1, 0), (0.4, 1)])
def test_the_simpler_observable_is_first_unless_it_is_clearly_worse(noise, first):
    inside, choosing = np.arange(400) < 200, np.arange(400) % 2 == 0
    values = inside[:, None] + np.random.default_rng(0).normal(0, [noise, 0.05], (400, 2))
    best = order_parameters._best(values, inside, choosing, np.ones(2), "ab", np.array([0.9, 0.7]))
    assert max(best, key=lambda pair: pair[1])[0] == first


def test_scores_come_from_states_that_took_no_part_in_the_choice(sampled):
    """Of hundreds of noisy words some fit chance labels, but only on the half that chose them."""
    states = sampled(States.from_vectors(np.full((16, 1024), 1 / 32)), 10)
    marginals, scores = marginals_of(states), []
    for seed in range(10):
        labels = np.random.default_rng(seed).permutation(16) % 2
        choosing = order_parameters.alternate_points(labels, np.arange(16))
        for each in order_parameters.of_states(states, marginals, labels, choosing):
            scores.append(
                [each.score, np.corrcoef(each.values[choosing], labels[choosing])[0, 1] ** 2]
            )
    held_out, in_sample = np.mean(scores, axis=0)
    assert held_out < 0.2 and in_sample > 0.4


def test_shots_of_z_name_only_words_of_z(sampled):
    states, fields = datasets.ising_chain(7, np.linspace(0.1, 2, 30))
    found = find_phases(sampled(states, 500), fields).order_parameters
    letters = {p for each in found for word in each.observable.pauli_rep for p in word.values()}
    assert letters == {"Z"}


def test_long_words_are_the_means_of_their_matching_shots():
    rng = np.random.default_rng(0)
    bits, recipes = ([rng.integers(k, size=(n, 4)) for n in (900, 1200)] for k in (2, 3))
    words = marginals_of(datasets.ising_chain(4, [1])[0]).words
    found = estimates_of(States.from_shadows(bits, recipes), words)
    for state, k in np.ndindex(2, len(words)):
        wires, bases = [w for w, _ in words[k]], ["XYZ".index(p) for _, p in words[k]]
        shots = bits[state][(recipes[state][:, wires] == bases).all(axis=1)][:, wires]
        assert found.means[state, k] == pytest.approx((1 - 2 * shots).prod(axis=1).mean(), abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("with_parameters", [True, False])
def test_cluster_ising_has_three_phases_and_string_order(with_parameters):
    states, fields = datasets.cluster_ising_chain(11, random_state=101)
    h1, h2 = fields.to_numpy().T
    # The infinite chain's boundaries, after Cong, Choi and Lukin, Nat. Phys. 15, 1273 (2019).
    knots = [0, 0.41, 0.72, 1.03, 1.6]
    lower = np.interp(h1, knots, [-1, -1.02, -1.08, -1.15, -1.39])
    upper = np.interp(h1, knots, [1, 0.5, 0.22, -0.03, -0.42])
    truth = np.sum([h2 > lower, h2 > upper], axis=0)
    phases = find_phases(states, fields if with_parameters else None)
    assert phases.n_phases == 3 and adjusted_rand_score(truth, phases.labels) >= 0.88
    assert adjusted_rand_score(truth, np.digitize(h2, [-0.53, 0.53])) < 0.6  # three equal bands
    spt = np.bincount(phases.labels[truth == 1]).argmax()
    best = next(each for each in phases.order_parameters if each.phase == spt)
    assert "ZXZ" in best.name or best.name.startswith("string Z")


@pytest.mark.slow
def test_a_chain_of_64_sites_from_mps_and_from_shadows():
    from tenpy import MPS, TFIChain
    from tenpy.algorithms import dmrg

    fields, chains = np.linspace(1.5, 0.5, 17), []
    options = {"trunc_params": {"chi_max": 10}, "max_sweeps": 2, "max_trunc_err": 1}
    for h in fields:
        model = TFIChain({"L": 64, "J": 1, "g": h, "bc_MPS": "finite"})
        first = MPS.from_lat_product_state(model.lat, [["up"]])
        chains.append(chains[-1].copy() if chains else first)
        dmrg.run(chains[-1], model, dict(options))
    states = States.from_mps(chains)
    assert find_phases(states, fields).boundaries.item() == pytest.approx(1, abs=0.05)
    shadows = collect_shadows(states, shots=1000, random_state=0)
    assert find_phases(shadows, fields).boundaries.item() == pytest.approx(1, abs=0.1)
    assert find_phases(shadows[:7], fields[:7]).n_phases == 1


@pytest.mark.skipif(not AQUILA.exists(), reason="the shots are not part of the project")
def test_aquila_builds_up_the_staggered_correlator():
    data = np.load(AQUILA)
    shots = [bits[valid] for bits, valid in zip(data["bits"], data["valid"], strict=True)]
    phases = find_phases(States.from_samples(shots), data["sweep_time_us"])
    assert phases.order_parameters[0].name == "staggered ZZ correlator"


def test_order_that_sets_in_without_a_boundary_is_named():
    rng, times = np.random.default_rng(0), np.linspace(0.05, 2, 16)
    is_ordered = rng.random((16, 400, 1)) < 1 - np.exp(-2 * times)[:, None, None]
    neel = (np.arange(9) + rng.integers(2, size=(16, 400, 1))) % 2
    shots = np.where(is_ordered, neel, rng.integers(2, size=(16, 400, 9)))
    phases = find_phases(States.from_samples(shots), times)
    assert phases.n_phases == 1
    assert [each.name for each in phases.order_parameters] == ["staggered ZZ correlator"]
    assert find_phases(States.from_samples(shots)).n_phases == 1
