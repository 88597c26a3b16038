"""The workloads of `speed.py`, and each library's way to run them.

Run as a script, it times one library and prints a JSON line for each workload. It needs only NumPy,
threadpoolctl and that library, so a peer can live in an environment of its own.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

LAYERS = 4
SAM_RADIUS = 0.05


class Workload(NamedTuple):
    """`kind` is paper, re-uploading, states, entangling, SAM or transform."""

    kind: str
    n_qubits: int
    n_points: int

    @property
    def read(self):
        return self.n_qubits // 2 - 1, self.n_qubits // 2

    def inputs(self):
        """The rows or states, the affinities and the weights."""
        rng, (_, n, size) = np.random.default_rng(0), self
        shape = (1, n, 3) if self.kind == "entangling" else (2, n, 2)
        weights, x = rng.normal(0, 0.5, (LAYERS, *shape)), rng.uniform(-1, 1, (size, n))
        if self.kind == "states":
            x = rng.normal(size=(size, 2 << n)).view(complex)
            x /= np.linalg.norm(x, axis=1, keepdims=True)
        upper = np.triu(rng.random((size, size)), 1)
        return x, (upper + upper.T) / (2 * upper.sum()), weights

    def uploads_before(self, layer):
        return self.kind == "re-uploading" or (layer == 0 and self.kind != "states")

    def gates(self):
        """One layer as (name, wires, the position of the weight or None)."""
        n = self.n_qubits
        if self.kind == "entangling":
            for wire in range(n):
                for k, name in enumerate(("rz", "ry", "rz")):
                    yield name, (wire,), (0, wire, k)
            yield from (("cnot", (wire, (wire + 1) % n), None) for wire in range(n))
            return
        for half in range(2):
            for wire in range(n):
                yield from ((name, (wire,), (half, wire, k)) for k, name in enumerate(("ry", "rz")))
            yield from (("cz", (wire, wire + 1), None) for wire in range(half, n - 1, 2))

    def task(self, place, gradient):
        """What is timed, given functions from the weights to the map and to the gradient."""
        weights = self.inputs()[2]

        def sam():
            slope = gradient(weights)
            return gradient(weights + SAM_RADIUS * slope / np.linalg.norm(slope))

        if self.kind == "SAM":
            return sam
        return partial(place if self.kind == "transform" else gradient, weights)


def plain_kl(y, p, xp):
    """Eq. 3 less its constant term, so that the peers do no needless work."""
    squares = (y * y).sum(1)
    spacing = 1 + squares[:, None] + squares - 2 * y @ y.T
    return (p * xp.log(spacing)).sum() + xp.log((1 / spacing).sum() - len(y))


def through_torch(work, forward, loss, weights):
    import torch

    numbers = weights.detach().numpy()

    def place(values):
        numbers[...] = values
        with torch.no_grad():
            return forward().numpy()

    def gradient(values):
        numbers[...] = values
        return torch.autograd.grad(loss(forward()), weights)[0].numpy()

    return work.task(place, gradient)


def layers(work):
    import pennylane as qp
    import torch

    from pl_qtsne import States
    from pl_qtsne.nn import KLLoss, QuantumEmbedding, StateEmbedding

    x, p, _ = work.inputs()
    settings = {"n_qubits": work.n_qubits, "n_layers": LAYERS, "scale": 1.0}
    settings["observables"] = [qp.X(wire) for wire in work.read]
    settings["ansatz"] = qp.StronglyEntanglingLayers if work.kind == "entangling" else None
    if work.kind == "states":
        layer = StateEmbedding(work.n_qubits, **settings)
        x = layer.prepare(States.from_vectors(x))
    else:
        reupload, x = work.uploads_before(1), torch.tensor(x)
        layer = QuantumEmbedding(work.n_qubits, reupload=reupload, train_inputs=False, **settings)
    loss = partial(KLLoss(), affinities=torch.tensor(p))
    return through_torch(work, partial(layer, x), loss, layer.weights)


def qnode(device, method, work, compiled=False, own_loss=False):
    import pennylane as qp
    import torch

    from pl_qtsne.circuits import paper_layer, ry_encoding
    from pl_qtsne.nn import KLLoss
    from pl_qtsne.plugins.compiled.qnode import compile_qnode

    x, p, weights = map(torch.tensor, work.inputs())
    ansatz = qp.StronglyEntanglingLayers if work.kind == "entangling" else paper_layer
    wires, read, prepares = range(work.n_qubits), work.read, work.kind == "states"
    uploads = [work.uploads_before(k) for k in range(LAYERS)]

    @qp.qnode(qp.device(device, wires=work.n_qubits), diff_method=method)
    def circuit(x, weights):
        if prepares:
            qp.StatePrep(x, wires=wires)
        for k, of_layer in enumerate(weights):
            if uploads[k]:
                ry_encoding(x, wires=wires)
            ansatz(of_layer, wires=wires)
        return [qp.expval(qp.X(wire)) for wire in read]

    node = compile_qnode(circuit) if compiled else circuit
    loss = partial(KLLoss(), affinities=p) if own_loss else partial(plain_kl, p=p, xp=torch)
    weights.requires_grad_()
    return through_torch(work, lambda: torch.stack(node(x, weights), 1), loss, weights)


def qulacs(work):
    """Its rotations turn the other way than PennyLane's."""
    from qulacs import Observable, ParametricQuantumCircuit, QuantumState

    if work.kind == "states":
        return None  # `backprop` always starts from |0…0⟩
    (x, p, weights), n = work.inputs(), work.n_qubits
    circuit, state, of_inputs, of_weights = ParametricQuantumCircuit(n), QuantumState(n), [], []
    for layer in range(LAYERS):
        for wire in range(n if work.uploads_before(layer) else 0):
            of_inputs.append((circuit.get_parameter_count(), wire))
            circuit.add_parametric_RY_gate(wire, 0)
        for name, wires, position in work.gates():
            if position is None:
                getattr(circuit, f"add_{name.upper()}_gate")(*wires)
            else:
                of_weights.append(circuit.get_parameter_count())
                getattr(circuit, f"add_parametric_{name.upper()}_gate")(*wires, 0)

    def observable(factors):
        total = Observable(n)
        for wire, factor in zip(work.read, factors, strict=True):
            if factor:
                total.add_operator(factor, f"X {wire}")
        return total

    def each_row():
        for row in x.tolist():
            for parameter, wire in of_inputs:
                circuit.set_parameter(parameter, row[wire])
            yield

    def place(values):
        for parameter, value in zip(of_weights, values.ravel(), strict=True):
            circuit.set_parameter(parameter, -value)
        y, readouts = [], [observable(factors) for factors in np.eye(2)]
        for _ in each_row():
            state.set_zero_state()
            circuit.update_quantum_state(state)
            y.append([readout.get_expectation_value(state) for readout in readouts])
        return np.array(y)

    def gradient(values):
        y = place(values)
        plain_kl(y, p, np)
        closeness = 1 / (1 + ((y[:, None] - y) ** 2).sum(2))
        pulls = (p - closeness / (closeness.sum() - len(y))) * closeness
        by_y = 4 * (pulls.sum(1)[:, None] * y - pulls @ y)
        slopes = [circuit.backprop(observable(f)) for _, f in zip(each_row(), by_y, strict=True)]
        return -np.sum(slopes, axis=0)[of_weights].reshape(weights.shape)

    return work.task(place, gradient)


def tensorcircuit(work, unrolled):
    """Compiled in the background, so that several workloads compile side by side."""
    import jax

    jax.config.update("jax_enable_x64", True)
    x, p, _ = map(jax.numpy.array, work.inputs())
    compiled = _traced(work._replace(kind="paper") if work.kind == "SAM" else work, unrolled)

    def run(weights):
        return np.asarray(compiled.result()(weights, x, p)[-1])

    return work.task(run, run)


_COMPILERS = ThreadPoolExecutor(os.cpu_count())


@cache
def _traced(work, unrolled):
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")
    tc.set_dtype("complex128")

    def add_layer(circuit, weights, row):
        for wire in range(0 if row is None else work.n_qubits):
            circuit.ry(wire, theta=-row[wire])
        for name, wires, position in work.gates():
            getattr(circuit, name)(
                *wires, **{} if position is None else {"theta": weights[position]}
            )
        return circuit

    def point(row, weights):
        start = partial(tc.Circuit, work.n_qubits)
        circuit, again = start(inputs=row if work.kind == "states" else None), None
        if work.uploads_before(1):
            again = row
        elif work.uploads_before(0):
            for wire in range(work.n_qubits):
                circuit.ry(wire, theta=-row[wire])
        if unrolled:
            for of_layer in weights:
                add_layer(circuit, of_layer, again)
        else:

            def step(state, of_layer):
                return add_layer(start(inputs=state), of_layer, again).state(), None

            circuit = start(inputs=jax.lax.scan(step, circuit.state(), weights)[0])
        return jax.numpy.stack([circuit.expectation_ps(x=[wire]).real for wire in work.read])

    def place(weights, x, _):
        return (jax.vmap(point, (0, None))(x, weights),)

    def loss(weights, x, p):
        return plain_kl(*place(weights, x, p), p, jax.numpy)

    x, p, weights = work.inputs()
    function = place if work.kind == "transform" else jax.value_and_grad(loss)
    return _COMPILERS.submit(jax.jit(function).lower(weights, x, p).compile)


CONTESTANTS = {
    "layers": layers,
    "compiled": partial(qnode, "qtsne.qubit", "adjoint", compiled=True, own_loss=True),
    "compiled, torch's loss": partial(qnode, "qtsne.qubit", "adjoint", compiled=True),
    "qtsne.qubit": partial(qnode, "qtsne.qubit", "adjoint"),
    "default.qubit": partial(qnode, "default.qubit", "backprop"),
    "lightning.qubit": partial(qnode, "lightning.qubit", "adjoint"),
    "qulacs": qulacs,
    "tensorcircuit": tensorcircuit,
}


def use_threads(cores):
    """Hold every library to these cores. JAX has no setting but the cores that it may run on."""
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)
    threadpool_limits(len(cores))
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(len(cores))
    if "numba" in sys.modules:
        sys.modules["numba"].config.NUMBA_NUM_THREADS = len(cores)


def main(name, budget, jobs, *counts):
    from timing import median_seconds

    tasks = [CONTESTANTS[name](Workload(*work), *options) for work, options in json.loads(jobs)]
    results = [task and task() for task in tasks]  # all is compiled before anything is timed
    cores = sorted(os.sched_getaffinity(0))
    for task, result in zip(tasks, results, strict=True):
        times = {}
        for count in map(int, counts) if task else ():
            use_threads(cores[:count])
            # OpenMP threads that share a core with another program can take a minute for a call.
            lost = 1 + 3 * times.get(1, np.inf)
            times[count] = median_seconds(task, float(budget), is_warm=True, lost=lost)
        print(json.dumps(task and {"times": times, "result": result.tolist()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
