"""mps-to-circuit and then qiskit-addon-aqc-tensor, for loading.py to run in their environment.

Reads a .npz file of one MPS after another, and prints each one's CNOTs, fidelity and CPU seconds.
"""

import json
import sys
import time
from functools import partial

import numpy as np
import quimb.tensor as qtn
from mps_to_circuit import mps_to_circuit
from qiskit import QuantumCircuit, transpile
from qiskit_addon_aqc_tensor import generate_ansatz_from_circuit
from qiskit_addon_aqc_tensor.objective import MaximizeStateFidelity
from qiskit_addon_aqc_tensor.simulation import tensornetwork_from_circuit
from qiskit_addon_aqc_tensor.simulation.quimb import QuimbSimulator
from scipy.optimize import minimize

N_LAYERS, MAX_STEPS = 2, 500
SETTINGS = QuimbSimulator(partial(qtn.CircuitMPS, max_bond=64), autodiff_backend="jax")


def native(circuit: QuantumCircuit) -> QuantumCircuit:
    return transpile(circuit, basis_gates=["cx", "rz", "ry", "rx"], optimization_level=1)


def compiled(tensors: list[np.ndarray], refine: bool) -> dict[str, float]:
    arrays = [tensors[0][0], *tensors[1:-1], tensors[-1][..., 0]]
    state = qtn.MatrixProductState([array.astype(complex) for array in arrays], shape="lpr")
    start = time.process_time()
    circuit = mps_to_circuit(arrays, method="approximate", shape="lpr", num_layers=N_LAYERS)
    seconds, compiling = time.process_time() - start, 0.0
    if refine:
        ansatz, angles = generate_ansatz_from_circuit(native(circuit), qubits_initially_zero=True)
        objective = MaximizeStateFidelity(qtn.CircuitMPS(psi0=state), ansatz, SETTINGS)
        objective.loss_function(np.array(angles))  # JAX compiles here
        compiling, start = time.process_time() - start - seconds, time.process_time()
        options = {"maxiter": MAX_STEPS}
        best = minimize(
            objective.loss_function, angles, method="L-BFGS-B", jac=True, options=options
        )
        seconds += time.process_time() - start
        circuit = ansatz.assign_parameters(best.x)
    circuit = native(circuit)
    fidelity = abs(state.H @ tensornetwork_from_circuit(circuit, SETTINGS).psi) ** 2
    n_gates = circuit.count_ops()["cx"]
    return {"gates": n_gates, "fidelity": fidelity, "seconds": seconds, "compiling": compiling}


if __name__ == "__main__":
    path, n_sites, refine = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
    sites = list(np.load(path).values())
    chains = [sites[start : start + n_sites] for start in range(0, len(sites), n_sites)]
    print(json.dumps([compiled(chain, refine) for chain in chains]))
