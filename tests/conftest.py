import socket

import numpy as np
import pennylane as qp
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from pl_qtsne import QuantumTSNE, storage
from pl_qtsne.runs.journal import FILE_NAME, Journal

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ROTATIONS = [
    *(qp.RX, qp.RY, qp.RZ, qp.PhaseShift, qp.CRX, qp.CRY, qp.CRZ, qp.ControlledPhaseShift),
    *(qp.IsingXX, qp.IsingYY, qp.IsingZZ, qp.IsingXY, qp.SingleExcitation, qp.DoubleExcitation),
]
FIXED = [qp.X, qp.Y, qp.Z, qp.H, qp.S, qp.T, qp.SX, qp.CNOT, qp.CY, qp.CZ, qp.SWAP, qp.Toffoli]


@pytest.fixture(scope="session", autouse=True)
def own_run_folders(tmp_path_factory):
    """Runs without a `run_dir` stay out of the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PL_QTSNE_RUNS", str(tmp_path_factory.mktemp("runs")))
        yield


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """The test opens no connection, and sees no other's run folders."""

    def refuse(*_, **__):
        raise AssertionError("A test tried to use the network.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setenv("PL_QTSNE_RUNS", str(tmp_path / "default"))


@pytest.fixture
def mortal_writes(monkeypatch):
    """Makes each write to disk one of a service's moments, at which it can raise `killed`."""
    put, atomic_write = Journal.put, storage.atomic_write

    def install(service, killed, on_written=lambda: None):
        def mortal_put(self, *arguments, **fields):
            service.moment()
            path = self.folder / FILE_NAME
            before = path.stat().st_size if path.exists() else 0
            record = put(self, *arguments, **fields)
            try:
                service.moment()
            except killed:  # in the middle of the line
                path.write_bytes(path.read_bytes()[: (before + path.stat().st_size) // 2])
                raise
            on_written()
            return record

        monkeypatch.setattr(Journal, "put", mortal_put)
        monkeypatch.setattr(storage, "atomic_write", lambda p: service.moment() or atomic_write(p))

    return install


@pytest.fixture(scope="session")
def rows():
    """A table that is small enough to fit on a stand-in for a paid device."""
    return np.random.default_rng(0).normal(size=(6, 2))


@pytest.fixture(scope="session")
def random_structures():
    """A hypothesis strategy for circuits of every named gate, with Pauli words to read."""
    from pl_qtsne.circuits.batch import Structure
    from pl_qtsne.circuits.gates import as_gate

    @st.composite
    def structures(draw):
        rng = np.random.default_rng(draw(st.integers(0, 2**32)))
        n_wires, gates, n_params = draw(st.integers(1, 5)), [], 0
        kinds = [kind for kind in ROTATIONS + FIXED if kind.num_wires <= n_wires]
        for kind in [qp.RY, qp.RX, *rng.choice(kinds, draw(st.integers(0, 25)))]:
            wires = rng.permutation(n_wires)[: kind.num_wires].tolist()
            gates.append(as_gate(kind(*[0.0] * kind.num_params, wires=wires), n_params))
            n_params += kind.num_params
        words = []
        for _ in range(draw(st.integers(1, 3))):
            wires = sorted(rng.permutation(n_wires)[: rng.integers(1, 4)].tolist())
            words.append(tuple((wire, "XYZ"[rng.integers(3)]) for wire in wires))
        return Structure(n_wires, tuple(gates), tuple(words)), n_params, rng

    return structures()


@pytest.fixture(scope="session")
def reference_qnode():
    """A structure's words on default.qubit, as a function of one row of angles."""
    from pl_qtsne.circuits.gates import operators
    from pl_qtsne.circuits.readouts import word_operator

    def make(structure, amplitudes=None, **keywords):
        @qp.qnode(qp.device("default.qubit", wires=structure.n_wires), **keywords)
        def circuit(angles):
            if amplitudes is not None:
                qp.StatePrep(amplitudes, wires=range(structure.n_wires))
            operators(structure.gates, angles)
            return [qp.expval(word_operator(word)) for word in structure.words]

        return circuit

    return make


@pytest.fixture(scope="session")
def chain_batch():
    """Random rows of the default model's circuit, with X read on every wire."""
    from pl_qtsne.circuits.batch import Batch, Structure
    from pl_qtsne.circuits.gates import Gate

    def make(n_wires, n_rows, shots, n_layers=1, bundles=None):
        gates, param_indices = [], iter(range(4 * n_wires * n_layers))
        for first in (0, 1) * n_layers:
            gates += [
                Gate(name, (w,), next(param_indices))
                for w in range(n_wires)
                for name in ("RY", "RZ")
            ]
            gates += [Gate("CZ", (w, w + 1)) for w in range(first, n_wires - 1, 2)]
        structure = Structure(n_wires, tuple(gates), tuple(((w, "X"),) for w in range(n_wires)))
        angles = np.random.default_rng(0).normal(0.5, 0.7, (n_rows, 4 * n_wires * n_layers))
        return Batch(structure, np.zeros(0), angles, None, np.resize(shots, n_rows), bundles)

    return make


@pytest.fixture(scope="session")
def exact_words():
    """The words of a batch by default.qubit."""
    from dataclasses import replace

    from pl_qtsne.execution.context import ExecutionContext
    from pl_qtsne.execution.provider import RunnerOptions

    def run(batch):
        runner = ExecutionContext("default.qubit").runner(
            RunnerOptions(batch.structure.n_wires, np.random.default_rng(0))
        )
        return runner.run(replace(batch, shots=None))

    return run


@pytest.fixture(scope="session")
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture(scope="session")
def scaled_iris(iris):
    rows = iris[0]
    return 2 * (rows - rows.min(axis=0)) / np.ptp(rows, axis=0) - 1


@pytest.fixture(scope="session")
def iris_model(iris):
    """The default model, fitted once. Copy it before changing its settings."""
    return QuantumTSNE(random_state=0).fit(iris[0])


@pytest.fixture(scope="session")
def random_vectors():
    def make(n_states, n_qubits, seed=0):
        parts = np.random.default_rng(seed).standard_normal((n_states, 2 << n_qubits)).view(complex)
        return parts / np.linalg.norm(parts, axis=1, keepdims=True)

    return make


@pytest.fixture(scope="session")
def random_matrices(random_vectors):
    def make(n_states, n_qubits, seed=0):
        factors = random_vectors(n_states, 2 * n_qubits, seed).reshape(n_states, 2**n_qubits, -1)
        return factors @ factors.conj().mT

    return make


@pytest.fixture(scope="session")
def vectors_of():
    """The states of a quantum function, by default.qubit."""

    def make(qfunc, params, n_qubits):
        @qp.qnode(qp.device("default.qubit", wires=n_qubits))
        def state(row):
            qfunc(row)
            return qp.state()

        return np.array([state(row) for row in params])

    return make


@pytest.fixture(scope="session")
def shadows_of():
    """Random Pauli measurements of state vectors, drawn from their exact distribution."""
    from functools import reduce

    from pl_qtsne import States

    to_z = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], np.eye(2) * np.sqrt(2)]).reshape(6, 2)

    def make(vectors, shots, seed=0):
        rng, n_qubits = np.random.default_rng(seed), vectors.shape[1].bit_length() - 1
        chances = np.abs(vectors @ reduce(np.kron, [to_z] * n_qubits).T) ** 2
        drawn = [rng.choice(len(row), shots, p=row / row.sum()) for row in chances]
        codes = np.stack(np.unravel_index(drawn, (6,) * n_qubits), axis=-1)
        return States.from_shadows(codes % 2, codes // 2)

    return make


@pytest.fixture(scope="session")
def shuffled_qubits():
    def make(vectors, order):
        """Qubit k of the result is qubit order[k]."""
        tensors = vectors.reshape(-1, *(2,) * len(order))
        return tensors.transpose(0, *(np.array(order) + 1)).reshape(vectors.shape)

    return make


@pytest.fixture(scope="session")
def dask_client():
    """A real Dask cluster of two local worker processes. Tests that use it are slow."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", memory_limit=0, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(dask_client):
    """The cluster's executor, reached as `--scheduler` reaches it. It counts its tasks."""
    from pl_qtsne.parallel import cluster_executor

    dask_client.wait_for_workers(2)
    with cluster_executor(dask_client.scheduler.address) as executor:
        submit, executor.n_tasks = executor.submit, 0

        def counted(function):
            executor.n_tasks += 1
            return submit(function)

        executor.submit = counted
        yield executor
