"""Calls on threads and in forked workers give the serial result."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
from threadpoolctl import threadpool_limits

from pl_qtsne import QuantumTSNE, States, fidelity_matrix

CALLS = "wide_table many_rows transform state_map compression default_qubit lightning fake_chip"
CALLS += " aer fidelities seriation born_machine torch_layer own_qnode"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["threads", "fork"])
def test_public_calls_give_the_serial_result(how):
    program = [sys.executable, Path(__file__).with_name("concurrent_calls.py"), how, *CALLS.split()]
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "2")
    done = subprocess.run(program, env=os.environ | threads, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_qiskit_is_first_imported_in_a_way_that_is_safe_on_threads():
    program = [sys.executable, Path(__file__).with_name("first_imports.py")]
    done = subprocess.run(program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("shape", [(300, 16), (200, 1024), (200, 2048)])
def test_fidelities_do_not_depend_on_the_threads_that_blas_is_left(shape):
    """Another thread's fit limits them for the whole process."""
    vectors = np.random.default_rng(0).normal(size=(*shape, 2)) @ [1, 1j]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = []
    for count in (1, 2):
        with threadpool_limits(count, "blas"):
            found.append(fidelity_matrix(States.from_vectors(vectors)))
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], np.abs(vectors.conj() @ vectors.T) ** 2, atol=1e-12)


def test_a_fit_leaves_alone_the_circuit_that_another_thread_records():
    rows = np.random.default_rng(0).normal(size=(8, 2))

    def fit():
        return QuantumTSNE(n_layers=1, max_iter=2, random_state=0).fit_transform(rows)

    serial = fit()
    with ThreadPoolExecutor(1) as pool, qp.queuing.AnnotatedQueue() as queue:
        qp.X(0)
        np.testing.assert_array_equal(pool.submit(fit).result(timeout=120), serial)
        qp.Y(0)
    assert [operator.name for operator in queue.queue] == ["PauliX", "PauliY"]


def test_stop_recording_holds_for_its_own_thread_only():
    has_stopped, may_go_on = threading.Event(), threading.Event()

    @qp.QueuingManager.stop_recording()
    def wait():
        has_stopped.set()
        may_go_on.wait()

    with ThreadPoolExecutor(1) as pool, qp.queuing.AnnotatedQueue() as queue:
        waiting = pool.submit(wait)
        has_stopped.wait()
        qp.X(0)
        with qp.QueuingManager.stop_recording():
            qp.Y(0)
        may_go_on.set()
        waiting.result()
    assert [operator.name for operator in queue.queue] == ["PauliX"]
