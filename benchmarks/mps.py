"""Matrix product states: all fidelities beside quimb's, and a default fit.

`python benchmarks/mps.py 16 32 64` times chains of those lengths. Times are CPU seconds.
"""

import argparse
import resource
import time
from itertools import combinations, islice

import numpy as np
import quimb.tensor as qtn
from timing import duration, print_header, print_row

from pl_qtsne import QuantumTSNE, States, fidelity_matrix

N_STATES, BOND = 100, 32
PAIRS_FOR_QUIMB = 200  # its time for all pairs is scaled up from these


def family(n_sites, is_complex):
    """Chains of full bond dimension that vary smoothly with two parameters."""
    rng = np.random.default_rng(0)
    weights = np.column_stack([np.ones(N_STATES), rng.uniform(-0.3, 0.3, (N_STATES, 2))])
    bonds = [min(2**k, 2 ** (n_sites - k), BOND) for k in range(n_sites + 1)]
    shapes = [(3, bonds[k], 2, bonds[k + 1]) for k in range(n_sites)]
    terms = [rng.normal(size=s) + (1j * rng.normal(size=s) if is_complex else 0) for s in shapes]
    return [[np.tensordot(row, site, 1) for site in terms] for row in weights]


def timed(task, *arguments):
    start = time.process_time()
    return task(*arguments), time.process_time() - start


def quimb_seconds(states, ours):
    chains = [
        qtn.MatrixProductState([t[0][0], *t[1:-1], t[-1][..., 0]], shape="lpr")
        for t in states.tensors
    ]
    pairs = list(islice(combinations(range(N_STATES), 2), PAIRS_FOR_QUIMB))
    chains[0].overlap(chains[1])  # finds the order of contraction, which is then cached
    theirs, seconds = timed(lambda: [abs(chains[i].overlap(chains[j])) ** 2 for i, j in pairs])
    np.testing.assert_allclose([ours[pair] for pair in pairs], theirs, rtol=1e-8)
    return seconds * N_STATES * (N_STATES - 1) / 2 / len(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", type=int, nargs="*", default=[32, 64])
    parser.add_argument("--complex", action="store_true", help="complex tensors, not real ones")
    options = parser.parse_args()
    columns = "Sites", "`from_mps`", "Fidelities", "quimb", "Fit", "Trustworthiness", "Peak GB"
    print_header(*columns)
    for n_sites in sorted(options.sites):
        states, reading = timed(States.from_mps, family(n_sites, options.complex))
        fidelities, comparing = timed(fidelity_matrix, states)
        model, fitting = timed(QuantumTSNE(random_state=0, verbose=False).fit, states)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        seconds = reading, comparing, quimb_seconds(states, fidelities), fitting
        score = model.trustworthiness(states).score
        print_row([n_sites, *map(duration, seconds), f"{score:.3f}", f"{peak:.2f}"])


if __name__ == "__main__":
    main()
