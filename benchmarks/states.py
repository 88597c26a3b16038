"""Maps of quantum states: `python benchmarks/states.py annealing ising compression speed`.

`shadows=FILE` adds an .npz file with `samples` and reference correlations `ZZ`.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pennylane as qp
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne import QuantumTSNE, StateCompressor, States, datasets, fidelity_matrix
from pl_qtsne.errors import ShotNoiseWarning

SEEDS = range(3)


def infidelities(states):
    return np.sqrt(1 - fidelity_matrix(states))


def median(values, digits=3):
    return f"{np.median(list(values)):,.{digits}f}"


def fits(make, data, **settings):
    return [make(random_state=seed, verbose=False, **settings).fit(data) for seed in SEEDS]


def annealing():
    seen, new = (datasets.annealing(random_state=seed).snapshots for seed in (0, 1))
    print_header("Model", *(f"KL, step {step:,}" for step in seen), "Held out", "Shots needed")
    paper = partial(QuantumTSNE.paper, 8, 10.0)
    models = {
        "default": QuantumTSNE,
        '`head="shallow"`': partial(QuantumTSNE, head="shallow"),
        "control: default, circuit frozen": partial(QuantumTSNE, train_circuit=False),
        "control: default, untrained": partial(QuantumTSNE, max_iter=0),
        "the paper's, a = 10": paper,
        "the paper's, trained a": partial(QuantumTSNE.paper, 8, "trained"),
        "the paper's, a for each point": partial(QuantumTSNE.paper, 8, "per_point"),
    }
    distances = infidelities(new[4000])
    for name, make in models.items():
        by_step = [fits(make, states) for states in seen.values()]
        cells = [median(m.kl_divergence_ for m in models) for models in by_step]
        placed = [m.transform(new[4000]) for m in by_step[-1] if m.scale != "per_point"]
        scores = [trustworthiness(distances, y, metric="precomputed") for y in placed]
        shots = median((m.shots_needed_ for m in by_step[-1]), 0)
        print_row([name, *cells, median(scores) if scores else "", shots])


def ising():
    states, fields = datasets.ising_chain(12)
    disordered, distances = fields > 1, infidelities(states[1::2])
    print_header("Model", "KL", "Held-out 5-NN accuracy", "Held-out trustworthiness")
    for name, steps in (("default", "auto"), ("control: untrained", 0)):
        model = QuantumTSNE(max_iter=steps, random_state=0, verbose=False).fit(states[::2])
        placed = model.transform(states[1::2])
        judge = KNeighborsClassifier().fit(model.embedding_, disordered[::2])
        scores = [model.kl_divergence_, judge.score(placed, disordered[1::2])]
        scores.append(trustworthiness(distances, placed, metric="precomputed"))
        print_row([name, *(f"{score:.3f}" for score in scores)])


def shadows(path):
    data = np.load(path)
    early, late = (States.from_shadows(c % 2, c // 2) for c in np.split(data["samples"], 2, axis=1))
    score = partial(trustworthiness, data["ZZ"].reshape(len(early), -1))
    print_header("Map", "Trustworthiness")
    for name, settings in {
        "default, read from the held-out shots": {},
        "`n_layers=1`: a circuit on the shadows": {"n_layers": 1},
        "control: circuit frozen": {"train_circuit": False},
        "control: untrained": {"max_iter": 0},
    }.items():
        models = fits(QuantumTSNE, early, **settings)
        print_row([name, median(score(model.transform(late)) for model in models)])
    pairs = early.local_expectations().means[:, 3 * early.n_qubits :].reshape(len(early), -1, 9)
    for name, columns in (("ZZ", [8]), ("XX, YY and ZZ", [0, 4, 8])):
        rows = pairs[..., columns].reshape(len(early), -1)
        maps = (TSNE(random_state=seed, init="random").fit_transform(rows) for seed in SEEDS)
        print_row([f"t-SNE on {name} from the training shots", median(map(score, maps))])


def compression():
    (seen, signs, _), (new, _, _) = (datasets.annealing(random_state=seed) for seed in (0, 1))
    both, distances = (seen[4000], new[4000]), infidelities(new[4000])

    def scores(matrices):
        train, test = (m.reshape(len(m), -1).view(float) for m in matrices)
        train, test = (m / np.linalg.norm(m, axis=1, keepdims=True) for m in (train, test))
        accuracy = KNeighborsClassifier().fit(train, signs).score(test, signs)
        return accuracy, trustworthiness(distances, test, metric="precomputed")

    print_header("Two qubits from four", "KL", "5-NN accuracy", "Trustworthiness")
    for name, steps in (("trained", "auto"), ("control: untrained", 0)):
        models = fits(StateCompressor, seen[4000], max_iter=steps)
        found = [scores([m.transform(s).density_matrices for s in both]) for m in models]
        kl = median(m.kl_divergence_ for m in models)
        print_row([name, kl, *map(median, zip(*found, strict=True))])
    for kept in ([0, 1], [1, 2]):
        found = scores([qp.math.reduce_statevector(s.vectors, kept).copy() for s in both])
        print_row(
            [f"control: qubits {kept[0]} and {kept[1]} as they are", "", *map(median, zip(found))]
        )


def speed():
    print_header("All pairs", "exact", "swap", "Bell", "inversion", "PennyLane's `kernels`")
    for n_states, n_qubits in ((40, 4), (60, 6)):
        weights = np.random.default_rng(0).uniform(0, 3, (n_states, 2, n_qubits))
        states = States.from_circuit(qp.BasicEntanglerLayers, weights, n_qubits)
        methods = ("exact", "swap", "bell", "inversion")
        times = [median_seconds(partial(fidelity_matrix, states, m), 0.5) for m in methods]
        start = time.perf_counter()
        qp.kernels.square_kernel_matrix(weights, inversion_kernel(n_qubits), True)
        times.append(time.perf_counter() - start)
        print_row([f"{n_states} circuits of {n_qubits} qubits", *map(duration, times)])


def inversion_kernel(n_qubits):
    @qp.qnode(qp.device("lightning.qubit", wires=n_qubits))
    def probabilities(first, second):
        qp.BasicEntanglerLayers(first, range(n_qubits))
        qp.adjoint(qp.BasicEntanglerLayers)(second, range(n_qubits))
        return qp.probs()

    return lambda first, second: probabilities(first, second)[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ShotNoiseWarning)
    for part in sys.argv[1:] or ["annealing", "ising", "compression", "speed"]:
        name, *arguments = part.split("=", 1)
        globals()[name](*arguments)
