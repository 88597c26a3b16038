import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
import torch
from qiskit.providers.basic_provider import BasicSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from pl_qtsne.backends.compile.transpiling import Transpiler
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.fake.samplers import BackendSampler
from pl_qtsne.errors import CircuitError, InputError

MANY = 10**7  # shots, for errors below 0.002


@pytest.fixture(autouse=True)
def no_shot_by_shot_simulation(monkeypatch):
    """All gates must reach the shortcut. Aer would take minutes over so many shots."""
    monkeypatch.delattr(BackendSampler, "draw")


class Recorder(LocalPubRunner):
    def __init__(self, name):
        super().__init__(local_backend(name), np.random.default_rng(0))
        self.calls = []

    def run(self, pubs):
        self.calls.append(pubs)
        return super().run(pubs)


def device(**keywords):
    return qp.device("qtsne.qiskit", **{"seed": 0} | keywords)


def both(circuit, wires=None, **keywords):
    """The circuit as a QNode of ours, and of default.qubit."""
    ours = qp.QNode(circuit, device(wires=wires), shots=MANY, **keywords)
    return ours, qp.QNode(circuit, qp.device("default.qubit", wires=wires))


def assert_close(found, expected, atol=0.004):
    for one, other in zip(found, expected, strict=True):
        assert np.shape(one) == np.shape(other)
        np.testing.assert_allclose(one, other, atol=atol)


@pytest.mark.parametrize("wires", [None, [0, 1, 2], [1, 0, 2], [1, 2, 7], ["b", "a", 0]])
@pytest.mark.parametrize("x", [0.9, np.array([0.9]), np.array([0.9, 2.0])])
def test_any_labels_and_an_idle_wire_give_default_qubits_results(wires, x):
    first, second, idle = wires or [5, 3, 4]

    def circuit():
        qp.RY(x, first)
        qp.CRX(1.1, [first, second])
        mixed = 0.5 * qp.X(first) @ qp.Y(second) - qp.Z(second) + 2 * qp.I(idle)
        expvals = [qp.expval(o) for o in (qp.X(idle), qp.H(first), mixed)]
        return *expvals, qp.var(qp.Y(second)), qp.probs([second, first]), qp.probs(op=qp.Y(second))

    ours, exact = both(circuit, wires)
    assert_close(ours(), exact())


def test_all_wires_are_read_in_the_devices_order():
    def circuit():
        qp.X(1)
        return qp.probs(), qp.sample(), qp.counts()

    probs, samples, counts = qp.QNode(circuit, device(wires=[1, 0, 2]), shots=3)()
    assert (probs[0b100], samples.tolist(), counts) == (1, [[1, 0, 0]] * 3, {"100": 3})


def test_samples_of_one_call_come_from_the_same_shots_in_a_random_order():
    @qp.qnode(device(), shots=[400, 30])
    def circuit():
        qp.RY(np.array([np.pi / 2, 0]), 0)
        qp.CNOT([0, 1])
        return qp.sample(qp.Z(0)), qp.sample(wires=1), qp.counts(qp.Z(1))

    (signs, bits, counts), (few, _, _) = circuit()
    assert (signs.shape, few.shape, counts[1]) == ((2, 400), (2, 30), {1.0: 400})
    np.testing.assert_array_equal(signs, 1 - 2 * bits[..., 0])
    assert 150 < np.count_nonzero(np.diff(signs[0])) < 250


def test_a_mid_circuit_measurement_is_deferred():
    def circuit():
        qp.RX(1.0, 0)
        outcome = qp.measure(0)
        qp.cond(outcome, qp.RY)(0.7, 1)
        return qp.expval(qp.X(1)), qp.expval(outcome), qp.probs(op=outcome)

    ours, exact = both(circuit)
    assert_close(ours(), exact())


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_state_vectors_in_any_precision_share_one_circuit(dtype):
    rng, pub_runner = np.random.default_rng(0), Recorder("aer")
    states = rng.normal(size=(3, 4)) * (1 if dtype == np.float32 else np.exp(1j * rng.random(4)))
    states = (states / np.linalg.norm(states, axis=1, keepdims=True)).astype(dtype)

    def circuit():
        qp.StatePrep(states, wires=[2, 0])
        qp.CNOT([0, 1])
        return qp.probs([0, 1, 2]), qp.expval(qp.Y(2))

    found = qp.QNode(circuit, device(pub_runner=pub_runner), shots=MANY)()
    assert_close(found, both(circuit)[1]())
    assert [len(pub.values) for pub in pub_runner.calls[0]] == [3, 3]


def model(x, weights):
    qp.RY(x, 0)
    qp.RX(weights[0], 1)
    qp.CRX(weights[1], [0, 1])
    qp.Rot(weights[2], x, 0.3, 1)
    return qp.expval(qp.Z(1) + 0.5 * qp.X(0)), qp.probs(1)


@pytest.mark.filterwarnings("ignore:__array_wrap__")
@pytest.mark.parametrize(
    "method",
    [{}, {"diff_method": "parameter-shift", "gradient_kwargs": {"broadcast": True}}],
    ids=["best", "broadcast shifts"],
)
@pytest.mark.parametrize("x", [0.4, [0.4], [0.4, 1.3], [0.4, 1.3, -2.0]], ids=str)
def test_gradients_by_batched_inputs_and_by_weights(x, method):
    def slopes(qnode):
        arguments = [torch.tensor(a, requires_grad=True) for a in (x, [0.3, 0.8, -0.5])]
        value, probs = qnode(*arguments)
        loss = (value * torch.arange(1, 1 + value.numel())).sum() + probs[..., 0].square().sum()
        return torch.autograd.grad(loss, arguments)

    assert_close(*map(slopes, both(model, **method)), atol=0.01)


def test_autograd_differentiates_a_batch_and_a_coefficient():
    def circuit(x, factor):
        qp.RY(x, 0)
        return qp.expval(qp.Hamiltonian([factor, 1.0], [qp.Z(0), qp.X(0)]))

    x, factor = qp.numpy.array([0.4, 1.3]), qp.numpy.array(2.0)
    found = qp.grad(lambda *arguments: both(circuit)[0](*arguments).sum())(x, factor)
    assert_close(found, [np.cos(x) - 2 * np.sin(x), np.cos(x).sum()])


@pytest.mark.parametrize("x", [0.4, np.array([0.4, 1.3])])
def test_a_gradient_is_one_call_and_a_structure_is_transpiled_once(x, monkeypatch):
    transpiled, original, pub_runner = [], Transpiler.__call__, Recorder("fake_manila")
    monkeypatch.setattr(Transpiler, "__call__", lambda *a: transpiled.append(a) or original(*a))

    @qp.qnode(device(backend="fake_manila", pub_runner=pub_runner))
    def circuit(weights):
        qp.RX(x, 0)
        qp.StronglyEntanglingLayers(weights, wires=[0, 1])
        return qp.expval(qp.Z(0))

    for seed in range(2):
        weights = qp.numpy.array(np.random.default_rng(seed).normal(size=(2, 2, 3)))
        qp.grad(lambda w: circuit(w).sum())(weights)
    rows = [[len(pub.values) for pub in pubs] for pubs in pub_runner.calls]
    assert rows == [[1, 1], *[[np.size(x)], [24 * np.size(x)]] * 2]  # the calibration comes first
    assert len(transpiled) == 1
    assert pub_runner.calls[-1][0].shots == 1024


def test_equal_circuits_get_fresh_shots():
    tape = qp.tape.QuantumScript([qp.H(0)], [qp.sample(wires=0)], shots=64)
    first, second = qp.execute([tape, tape], device())
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(first, qp.execute([tape, tape], device())[0])


@pytest.mark.parametrize("angle", [np.nan, np.array([0.1, np.inf])])
def test_an_angle_that_is_no_number_is_never_sent(angle):
    pub_runner = Recorder("fake_manila")
    tape = qp.tape.QuantumScript([qp.RX(angle, 0)], [qp.expval(qp.Z(0))], shots=10)
    with pytest.raises(CircuitError, match="NaN"):
        qp.execute([tape], device(backend="fake_manila", pub_runner=pub_runner))
    assert pub_runner.calls == []


def test_wires_go_on_the_chain_or_on_the_users_qubits():
    def qubits_read(**keywords):
        pub_runner = Recorder("fake_fez")
        tape = qp.tape.QuantumScript([qp.H("b")], [qp.counts(wires="b")], shots=5)
        qp.execute([tape], device(wires=["a", "b"], pub_runner=pub_runner, **keywords))
        (((circuit, *_),),) = pub_runner.calls  # raw counts need no calibration
        return {circuit.find_bit(qubit).index for step in circuit.data for qubit in step.qubits}

    assert qubits_read(backend="fake_fez") == set(device(backend="fake_fez").layout(1))
    assert qubits_read(backend="fake_fez", transpilation={"layout": [8, 9]}) == {9}


def test_a_backend_is_known_to_be_local_by_its_class():
    class Elsewhere(FakeManilaV2):
        pass

    assert device(backend=FakeManilaV2()).is_local
    assert not device(backend=Elsewhere()).is_local
    assert not device(backend="ibm_fez").is_local
    assert device(hardware_config="ibm_open_plan", backend="fake_fez").is_local


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"backend": "fake_fezz"}, "Did you mean 'fake_fez'"),
        ({"backend": 3}, "a name or a Qiskit backend"),
        ({"backend": "fake_fez", "noise_model": None}, "noise_model is unknown"),
        ({"token": "made-up"}, "never holds a token"),
        ({"budget": 0}, "budget must be"),
    ],
)
def test_bad_settings_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        device(**keywords)


@pytest.mark.parametrize(
    "backend", ["fake_armonk", "fake_almaden", BasicSimulator()], ids=list("abc")
)
def test_backends_with_one_qubit_old_gates_or_no_size(backend, monkeypatch):
    monkeypatch.undo()
    tape = qp.tape.QuantumScript([qp.RX(1.0, 0)], [qp.expval(qp.Z(0))], shots=4000)
    assert qp.execute([tape], device(backend=backend))[0] == pytest.approx(np.cos(1), abs=0.06)


def test_a_state_cannot_be_read():
    with pytest.raises(qp.exceptions.DeviceError, match="state"):
        qp.QNode(qp.state, device(wires=1))()


def test_a_used_device_can_be_copied():
    tape = qp.tape.QuantumScript([qp.RX(1.0, 0)], [qp.expval(qp.Z(0))], shots=1000)
    used = device(backend="fake_manila")
    qp.execute([tape], used)
    twins = copy.deepcopy(used), pickle.loads(pickle.dumps(used)), used
    paid = device(backend="ibm_fez", budget=5)
    assert copy.deepcopy(paid) is paid  # so that clones share the budget
    assert len({float(qp.execute([tape], twin)[0]) for twin in twins}) == 1


@pytest.mark.slow
def test_pennylanes_conformance_suite(tmp_path):
    suite = Path(qp.devices.__file__).parent / "tests"
    command = [sys.executable, "-m", "pytest", str(suite), "-q", "-p", "no:cacheprovider"]
    result = subprocess.run(
        [*command, "--device=qtsne.qiskit", "--shots=20000"], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()[-5000:]


@pytest.mark.parametrize(
    "observable",
    [qp.Z(2) + qp.X(0), 2 * (qp.Z(0) + qp.X(0)), qp.Hamiltonian([1, 0.5], [qp.Y(2), qp.Z(0)])],
)
def test_a_sum_has_a_variance_and_samples(observable):
    def circuit(measure):
        qp.RY(0.7, 0)
        qp.CNOT([0, 2])
        qp.RX(0.5, 2)
        return measure(op=observable)

    exact = qp.QNode(circuit, qp.device("default.qubit"))(qp.var)
    sampled = qp.QNode(circuit, qp.device("qtsne.qiskit", seed=1), shots=20_000)
    assert sampled(qp.var) == pytest.approx(exact, rel=0.05)
    assert sampled(qp.sample).var() == pytest.approx(exact, rel=0.05)
