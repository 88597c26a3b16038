"""compile_states on shuffled Heisenberg chains and a long critical Ising chain, beside a peer.

The peer needs an environment of its own, whose Python is given as --peer:
    uv venv peer && uv pip install -p peer mps-to-circuit "qiskit-addon-aqc-tensor[quimb-jax]"
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import quimb.tensor as qtn
from qiskit import transpile
from qiskit.quantum_info import Statevector
from tenpy import MPS, TFIChain
from tenpy.algorithms import dmrg
from timing import duration, print_header, print_row

from pl_qtsne import States, compile_states, datasets
from pl_qtsne.loading.order import ordered_mps
from pl_qtsne.mps.permutation import transposed
from pl_qtsne.states.compiled import CompiledStates

N_CHAINS, N_FOR_PEER = 20, 3
COLUMNS = "CNOTs", "Fidelity", "CPU time a state"


def timed(states: States, *arguments: Any, **options: Any) -> tuple[CompiledStates, float]:
    start = time.process_time()
    loaded = compile_states(states, *arguments, verbose=False, **options)
    return loaded, (time.process_time() - start) / len(states)


def by_qiskit(loaded: CompiledStates, vectors: np.ndarray) -> list[tuple[int, float]]:
    """The CNOTs and the fidelity of each circuit."""
    circuits = transpile(loaded.to_qiskit(), basis_gates=["cx", "u"], optimization_level=0)
    return [
        (circuit.count_ops()["cx"], abs(Statevector(circuit).reverse_qargs().inner(vector)) ** 2)
        for circuit, vector in zip(circuits, vectors, strict=True)
    ]


def print_medians(name: str, results: list[tuple[float, float, float]]) -> None:
    n_gates, fidelity, seconds = np.median(results, axis=0)
    print_row([name, f"{n_gates:.0f}", f"{fidelity:.4f}", duration(seconds)])


def print_peer(name: str, python: str, states: States, refine: bool) -> None:
    chains, _ = ordered_mps(states, range(states.n_qubits))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "chains.npz"), *(site for chain in chains for site in chain))
        script = Path(__file__).with_name("loading_peer.py")
        command = [python, script, path, str(states.n_qubits), str(refine)]
        found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if refine:
        name += f", not counting {duration(np.median([r['compiling'] for r in found]))} of JAX"
    print_medians(name, [(r["gates"], r["fidelity"], r["seconds"]) for r in found])


def heisenberg(peer: str | None) -> None:
    states, _ = datasets.heisenberg_chains(12, N_CHAINS, random_state=0)
    rng = np.random.default_rng(0)
    shuffled = [transposed(vector[None], rng.permutation(12)) for vector in states.vectors]
    timed(states[0])  # loads the kernels
    print_header(f"{N_CHAINS} shuffled 12-qubit Heisenberg chains, medians", *COLUMNS)
    for name, sets, arguments, seriation in [
        ("`fidelity=0.99`", shuffled, (0.99,), "auto"),
        ("at most 44 gates", shuffled, (1, 44), "auto"),
        ("at most 66 gates", shuffled, (1, 66), "auto"),
        ("control: 44 gates, `seriation=False`", shuffled, (1, 44), False),
        (
            "one set, shuffled alike, 44 gates",
            [transposed(states.vectors, rng.permutation(12))],
            (1, 44),
            "auto",
        ),
    ]:
        results = []
        for vectors in sets:
            loaded, seconds = timed(States.from_vectors(vectors), *arguments, seriation=seriation)
            results += [(*checked, seconds) for checked in by_qiskit(loaded, vectors)]
        print_medians(name, results)
    if peer:
        print_peer("mps-to-circuit, given the true order", peer, states, refine=False)
        name = f"and then AQC-Tensor, on the first {N_FOR_PEER}"
        print_peer(name, peer, states[:N_FOR_PEER], refine=True)


def ising(peer: str | None) -> None:
    model = TFIChain({"L": 64, "J": 1.0, "g": 1.0, "bc_MPS": "finite", "conserve": "parity"})
    psi = MPS.from_lat_product_state(model.lat, [["up"]])
    dmrg.run(psi, model, {"trunc_params": {"chi_max": 32, "svd_min": 1e-6}, "max_E_err": 1e-9})
    states = States.from_mps([psi])
    (tensors,), _ = ordered_mps(states, range(64), tolerance=0)
    exact = qtn.MatrixProductState(
        [tensors[0][0], *tensors[1:-1], tensors[-1][..., 0]], shape="lpr"
    )
    print_header("Critical Ising chain of 64 sites, checked by quimb", *COLUMNS)
    for name, arguments in [
        ("`fidelity=0.9`", (0.9,)),
        ("`fidelity=0.99`", (0.99,)),
        ("at most 252 gates", (1, 252)),
    ]:
        loaded, seconds = timed(states, *arguments)
        (circuit,), simulator = loaded.to_qiskit(), qtn.CircuitMPS(64)
        for step in circuit.data:
            qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
            simulator.apply_gate(step.name, *step.params, *qubits)
        fidelity = abs(exact.H @ simulator.psi) ** 2
        print_medians(name, [(circuit.num_nonlocal_gates(), fidelity, seconds)])
    if peer:
        print_peer("mps-to-circuit", peer, states, refine=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["heisenberg", "ising"], help="default: both")
    parser.add_argument("--peer", metavar="PYTHON", help="adds some minutes")
    given = parser.parse_args()
    for part in (heisenberg, ising):
        if given.part in (None, part.__name__):
            part(given.peer)
