"""Maps of measured data, and the choice to measure once."""

import pickle
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
from sklearn.manifold import TSNE, trustworthiness

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.errors import FileFormatError, InputError
from pl_qtsne.nn import StateEmbedding
from pl_qtsne.nn.correlator_input import CorrelatorInput
from pl_qtsne.report import write_report
from pl_qtsne.training.measure_once import STRATEGY

AQUILA = Path(__file__).parents[2] / "shared/data/aquila_sweep/aquila_sweep_time.npz"
QUICK = {"max_iter": 5, "random_state": 0, "verbose": False}


def domain_walls(rates, shots, seed, n_qubits=8):
    """Chains with a wall at each bond at some rate, one rate for each half. Every <Z> is 0."""
    rng = np.random.default_rng(seed)
    chances = np.c_[np.full(len(rates), 0.5), np.repeat(rates, n_qubits // 2, axis=1)[:, 1:]]
    return States.from_samples([(rng.random((shots, n_qubits)) < p).cumsum(1) % 2 for p in chances])


def quench(row, wires):
    for _ in range(2):
        for wire in wires:
            qp.RX(row[0], wire)
        for wire in [*wires[:-1:2], *wires[1:-1:2]]:
            qp.IsingZZ(row[1], [wire, wire + 1])


def quenches(n_states, n_qubits, seed=0):
    rows = np.random.default_rng(seed).uniform(0.15, 1.4, (n_states, 2))
    return States.from_circuit(quench, rows, n_qubits)


@pytest.fixture(scope="module")
def walls():
    rates = np.random.default_rng(0).uniform(0.02, 0.4, (40, 2))
    seen = domain_walls(rates, 1000, 1)
    return rates, seen, QuantumTSNE(max_iter=200, random_state=0, device="fake_fez").fit(seen)


def test_fresh_samples_are_placed_as_their_exact_correlators_say(walls):
    rates, seen, model = walls
    logs = np.log(1 - 2 * np.repeat(rates, 4, axis=1)).cumsum(axis=1)
    exact = np.exp(-np.abs(logs[:, None] - logs[..., None])).reshape(len(rates), -1)
    fresh, untrained = domain_walls(rates, 700, 2), QuantumTSNE(**QUICK | {"max_iter": 0}).fit(seen)
    trained, control = (trustworthiness(exact, m.transform(fresh)) for m in (model, untrained))
    assert trained > 0.97 > control
    assert model.usage_.circuits == model.plan(seen).circuits == 0
    scatter = model.transform(domain_walls(rates, 1000, 3)) - model.embedding_
    assert 0.6 < scatter.std() / np.sqrt(2 * np.mean(model.embedding_std_**2)) < 1.6


def test_a_map_of_samples_is_stored_without_them(walls, tmp_path):
    _, seen, model = walls
    model.save(tmp_path / "model.npz")
    for copy in (QuantumTSNE.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert copy.n_features_in_ == 8
        np.testing.assert_allclose(copy.transform(seen), model.embedding_, atol=1e-9)
    with np.load(tmp_path / "model.npz") as file:
        arrays = dict(file)
    by_state = {name for name, values in arrays.items() if len(seen) in values.shape}
    assert by_state == {"embedding", "embedding_std", "novelty.training", "novelty.reference"}
    np.savez(tmp_path / "bad.npz", **arrays | {"correlators.centre": np.zeros(2)})
    with pytest.raises(FileFormatError, match="correlators do not fit"):
        QuantumTSNE.load(tmp_path / "bad.npz")


def test_a_map_of_samples_has_a_report_a_landscape_and_a_qnode(walls, tmp_path):
    _, seen, model = walls
    write_report(tmp_path / "report.html", model, seen)
    assert f"{model.trustworthiness(seen).score:.3f}" in (tmp_path / "report.html").read_text()
    assert model.loss_landscape(seen, resolution=3) is not None
    assert "RY" in qp.draw(model.qnode_)(seen[0])


def test_words_that_differ_by_noise_alone_are_left_out():
    rng = np.random.default_rng(0)
    chances = np.c_[np.linspace(0.1, 0.9, 60), np.full((60, 39), 0.5)]
    samples = States.from_samples(rng.random((60, 100, 40)) < chances[:, None])
    rows = CorrelatorInput.of(samples).rows(samples)
    assert np.linalg.norm(rows[:, 1:]) < 0.2 * np.linalg.norm(rows[:, 0])
    assert abs(np.corrcoef(rows[:, 0], chances[:, 0])[0, 1]) > 0.97


def test_other_input_than_the_map_was_made_of_is_refused(walls):
    model, bits = walls[2], np.zeros((2, 300, 8), dtype=int)
    for X, message in [
        (States.from_shadows(bits, bits), "State 0 has no shots in the bases"),
        (States.from_samples(bits[..., :7]), "states of 8 qubits, but these have 7"),
    ]:
        with pytest.raises(InputError, match=message):
            model.transform(X)
    for X in ([{"01": 3}, {"11": 2}], bits, [bits[0], bits[1, :9]]):
        with pytest.raises(InputError, match=r"States\.from_samples"):
            QuantumTSNE().fit(X)


def test_a_named_circuit_acts_on_random_shadows_only(shadows_of, random_vectors):
    random = shadows_of(random_vectors(8, 3), 300)
    fixed = States.from_shadows(random.codes % 2, np.tile(np.arange(300)[:, None] % 3, 3))
    for states, settings, acts in [
        (random, {"n_layers": 1}, True),
        (random, {}, False),
        (fixed, {"n_layers": 1}, False),
    ]:
        module = QuantumTSNE(**QUICK, **settings).fit(states).module_
        assert isinstance(module, StateEmbedding) == acts


def ghz(row, wires):
    qp.Hadamard(0)
    qp.RZ(row[0], 0)
    for wire in wires[1:]:
        qp.CNOT([wire - 1, wire])


@pytest.mark.parametrize(
    ("states", "settings", "is_once"),
    [
        (quenches(18, 4), {}, False),  # 153 pairs, against 9 settings for each state
        (quenches(21, 4), {}, True),
        (quenches(21, 4), {"fidelity_method": "inversion"}, False),
        (quenches(21, 4), {"shots": None}, False),
        (quenches(6, 4), {"strategy": STRATEGY}, True),
        (quenches(6, 15), {}, True),
        (States.from_circuit(ghz, np.linspace(0, 3, 21)[:, None], 4), {}, False),
    ],
)
@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
def test_states_are_measured_once_where_that_is_cheaper(states, settings, is_once):
    model = QuantumTSNE(**QUICK | {"shots": 100, "max_iter": 1} | settings)
    plan = model.plan(states)
    assert (model.fit(states).strategy_ == STRATEGY) == is_once
    assert model.usage_.shots == plan.shots


def test_new_states_are_measured_as_the_first_were():
    model = QuantumTSNE(device="fake_fez", budget=30, **QUICK | {"max_iter": 100})
    model.fit(quenches(30, 6))
    assert (model.strategy_, model.usage_.jobs) == (STRATEGY, 2)
    new = quenches(30, 6, seed=1)
    assert trustworthiness(new.local_expectations().means, model.transform(new)) > 0.95
    placed = model.spent_.plus(model.usage_, -1)  # with the fit's calibration
    calibration = model.usage_.plus(placed, -1)
    assert (placed.jobs, calibration.jobs, calibration.circuits) == (1, 1, 2)


@pytest.mark.slow
def test_a_hundred_circuits_of_a_hundred_qubits_within_a_minute_of_qpu_time():
    states = quenches(100, 100)
    model = QuantumTSNE(device="fake_fez", budget=60, random_state=0).fit(states)
    assert (model.strategy_, model.usage_.jobs) == (STRATEGY, 2)
    assert model.usage_.qpu_seconds <= 60 and model.usage_.circuits < 3000
    assert trustworthiness(states.local_expectations().means, model.embedding_) > 0.95


@pytest.mark.slow
@pytest.mark.skipif(not AQUILA.exists(), reason="the shots are not part of the project")
def test_aquilas_sweep_is_mapped_as_well_as_by_classical_tsne():
    data, rng, scores = np.load(AQUILA), np.random.default_rng(0), []
    for seed in range(12):
        shots = [
            rng.permutation(bits[valid])
            for bits, valid in zip(data["bits"], data["valid"], strict=True)
        ]
        seen, held_out = (States.from_samples([own[k::2] for own in shots]) for k in (0, 1))
        rows, truth = (part.correlators()[1].means for part in (seen, held_out))
        maps = [TSNE(perplexity=6, random_state=seed).fit_transform(rows)]
        maps += [
            QuantumTSNE(max_iter=n, random_state=seed).fit_transform(seen) for n in ("auto", 0)
        ]
        scores.append([trustworthiness(truth, points) for points in maps])
    classical, ours, untrained = np.mean(scores, axis=0)
    assert ours > classical - 0.02 > untrained
