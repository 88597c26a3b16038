"""Where pennylane-qiskit's devices would be silently wrong, or spend, if used as they are."""

import numpy as np
import pennylane as qp
import pytest
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator

from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.errors import BudgetError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions

pytest.importorskip("pennylane_qiskit")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


def run(device, angles, words):
    structure = Structure(2, (Gate("RY", (0,), 0),), words)
    batch = Batch(structure, np.zeros(0), np.c_[angles], shots=np.full(len(angles), 1000))
    return ExecutionContext(device).runner(RunnerOptions(2, np.random.default_rng(0))).run(batch)


@pytest.mark.parametrize("wires", [[1, 0], [1, 2], ["a", "b"]])
def test_a_label_is_not_taken_for_a_qubit(wires):
    device = qp.device("qiskit.remote", wires=wires, backend=AerSimulator())
    found = run(device, [np.pi], (((0, "Z"),), ((1, "Z"),), ((1, "X"),)))
    np.testing.assert_allclose(found, [[-1, 1, 0]], atol=0.15)
    assert device.wires.tolist() == wires


@pytest.mark.parametrize("seeded", ["device", "backend"])
def test_a_seeded_device_gives_each_circuit_its_own_noise(seeded):
    backend = AerSimulator(seed_simulator=7) if seeded == "backend" else AerSimulator()
    options = {"options": {"simulator": {"seed_simulator": 7}}} if seeded == "device" else {}
    device = qp.device("qiskit.remote", wires=2, backend=backend, **options)
    assert len(np.unique(run(device, [np.pi / 2] * 3, (((0, "Z"),),)))) > 1


def test_an_aer_device_that_the_user_seeded_still_gives_fresh_noise():
    device = qp.device("qiskit.aer", wires=2, seed_simulator=7)
    runner = ExecutionContext(device).runner(RunnerOptions(2, np.random.default_rng(0)))
    structure = Structure(2, (Gate("RY", (0,), 0),), (((0, "Z"),),))
    batch = Batch(structure, np.zeros(0), np.ones((2, 1)), shots=np.full(2, 500))
    assert not np.array_equal(runner.run(batch), runner.run(batch))
    assert device.run_args["seed_simulator"] == 7


@pytest.mark.parametrize("name", ["qiskit.aer", "qiskit.remote"])
def test_a_foreign_backend_needs_max_shots_whichever_device_holds_it(name):
    class Hardware(GenericBackendV2):
        pass

    with pytest.raises(BudgetError, match=r"nothing was sent to it\. Set max_shots"):
        run(qp.device(name, wires=2, backend=Hardware(4)), [0.0], (((0, "Z"),),))
