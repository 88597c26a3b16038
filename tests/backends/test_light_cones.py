"""Circuits that are too wide to simulate whole, read one light cone at a time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.primitives import BitArray
from sklearn.datasets import make_blobs

from pl_qtsne import QuantumTSNE
from pl_qtsne.backends.fake import islands, pieces
from pl_qtsne.backends.pubs import Counts, Pub
from pl_qtsne.circuits.light_cone import without_idle_wires
from pl_qtsne.errors import TooLargeError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions


def runner_on(name):
    return ExecutionContext(name).runner(RunnerOptions(1, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("name", "width", "least_share"), [("aer", 20, 0.99), ("fake_fez", 100, 0.85)]
)
def test_one_layer_runs_on_many_qubits(name, width, least_share, chain_batch, exact_words):
    batch, runner = chain_batch(width, 30, 10**5), runner_on(name)
    values = runner.run(batch)
    for wire in (0, 1, width // 3, width // 2, width - 1):
        cone = without_idle_wires(batch.structure._replace(words=(((wire, "X"),),)))
        exact = exact_words(replace(batch, structure=cone))[:, 0]
        share = values[:, wire] @ exact / (exact @ exact)
        assert least_share < share < 1.02
        np.testing.assert_allclose(values[:, wire], share * exact, atol=0.025)
    if name != "aer":
        chip = runner.device.pipeline.transpiler.chip
        assert all(chip.working.has_edge(*pair) for pair in pairwise(runner.device.layout(100)))


@pytest.mark.slow
def test_a_fitted_model_of_100_qubits_draws_its_map_on_a_chip():
    rows = make_blobs(60, 100, centers=3, random_state=0)[0]
    settings = {"n_layers": 1, "seriation": None, "max_iter": 10, "perplexity": 10}
    model = QuantumTSNE(n_qubits=100, random_state=0, verbose=False, **settings).fit(rows)
    exact = model.transform(rows)
    measured = model.set_params(device="fake_fez", shots=20_000).transform(rows)
    assert 0 < np.linalg.norm(measured - exact) < 0.1 * np.linalg.norm(exact - exact.mean(axis=0))


def test_cones_have_the_noise_of_the_whole_circuit(chain_batch, exact_words, monkeypatch):
    batch = chain_batch(8, 4, 10**9)
    words = (*batch.structure.words, ((0, "X"), (7, "X")), ((3, "X"), (4, "X")))
    batch = replace(batch, structure=batch.structure._replace(words=words))
    whole = runner_on("fake_fez").run(batch)
    monkeypatch.setattr(pieces, "MAX_NOISY_QUBITS", 3)
    monkeypatch.setattr(islands, "MAX_NOISY_QUBITS", 7)
    cones = runner_on("fake_fez").run(batch)
    assert 0 < np.abs(cones - whole).max() < 3e-4
    assert np.abs(cones - exact_words(batch)).max() > 3e-3


def test_a_wide_and_deep_circuit_is_refused(chain_batch):
    with pytest.raises(TooLargeError, match="noisy qubits"):
        runner_on("fake_fez").run(chain_batch(40, 1, 10, n_layers=20))


@given(st.integers(0, 2**32), st.integers(1, 20), st.integers(1, 12))
def test_parts_hold_what_the_whole_outcomes_held(seed, n_bits, widest):
    rng = np.random.default_rng(seed)
    shots = rng.random((3, 30, n_bits)) < 0.3
    parts = [tuple(rng.permutation(n_bits)[: rng.integers(widest) + 1]) for _ in range(4)]
    pub = Pub(QuantumCircuit(1, n_bits), np.zeros((3, 0)), 30, tuple(parts))
    counts = Counts.of_bits(BitArray.from_bool_array(shots, order="little")).as_asked(pub)
    for row, number in np.ndindex(3, 4):
        own, part = counts.rows == 4 * row + number, parts[number]
        found = np.repeat(counts.bits(len(part))[own], counts.tallies[own], axis=0)
        assert sorted(found.tolist()) == sorted(shots[row][:, part].tolist())
