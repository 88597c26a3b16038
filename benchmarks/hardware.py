"""`qtsne.qiskit` beside the stock devices, and what layout and mitigation do for a map.

Run `python benchmarks/hardware.py [speed] [iris] [fidelity] [packing] [simulation] [displacement]`,
or with no argument for all.
"""

import statistics
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pennylane as qp
import torch
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, States, datasets, overlap_matrix
from pl_qtsne.backends.config import load_config
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.circuits import paper_layer, ry_encoding
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.errors import OutOfRangeWarning, ShotNoiseWarning
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions
from pl_qtsne.execution.runner import Runner
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.runs.usage import MAX_FIT_DISPLACEMENT, MAX_TRANSFORM_DISPLACEMENT

SHOTS, WIRES, SEEDS = 1024, range(4), range(5)
TRIVIAL, RAW = {"layout": "trivial"}, {"readout": False, "self_overlap": False}
TARGETING = {
    "qubits 0 to 3, no mitigation": {"transpilation": TRIVIAL, "mitigation": RAW},
    "qubits 0 to 3, readout mitigation": {"transpilation": TRIVIAL},
    "best chain, no mitigation": {"mitigation": RAW},
    "best chain, readout mitigation": {},
    "the same with `zne_scales = [1, 3]`": {"mitigation": {"zne_scales": [1, 3]}},
}


def paper_circuit(x: np.ndarray, weights: np.ndarray) -> list[Any]:
    ry_encoding(x, wires=WIRES)
    for layer in weights:
        paper_layer(layer, wires=WIRES)
    return [qp.expval(qp.X(1)), qp.expval(qp.X(2))]


def circuits_per_second(device: Any, n_rows: int) -> float:
    """By CPU time, for a QNode call with new rows and weights, after one untimed call."""
    qnode, rng = qp.QNode(paper_circuit, device, shots=SHOTS), np.random.default_rng(0)
    exact, times = qp.QNode(paper_circuit, qp.device("default.qubit")), []
    qnode(rng.uniform(-1, 1, (1, 4)), rng.normal(size=(4, 2, 4, 2)))
    while sum(times) < 2:
        arguments = rng.uniform(-1, 1, (n_rows, 4)), rng.normal(size=(4, 2, 4, 2))
        start = time.process_time()
        values = qnode(*arguments)
        times.append(time.process_time() - start)
        np.testing.assert_allclose(values, exact(*arguments), atol=0.5)
    return n_rows / statistics.median(times)


def speed() -> None:
    from qiskit_aer import AerSimulator

    stock = ["`qiskit.aer`", "`qiskit.remote`"]
    ours = ["`qtsne.qiskit`, 150 rows", "÷ the better stock device"]
    print_header("Circuits per CPU second", *stock, *ours, "`qtsne.qiskit`, 5,000 rows")
    for name in ("aer", "fake_manila", "fake_torino"):
        backend = local_backend(name)
        simulator = AerSimulator() if name == "aer" else AerSimulator.from_backend(backend)
        with warnings.catch_warnings(action="ignore"):
            peers = [
                circuits_per_second(qp.device("qiskit.aer", wires=4, backend=simulator), 20),
                circuits_per_second(
                    qp.device("qiskit.remote", wires=4, backend=backend),
                    1 if name == "fake_torino" else 20,
                ),
            ]
        few, many = (
            circuits_per_second(qp.device("qtsne.qiskit", backend=name), n) for n in (150, 5000)
        )
        rates = [f"{rate:.3g}" for rate in peers]
        print_row([f"`{name}`", *rates, f"{few:,.0f}", f"{few / max(peers):.0f}×", f"{many:,.0f}"])


def iris() -> None:
    rows, species = load_iris(return_X_y=True)
    scaled = 2 * (rows - rows.min(axis=0)) / np.ptp(rows, axis=0) - 1
    affinities = PerplexityAffinity(30)(torch.tensor(scaled))
    models = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in SEEDS:
            model = QuantumTSNE(train_shots=SHOTS, verbose=False, random_state=seed).fit(rows)
            model.save(Path(folder) / "iris.npz")
            models.append(QuantumTSNE.load(Path(folder) / "iris.npz"))
    exact = [model.transform(rows) for model in models]
    exact = [y - y.mean(axis=0) for y in exact]

    def scores(device: Any, strategy: str = "textbook") -> list[str]:
        settings = {"device": device, "shots": SHOTS, "strategy": strategy}
        maps = [model.set_params(**settings).transform(rows) for model in models]
        kls = [float(KLLoss()(torch.tensor(y), affinities)) for y in maps]
        nearest = KNeighborsClassifier(5)
        hits = [cross_val_score(nearest, y, species, cv=5).mean() for y in maps]
        sizes = [np.vdot(y, own) / np.vdot(own, own) for y, own in zip(maps, exact, strict=True)]
        return [
            f"{np.median(kls):.3f} ({max(kls):.3f})",
            f"{np.median(hits):.3f} ({min(hits):.3f})",
            f"{np.median(sizes):.2f}",
        ]

    print_header("Backend", "Targeting", "KL", "5-NN accuracy", "Size ÷ exact")
    print_row(["`aer`", "control: shot noise alone", *scores("aer")])
    for name in ("fake_torino", "fake_fez"):
        for label, settings in TARGETING.items():
            device = qp.device("qtsne.qiskit", hardware_config=name, **settings)
            print_row([f"`{name}`", label, *scores(device)])
        print_row([f"`{name}`", "packed (the default)", *scores(name, "auto")])


def fidelity() -> None:
    def prepare(angles: np.ndarray) -> None:
        ry_encoding(angles[:3], wires=range(3))
        paper_layer(angles[3:].reshape(2, 3, 2), wires=range(3))

    states = States.from_circuit(prepare, np.random.default_rng(0).normal(0, 0.35, (16, 15)), 3)
    exact, pairs = overlap_matrix(states, "exact"), np.triu_indices(len(states), 1)
    methods = "swap", "bell", "inversion"
    print_header("RMS error of the fidelities", *methods)
    for label, config, mitigation in [
        ("control: no noise but that of the shots", "aer", {}),
        ("`fake_torino`, no mitigation", "fake_torino", RAW),
        ("readout mitigation", "fake_torino", {"self_overlap": False}),
        ("and the self-overlap (the default)", "fake_torino", {}),
    ]:
        device = qp.device("qtsne.qiskit", hardware_config=config, mitigation=mitigation)
        found = [overlap_matrix(states, m, device, SHOTS, random_state=0) for m in methods]
        print_row([label, *(f"{np.sqrt(np.mean((f - exact)[pairs] ** 2)):.3f}" for f in found)])


def random_batch(n_wires: int, n_layers: int, n_rows: int, shots: int) -> Batch:
    """The paper's layers with other angles in each row, and X read on every wire."""
    gates, param_indices = [], iter(range(4 * n_wires * n_layers))
    for first in (0, 1) * n_layers:
        gates += [
            Gate(name, (w,), next(param_indices)) for w in range(n_wires) for name in ("RY", "RZ")
        ]
        gates += [Gate("CZ", (w, w + 1)) for w in range(first, n_wires - 1, 2)]
    structure = Structure(n_wires, tuple(gates), tuple(((w, "X"),) for w in range(n_wires)))
    angles = np.random.default_rng(0).normal(0.5, 0.7, (n_rows, 4 * n_wires * n_layers))
    return Batch(structure, np.zeros(0), angles, None, np.full(n_rows, shots))


def runner_on(
    name: str, seed: int = 0, packed: bool = True, **packing: int
) -> tuple[ExecutionContext, Runner]:
    context = ExecutionContext(load_config(name).changed(packing=packing))
    return context, context.runner(RunnerOptions(1, np.random.default_rng(seed), packed))


def packing() -> None:
    widths = 2, 4, 6, 8, 12
    print_header("Copies", *(f"{width} qubits" for width in widths))
    for name in ("fake_torino", "fake_fez"):
        copies = (len(runner_on(name)[1].copies(n)) for n in widths)
        print_row([f"`{name}`", *map(str, copies)])

    batch = random_batch(4, 4, 150, 10**8)
    chain = runner_on("fake_fez", packed=False)[1].run(batch)
    print_header(
        "`fake_fez`", "Shots a row", "QPU seconds", "Calibration", "RMS error", "Of which bias"
    )
    for label, shots, bundles, settings in [
        ("control: one chain, the same shots", 1024, None, {}),
        ("control: one chain, the same seconds", 38, None, {}),
        ("packed, not calibrated", 1024, np.arange(150), {"calibration_shots": 0}),
        ("packed (the default)", 1024, np.arange(150), {}),
    ]:
        rows, errors, biases = replace(batch, shots=np.full(150, shots), bundles=bundles), [], []
        for seed in SEEDS:
            context, runner = runner_on("fake_fez", seed, bundles is not None, **settings)
            first = runner.run(rows) - chain
            used, calibration = context.run.usage.qpu_seconds, context.run.calibration.qpu_seconds
            gaps = np.array([first, *(runner.run(rows) - chain for _ in range(9))])
            errors.append(np.mean(gaps**2))
            biases.append(errors[-1] - gaps.var(axis=0, ddof=1).mean())
        roots = (f"{np.sqrt(max(0, np.mean(squares))):.3f}" for squares in (errors, biases))
        print_row([label, f"{shots:,}", f"{used - calibration:.1f}", f"{calibration:.1f}", *roots])


def simulation() -> None:
    print_header("`fake_fez`", "Jobs", "Executions", "QPU seconds", "CPU seconds")
    packed = replace(random_batch(4, 4, 4600, 64), bundles=np.arange(4600) // 2)
    for batch in (packed.take(slice(2)), random_batch(12, 6, 1, 8)):
        runner_on("fake_fez", max_copies=1)[1].run(batch)  # compiles the kernels
    for label, batch, n_jobs in [
        ("4 qubits, 4 layers, packed", packed, 100),
        ("100 qubits, 1 layer, 500 rows", random_batch(100, 1, 500, SHOTS), 1),
        ("100 qubits, 2 layers, 100 rows", random_batch(100, 2, 100, SHOTS), 1),
        ("12 qubits, 6 layers, 20 rows", random_batch(12, 6, 20, SHOTS), 1),
    ]:
        start = time.process_time()
        context, runner = runner_on("fake_fez", packed=batch is packed)
        for _ in range(n_jobs):
            runner.run(batch)
        used, seconds = context.run.usage, time.process_time() - start
        print_row(
            [label, f"{used.jobs}", f"{used.shots:,}", f"{used.qpu_seconds:.0f}", f"{seconds:.1f}"]
        )


def displacement() -> None:
    """Predicted against simulated, on data and chips that had no part in choosing the limits."""
    warnings.simplefilter("ignore", OutOfRangeWarning)
    warnings.simplefilter("ignore", ShotNoiseWarning)
    rows, diagnoses = datasets.load("breast_cancer")
    families = {
        "Breast cancer": (rows.to_numpy()[:360:3], np.asarray(diagnoses)[:360:3]),
        "Wine": load_wine(return_X_y=True),
    }
    for n_qubits in (4, 6):
        deltas = np.linspace(-2, 2, 120)
        states = datasets.xxz_chain(n_qubits, deltas)[0]
        families[f"XXZ vectors, {n_qubits} qubits"] = states, np.digitize(deltas, [-1, 1])
    for n_qubits in (3, 4):
        turns = np.linspace(0, 1.5, 120)
        ends = np.linalg.qr(np.random.default_rng(0).normal(size=(2**n_qubits, 2)))[0]
        states = States.from_vectors(np.column_stack([np.cos(turns), np.sin(turns)]) @ ends.T)
        families[f"Arc of vectors, {n_qubits} qubits"] = states, np.digitize(turns, [0.5, 1])
    print_header(
        "Data", "Chip", "Work", "Shots", "Signal", "Predicted", "Verdict", "Accuracy", "On the chip"
    )
    for name, (data, labels) in families.items():
        for chip in ("fake_brisbane", "fake_sherbrooke", "fake_guadalupe"):
            print_row([name, f"`{chip}`", "`transform`", *on_a_chip(data, labels, chip, False)])
        print_row(
            [name, "`fake_brisbane`", "`fit`", *on_a_chip(data, labels, "fake_brisbane", True)]
        )


def on_a_chip(data: Any, labels: np.ndarray, chip: str, fits_there: bool) -> list[str]:
    """The forecast, and the 5-NN accuracy of every other point on `aer` and on the chip."""
    settings = {"mitigation": {"min_signal": 0}, "packing": {"max_copies": 3}, "seed": 0}
    device, scores = qp.device("qtsne.qiskit", backend=chip, **settings), []
    model = QuantumTSNE(random_state=0, verbose=False, max_iter=200)
    if not fits_there:
        model.fit(data[::2])
    for where in ("aer", device):
        model.set_params(device=where, shots=SHOTS if fits_there else model.shots_needed_)
        if fits_there:
            model.fit(data[::2])
        judge = KNeighborsClassifier().fit(model.embedding_, labels[::2])
        twice = np.tile(np.arange(1, len(labels), 2), 2)
        scores.append(judge.score(model.transform(data[twice]), labels[twice]))
    plan: Any = model.plan(data[::2])
    predicted = plan.displacement if fits_there else plan.transform_displacement
    limit = MAX_FIT_DISPLACEMENT if fits_there else MAX_TRANSFORM_DISPLACEMENT
    verdict = "refused" if predicted > limit else "runs"
    forecast = f"{model.shots:,}", f"{plan.signal:.2f}", f"{predicted:.2f}", verdict
    return [*forecast, *(f"{score:.2f}" for score in scores)]


if __name__ == "__main__":
    parts = {"speed": speed, "iris": iris, "fidelity": fidelity}
    parts |= {"packing": packing, "simulation": simulation, "displacement": displacement}
    for part in sys.argv[1:] or parts:
        parts[part]()
