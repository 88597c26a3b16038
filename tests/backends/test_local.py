"""The local shortcut, held to the PUB path that hardware uses and to Aer on the whole backend."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.primitives import BitArray
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error
from qiskit_ibm_runtime import SamplerV2
from scipy.stats import chi2_contingency

from pl_qtsne.backends.compile.translation import CircuitSpec, couplings_of
from pl_qtsne.backends.compile.transpiling import Transpiler
from pl_qtsne.backends.config import Config, load_config
from pl_qtsne.backends.fake import islands
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.fake.noise import Noise, noise_of
from pl_qtsne.backends.pipeline import Pipeline, Request
from pl_qtsne.backends.pubs import REGISTER, Counts, Pub
from pl_qtsne.circuits.gates import Gate

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
SHOTS = 20_000


def pub_runner_of(backend, seed=0):
    backend = local_backend(backend) if isinstance(backend, str) else backend
    return LocalPubRunner(backend, np.random.default_rng(seed))


def pub_for(pub_runner, shots=SHOTS):
    """Two rows on an island of three qubits, one unread, and an island of one."""
    gates = [Gate("RY", (wire,), wire) for wire in range(4)]
    gates += [Gate("CNOT", (0, 1)), Gate("CRX", (2, 1), 4), Gate("RX", (0,), 5)] * 4
    spec = CircuitSpec(4, tuple(gates), (3, 0, 2), couplings_of(tuple(gates)))
    config = Config(backend="any").changed(transpilation={"layout": "trivial"})
    angles = np.random.default_rng(3).normal(size=(2, 6))
    return Transpiler(config, pub_runner)(spec).pub(angles, shots)


def table_of(counts, n_bits=3):
    table = np.zeros((counts.rows.max() + 1, 2**n_bits))
    np.add.at(table, (counts.rows, counts.bits(n_bits) @ 2 ** np.arange(n_bits)), counts.tallies)
    return table


def agree(first, second):
    """Whether shot noise explains the difference in each row."""
    rows = (np.array(pair)[:, sum(pair) > 0] for pair in zip(first, second, strict=True))
    return all(chi2_contingency(row).pvalue > 1e-4 for row in rows)


def plain_run(backend, pub):
    circuits = [pub.circuit.assign_parameters(row) for row in pub.values]
    found = backend.run(circuits, shots=pub.shots, seed_simulator=11).result().get_counts()
    return np.array([[counts.get(f"{k:03b}", 0) for k in range(8)] for counts in found])


BACKENDS = ["aer", "fake_manila", pytest.param("fake_torino", marks=pytest.mark.slow)]


@pytest.mark.parametrize("name", BACKENDS)
def test_the_shortcut_agrees_with_a_plain_run_of_the_whole_backend(name):
    pub_runner = pub_runner_of(name)
    pub = pub_for(pub_runner)
    assert len(islands.islands_of(pub.circuit, noise_of(pub_runner.backend))) == 2
    ours = table_of(pub_runner.run([pub._replace(shots=10**7)])[0])
    assert agree(ours, plain_run(pub_runner.backend, pub))
    if name != "aer":  # the controls: no noise, and Aer's symmetric readout error
        assert not agree(ours, plain_run(AerSimulator(), pub))
        assert not agree(ours, plain_run(AerSimulator.from_backend(pub_runner.backend), pub))


@pytest.mark.parametrize("name", BACKENDS)
def test_the_shortcut_agrees_with_ibms_sampler(name):
    """Newer clients run a fake through `from_backend`, so that is what both sides are given."""
    backend = local_backend(name)
    pub_runner = pub_runner_of(backend if name == "aer" else AerSimulator.from_backend(backend))
    pub = pub_for(pub_runner, 5000)
    assert islands.islands_of(pub.circuit, noise_of(pub_runner.backend))
    sampler = SamplerV2(pub_runner.backend, options={"simulator": {"seed_simulator": 5}})
    bits = sampler.run([pub[:3]]).result()[0].data[REGISTER]
    assert agree(table_of(pub_runner.run([pub])[0]), table_of(Counts.of_bits(bits)))


def test_each_row_of_a_circuit_with_no_parameters_comes_back_from_ibms_sampler():
    class ThroughSampler(LocalPubRunner):
        def run(self, pubs):
            results = SamplerV2(self.backend).run([pub[:3] for pub in pubs]).result()
            return [Counts.of_bits(result.data[REGISTER]) for result in results]

    pipeline = Pipeline(load_config("aer"), ThroughSampler(AerSimulator(), None))
    spec = CircuitSpec(1, (Gate("PauliX", (0,)),), (0,), ())
    (reading,) = pipeline.read([Request(spec, np.zeros((3, 0)), np.full(3, 5))])
    assert reading.distribution([0]).tolist() == [[0, 1]] * 3


@pytest.mark.parametrize("name", ["fake_manila", "fake_fez", "fake_sherbrooke"])
def test_the_closed_form_of_a_gates_noise_is_aers(name):
    backend = local_backend(name)
    gates = [gate for gate in backend.properties().gates if gate.gate not in ("reset", "measure")]
    worst = max(gates, key=lambda gate: gate.parameters[0].value)
    noise = noise_of(backend)
    for gate in [worst, *gates[:: len(gates) // 9]]:
        place = gate.gate, tuple(gate.qubits)
        ours, aers = noise.transfer(*place), Noise.transfer(noise, *place)
        assert ours is aers is None or np.allclose(ours, aers, rtol=0, atol=1e-9)


def users_noise():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.03, 2), "cx")
    model.add_quantum_error(amplitude_damping_error(0.05), "sx", [0])
    model.add_readout_error(ReadoutError([[0.98, 0.02], [0.1, 0.9]]), [2])
    return AerSimulator(noise_model=model)


def noise_on_u3():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(0.05, 1), "u3")
    return AerSimulator(noise_model=model)


def generic_backend():
    backend = GenericBackendV2(4, seed=1)
    backend.target["measure"][(0,)].error = 0.1
    return backend


@pytest.mark.parametrize("make", [users_noise, noise_on_u3, generic_backend])
def test_a_users_own_noise_is_never_ignored(make):
    pub_runner = pub_runner_of(make())
    pub = pub_for(pub_runner)
    ours = table_of(pub_runner.run([pub])[0])
    assert agree(ours, plain_run(pub_runner.backend, pub))
    assert not agree(ours, plain_run(AerSimulator(), pub))


@pytest.mark.parametrize("name", ["aer", "fake_fez"])
def test_gates_that_only_aer_knows_go_to_aer_with_the_same_noise(name, monkeypatch):
    pub = pub_for(pub_runner_of(name))
    shortcut = table_of(pub_runner_of(name).run([pub])[0])
    monkeypatch.setattr(islands, "AXES", ())
    runs, original = [], AerSimulator.run

    def recorded(self, circuit, **options):
        runs.append((self.options.method, circuit.num_qubits, options["seed_simulator"]))
        return original(self, circuit, **options)

    monkeypatch.setattr(AerSimulator, "run", recorded)
    assert agree(table_of(pub_runner_of(name, 1).run([pub])[0]), shortcut)
    (method, width, first), (_, _, second) = runs
    assert (method, width) == ("automatic" if name == "aer" else "density_matrix", 4)
    assert min(first, second, abs(first - second)) > SHOTS  # near seeds would share their shots


def test_an_angle_that_is_not_linear_is_left_to_aer():
    circuit = QuantumCircuit(1, 1)
    circuit.ry((angle := Parameter("a")) * angle, 0)
    circuit.measure(0, 0)
    (counts,) = pub_runner_of("aer").run([Pub(circuit, np.sqrt([[np.pi]]), 50)])
    assert table_of(counts, 1).tolist() == [[0, 50]]


def test_many_islands_are_drawn_side_by_side():
    circuit = QuantumCircuit(21, 20)
    for first in range(0, 20, 2):
        circuit.ry(0.25 * first, first)
        circuit.cx(first, first + 1)
    order = np.random.default_rng(0).permutation(20)
    circuit.measure(range(20), order.tolist())
    (counts,) = pub_runner_of("aer").run([Pub(circuit, np.zeros((2, 0)), 5000)])
    bits = np.repeat(counts.bits(20), counts.tallies, axis=0)[:, order]
    assert np.bincount(counts.rows, counts.tallies).tolist() == [5000, 5000]
    np.testing.assert_array_equal(bits[:, ::2], bits[:, 1::2])
    np.testing.assert_allclose(bits[:, ::2].mean(0), np.sin(np.arange(10) / 4) ** 2, atol=0.02)
    assert abs(np.corrcoef(bits[:, 6], bits[:, 8])[0, 1]) < 0.04


@pytest.mark.parametrize("seed", [0, 7])
def test_a_seed_repeats_a_run_but_no_two_rows_or_calls_share_their_noise(seed):
    def draws():
        pub_runner = pub_runner_of("fake_manila", seed)
        pub = pub_for(pub_runner, 1024)
        twice = pub._replace(values=pub.values[[0, 0]])
        return np.vstack([table_of(counts) for _ in "ab" for counts in pub_runner.run([twice] * 2)])

    np.testing.assert_array_equal(draws(), draws())
    assert len(np.unique(draws(), axis=0)) == 8


@given(seed=st.integers(0, 2**32), n_bits=st.integers(1, 20))
def test_counts_hold_what_the_bit_array_held(seed, n_bits):
    shots = np.random.default_rng(seed).random((3, 30, n_bits)) < 0.1
    counts = Counts.of_bits(BitArray.from_bool_array(shots, order="little"))
    for row in range(3):
        own = counts.rows == row
        found = zip(map(tuple, counts.bits(n_bits)[own]), counts.tallies[own], strict=True)
        outcomes, tallies = np.unique(shots[row], axis=0, return_counts=True)
        assert dict(found) == dict(zip(map(tuple, outcomes), tallies, strict=True))


def test_ideal_islands_have_qiskits_probabilities():
    """With named and unnamed gates, constant and bound angles, an unread qubit and an idle one."""
    angles, circuit = ParameterVector("angle", 2), QuantumCircuit(4, 3)
    circuit.u(0.3, 0.4, 0.5, 0), circuit.ry(2 * angles[1] + 1, 1), circuit.rx(0.7, 2)
    circuit.ecr(1, 0), circuit.crx(0.9, 0, 2), circuit.rz(angles[0], 2), circuit.cx(2, 1)
    circuit.sx(2), circuit.rzx(1.1, 2, 0)
    values = np.random.default_rng(0).normal(size=(3, 2))
    states = [Statevector(circuit.assign_parameters(row)) for row in values]
    circuit.measure([2, 0, 3], range(3))
    joined, idle = islands.islands_of(circuit, Noise())
    expected = [state.probabilities([2, 0]) for state in states]
    np.testing.assert_allclose(joined.probabilities(values), expected, atol=1e-12)
    assert idle.probabilities(values).tolist() == [[1, 0]] * 3
