import numpy as np
import pennylane as qp
import pytest
from scipy.linalg import sqrtm

from pl_qtsne import States, fidelity_matrix, overlap_matrix, overlap_qnode
from pl_qtsne.errors import InputError
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import geometry_of

TESTS = ["swap", "bell", "inversion"]
DEVICES = ["qtsne.qubit", "default.qubit", pytest.param("qiskit.aer", marks=pytest.mark.slow)]


def circuit(row):
    qp.RY(row[0], 0)
    qp.S(0)
    qp.CRX(row[1], [0, 1])
    qp.SWAP([0, 1])  # this and the small turn are what a transpiler would drop
    qp.RX(1e-6 * row[0], 1)
    if row[1] > 0:
        qp.SX(1)


@pytest.fixture(params=["vectors", "circuits"])
def states_and_fidelities(request, vectors_of):
    params = np.array([[0.3, -1], [2, 0.5], [1, -2], [0, 0]])
    vectors = vectors_of(circuit, params, 2)
    states = States.from_circuit(circuit, params, 2)
    if request.param == "vectors":
        states = States.from_vectors(vectors * np.exp(1j * params[:, :1]))
    return states, np.abs(vectors.conj() @ vectors.T) ** 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["auto", "exact", *TESTS])
def test_each_method_gives_the_overlaps(states_and_fidelities, method, device):
    states, expected = states_and_fidelities
    np.testing.assert_allclose(fidelity_matrix(states, method, device), expected, 0, 1e-10)
    sampled = fidelity_matrix(states, method, device, 2000, random_state=0)
    assert np.abs(sampled - expected).max() < 4 / np.sqrt(2000)
    assert method not in TESTS or np.abs(sampled - expected).max() > 1e-4
    np.testing.assert_array_equal(sampled, sampled.T)


@pytest.mark.parametrize("method", TESTS)
def test_each_pair_runs_once_and_has_a_qnode(states_and_fidelities, method):
    states, expected = states_and_fidelities
    device = qp.device("default.qubit")
    with qp.Tracker(device) as tracker:
        fidelity_matrix(states, method, device, shots=10)
    assert tracker.totals["shots"] == 6 * 10
    assert overlap_qnode(states, method)(1, 2) == pytest.approx(expected[1, 2])


def test_only_fidelities_are_clipped():
    states, options = States.from_vectors(np.eye(32)), {"shots": 25, "random_state": 0}
    estimates = overlap_matrix(states, "bell", **options)
    between = estimates[np.triu_indices(32, 1)]
    assert abs(between.mean()) < 0.03 and between.std() == pytest.approx(0.2, abs=0.02)
    np.testing.assert_array_equal(fidelity_matrix(states, "bell", **options), estimates.clip(0, 1))


def test_mixed_states_have_a_fidelity_and_an_overlap_that_are_never_confused(random_matrices):
    matrices = random_matrices(3, 2)
    states, products = States.from_density_matrices(matrices), np.einsum("aij,bji", *[matrices] * 2)
    uhlmann = [[np.trace(sqrtm(a @ b)).real ** 2 for a in matrices] for b in matrices]
    np.testing.assert_allclose(fidelity_matrix(states), uhlmann, atol=1e-10)
    for method in ("exact", "swap", "bell"):
        np.testing.assert_allclose(overlap_matrix(states, method), products.real, atol=1e-12)
    for method in TESTS:
        with pytest.raises(InputError, match="not their fidelity"):
            fidelity_matrix(states, method)
    with pytest.raises(InputError, match="undoes a mixed state"):
        overlap_matrix(states, "inversion")
    distances = geometry_of(states, "hilbert_schmidt", None, "auto", DeviceSpec()).values
    expected = np.linalg.norm(matrices[:, None] - matrices, axis=(2, 3)) / np.sqrt(2)
    np.testing.assert_allclose(distances, expected, atol=1e-12)


def test_wide_product_states_need_no_state_vector():
    angles = np.random.default_rng(0).normal(0, 0.2, (5, 60))
    expected = np.prod(np.cos((angles[:, None] - angles) / 2) ** 2, axis=2)
    states = States.from_circuit(qp.AngleEmbedding, angles, 60)
    np.testing.assert_allclose(fidelity_matrix(states), expected, atol=1e-12)


def test_distances_have_the_papers_forms():
    turned = np.array([np.cos(0.4), np.sin(0.4)])
    states = States.from_vectors([[1, 0], turned, 1j * turned, [0, 1]])
    forms = {"infidelity": [0, np.sin(0.4), 1], "log_fidelity": [0, -np.log(np.cos(0.4)), np.inf]}
    for metric, expected in forms.items():
        distances = geometry_of(states, metric, None, "auto", DeviceSpec()).values
        np.testing.assert_allclose(distances[0, [0, 1, 3]], expected)
        assert distances[1, 2] == 0
    points = geometry_of(states, "observables", [qp.X(0), 2 * qp.Z(0)], "auto", DeviceSpec()).values
    np.testing.assert_allclose(points[1], [np.sin(0.8), 2 * np.cos(0.8)])


def test_what_has_no_fidelity_is_refused(shadows_of):
    with pytest.raises(InputError, match="from_vectors"):
        fidelity_matrix(np.eye(2))
    with pytest.raises(InputError, match="records of measurements"):
        fidelity_matrix(shadows_of(np.eye(2), 9))
    with pytest.raises(InputError, match="method must be one of"):
        fidelity_matrix(States.from_vectors(np.eye(2)), "hadamard")
    with pytest.raises(InputError, match="not known to be a local simulator"):
        fidelity_matrix(States.from_vectors(np.eye(2)), "swap", "null.qubit")
