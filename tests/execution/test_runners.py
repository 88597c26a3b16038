from dataclasses import replace

import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.circuits import batch as batch_module
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions
from pl_qtsne.gradients.parameter_shift import shift_gradient

SAMPLERS = ["qtsne.qubit", "default.qubit", "lightning.qubit"]
SAMPLERS += [pytest.param("qiskit.aer", marks=pytest.mark.slow)]
# Wire 1 is idle, and the words need two settings.
STRUCTURE = Structure(
    4,
    (Gate("RY", (0,), 1), Gate("RX", (2,), 2), Gate("CRX", (0, 3), 0), Gate("CZ", (0, 2))),
    (((0, "X"),), ((1, "X"),), ((2, "Y"), (3, "Z")), ((0, "Z"), (3, "Y"))),
)


def batch_of(n_rows, shots=None):
    angles = np.random.default_rng(1).uniform(0.5, 2.5, (n_rows, 2))
    return Batch(STRUCTURE, np.array([1.1]), angles, shots=shots and np.full(n_rows, shots))


def runner(device, seed=0, **keywords):
    return ExecutionContext(device, **keywords).runner(
        RunnerOptions(4, np.random.default_rng(seed))
    )


@given(data=st.data(), n_rows=st.integers(1, 3))
def test_shifted_rows_equal_pennylanes_param_shift(
    random_structures, reference_qnode, data, n_rows
):
    structure, n_params, rng = data.draw(random_structures)
    batch = Batch(structure, rng.normal(size=1), rng.normal(size=(n_rows, n_params - 1)))
    cotangents = rng.normal(size=(n_rows, len(structure.words)))
    jacobian = qp.gradients.param_shift(reference_qnode(structure))
    jacobians = np.array([jacobian(qp.numpy.array(row)) for row in batch.table()])
    expected = np.einsum("rw,rws->rs", cotangents, jacobians.reshape(n_rows, -1, n_params))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batch_module, "_NUMBERS_AT_ONCE", 100)
        wanted = np.ones(n_params, dtype=bool)
        shared, varying = shift_gradient(runner("qtsne.qubit").run, batch, cotangents, wanted)
    np.testing.assert_allclose(shared, expected[:, :1].sum(axis=0), atol=1e-10)
    np.testing.assert_allclose(varying, expected[:, 1:], atol=1e-10)


def test_only_wanted_angles_in_a_cone_are_shifted():
    batch = batch_of(5)
    batch = replace(batch, structure=STRUCTURE._replace(words=(((3, "Z"),),)))
    rows = []

    def run(shifted):
        rows.append(len(shifted))
        return np.zeros((len(shifted), 1))

    shift_gradient(run, batch, np.ones((5, 1)), np.array([True, False, True]))
    assert sum(rows) == 5 * 4  # the four terms of CRX; slot 1 is not wanted, slot 2 in no cone


@pytest.mark.parametrize("n_rows", [1, 2, 5])
@pytest.mark.parametrize(
    "device", ["default.qubit", "lightning.qubit", "default.mixed", "reference.qubit"]
)
def test_exact_devices_agree(device, n_rows):
    batch, cotangents = batch_of(n_rows), np.random.default_rng(2).normal(size=(n_rows, 4))
    found = []
    for name in (device, "qtsne.qubit"):
        values, pullback = runner(name).run_with_pullback(batch)
        found.append([values, *pullback(cotangents, np.ones(3, dtype=bool))])
    for theirs, ours in zip(*found, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-10)


@pytest.mark.parametrize("device", SAMPLERS)
def test_sampled_values_and_gradients_lie_within_shot_noise(device):
    cotangents, wanted = np.ones((2, 4)), np.ones(3, dtype=bool)
    exact, exact_pullback = runner("qtsne.qubit").run_with_pullback(batch_of(2))
    values, pullback = runner(device).run_with_pullback(batch_of(2, shots=4000))
    assert 0 < np.abs(values - exact).max() < 4 / np.sqrt(4000)
    pairs = zip(pullback(cotangents, wanted), exact_pullback(cotangents, wanted), strict=True)
    for sampled, true in pairs:
        assert 0 < np.abs(sampled - true).max() < 6 / np.sqrt(4000)


@pytest.mark.parametrize("device", SAMPLERS)
def test_noise_is_fresh_for_each_row_and_call_and_follows_the_seed(device):
    batch = batch_of(1, shots=500).take(np.zeros(3, dtype=int))

    def two_calls():
        sampler = runner(device, seed=3)
        return np.vstack([sampler.run(batch), sampler.run(batch)])

    values = two_calls()
    assert len(np.unique(values, axis=0)) == 6
    np.testing.assert_array_equal(values, two_calls())


@pytest.mark.parametrize("device", SAMPLERS)
def test_each_row_gets_its_own_shots(device):
    batch = replace(batch_of(3), shots=np.array([1, 3001, 1]))
    values = runner(device).run(batch)
    np.testing.assert_array_equal(np.abs(values[[0, 2]]), 1)
    np.testing.assert_allclose(values[1], runner("qtsne.qubit").run(batch_of(3))[1], atol=0.08)


@pytest.mark.parametrize("name", ["default.qubit", "qiskit.aer"])
@pytest.mark.parametrize("wires", [["a", "b", "c", "d", "e"], [3, 1, 0, 2], [1, 2, 3, 4]])
def test_a_device_with_its_own_wire_labels(name, wires):
    if name not in qp.plugin_devices:
        pytest.skip("needs pennylane-qiskit")
    values = runner(qp.device(name, wires=wires)).run(batch_of(2, shots=4000))
    np.testing.assert_allclose(values, runner("qtsne.qubit").run(batch_of(2)), atol=0.07)


@pytest.mark.parametrize("device", ["default.qubit", "qiskit.aer"])
def test_rows_may_start_from_amplitudes(device):
    amplitudes = np.random.default_rng(0).normal(size=(2, 32)).view(complex)
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    exact = runner("qtsne.qubit").run(replace(batch_of(2), amplitudes=amplitudes))
    sampled = runner(device).run(replace(batch_of(2, shots=4000), amplitudes=amplitudes))
    np.testing.assert_allclose(sampled, exact, atol=0.07)


class Metered(qp.devices.DefaultQubit):
    name = "vendor.qpu"


def test_a_device_that_may_cost_money_is_refused():
    for device in ("qiskit.remote", Metered()):
        with pytest.raises(InputError, match="nothing was sent"):
            runner(device)
    assert runner(Metered(), assume_local=True).run(batch_of(2)).shape == (2, 4)


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ("Lightning.qbit", "Did you mean 'lightning.qubit'"),
        (None, "PennyLane device or its name"),
        (qp.device("default.qubit", wires=2), "4 qubits, but the device has 2"),
    ],
)
def test_a_wrong_device_is_named(device, message):
    with pytest.raises(InputError, match=message):
        runner(device)


@pytest.mark.parametrize("device", ["default.qubit", "lightning.qubit"])
def test_too_many_qubits_are_refused_before_a_device_is_made(device):
    with pytest.raises(TooLargeError, match=r"45 qubits needs .* GiB"):
        ExecutionContext(device).runner(RunnerOptions(45, np.random.default_rng(0)))


def test_shots_of_a_wide_circuit_have_each_words_mean_and_variance():
    gates = tuple(Gate("RY", (wire,), wire) for wire in range(100))
    structure = Structure(100, gates, tuple(((wire, "X"),) for wire in range(100)))
    angles = np.linspace(-1, 1, 100)
    batch = Batch(structure, angles, np.zeros((4000, 0)), shots=np.full(4000, 50))
    values = (
        ExecutionContext("qtsne.qubit")
        .runner(RunnerOptions(100, np.random.default_rng(0)))
        .run(batch)
    )
    np.testing.assert_allclose(values.mean(axis=0), np.sin(angles), atol=0.01)
    np.testing.assert_allclose(values.var(axis=0), np.cos(angles) ** 2 / 50, rtol=0.1)


@pytest.mark.parametrize("name", ["qiskit.aer", "qiskit.remote:aer", "qiskit.remote"])
def test_the_names_of_pennylane_qiskit_work_without_it(name, monkeypatch):
    for own in ("qiskit.aer", "qiskit.remote"):
        monkeypatch.delitem(qp.plugin_devices, own, raising=False)
    sampler = runner(name, assume_local=name == "qiskit.remote")
    assert sampler.device.name == "qtsne.qiskit"
    exact = runner("qtsne.qubit").run(batch_of(2))
    np.testing.assert_allclose(sampler.run(batch_of(2, shots=4000)), exact, atol=0.07)


def test_a_missing_extra_gives_its_command(monkeypatch):
    monkeypatch.delitem(qp.plugin_devices, "qiskit.basicsim", raising=False)
    with pytest.raises(InputError, match=r"pip install '\.\[qiskit\]'"):
        runner("qiskit.basicsim")
