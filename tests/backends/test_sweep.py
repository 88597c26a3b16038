"""Trajectories along a sweep, held to exact distributions, to Aer and to closed forms."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, depolarizing_error
from scipy.stats import chi2_contingency, chisquare

from pl_qtsne._kernels import threads
from pl_qtsne.backends.compile.translation import CircuitSpec, couplings_of
from pl_qtsne.backends.compile.transpiling import Transpiler
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.islands import islands_of
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.fake.methods import Methods, require_feasible
from pl_qtsne.backends.fake.noise import Noise, noise_of
from pl_qtsne.backends.fake.pieces import Pieces
from pl_qtsne.backends.fake.samplers import BackendSampler, ExactSampler, SweepSampler
from pl_qtsne.backends.fake.schedule import schedule
from pl_qtsne.backends.pubs import Pub
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.errors import TooLargeError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def bricks(n, layers):
    return [(k, k + 1) for _ in range(layers) for k in [*range(0, n - 1, 2), *range(1, n - 1, 2)]]


def stairs(n, layers):
    return [(k, k + 1) for _ in range(layers) for k in range(n - 1)]


def entangling(pairs):
    return [g for a, b in pairs for g in (Gate("RY", (a,), a % 3), Gate("CRX", (a, b), 3))]


def ghz(n):
    return [Gate("Hadamard", (0,)), *(Gate("CNOT", pair) for pair in stairs(n, 1))]


def pub_on(name, gates, shots, n_rows=1, measured=None):
    n = 1 + max(wire for gate in gates for wire in gate.wires)
    spec = CircuitSpec(n, tuple(gates), measured or tuple(range(n)), couplings_of(tuple(gates)))
    config = Config(backend="any").changed(mitigation={"min_signal": 0})
    angles = np.random.default_rng(3).uniform(0.5, 2.5, (n_rows, spec.n_params))
    return Transpiler(config, runner_on(name))(spec).pub(angles, shots)


def runner_on(name, executor=None):
    return LocalPubRunner(local_backend(name), np.random.default_rng(0), executor)


def shots_of(counts, n_bits):
    return np.repeat(counts.bits(n_bits), counts.tallies, axis=0).astype(int)


def swept(pub, backend):
    """The (rows, outcomes) tallies by the sweep, whether or not it is the fastest method."""
    sampler, n_bits = Methods(pub.circuit, backend)._sweep_sampler, pub.circuit.num_clbits
    counts = sampler.draw(pub.values, pub.shots, np.random.default_rng(1))
    table = np.zeros((len(pub.values), 2**n_bits))
    np.add.at(table, (counts.rows, counts.bits(n_bits) @ 2 ** np.arange(n_bits)), counts.tallies)
    return table


def fits(table, pub, noise):
    """Whether the tallies could be from the exact distribution under this noise."""
    (island,) = islands_of(pub.circuit, noise)
    expected = pub.shots * island.probabilities(pub.values).clip(1e-12)
    return chisquare(table.ravel(), expected.ravel(), len(table) - 1).pvalue > 1e-4


class ReadoutOnly(Noise):
    def __init__(self, noise):
        self.readout = noise.readout


@pytest.mark.parametrize(
    ("name", "gates", "measured"),
    [
        ("fake_fez", entangling(bricks(6, 2)), None),
        ("fake_manila", entangling(stairs(5, 2)[::-1]), (3, 0, 4)),
        ("fake_manila", ghz(5), None),
        ("fake_manila", entangling([(0, 3), (1, 4), (2, 0), (4, 3)]), None),  # with SWAPs
        pytest.param("fake_sherbrooke", entangling(bricks(6, 3)), None, marks=pytest.mark.slow),
    ],
)
def test_shots_have_the_exact_noisy_distribution(name, gates, measured):
    pub, backend = pub_on(name, gates, 200_001, 2, measured), local_backend(name)
    table = swept(pub, backend)
    assert fits(table, pub, noise_of(backend))
    assert not fits(table, pub, ReadoutOnly(noise_of(backend)))


def test_shots_without_noise_have_the_exact_distribution():
    pub = pub_on("aer", entangling(bricks(5, 3)), 100_000, 2)
    table = swept(pub, local_backend("aer"))
    assert fits(table, pub, Noise())
    assert not fits(table[::-1], pub, Noise())


def test_strong_noise_that_depends_on_the_state_agrees_with_aer():
    """With noise after a bound rotation, a lone qubit, an idle one and an unread one."""

    def simulator(damping):
        model = NoiseModel()
        pair = amplitude_damping_error(damping).tensor(depolarizing_error(0.1, 1))
        model.add_all_qubit_quantum_error(pair, "cx")
        model.add_all_qubit_quantum_error(amplitude_damping_error(0.25), "ry")
        model.add_readout_error(ReadoutError([[0.9, 0.1], [0.3, 0.7]]), [5])
        return AerSimulator(noise_model=model, method="density_matrix")

    angle, circuit = Parameter("a"), QuantumCircuit(6, 5)
    for a, b in [(0, 1), (1, 0), (2, 1), (2, 3), (1, 2), (0, 1)]:
        circuit.ry(angle + a, a), circuit.cx(a, b), circuit.rx(0.4, b), circuit.t(a)
    circuit.ry(2 * angle, 4)
    circuit.measure([3, 0, 5, 1, 4], range(5))
    (ours,) = swept(Pub(circuit, np.array([[0.8]]), 200_000), simulator(0.4))

    def agrees(backend):
        job = backend.run(circuit.assign_parameters([0.8]), shots=200_000, seed_simulator=7)
        counts = job.result().get_counts()
        return chi2_contingency([ours, [counts.get(f"{k:05b}", 0) for k in range(32)]])[1] > 1e-4

    assert agrees(simulator(0.4))
    assert not agrees(simulator(0.36))


def test_a_long_ghz_state_has_its_correlations_in_both_bases():
    n, runner = 200, runner_on("aer")
    turned = ghz(n) + [Gate("Hadamard", (wire,)) for wire in range(n)]
    z, x = (shots_of(c, n) for c in runner.run([pub_on("aer", g, 1000) for g in (ghz(n), turned)]))
    assert (z == z[:, :1]).all()
    assert not (x.sum(axis=1) % 2).any()
    for fair in (z[:, 0], x[:, 1:].sum(axis=1) % 2):
        assert abs(fair.mean() - 0.5) < 0.06


def test_depolarising_noise_damps_a_long_ghz_state_as_the_closed_form_says():
    n, rate, model = 60, 0.02, NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(rate, 2), "cx")
    runner = LocalPubRunner(AerSimulator(noise_model=model), np.random.default_rng(0))
    spins = 1 - 2 * shots_of(runner.run([pub_on("aer", ghz(n), 40_000)])[0], n)
    expected = (1 - rate) ** np.minimum(np.arange(2, n + 1), n - 1)
    np.testing.assert_allclose((spins[:, :1] * spins[:, 1:]).mean(axis=0), expected, atol=0.02)


@pytest.mark.parametrize(
    ("pairs", "most"), [(bricks(100, 2), 5), (stairs(100, 3), 4), (stairs(100, 3)[::-1], 4)]
)
def test_few_qubits_are_alive_however_the_chain_is_numbered(pairs, most):
    label = np.random.default_rng(0).permutation(100).tolist()
    stages = schedule([(label[a], label[b]) for a, b in pairs], range(100))
    assert max(len(stage.alive) for stage in stages) == most


@given(st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=2, unique=True).map(tuple)))
def test_a_sweep_keeps_the_order_of_each_qubits_gates_and_finishes_it_once(gates):
    stages = schedule(gates, range(7))
    for qubit in range(7):
        own = [stage for stage in stages if qubit in stage.block.qubits]
        found = [k for stage in own for k in stage.block.gates if qubit in gates[k]]
        assert found == [k for k, qubits in enumerate(gates) if qubit in qubits]
        assert [stage for stage in stages if qubit in stage.finished] == own[-1:]


def test_a_seed_gives_the_same_shots_on_any_threads_and_executor(monkeypatch):
    pub = pub_on("fake_fez", entangling(bricks(30, 2)), 3000, 12)
    pub = pub._replace(values=pub.values[[0] * 12])
    found = []
    with ThreadPoolExecutor(2) as pool:
        for n_threads, executor in [(1, None), (3, None), (2, pool)]:
            monkeypatch.setattr(threads, "thread_limit", lambda n=n_threads: n)
            found.append(shots_of(runner_on("fake_fez", executor).run([pub])[0], 30))
    assert np.array_equal(found[0], found[1]) and np.array_equal(found[0], found[2])
    assert len(np.unique(found[0], axis=0)) > 0.95 * 36_000  # equal rows share no shots


@pytest.mark.parametrize(
    ("name", "n", "layers", "shots", "kind"),
    [
        ("fake_fez", 4, 2, 1000, ExactSampler),
        ("fake_fez", 9, 2, 1000, SweepSampler),
        ("fake_fez", 9, 2, 10**7, ExactSampler),
        ("aer", 18, 2, 1000, SweepSampler),
        ("aer", 18, 10, 1000, BackendSampler),
    ],
)
def test_the_method_follows_the_cost(name, n, layers, shots, kind):
    methods = Methods(pub_on(name, entangling(bricks(n, layers)), 1).circuit, local_backend(name))
    assert type(methods.fastest(20, shots).sampler()) is kind


@pytest.mark.parametrize("name", ["aer", "fake_fez"])
def test_words_that_share_wires_come_from_the_same_shots(name):
    """In one shot, the word on two wires is the product of the words on each."""
    pub = pub_on(name, entangling(bricks(20, 1)), 1, 40)
    parts = tuple(part for k in range(19) for part in ((k,), (k + 1,), (k, k + 1)))
    (counts,) = runner_on(name).run([pub._replace(parts=parts)])
    parities = counts.bits(2).sum(axis=1)[np.argsort(counts.rows)].reshape(-1, 3) % 2
    assert parities.any() and not (parities.sum(axis=1) % 2).any()


@pytest.mark.parametrize(
    ("name", "n", "layers", "n_rows", "message"),
    [
        ("fake_fez", 26, 13, 1, "1,000 shots of 26 noisy qubits.* hours for each row"),
        ("fake_fez", 18, 9, 5000, "for all rows.* An executor"),
        ("aer", 60, 30, 1, "60 qubits, 60 of them at once, would take over a year"),
    ],
)
def test_what_would_take_hours_is_refused(name, n, layers, n_rows, message):
    with pytest.raises(TooLargeError, match=message):
        runner_on(name).run([pub_on(name, entangling(bricks(n, layers)), 1000, n_rows)])


def test_only_a_long_wait_is_announced_and_workers_lift_the_limit_on_all_rows():
    backend = local_backend("fake_fez")
    methods = Methods(pub_on("fake_fez", entangling(bricks(16, 8)), 1).circuit, backend)
    with pytest.warns(UserWarning, match=r"16 noisy qubits.* will take about \d+ minutes"):
        require_feasible([methods.fastest(100, 1000)], on_one_machine=True)
    with warnings.catch_warnings(action="error"):
        require_feasible([methods.fastest(5, 1000)], on_one_machine=True)
        require_feasible([methods.fastest(10**5, 1000)], on_one_machine=False)


@pytest.mark.parametrize(
    ("shots", "share_wires", "n_pieces"),
    [(100, False, 1), (10**6, False, 20), (10**6, True, 1), (10**10, True, 21)],
)
def test_light_cones_are_taken_by_cost_and_for_shared_wires_only_as_a_last_resort(
    shots, share_wires, n_pieces
):
    circuit = pub_on("fake_fez", entangling(bricks(20, 1)), 1).circuit
    parts = [(k,) for k in range(20)] + [(0, 1)] * share_wires
    assert len(Pieces(circuit, parts, local_backend("fake_fez")).chosen(1, shots)) == n_pieces
