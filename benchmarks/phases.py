"""`find_phases` on families with known phases, each beside a control. Times are CPU seconds.

`python benchmarks/phases.py --aquila aquila_sweep_time.npz` adds QuEra's sweep. These families
were in view when the constants were chosen.
"""

import argparse
import time
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.metrics import adjusted_rand_score
from tenpy import MPS, TFIChain
from tenpy.algorithms import dmrg
from timing import duration, print_header, print_row

from pl_qtsne import States, collect_shadows, datasets, find_phases

LETTERS = {
    "I": np.eye(2),
    "X": np.eye(2)[::-1],
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1.0, -1]),
    "N": np.diag([0.0, 1]),
}


def timed(*arguments):
    start = time.process_time()
    return find_phases(*arguments, verbose=False), duration(time.process_time() - start)


def places(phases):
    found = zip(phases.boundaries[:, 0], phases.boundary_errors[:, 0], strict=True)
    return ", ".join(f"{place:.2f} ± {error:.2f}" for place, error in found) or "none"


def cluster_ising():
    print_header("Cluster-Ising, 11 qubits", "Phases", "Adjusted Rand index", "SPT order", "Time")
    rows = {"With parameters": [], "Without": [], "Control: shuffled parameters": []}
    for seed in range(200, 210):
        states, fields = datasets.cluster_ising_chain(11, random_state=seed)
        h1, h2 = fields.to_numpy().T
        # The infinite chain's boundaries, after Cong, Choi and Lukin, Nat. Phys. 15, 1273 (2019).
        knots = [0, 0.41, 0.72, 1.03, 1.6]
        lower = np.interp(h1, knots, [-1, -1.02, -1.08, -1.15, -1.39])
        truth = (h2 > lower) * 1 + (h2 > np.interp(h1, knots, [1, 0.5, 0.22, -0.03, -0.42]))
        options = [fields, None] + [fields.sample(frac=1, random_state=0)] * (seed < 202)
        for found, parameters in zip(rows.values(), options, strict=False):
            phases, seconds = timed(states, parameters)
            spt = np.bincount(phases.labels[truth == 1]).argmax()
            name = next((o.name for o in phases.order_parameters if o.phase == spt), "none")
            found.append(
                (phases.n_phases, adjusted_rand_score(truth, phases.labels), name, seconds)
            )
    for title, found in rows.items():
        counts, scores, names, seconds = zip(*found, strict=True)
        spread = f"{np.median(scores):.2f} ({min(scores):.2f} to {max(scores):.2f})"
        print_row(
            [title, " ".join(map(str, counts)), spread, max(names, key=names.count), seconds[-1]]
        )


def long_chain():
    fields, chains = np.linspace(1.6, 0.4, 21), []
    options = {"trunc_params": {"chi_max": 10}, "max_sweeps": 1, "max_trunc_err": 1}
    options |= {"combine": True, "diag_method": "lanczos", "lanczos_params": {"N_max": 5}}
    for h in fields:
        model = TFIChain({"L": 64, "J": 1, "g": h, "bc_MPS": "finite"})
        first = MPS.from_lat_product_state(model.lat, [["up"]])
        chains.append(chains[-1].copy() if chains else first)
        dmrg.run(chains[-1], model, dict(options))
    states = States.from_mps(chains)
    shadows = collect_shadows(states, shots=1000, random_state=200)
    same = collect_shadows(states[[10] * 21], shots=1000, random_state=201)
    print_header("Ising, 64 sites", "Boundaries", "Time")
    for title, data, values in [
        ("MPS", states, fields),
        ("Shadows, 1,000 shots", shadows, fields),
        ("Control: MPS with h above 1.1", states[:9], fields[:9]),
        ("Control: shadows of one state", same, fields),
    ]:
        phases, seconds = timed(data, values)
        print_row([title, places(phases), seconds])


def aquila(path):
    data, rng = np.load(path), np.random.default_rng(200)
    shots = [bits[valid] for bits, valid in zip(data["bits"], data["valid"], strict=True)]
    mixed = np.array_split(rng.permutation(np.vstack(shots)), len(shots))
    print_header("Aquila", "Boundaries", "Order parameter", "Score")
    for title, sets in [("As measured", shots), ("Control: shots dealt at random", mixed)]:
        phases = find_phases(States.from_samples(sets), data["sweep_time_us"])
        best = [(o.name, f"{o.score:.2f}") for o in phases.order_parameters] or [("none", "")]
        print_row([title, places(phases), *best[0]])


def chain(n, word, sign=1):
    """The sum of a word along an open chain, times sign**site."""
    spelled = ["I" * k + word + "I" * (n - k - len(word)) for k in range(n - len(word) + 1)]
    terms = (reduce(sparse.kron, [sparse.csr_array(LETTERS[p]) for p in w]) for w in spelled)
    return sum(sign**k * term for k, term in enumerate(terms)).real.tocsr()


def other_families():
    rng = np.random.default_rng(200)

    def spins(n, word, sign=1):
        return sum(chain(n, word.replace("S", pauli), sign) for pauli in "XYZ")

    def blockade(n):
        return 30 * sum(chain(n, "N" + "I" * k + "N") * (2 / (k + 1)) ** 6 for k in range(3)) / 8

    xy = -0.6 * chain(8, "XX") - 0.4 * chain(8, "YY")
    # The fixed part of H, the part that the parameter multiplies, its range, and what is expected.
    families = {
        "Dimerised Heisenberg, 12": (spins(12, "SS"), spins(12, "SS", -1), -0.8, 0.8, "0"),
        "XY anisotropy, 10": (
            -chain(10, "XX") - chain(10, "YY"),
            chain(10, "YY") - chain(10, "XX"),
            -0.9,
            0.9,
            "0",
        ),
        "Cluster to ferromagnet, 10": (-chain(10, "ZXZ"), -chain(10, "YY"), 0.1, 2.5, "1"),
        "Rydberg, period 3, 10": (chain(10, "X") / 2 + blockade(10), -chain(10, "N"), -2, 4, "one"),
        "XY in a field, 8": (xy, -chain(8, "Z"), 0.05, 1.8, "1"),
        "XY in a weak field, 8": (xy, -chain(8, "Z"), 0.02, 0.7, "none"),
        "J1–J2 Heisenberg, 10": (spins(10, "SS"), spins(10, "SIS"), -0.5, 0.2, "none"),
        "Tilted field, 10": (-chain(10, "ZZ") - chain(10, "Z"), -chain(10, "X"), 0, 1, "none"),
    }
    print_header(
        "Family, sites",
        "Infinite chain",
        "Vectors",
        "Shadows, 1,000 shots",
        "Phases without parameters",
    )
    for title, (fixed, varied, low, high, expected) in families.items():
        values, starts = np.linspace(low, high, 30), rng.normal(size=(30, fixed.shape[0]))
        lowest = [
            eigsh(fixed + x * varied, 1, which="SA", v0=start)[1][:, 0]
            for x, start in zip(values, starts, strict=True)
        ]
        states = States.from_vectors(lowest)
        shadows = collect_shadows(states, shots=1000, random_state=200)
        found = [places(timed(s, values)[0]) for s in (states, shadows)]
        counts = " and ".join(str(timed(s)[0].n_phases) for s in (states, shadows))
        print_row([title, expected, *found, counts])


def shot_noise():
    rng, vector = np.random.default_rng(200), datasets.ising_chain(8, [0.8])[0].vectors[0]
    false = 0
    for trial in range(200):
        drawn = rng.choice(256, (rng.integers(10, 60), rng.integers(20, 1000)), p=abs(vector) ** 2)
        states = States.from_samples(drawn[..., None] >> np.arange(8) & 1)
        false += timed(states, rng.random((len(states), 1 + trial % 2)))[0].n_phases > 1
    print_header("Shot noise alone", "Trials with a boundary")
    print_row(["One state, with one or two parameters", f"{false} of 200"])


def few_shots():
    rng, zz, x, z = np.random.default_rng(200), *(chain(8, word) for word in ("ZZ", "X", "Z"))
    far = sum(chain(8, "Z" + "I" * k + "Z") / (k + 1) ** 2 for k in range(7))
    families = {
        "Ising, h from 0": (-zz, 0, 2),
        "Ising, h from 0.2": (-zz, 0.2, 2),
        "Ising with 1/r² couplings": (-far, 0.1, 4),
        "Control: Ising, h from 1.1": (-zz, 1.1, 3),
        "Control: tilted field": (-zz - z, 0, 5),
        "Control: free spins": (-z, -4, 4),
    }
    print_header("Z samples of 8 qubits: two phases in", "100 shots", "500 shots", "3,000 shots")
    for title, (fixed, low, high) in families.items():
        fields, cells = np.linspace(low, high, 31), []
        chances = [np.linalg.eigh((fixed - h * x).toarray())[1][:, 0] ** 2 for h in fields]
        for shots in (100, 500, 3000):
            drawn = np.array([rng.choice(256, (10, shots), p=p) for p in chances]).swapaxes(0, 1)
            trials = (States.from_samples(each[..., None] >> np.arange(8) & 1) for each in drawn)
            cells.append(f"{sum(timed(s, fields)[0].n_phases == 2 for s in trials)} of 10")
        print_row([title, *cells])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aquila", help="the file of QuEra's sweep")
    path = parser.parse_args().aquila
    cluster_ising()
    if path:
        aquila(path)
    other_families()
    few_shots()
    shot_noise()
    long_chain()
