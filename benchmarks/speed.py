"""One loss and gradient beside the peers, the share of the processor's peak, and the first run.

`python benchmarks/speed.py [PART ...] [--qubits 4 8 | --all] [--peers PYTHON]`, on Linux. The
parts `step` and `peak` run by default, and `first` and `wide` when they are named.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import torch
from speed_contestants import LAYERS, Workload, layers
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne import QuantumTSNE, States
from pl_qtsne._kernels import simd
from pl_qtsne.circuits.batch import Batch
from pl_qtsne.nn import QuantumEmbedding
from pl_qtsne.simulator.cones import cones_of
from pl_qtsne.simulator.program import DIAGONAL, EXPECTATION, PAIR
from pl_qtsne.simulator.simulation import Simulation

SIZES = {4: 150, 8: 1000, 12: 500, 16: 64}
NAMES = {
    "paper": "the paper's",
    "re-uploading": "re-uploading",
    "states": "state inputs",
    "entangling": "`StronglyEntanglingLayers`",
    "SAM": "SAM's two passes",
    "transform": "`transform`",
}
OURS = {
    "layers": "our layers",
    "compiled": "`compile_qnode`",
    "compiled, torch's loss": "the same, with the loss in torch",
    "qtsne.qubit": "QNode on `qtsne.qubit`",
}
PEERS = {
    "tensorcircuit": "TensorCircuit-NG",
    "qulacs": "Qulacs",
    "lightning.qubit": "`lightning.qubit`",
    "default.qubit": "`default.qubit`",
}
# A slow peer is timed on fewer rows, where its time is proportional to them. By qubits:
FEWER_ROWS = {
    "tensorcircuit": {12: 100, 16: 8},
    "qulacs": {8: 100, 12: 12, 16: 3},
    "lightning.qubit": {4: 12, 8: 10, 12: 6, 16: 3},
    "default.qubit": {8: 500, 12: 16, 16: 3},
}
FLOPS = {
    PAIR: 16 + 48,
    DIAGONAL: 6 + 16,
    EXPECTATION: 4 + 8,
}  # in one turn of a loop, there and back


def step(options):
    works = [Workload("paper", n, SIZES[n]) for n in (SIZES if options.all else options.qubits)]
    if options.all:
        works += [Workload(kind, n, SIZES[n]) for kind in list(NAMES)[1:] for n in (4, 8)]
    peers = PEERS if options.all else {"tensorcircuit": PEERS["tensorcircuit"]}
    columns = {name: timed(name, works, options) for name in (*OURS, *peers)}
    heads = *OURS.values(), *peers.values(), "fastest peer ÷ `compile_qnode`"
    print_header("Circuit", "Qubits × points", *heads)
    for work in works:
        cells = {name: column.get(work, (np.inf, "not run")) for name, column in columns.items()}
        ratio = min(cells[name][0] for name in peers) / cells["compiled"][0]
        size, texts = f"{work.n_qubits} × {work.n_points:,}", [text for _, text in cells.values()]
        print_row([NAMES[work.kind], size, *texts, f"{ratio:.1f}×" if ratio < np.inf else ""])


def timed(name, works, options):
    """Each workload's best time and its cell, once its result is known to agree with ours."""
    python, jobs = sys.executable, {}
    if name in ("qulacs", "tensorcircuit"):
        python, modules = options.peers, "qulacs" if name == "qulacs" else "jax, tensorcircuit"
        probe = [python, "-c", f"import threadpoolctl, {modules}"]
        if subprocess.run(probe, capture_output=True).returncode:
            print(f"Skipped {PEERS[name]}: {python} cannot import threadpoolctl and {modules}.")
            return {}
    for work in works:
        fewer = work._replace(n_points=FEWER_ROWS.get(name, {}).get(work.n_qubits, work.n_points))
        if name != "tensorcircuit":
            jobs[work] = fewer, []
        elif work.n_qubits < 16:
            jobs[work] = fewer, [work.kind in ("paper", "SAM") and work.n_qubits <= 8]
    if not jobs:
        return {}
    script = Path(__file__).with_name("speed_contestants.py")
    command = [python, script, name, "0.25", json.dumps(list(jobs.values()))]
    counts = [str(count) for count in sorted({1, len(os.sched_getaffinity(0))})]
    # Qulacs reads its thread count once, so it needs a process for each.
    runs = [[count] for count in counts] if name == "qulacs" else [counts]
    outputs = [answers(command, some)[-len(jobs) :] for some in runs]
    cells = {}
    for (work, (run, unrolled)), *lines in zip(jobs.items(), *outputs, strict=True):
        if found := json.loads(lines[0]):
            ours = layers(run)()
            # lightning.qubit hands torch its results in single precision.
            tolerance = (1e-4 if name == "lightning.qubit" else 1e-8) * np.abs(ours).max()
            np.testing.assert_allclose(found["result"], ours, 0, tolerance, err_msg=f"{name} {run}")
            times = [pair for line in lines for pair in json.loads(line)["times"].items()]
            threads, seconds = min(times, key=lambda pair: pair[1])
            seconds *= work.n_points / run.n_points
            marks = "*" * (run != work) + "†" * (unrolled == [False])
            cells[work] = seconds, f"{duration(seconds)} ({threads}){marks}"
    return cells


def answers(command, counts):
    """The lines that a contestant prints, when it is timed with each of these thread counts."""
    environment = os.environ | {"QULACS_NUM_THREADS": counts[-1]}
    return subprocess.check_output([*command, *counts], env=environment, text=True).splitlines()


@numba.njit
def multiply_and_add(numbers, count):
    """Twelve chains, which is enough to hide the latency."""
    x = simd.load(numbers, 0)
    a, b, c, d, e, f = x + 1.0, x + 2.0, x + 3.0, x + 4.0, x + 5.0, x + 6.0
    g, h, i, j, k, m = x + 7.0, x + 8.0, x + 9.0, x + 10.0, x + 11.0, x + 12.0
    for _ in range(count):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    simd.store(numbers, 1, a + b + c + d + e + f + g + h + i + j + k + m)


def peak(_):
    """The simulator alone, on one core, beside a loop of nothing but fused multiply-adds."""
    threads, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, 1
    numbers, count = simd.registers((2,), simd.REGISTER_WIDTH), 10**6
    numbers["simd"] = 0.5
    best = 24 * simd.REGISTER_WIDTH * count
    best /= median_seconds(lambda: multiply_and_add(numbers, count), 0.2)
    print_header(
        "Qubits × points", "Simulator alone", "GFLOP/s", f"of the {best / 1e9:.1f} at peak"
    )
    for n_qubits, n_points in SIZES.items():
        layer = QuantumEmbedding(n_qubits, n_layers=LAYERS, n_qubits=n_qubits, random_state=0)
        words = tuple(((wire, "X"),) for wire in Workload("paper", n_qubits, n_points).read)
        x = torch.ones(n_points, LAYERS, n_qubits, dtype=torch.float64)
        (angles,) = layer.circuit.angles(x, layer.weights.detach(), words)
        batch = Batch(angles.structure, angles.shared.numpy(), angles.varying.numpy())
        slopes = np.ones((n_points, 2))
        seconds = median_seconds(lambda b=batch, s=slopes: Simulation(b, True).gradient(s), 0.3)
        rate = n_points * flops_of(batch.structure) / seconds
        size = f"{n_qubits} × {n_points:,}"
        print_row([size, duration(seconds), f"{rate / 1e9:.1f}", f"{rate / best:.0%}"])
    numba.config.NUMBA_NUM_THREADS = threads


def flops_of(structure):
    """The operations on one row's amplitudes. Sines, tables and padding do not count."""
    flops = 0
    for code, _ in (program.packed for program in cones_of(structure, True).programs):
        for window in code.windows:
            for loop in code.passes[window["first"] : window["last"]]:
                halves = loop["n_outer"] * (loop["kind"] != DIAGONAL)
                flops += FLOPS[loop["kind"]] * loop["n_iter"] << window["n_outer"] + halves
    return flops


def first(_):
    code = "from pl_qtsne import QuantumTSNE as T, datasets; T().fit(datasets.load('iris')[0])"
    print_header("A new process that imports the package and fits Iris", "Time")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("the first, which compiles the kernels", "a later one"):
            start, settings = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
            subprocess.run(
                [sys.executable, "-c", code], env=settings, check=True, capture_output=True
            )
            print_row([name, duration(time.perf_counter() - start)])


def print_fit(name, data, **settings):
    start = time.perf_counter()
    model = QuantumTSNE(random_state=0, verbose=False, **settings).fit(data)
    seconds, kilobytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)[2]
    print_row([name, duration(seconds), f"{kilobytes / 1e6:.1f} GB", f"{model.kl_divergence_:.2f}"])


def wide(_):
    """Three clusters of rows, and of product states."""
    rng = np.random.default_rng(0)
    print_header("500 points on 100 qubits, one layer", "`fit`", "Peak memory", "KL")
    arrows = rng.normal(size=(3, 100, 3))[rng.integers(0, 3, 500)] + rng.normal(
        0, 0.3, (500, 100, 3)
    )
    print_fit("a feature on each wire", arrows[..., 0], n_qubits=100, n_layers=1)
    arrows /= np.linalg.norm(arrows, axis=2, keepdims=True)
    recipes = rng.integers(0, 3, (500, 1000, 100), dtype=np.uint8)
    means = (arrow[np.arange(100), bases] for arrow, bases in zip(arrows, recipes, strict=True))
    bits = np.array([rng.uniform(-1, 1, mean.shape) > mean for mean in means])
    print_fit("shadows of 1,000 shots", States.from_shadows(bits, recipes))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (step, peak, first, wide)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["step", "peak"], help=", ".join(parts))
    parser.add_argument("--peers", default=sys.executable, help="a Python with the other libraries")
    parser.add_argument("--qubits", nargs="+", type=int, choices=SIZES, default=[4])
    parser.add_argument("--all", action="store_true", help="all circuits and peers, in minutes")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)
