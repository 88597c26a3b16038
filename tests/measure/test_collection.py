from itertools import combinations

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import States, collect_shadows, read_data
from pl_qtsne.backends.config import load_config
from pl_qtsne.errors import BudgetError, FileFormatError, InputError
from pl_qtsne.measure.bases import balanced_recipes
from pl_qtsne.measure.collected import CollectedShadows
from pl_qtsne.runs.usage import Usage
from pl_qtsne.storage import write_archive


def chain(row, wires):
    for wire in wires:
        qp.Rot(*row[3 * wire : 3 * wire + 3], wires=wire)
    qp.CZ(wires[:2])


@pytest.fixture(scope="module")
def circuits():
    return States.from_circuit(chain, np.random.default_rng(0).uniform(0, 3, (6, 9)), 3)


@pytest.mark.parametrize(
    ("n_qubits", "shots", "n_settings", "period"),
    [
        (4, 10**6, 9, 4),
        (13, 1024, 27, 13),
        (100, 863, 9, 4),
        (100, 864, 27, 13),
        (40, 2592, 81, 40),
    ],
)
def test_each_pair_sees_each_pair_of_bases_equally_often(n_qubits, shots, n_settings, period):
    recipes = balanced_recipes(n_qubits, shots)
    assert recipes.shape == (n_settings, n_qubits)
    for a, b in combinations(range(n_qubits), 2):
        if (b - a) % period:
            assert list(np.bincount(3 * recipes[:, a] + recipes[:, b])) == [n_settings // 9] * 9


@pytest.mark.parametrize("device", ["qtsne.qubit", "default.qubit", "aer"])
@pytest.mark.parametrize("kind", ["circuits", "vectors", "matrices"])
def test_collected_shadows_estimate_the_states(device, kind, circuits, random_vectors):
    vectors = random_vectors(6, 2)
    mixed = np.einsum("kai,kaj->kij", vectors.reshape(3, 2, 4), vectors.reshape(3, 2, 4).conj())
    states = {
        "circuits": circuits,
        "vectors": States.from_vectors(vectors),
        "matrices": States.from_density_matrices(mixed / 2),
    }[kind]
    shadows = collect_shadows(states, device, 3600, random_state=0)
    found = shadows.local_expectations()
    scores = (found.means - states.local_expectations().means) / np.sqrt(found.variances)
    assert 0.7 < np.sqrt((scores**2).mean()) < 1.3
    assert shadows.usage.shots == 3600 * len(states)


def test_a_chip_is_packed_and_mitigated_in_one_job_after_calibration(circuits):
    exact, config = circuits.local_expectations().means, load_config("fake_manila")

    def slope(shadows):
        return (shadows.local_expectations().means * exact).sum() / (exact**2).sum()

    mitigated, raw = (
        collect_shadows(circuits, config.changed(mitigation={"readout": on}), 9000, random_state=0)
        for on in (True, False)
    )
    assert slope(mitigated) > 0.97 > 0.94 > slope(raw)
    packed = collect_shadows(circuits, "fake_fez", 9000, random_state=0)
    assert (packed.usage.jobs, raw.usage.jobs) == (2, 1)
    assert packed.usage.shots - 2 * 8192 < 9000 * len(circuits) / 10
    assert slope(packed) == pytest.approx(1, abs=0.03)


def test_a_dead_readout_gives_no_words():
    codes, readout = np.full((2, 10, 2), 4, np.uint8), np.zeros((2, 1, 2, 2), np.float32)
    readout[:, :, 0] = 1.25, -1.25
    words, found = CollectedShadows(codes, readout, Usage()).correlators()
    assert words == (((0, "Z"),),)
    np.testing.assert_allclose(found, [[[1.25]] * 2, [[6.4]] * 2])


def test_only_the_default_shots_shrink_to_the_budget(circuits):
    with pytest.raises(BudgetError, match=r"What would fit: shots=4\d\d\."):
        collect_shadows(circuits, shots=1024, budget=3)
    assert 2.8 < collect_shadows(circuits, budget=3).usage.qpu_seconds <= 3
    with pytest.raises(BudgetError, match="Measure fewer states"):
        collect_shadows(circuits, budget=2.1)


def test_shadows_are_saved_and_read_again(circuits, tmp_path):
    shadows = collect_shadows(circuits, "fake_manila", 90, random_state=0)
    shadows.save(tmp_path / "shadows.npz")
    again = read_data(tmp_path / "shadows.npz").features
    np.testing.assert_array_equal(again.local_expectations(), shadows.local_expectations())
    assert again.usage == shadows.usage
    arrays = {"codes": shadows.codes, "readout": shadows.readout[1:]}
    write_archive(tmp_path / "bad.npz", "pl_qtsne shadows file", 1, {}, arrays)
    with pytest.raises(FileFormatError, match="damaged"):
        read_data(tmp_path / "bad.npz")
    with pytest.raises(InputError, match="no circuit can prepare them"):
        collect_shadows(again)


def test_a_long_chain_is_sampled_without_a_state_vector():
    def brick(row, wires):
        for wire in wires:
            qp.Rot(row[0], row[1] + wire, row[2], wires=wire)
        for wire in [*wires[:-1:2], *wires[1:-1:2]]:
            qp.IsingXX(row[2], [wire, wire + 1])

    states = States.from_circuit(brick, [[0.3, 1.0, 0.7], [1.2, 0.4, 2.0]], 40)
    words, found = collect_shadows(states, shots=2000, random_state=0).correlators()
    scores = (found.means - states.expectations(words).means) / np.sqrt(found.variances)
    assert np.sqrt((scores**2).mean()) == pytest.approx(1, abs=0.05)
