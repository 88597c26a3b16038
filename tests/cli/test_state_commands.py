import json
from collections import Counter
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3

from pl_qtsne import QuantumTSNE, States, datasets, read_data
from pl_qtsne.errors import InputError
from pl_qtsne.states.exact import amplitudes_of

VECTORS = datasets.ising_chain(3, np.linspace(0.2, 2, 12))[0].vectors
CODES = np.random.default_rng(0).integers(6, size=(12, 100, 3))
BITS = np.cumsum(np.random.default_rng(0).random((500, 4)) < 0.15, axis=1)[:, [2, 0, 3, 1]] % 2


@pytest.fixture
def qasm_folder():
    Path("runs").mkdir()
    for k in range(12):
        circuit = QuantumCircuit(2)
        circuit.ry(k / 5, 0)
        circuit.rzz(0.3, 0, 1)
        text = (qasm2, qasm3)[k % 2].dumps(circuit)
        Path(f"runs/s{k}.qasm").write_text(
            text, ["utf-8", "utf-8-sig", "utf-16"][k % 3], newline="\r\n"
        )


def test_embed_and_transform_states(run):
    np.savez("states.npz", psi=VECTORS, Field=np.linspace(0.2, 2, 12))
    run("embed states.npz --label field --out out --seed 0 --steps 9 --landscape")
    expected = QuantumTSNE(max_iter=9, random_state=0).fit_transform(States.from_vectors(VECTORS))
    written = pd.read_csv("out/embedding.csv").drop(columns="novelty")
    np.testing.assert_allclose(written, np.column_stack([expected, np.linspace(0.2, 2, 12)]))
    assert matplotlib.image.imread("out/landscape.png").std() > 0.1
    np.save("more.npy", VECTORS[:3].real)
    run("transform out more.npy --out more")
    np.testing.assert_allclose(pd.read_csv("more/embedding.csv")[["x", "y"]], expected[:3])
    assert "Expected States" in run("transform out iris --out wrong", 1)


@pytest.mark.parametrize(
    ("arrays", "kind"),
    [
        ({"a": VECTORS.astype(np.complex64)}, "state vectors"),
        ({"a": VECTORS.real, "h": np.ones(12)}, "state vectors"),
        ({"a": States.from_vectors(VECTORS).density_matrices.real}, "density matrices"),
        ({"Bits": CODES % 2, "Recipes": CODES // 2}, "classical shadows"),
        ({"samples": CODES, "ZZ": np.ones((12, 3, 3))}, "classical shadows"),
        ({"a": np.stack([CODES % 2, CODES // 2], axis=1)}, "classical shadows"),
        ({"a": 3 * VECTORS.real}, None),
    ],
)
def test_arrays_are_known_by_their_shapes(arrays, kind):
    np.savez("data.npz", **arrays)
    data = read_data("data.npz").features
    assert getattr(data, "kind", None) == kind and len(data) == 12
    if kind == "classical shadows":
        np.testing.assert_array_equal(data.codes, CODES)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": VECTORS, "b": VECTORS}, "Choose with --array"),
        ({"a": VECTORS.real * np.where(np.arange(12) == 7, 2, 1)[:, None]}, "State 7 has norm 2"),
        ({"a": CODES / 2}, "recipes|bits"),
        ({"bits": CODES % 2, "axes": CODES // 2}, "no array 'recipes'"),
        ({"a": np.array([print])}, "plain arrays"),
        ({"a": VECTORS, "labels": np.arange(5)}, "each of the 12"),
    ],
)
def test_unusable_arrays_are_named(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_data("data.npz")


def test_qasm_files_are_read_in_natural_order_with_their_labels(run, qasm_folder):
    data = read_data("runs")
    excited = np.abs(amplitudes_of(data.features.preparations())[:, 2])
    np.testing.assert_allclose(excited, np.sin(np.arange(12) / 10), atol=1e-12)
    assert list(data.label_text) == [f"s{k}.qasm" for k in range(12)]
    Path("by_name.csv").write_text("file;t\n" + "".join(f"s{k};{k},5\n" for k in range(12)[::-1]))
    Path("in_order.txt").write_text("".join(f"run {k}\n\n" for k in range(12)))
    assert list(read_data("runs", label="by_name.csv").labels) == list(np.arange(12) + 0.5)
    assert list(read_data("runs", label="in_order.txt").labels) == [f"run {k}" for k in range(12)]
    assert "Read 3 circuits" in run(
        "embed runs/s1.qasm runs/s5.qasm runs/s9.qasm --out o --steps 1"
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("qreg q[2]; creg c[2]; measure q -> c; reset q;", r"runs/s3.qasm.* after a measurement"),
        ("qreg q[3];", r"State 3 \(runs/s3.qasm\) has 3 qubits"),
        ("qreg q[2]; nothing q;", "s3.qasm cannot be read"),
        ('include "runs/s0.qasm";', "s3.qasm cannot be read"),
        ("qreg q[99999999999];", "at most 1,000"),
    ],
)
def test_a_faulty_qasm_file_is_named(qasm_folder, body, message):
    Path("runs/s3.qasm").write_text(f"OPENQASM 2.0; {body}")
    with pytest.raises(InputError, match=message):
        read_data("runs")


def test_seriate_reads_tables_bitstrings_matrices_and_states(run):
    frame = pd.DataFrame(BITS, columns=list("cadb"))
    frame.to_csv("bits.csv", index=False)
    assert "Order: a, b, c, d" in run("seriate bits.csv")
    assert matplotlib.image.imread("bits_seriation.png").std() > 0.1
    (frame.corr() ** 2).to_csv("matrix.csv")
    assert "Order: a, b, c, d" in run("seriate matrix.csv --similarity --out here/m.svg")
    assert "--overwrite" in run("seriate matrix.csv --similarity --out here/m.svg", 1)
    np.savetxt("strings.txt", BITS, fmt="%d", delimiter="")
    assert "Order: 1, 3, 0, 2" in run("seriate strings.txt --method spectral")
    counts = Counter("".join(map(str, row[::-1])) for row in BITS)
    Path("counts.json").write_text(json.dumps(counts))
    assert "Order: 1, 3, 0, 2" in run("seriate counts.json --method spectral")
    assert "Order: 0, 1, 2, 3, 4, 5, 6, 7" in run("seriate ising --out ising")


@pytest.mark.slow
def test_reproduce_tsne_draws_each_figure_and_trains_each_panel(run):
    assert "t-SNE KL" in run("reproduce tsne --out out")
    table = pd.read_csv("out/panels.csv", index_col="panel")
    assert len(table) == 14 and len(list(Path("out").glob("fig*.png"))) == 4
    assert (table["KL"] < table["untrained KL"])[1:].all()
    assert (table["t-SNE KL"] <= table["KL"]).all()


@pytest.mark.slow
def test_reproduce_seriation_takes_its_trials(run):
    assert "2 of 2 trials" in run("reproduce seriation --trials 2")
    assert "--overwrite" in run("reproduce seriation", 1)


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")
def test_the_strategy_reaches_the_model(run):
    run("embed iris --out out --layers 1 --steps 1 --shots 9000 --strategy scratch")
    assert QuantumTSNE.load("out/model.npz").strategy_ == "scratch"
    assert "strategy must be one of" in run("plan iris --strategy cheap", 1)


@pytest.mark.slow
def test_a_scheduler_does_the_work_and_changes_nothing(run, dask_client):
    from distributed import get_task_stream

    np.save("states.npy", VECTORS)
    command = "embed states.npy --steps 2 --seed 0 --out"
    dask_client.wait_for_workers(2)
    with get_task_stream(dask_client) as tasks:
        run(f"{command} there --scheduler {dask_client.scheduler.address}")
    run(f"{command} here")
    assert tasks.data
    assert Path("there/embedding.csv").read_text() == Path("here/embedding.csv").read_text()
