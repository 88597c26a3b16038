"""Whole jobs beside their peers or floors, in CPU seconds: python benchmarks/jobs.py

Each job has run once on a small input, so that no time is numba's compiling.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.random import random_circuit
from qiskit_ibm_runtime.fake_provider import FakeFez
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE
from timing import duration, print_header, print_row

from pl_qtsne import QuantumTSNE, States, datasets

RNG = np.random.default_rng(0)
Model = partial(QuantumTSNE, random_state=0, verbose=False)
OnChip = partial(Model, device="fake_fez", budget=600)


def seconds(task: Callable[[], object]) -> float:
    """The CPU time of this process and its children."""
    before = time.process_time() + sum(os.times()[2:4])
    task()
    return time.process_time() + sum(os.times()[2:4]) - before


def report(job: str, ours: float, peer: str = "", theirs: float | None = None) -> None:
    compared = ["", ""] if theirs is None else [duration(theirs), f"{ours / theirs:.1f}"]
    print_row([job, duration(ours), peer, *compared])


def density_matrices(n_qubits: int, n_states: int, rank: int) -> np.ndarray:
    """Three clusters of random states."""
    factors = RNG.normal(size=(n_states, 2**n_qubits, rank, 2)) @ [1, 1j]
    factors += 2 * factors[np.arange(n_states) % 3]
    factors /= np.linalg.norm(factors, axis=(1, 2), keepdims=True)
    return factors @ factors.conj().mT


def quenches(n_qubits: int, n_states: int, n_steps: int) -> States:
    """Trotter circuits of an Ising chain, with random couplings and fields."""
    circuits = [QuantumCircuit(n_qubits) for _ in range(n_states)]
    for circuit in circuits:
        coupling, field = RNG.uniform(0.15, 1.4, 2)
        for _ in range(n_steps):
            circuit.rx(field, range(n_qubits))
            for first in (0, 1):
                for k in range(first, n_qubits - 1, 2):
                    circuit.rzz(coupling, k, k + 1)
    return States.from_qiskit(circuits)


def chains(n_sites: int, n_states: int, bond: int = 8) -> States:
    """Random MPS near one that is weakly entangled."""
    bonds = [1, *[bond] * (n_sites - 1), 1]
    centre = [RNG.normal(0, 0.15, (bonds[k], 2, bonds[k + 1])) for k in range(n_sites)]
    for tensor in centre:
        tensor[0, 0, 0] += 1
    return States.from_mps([[RNG.normal(t, 0.04) for t in centre] for _ in range(n_states)])


def mixed_states() -> None:
    def floor(matrices: np.ndarray) -> None:
        TSNE(perplexity=15).fit(matrices.reshape(len(matrices), -1).view(float))

    Model(max_iter=3).fit(States.from_density_matrices(density_matrices(3, 20, 8)))
    for n_qubits, n_states, rank in (8, 60, 256), (8, 60, 4), (6, 200, 64):
        states = States.from_density_matrices(
            matrices := density_matrices(n_qubits, n_states, rank)
        )
        report(
            f"Fit of {n_states} mixed states of {n_qubits} qubits and rank {rank}",
            seconds(partial(Model().fit, states)),
            "scikit-learn's t-SNE of the matrices, which trains no circuit",
            seconds(partial(floor, matrices)),
        )


def commands() -> None:
    def python(*arguments: object) -> float:
        command = [sys.executable, *map(str, arguments)]
        return seconds(partial(subprocess.run, command, check=True, capture_output=True))

    with tempfile.TemporaryDirectory() as name:
        app, folder = ("-c", "from pl_qtsne.cli.app import app; app()"), Path(name)
        jobs = {
            "floor": ["-c", "import torch, pennylane"],
            "embed": [*app, "embed", "iris", "--out", folder / "a", "--overwrite"],
            "transform": [*app, "transform", folder / "a", "iris", "--out", folder / "b"],
        }
        jobs["transform"].append("--overwrite")
        floor, *times = np.min([[python(*job) for job in jobs.values()] for _ in range(2)], axis=0)
    for job, ours in zip(["embed iris", "transform"], times, strict=True):
        report(f"`pl-qtsne {job}`", ours, "importing torch and PennyLane", floor)


def on_a_chip() -> None:
    OnChip(max_iter=3).fit(quenches(8, 12, 2))
    OnChip().plan(datasets.ising_chain(4)[0])
    fit = partial(OnChip().fit, quenches(8, 60, 2))
    report("Fit of 60 Trotter circuits of 8 qubits on `fake_fez`", seconds(fit))
    inputs = {
        "30 Trotter circuits of 40 qubits": quenches(40, 30, 1),
        "300 Trotter circuits of 12 qubits and 10 steps": quenches(12, 300, 10),
        "40 MPS of 64 sites": chains(64, 40),
        "500 ground states of 8 qubits": datasets.ising_chain(8, np.linspace(0, 2, 500))[0],
        "100,000 rows of 20 columns": make_blobs(100_000, 20, random_state=0)[0],
    }
    for name, data in inputs.items():
        report(f"`plan` of {name} on `fake_fez`", seconds(partial(OnChip().plan, data)))
    circuits = [random_circuit(8, 6, max_operands=2, seed=seed) for seed in range(100)]
    report(
        "`plan` of 100 different circuits of 8 qubits on `fake_fez`",
        seconds(partial(OnChip().plan, States.from_qiskit(circuits))),
        "transpiling each once, without copies or parameters",
        seconds(partial(transpile, circuits, FakeFez(), num_processes=1)),
    )


if __name__ == "__main__":
    print_header("Job", "CPU time", "Peer or floor", "Its time", "Ratio")
    mixed_states()
    commands()
    on_a_chip()
