"""Runs public calls on threads or in forked workers, and compares them with serial calls.

A program of its own, since thread counts are read at import and a deadlock must not stop pytest:
python concurrent_calls.py threads|fork CALL...
"""

import faulthandler
import multiprocessing
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pennylane as qp
import torch
from threadpoolctl import threadpool_info

import pl_qtsne

SEEDS = range(3)


def rows(n_rows, n_columns, seed):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def states(n_states, seed):
    return pl_qtsne.States.from_circuit(
        qp.BasicEntanglerLayers, rows(n_states, 4, seed)[:, None], 4
    )


def model(seed, **keywords):
    return pl_qtsne.QuantumTSNE(
        **{"max_iter": 4, "random_state": seed, "verbose": False} | keywords
    )


def wide_table(seed):
    return model(seed).fit_transform(rows(500, 40, seed))


def many_rows(seed):
    table = rows(5000, 20, seed)
    fitted = model(seed).fit(table)
    return np.append(fitted.embedding_, fitted.trustworthiness(table)[0])


@cache
def shared_model():
    return model(0).fit(rows(200, 30, 0))


def transform(seed):
    return shared_model().transform(rows(2000, 30, seed) / 2)


def state_map(seed):
    return model(seed).fit_transform(states(30, seed))


def compression(seed):
    compressor = pl_qtsne.StateCompressor(1, max_iter=3, random_state=seed, verbose=False)
    return compressor.fit_transform(states(20, seed)).density_matrices


def default_qubit(seed):
    return model(seed, device="default.qubit", n_layers=1).fit_transform(rows(12, 3, seed))


def lightning(seed):
    return model(seed, device="lightning.qubit", n_layers=1).fit_transform(rows(8, 2, seed))


def fake_chip(seed):
    settings = {"device": "fake_fez", "shots": 64, "n_layers": 1, "max_iter": 2}
    return model(seed, **settings).fit_transform(rows(8, 3, seed))


def aer(seed):
    device = "qiskit.aer"
    if device in qp.plugin_devices:
        device = qp.device(device, wires=2, seed_simulator=seed)
    settings = {"device": device, "shots": 16, "n_layers": 1, "max_iter": 0}
    return model(seed, **settings).fit_transform(rows(4, 2, seed))


def fidelities(seed):
    exact = pl_qtsne.fidelity_matrix(states(300, seed))
    return np.append(
        exact, pl_qtsne.fidelity_matrix(states(8, 0), "swap", shots=50, random_state=seed)
    )


def seriation(seed):
    bits = np.cumsum(rows(400, 24, seed) > 1, axis=1) % 2
    return pl_qtsne.seriate(bits, random_state=seed).order


def born_machine(seed):
    from pl_qtsne.born import BornMachine

    bits = np.cumsum(rows(300, 8, seed) > 1, axis=1) % 2
    return BornMachine(max_iter=10, random_state=seed).fit(bits).score_samples(bits)


def torch_layer(seed):
    layer = pl_qtsne.nn.QuantumEmbedding(3, random_state=seed)
    x = torch.tensor(rows(300, 3, seed))
    pl_qtsne.nn.KLLoss()(layer(x), pl_qtsne.nn.PerplexityAffinity()(x)).backward()
    return layer.weights.grad.numpy()


def own_qnode(seed):
    @qp.qnode(qp.device("qtsne.qubit", wires=3))
    def circuit(weights):
        qp.StronglyEntanglingLayers(weights, range(3))
        return qp.expval(qp.Z(0) @ qp.X(2))

    return [circuit(weights) for weights in rows(20, 18, seed).reshape(-1, 2, 3, 3)]


def run(task):
    name, seed = task
    return globals()[name](seed)


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


if __name__ == "__main__":
    faulthandler.dump_traceback_later(240, exit=True)
    warnings.simplefilter("ignore")
    how, *names = sys.argv[1:]
    tasks = [(name, seed) for name in names for seed in SEEDS]
    if how == "threads":  # first, so that imports and caches are filled from several threads
        counts = blas_threads()
        sys.setswitchinterval(1e-4)
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(run, tasks))
        assert counts <= blas_threads(), "The limit on BLAS's threads was left in place."
        serial = list(map(run, tasks))
    else:
        serial = list(map(run, tasks))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results = [pool.apply_async(run, [task]).get(60) for task in tasks]
        np.testing.assert_array_equal(run(tasks[0]), serial[0])  # the parent goes on too
    pairs = zip(tasks, results, serial, strict=True)
    differing = [task for task, result, own in pairs if not np.array_equal(result, own)]
    assert not differing, differing
