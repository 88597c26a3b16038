"""The Born machine: controls for the seriation paper's rates, its speed, and its circuits."""

import argparse
import time
from functools import partial
from itertools import pairwise

import numpy as np
import pennylane as qp
import torch
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne import datasets, seriate
from pl_qtsne.born import BornMachine, random_mps
from pl_qtsne.born.samples import distribution, entropy
from pl_qtsne.born.state import bond_sizes
from pl_qtsne.reproduce.seriation_experiments import (
    DATA_SETS,
    N_STEPS,
    Family,
    better,
    seriated,
    training_curves,
    trial_samples,
)

N_TRIALS = 50
LONGER = 5
N_SHUFFLES, SHOTS = 5, 2000


def final_kl(samples: np.ndarray, starts: int, n_steps: int = N_STEPS) -> np.ndarray:
    return training_curves(samples, starts, n_steps)[:, -1]


def wins(data: Family, trial: int) -> dict[str, np.ndarray]:
    """Whether each order beats the trial's random one, at each bond dimension."""
    natural, shuffled, starts = trial_samples(data, trial, seed=0)
    orders = {
        "Fiedler order": seriated(shuffled),
        '`method="auto"`': seriated(shuffled, "auto"),
        "control: the sites as generated": natural,
        "control: another random order": np.random.default_rng(trial).permutation(shuffled, axis=1),
    }
    rival = final_kl(shuffled, starts)
    won = {name: better(final_kl(x, starts), rival) for name, x in orders.items()}
    longer = [final_kl(x, starts, LONGER * N_STEPS) for x in (orders["Fiedler order"], shuffled)]
    return won | {f"Fiedler order, with {LONGER} times the steps for both": better(*longer)}


def controls() -> None:
    results = [[wins(data, trial) for trial in range(N_TRIALS)] for data in DATA_SETS]
    print_header("Against a random order", *(data.name for data in DATA_SETS))
    for name in results[0][0]:
        print_row([name, *(f"{np.mean([t[name] for t in trials]):.0%}" for trials in results)])


def torch_fit(samples: np.ndarray, bond_dimension: int) -> float:
    """The KL that autograd and torch's L-BFGS reach from one start like ours."""
    rows, frequencies = distribution(samples)
    bits, weights = torch.tensor(rows.T, dtype=torch.bool)[..., None], torch.tensor(frequencies)
    rng, spread = np.random.default_rng(0), 0.3 / np.sqrt(bond_dimension)
    cores = [
        torch.tensor(np.eye(a, b)[:, None] + rng.normal(0, spread, (a, 2, 2 * b)).view(complex))
        for a, b in pairwise(bond_sizes(len(bits), bond_dimension))
    ]
    optimizer = torch.optim.LBFGS(
        [core.requires_grad_() for core in cores],
        max_iter=N_STEPS,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        vectors = norm = torch.ones(1, 1, dtype=torch.complex128)
        for core, bit in zip(cores, bits, strict=True):
            vectors = torch.where(bit, vectors @ core[:, 1], vectors @ core[:, 0])
            norm = core.flatten(0, 1).mH @ (norm @ core.flatten(1)).reshape(-1, core.shape[2])
        value = norm.real.log().sum() - 2 * weights @ vectors[:, 0].abs().log()
        value.backward()
        return value

    optimizer.step(loss)
    return loss().item() - entropy(frequencies)


def speed() -> None:
    print_header("Sites × samples", "χ", "`fit`, 8 starts", "its KL", "torch, 1 start", "its KL")
    for n_sites, bond_dimension in [(12, 4), (12, 8), (50, 4), (20, 32)]:
        samples = random_mps(n_sites, 4, random_state=0).sample(1000, random_state=0)
        model = BornMachine(bond_dimension, max_iter=N_STEPS, random_state=0)
        ours = median_seconds(partial(model.fit, samples))
        torch_fit(samples[:10, :3], 2)  # loads torch's lazy modules
        start = time.perf_counter()
        kl = torch_fit(samples, bond_dimension)
        theirs = time.perf_counter() - start
        cells = [duration(ours), f"{model.kl_divergence_:.3f}", duration(theirs), f"{kl:.3f}"]
        print_row([f"{n_sites} × {len(samples):,}", bond_dimension, *cells])


def on_a_chip(machine: BornMachine, images: np.ndarray, max_gates: int) -> list[float]:
    """The circuit's CZs and fidelity, and the share of valid images without noise and on a chip."""
    loaded = machine.to_circuit(1, max_gates, seriation=False, verbose=False)

    def circuit() -> qp.measurements.SampleMP:
        loaded.preparations()[0].queue()
        return qp.sample(wires=range(loaded.n_qubits))

    shares = []
    for name, options in (("default.qubit", {}), ("qtsne.qiskit", {"backend": "fake_fez"})):
        device = qp.device(name, wires=loaded.n_qubits, seed=0, **options)
        samples = qp.QNode(circuit, device, shots=SHOTS)()
        shares.append((samples[:, None] == images).all(axis=2).any(axis=1).mean())
    return [loaded.n_two_qubit_gates, loaded.fidelities[0], *shares]


def circuits() -> None:
    results: dict[tuple[int, str], list[list[float]]] = {}
    for seed in range(N_SHUFFLES):
        shuffled = np.random.default_rng(seed).permutation(datasets.bars_and_stripes(4, 3), axis=1)
        orders = {"seriated": seriate(shuffled).order, "control: shuffled": np.arange(12)}
        for name, order in orders.items():
            machine = BornMachine(8, random_state=seed).fit(images := shuffled[:, order])
            for max_gates in (22, 44, 66):
                found = [machine.kl_divergence_, *on_a_chip(machine, images, max_gates)]
                results.setdefault((max_gates, name), []).append(found)
    names = "KL of the MPS", "CZs", "Fidelity with it", "Valid images", "on `fake_fez`"
    print_header(f"4 × 3 bars and stripes, medians of {N_SHUFFLES} shuffles", *names)
    for (_, name), rows in sorted(results.items(), key=lambda item: item[0][0]):
        kl, n_gates, fidelity, *shares = np.median(rows, axis=0)
        print_row(
            [name, f"{kl:.2f}", int(n_gates), f"{fidelity:.2f}", *map("{:.0%}".format, shares)]
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", choices=["speed", "controls", "circuits"], help="default: all"
    )
    chosen = parser.parse_args().part
    for part in (speed, controls, circuits):
        if chosen in (None, part.__name__):
            part()
