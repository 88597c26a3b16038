"""Frugal fidelities against a test of every pair: `python benchmarks/affinities.py ideal chip`.

`many` adds 1,000 states, and `neighbours` times the exact neighbours of 10,000.
"""

import resource
import sys
import time

import numpy as np
import pennylane as qp
from sklearn.datasets import load_wine
from sklearn.preprocessing import minmax_scale
from timing import duration, print_header, print_row

from pl_qtsne import States, datasets, fidelity_matrix
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import geometry_of
from pl_qtsne.tsne.metric import StateMetric

SEEDS = range(5)
SHOTS = 1024
PERPLEXITY = 30
K = 10


def families():
    rng = np.random.default_rng(0)
    for step, states in datasets.annealing().snapshots.items():
        yield f"annealing, step {step:,}", states
    yield "Ising chains, 5 qubits", datasets.ising_chain(5, rng.uniform(0, 2, 200))[0]
    yield "Heisenberg chains, 6 qubits", datasets.heisenberg_chains(6, 200, 0)[0]
    weights = rng.uniform(0, 6, (5, 1, 2, 5, 3)) + rng.normal(0, 0.2, (5, 40, 2, 5, 3))
    clusters = States.from_circuit(qp.StronglyEntanglingLayers, np.concatenate(weights), 5)
    yield "five clusters of circuits, 5 qubits", clusters
    angles = np.pi * minmax_scale(load_wine().data[:, :5])
    yield "178 wines as angles, 5 qubits", States.from_circuit(qp.AngleEmbedding, angles, 5)
    vectors = rng.standard_normal((200, 16)).view(complex)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    yield "random states, 3 qubits", States.from_vectors(vectors)


def nearest(distances):
    """Ties are broken at random, or the order of the states would count as knowledge."""
    distances = distances + 1e-12 * np.random.default_rng(0).random(distances.shape)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances)[:, :K]


def recall(states, estimates):
    """The median, over matrices of distances, of the share of true neighbours that they find."""
    true = nearest(1 - fidelity_matrix(states))
    shares = [(nearest(m)[:, :, None] == true[:, None]).any(axis=2).mean() for m in estimates]
    return f"{np.median(shares):.3f}"


def measured(states, method, frugal_for, device="qtsne.qubit", packs=False, shots=SHOTS):
    """The recall, and one run's usage."""
    estimates = []
    for seed in SEEDS:
        context = ExecutionContext(device)
        spec = DeviceSpec(context, shots, rng=np.random.default_rng(seed), packed=packs)
        estimates.append(geometry_of(states, "infidelity", None, method, spec, frugal_for)[0])
    return recall(states, estimates), context.run.usage


def of_all_swap_tests(states, shots):
    """The recall, from the test's exact distribution, which spares simulating its circuits."""
    failing = (1 - fidelity_matrix(states)) / 2
    drawn = (np.triu(np.random.default_rng(seed).binomial(shots, failing)) for seed in SEEDS)
    return recall(states, [upper + upper.T for upper in drawn])


def compare(named_states):
    print_header(
        "States",
        "Swap, all pairs",
        "Control: with a tenth of the shots",
        "Frugal, inversion",
        "Frugal, swap",
        "Times fewer shots",
    )
    for name, states in named_states:
        baselines = [of_all_swap_tests(states, shots) for shots in (SHOTS, SHOTS // 10)]
        (inversion, usage), (swap, _) = (
            measured(states, m, PERPLEXITY) for m in ("inversion", "swap")
        )
        saving = SHOTS * len(states) * (len(states) - 1) / 2 / usage.shots
        print_row([name, *baselines, inversion, swap, f"{saving:.1f}"])


def ideal():
    compare(families())


def many():
    compare([("1,000 annealing states, step 3,000", datasets.annealing(500).snapshots[3000])])


def chip():
    states = datasets.annealing().snapshots[3000]
    print_header("Inversion tests on `fake_fez`", "Recall", "Executions", "Jobs", "QPU seconds")
    for name, frugal_for, packs, shots in (
        ("all pairs, on the best chain", None, False, SHOTS),
        ("frugal, on the best chain", PERPLEXITY, False, SHOTS),
        ("frugal and packed", PERPLEXITY, True, SHOTS),
        (f"frugal and packed, `shots={4 * SHOTS}`", PERPLEXITY, True, 4 * SHOTS),
    ):
        found, usage = measured(states, "inversion", frugal_for, "fake_fez", packs, shots)
        print_row([name, found, f"{usage.shots:,}", str(usage.jobs), f"{usage.qpu_seconds:,.0f}"])


def neighbours():
    weights = np.random.default_rng(0).normal(0, 0.3, (10_000, 2, 12, 3))
    states = States.from_circuit(qp.StronglyEntanglingLayers, weights, 12)
    start = time.perf_counter()
    StateMetric(states, PERPLEXITY, name="infidelity").neighbours(DeviceSpec(), 3 * PERPLEXITY)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print_header("Exact neighbours", "Time", "Peak memory")
    print_row(["10,000 circuits of 12 qubits", duration(seconds), f"{peak / 1e6:.1f} GB"])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["ideal", "chip"]:
        globals()[part]()
