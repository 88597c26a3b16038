"""Shots, shadows and matrix product states, as their vendors and libraries save them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.primitives import StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import RuntimeEncoder

from pl_qtsne import States, fidelity_matrix, read_data
from pl_qtsne.errors import InputError

ROWS = [[1, 1, 0, 1, 0, 0, 0, 0, 0, 1, 0], [0, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0], [1] + [0] * 9 + [1]]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()


def circuit_for(row):
    circuit = QuantumCircuit(QuantumRegister(11), ClassicalRegister(2), ClassicalRegister(9))
    circuit.x(np.flatnonzero(row))
    circuit.measure(range(11), range(11))
    return circuit


def aer(rows):
    return AerSimulator().run(list(map(circuit_for, rows)), shots=5).result()


def sampler(rows):
    return StatevectorSampler().run(list(map(circuit_for, rows)), shots=5).result()


def bits_of(states):
    means = states.expectations([((k, "Z"),) for k in range(states.n_qubits)]).means
    return ((1 - means) / 2).tolist()


def text(row):
    return "".join(map(str, row))


def atoms(before, after):
    result = {"preSequence": before, "postSequence": after}
    return {"shotMetadata": {"shotStatus": "Success"}, "shotResult": result}


RESULTS = {
    "counts": lambda row: aer([row]).get_counts(),
    "hexadecimal": lambda row: aer([row]).data(),
    "decimal": lambda row: aer([row]).get_counts().int_outcomes(),
    "to_dict": lambda row: aer([row]).to_dict(),
    "runtime": lambda row: sampler([row]),
    "REST": lambda row: {
        "results": [{"data": {"c": {"samples": [hex(int(text(row[::-1]), 2))], "num_bits": 11}}}]
    },
    "Braket": lambda row: {"measurements": [row[::-1]] * 4, "measuredQubits": [*range(11)][::-1]},
    "Braket's simulator": lambda row: {"measurements": [list(text(row))], "measuredQubits": None},
    "Braket's shares": lambda row: {
        "measurementProbabilities": {text(row): 1.0},
        "taskMetadata": {"shots": 7},
    },
    "Aquila": lambda row: {
        "measurements": [atoms([1] * 11, [1 - b for b in row]), atoms([0] + [1] * 10, [0] * 11)]
    },
}


@pytest.mark.parametrize("vendor", RESULTS)
def test_a_file_of_results_for_each_setting_keeps_the_qubits_order(vendor):
    for k, row in enumerate(ROWS):
        Path(f"runs/h{5 * k}.json").write_text(json.dumps(RESULTS[vendor](row), cls=RuntimeEncoder))
    Path("runs/README.txt").write_text("Three settings")
    data = read_data("runs")
    assert bits_of(data.features) == ROWS
    assert list(data.label_text) == ["h0.json", "h5.json", "h10.json"]
    assert read_data("runs/h10.json").features.iloc[0].tolist() == ROWS[2]


def test_one_file_may_hold_every_setting():
    named = dict(zip(["0.5", "1.0", "1.5"], aer(ROWS).get_counts(), strict=True))
    for content in sampler(ROWS), aer(ROWS).to_dict(), aer(ROWS).get_counts(), named:
        Path("job.json").write_text(json.dumps(content, cls=RuntimeEncoder))
        assert bits_of(read_data("job.json").features) == ROWS
    assert list(read_data("job.json").labels) == [0.5, 1, 1.5]


SHOTS = {
    "strings.txt": lambda path, shots: np.savetxt(path, shots, "%d", ""),
    "columns.csv": lambda path, shots: np.savetxt(path, shots, "%d", ","),
    "spins.dat": lambda path, shots: np.savetxt(path, 1 - 2 * shots, "%d"),
    "counts.csv": lambda path, shots: Path(path).write_text(f"bits,count\n{text(shots[0])},7\n"),
    "array.npy": np.save,
}


@pytest.mark.parametrize("name", SHOTS)
def test_a_file_of_shots_for_each_setting(name):
    for k, row in enumerate(ROWS):
        SHOTS[name](f"runs/{k}{name}", np.tile(row, (4 + k, 1)))
    assert bits_of(read_data("runs").features) == ROWS


def test_shots_that_are_not_valid_are_left_out():
    bits = np.repeat(np.array(ROWS)[:, None], 4, axis=1)
    bits[1, 2] = 1
    np.savez("a.npz", bits=bits, valid=~bits.all(axis=2))
    assert bits_of(read_data("a.npz").features) == ROWS


def test_mixed_widths_are_refused_by_file():
    Path("runs/a.json").write_text('{"011": 4}')
    Path("runs/b.json").write_text('{"01": 4}')
    with pytest.raises(InputError, match=r"State 1 \(runs/b.json\)"):
        read_data("runs")


def test_shadows_in_huangs_layout():
    rng = np.random.default_rng(0)
    bits = [rng.integers(2, size=(n, 3)) for n in (40, 50)]
    recipes = [rng.integers(3, size=own.shape) for own in bits]
    for k in range(2):
        pairs = np.dstack([np.array(list("XYZ"))[recipes[k]], 1 - 2 * bits[k]])
        np.savetxt(f"runs/{k}.txt", pairs.reshape(-1, 6), "%s", header="3", comments="")
    expected = States.from_shadows(bits, recipes).local_expectations().means
    np.testing.assert_array_equal(read_data("runs").features.local_expectations().means, expected)
    assert read_data("runs/0.txt").features.n_qubits == 3
    Path("runs/2.txt").write_text("3\nX 1 Y 1 Z -1\nX 1 Y 1\n")
    with pytest.raises(InputError, match=r"Line 3 of runs/2.txt"):
        read_data("runs")


def assert_same_states(states, expected):
    words = [((k, p),) for k in range(expected.n_qubits) for p in "XZ"] + [((0, "X"), (3, "X"))]
    found, wanted = (own.expectations(words).means for own in (states, expected))
    np.testing.assert_allclose(found, wanted, atol=1e-10)
    np.testing.assert_allclose(fidelity_matrix(states), fidelity_matrix(expected), atol=1e-10)


def test_matrix_product_states_in_npz():
    rng, bonds = np.random.default_rng(0), [1, 2, *[3] * 9, 2, 1]
    chains = [[rng.normal(size=(bonds[k], 2, bonds[k + 1])) for k in range(12)] for _ in range(3)]
    for k, chain in enumerate(chains):
        np.savez(f"runs/{k}.npz", *chain, field=k / 2)
    named = {f"psi{k}_A{j}": a for k, chain in enumerate(chains) for j, a in enumerate(chain)}
    np.savez("named.npz", **named)
    np.savez("stacked.npz", *map(np.array, zip(*chains, strict=True)))
    for source in "runs", "named.npz", "stacked.npz":
        assert_same_states(read_data(source).features, States.from_mps(chains))
    assert list(read_data("runs", label="field").labels) == [0, 0.5, 1]


@pytest.mark.parametrize("conserve", ["Sz", None])
def test_tenpys_hdf5_with_charges_and_mixed_forms(conserve):
    pytest.importorskip("tenpy")
    from tenpy.linalg import np_conserved
    from tenpy.networks.mps import MPS
    from tenpy.networks.site import SpinHalfSite
    from tenpy.tools import hdf5_io

    site, rng, chains = SpinHalfSite(conserve), np.random.default_rng(0), []
    for k, form in enumerate(["B", ["A", "C", "G", "B", "A"]]):
        whole = np_conserved.Array.from_func(
            rng.standard_normal,
            [site.leg] * 5,
            qtotal=[1] if conserve else None,
            labels=[f"p{j}" for j in range(5)],
        )
        chains.append(MPS.from_full([site] * 5, whole, unit_cell_width=5))
        chains[-1].convert_form(form)
        with h5py.File(f"runs/{k}.h5", "w") as file:
            hdf5_io.save_to_hdf5(file, {"psi": chains[-1], "parameters": {"g": k}})
    with h5py.File("all.h5", "w") as file:
        hdf5_io.save_to_hdf5(file, {"states": chains, "labels": np.array([0, 1])})
    for data in read_data("runs", label="g"), read_data("all.h5"):
        assert_same_states(data.features, States.from_mps(chains))
        assert list(data.labels) == [0, 1]
