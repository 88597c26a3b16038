import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import QuantumTSNE, States, fidelity_matrix, parallel
from pl_qtsne.backends.config import load_config
from pl_qtsne.backends.fake import islands
from pl_qtsne.errors import InputError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.execution.provider import RunnerOptions
from pl_qtsne.reproduce import tsne
from pl_qtsne.reproduce.seriation_experiments import DATA_SETS, compare_orders, spectra
from pl_qtsne.tsne.metric import StateMetric

slow = pytest.mark.slow


@pytest.fixture(params=["threads", pytest.param("dask", marks=slow)])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("cluster")
        return

    class Counting(ThreadPoolExecutor):
        n_tasks = 0

        def submit(self, function):
            self.n_tasks += 1
            return super().submit(function)

    with Counting(2) as pool:
        yield pool


def test_tiles_equal_the_serial_ones(executor, random_vectors, random_matrices):
    pure = States.from_vectors(random_vectors(1600, 3))
    for states in (pure, States.from_density_matrices(random_matrices(6, 2))):
        found = fidelity_matrix(states, executor=executor)
        np.testing.assert_array_equal(found, fidelity_matrix(states))
    assert executor.n_tasks == 6 + 21
    specs = [DeviceSpec(ExecutionContext("qtsne.qubit", executor=e)) for e in (executor, None)]
    near = [StateMetric(pure, 3, name="infidelity").neighbours(c, 9) for c in specs]
    np.testing.assert_array_equal(*near)
    assert executor.n_tasks == 6 + 21 + 6
    pickle.dumps(specs[0])


def test_sampled_swap_tests_equal_the_serial_ones(executor):
    weights = np.random.default_rng(0).uniform(0, 1, (48, 1, 6))
    states = States.from_circuit(qp.BasicEntanglerLayers, weights, 6)
    swap = partial(fidelity_matrix, states, "swap", shots=100, random_state=0)
    np.testing.assert_array_equal(swap(executor=executor), swap())
    assert executor.n_tasks == 3


def noisy_words(batch, executor):
    context = ExecutionContext(
        load_config("fake_fez").changed(packing={"max_copies": 3}), executor=executor
    )
    runner = context.runner(
        RunnerOptions(batch.structure.n_wires, np.random.default_rng(0), batch.bundles is not None)
    )
    return np.array([runner.run(batch), runner.run(batch)])


@pytest.mark.parametrize("bundles", [None, np.arange(900)])
def test_noisy_rows_equal_the_serial_ones(executor, chain_batch, bundles):
    batch = chain_batch(6, 900, 64, 3, bundles=bundles)
    there = noisy_words(batch, executor)
    np.testing.assert_array_equal(there, noisy_words(batch, None))
    assert executor.n_tasks >= 4 and not np.array_equal(*there)


def test_rows_that_only_aer_can_run_equal_the_serial_ones(executor, chain_batch, monkeypatch):
    monkeypatch.setattr(islands, "AXES", ())  # so that no rotation is known
    batch = chain_batch(2, 3, 64)
    np.testing.assert_array_equal(noisy_words(batch, executor), noisy_words(batch, None))
    assert executor.n_tasks == 6


def test_a_fit_equals_the_serial_one(executor, random_vectors):
    states = States.from_vectors(random_vectors(20, 2))
    there, here = (QuantumTSNE(max_iter=3, random_state=0, executor=e) for e in (executor, None))
    np.testing.assert_array_equal(there.fit_transform(states), here.fit_transform(states))
    assert executor.n_tasks == 1


@slow
def test_a_panel_comes_back_with_a_model_that_works(cluster, random_vectors):
    states = States.from_vectors(random_vectors(40, 3))
    panel = tsne.Panel("", states, np.arange(40) % 2, "infidelity", 1.0, 1)
    ((points, model, _),) = parallel.parallel_map(partial(tsne.evaluate, seed=0), [panel], cluster)
    np.testing.assert_allclose(model.transform(states), points, atol=1e-12)
    model.loss_landscape(states, resolution=3)


@slow
def test_trials_equal_the_serial_ones(cluster):
    trees = DATA_SETS[1]
    there, here = (compare_orders(trees, 2, 0, print, e) for e in (cluster, None))
    np.testing.assert_array_equal(there.curves, here.curves)
    np.testing.assert_array_equal(spectra(trees, 2, 0, cluster), spectra(trees, 2, 0))
    assert cluster.n_tasks == 4


@slow
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_killed_worker_loses_nothing(is_noisy, cluster, random_vectors, chain_batch, tmp_path):
    work = partial(fidelity_matrix, States.from_vectors(random_vectors(2400, 3)))
    work = partial(noisy_words, chain_batch(6, 2700, 64, 3)) if is_noisy else work
    submit, grave = cluster.submit, tmp_path / "killed"

    def dying_once(function):
        if not grave.exists():
            grave.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return function()

    cluster.submit = lambda f: submit(partial(dying_once, f) if cluster.n_tasks == 5 else f)
    found = work(executor=cluster)
    assert int(grave.read_text()) != os.getpid()
    np.testing.assert_array_equal(found, work(executor=None))


@slow
def test_a_scheduler_without_workers_or_one_that_has_gone_is_refused(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "_SECONDS_TO_CONNECT", 1)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **local) as empty:
        address = empty.scheduler_address
        with pytest.raises(InputError, match="has no workers"), parallel.cluster_executor(address):
            pass
    with pytest.raises(InputError, match="No Dask scheduler"), parallel.cluster_executor(address):
        pass
