"""Running Pubs on this machine."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.cpu.memory import require_memory
from pl_qtsne.errors import InputError
from pl_qtsne.hardware.backends import is_local_backend
from pl_qtsne.hardware.islands import MAX_IDEAL_QUBITS, MAX_NOISY_QUBITS, Island, islands_of
from pl_qtsne.hardware.noise import Noise, StoredNoise, noise_of
from pl_qtsne.hardware.pieces import Piece, pieces_of
from pl_qtsne.hardware.transpiling import bits_read, steps_of
from pl_qtsne.hardware.work import Counts, Pub

_KEPT_CIRCUITS = 256
_MAX_BITS_AS_TABLE = 12
_MAX_DENSITY_QUBITS = 12  # beyond this, a trajectory for each shot is cheaper


class LocalExecutor:
    """Draws each row's shots from its exact distribution under the noise of the active qubits.

    Circuits that are too wide for that go to Aer. All randomness comes from `rng`.
    """

    def __init__(self, backend: BackendV2, rng: np.random.Generator) -> None:
        if not is_local_backend(backend):
            raise InputError(f"backend must be a local simulator, but it is {backend.name!r}.")
        self.backend, self.rng = backend, rng
        self._memory: dict[str, Any] = {}
        self._islands: dict[int, tuple[QuantumCircuit, list[Island] | None]] = {}
        self._pieces: dict[Any, tuple[QuantumCircuit, list[Piece]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_islands": {}, "_pieces": {}}  # their keys are addresses

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        return [self._in_pieces(pub) if pub.parts else self._run(pub) for pub in pubs]

    def _in_pieces(self, pub: Pub) -> Counts:
        noise, key = noise_of(self.backend), (id(pub.circuit), pub.parts)
        if key not in self._pieces:
            if len(self._pieces) >= _KEPT_CIRCUITS:
                del self._pieces[next(iter(self._pieces))]
            widest = MAX_IDEAL_QUBITS if type(noise) is Noise else MAX_NOISY_QUBITS
            self._pieces[key] = pub.circuit, pieces_of(pub.circuit, pub.parts, widest)
        found = []
        for circuit, columns, parts in self._pieces[key][1]:
            counts = self._run(Pub(circuit, pub.values[:, columns], pub.shots))
            found.append(counts.of_parts(circuit.num_clbits, parts, pub))
        return Counts.joined(found, [0] * len(found))

    def _run(self, pub: Pub) -> Counts:
        noise, key = noise_of(self.backend), id(pub.circuit)
        if key not in self._islands:
            if len(self._islands) >= _KEPT_CIRCUITS:
                del self._islands[next(iter(self._islands))]
            found = None if noise is None else islands_of(pub.circuit, noise)
            self._islands[key] = pub.circuit, found
        islands = self._islands[key][1]
        if islands is not None:
            return self._draw(islands, pub)
        if isinstance(noise, StoredNoise):
            circuit, backend = _on_active_qubits(pub.circuit, noise)
            return self._row_by_row(backend, pub._replace(circuit=circuit))
        return self._row_by_row(self.backend, pub)

    def _draw(self, islands: list[Island], pub: Pub) -> Counts:
        n_bits = pub.circuit.num_clbits
        as_table = n_bits <= _MAX_BITS_AS_TABLE or len(islands) == 1
        size = 2**n_bits if as_table else pub.shots * n_bits
        require_memory(32 * size, f"Drawing {pub.shots:,} shots of {n_bits} bits", "Take fewer.")
        size += sum(island.numbers_per_row for island in islands)
        bits = [bit for island in islands for bit in island.bits]
        parts, chunks = [], list(row_chunks(len(pub.values), size))
        for rows in chunks:
            each = [island.probabilities(pub.values[rows]) for island in islands]
            if as_table:
                tallies = self.rng.multinomial(pub.shots, _joint(each, bits))
                parts.append(Counts.of_table(tallies, n_bits))
            else:
                drawn = np.concatenate([self._shots(p, pub.shots) for p in each], axis=2)
                packed = BitArray.from_bool_array(drawn[..., np.argsort(bits)], order="little")
                parts.append(Counts.of_bits(packed))
        return Counts.joined(parts, [rows.start for rows in chunks])

    def _shots(self, probabilities: np.ndarray, shots: int) -> np.ndarray:
        """The (rows, shots, bits) outcomes of one island."""
        n_rows, size = probabilities.shape
        tallies = self.rng.multinomial(shots, probabilities)
        outcomes = np.repeat(np.tile(np.arange(size), n_rows), tallies.ravel())
        outcomes = self.rng.permuted(outcomes.reshape(n_rows, shots), axis=1)
        return (outcomes[..., None] >> np.arange(size.bit_length() - 1) & 1).astype(bool)

    def _row_by_row(self, backend: BackendV2, pub: Pub) -> Counts:
        parts = []
        for values in pub.values:
            # Zero would mean no seed. Aer seeds shot k with seed + k, so near seeds share shots.
            seed = int(self.rng.integers(1, 2**62))
            bound = pub.circuit.assign_parameters(values)
            counts = backend.run(bound, shots=pub.shots, seed_simulator=seed).result().get_counts()
            outcomes = BitArray.from_samples(list(counts), bound.num_clbits).array
            tallies = np.array(list(counts.values()))
            parts.append(Counts(np.zeros_like(tallies), outcomes, tallies))
        return Counts.joined(parts, range(len(parts)))


def _joint(each: list[np.ndarray], bits: list[int]) -> np.ndarray:
    """The distribution of all bits from those of the islands, whose bits are listed in turn."""
    n_rows, n_bits = len(each[0]), len(bits)
    joint = reduce(lambda low, high: (high[:, :, None] * low[:, None]).reshape(n_rows, -1), each)
    axes = [n_bits - bits.index(bit) for bit in reversed(range(n_bits))]
    return joint.reshape(n_rows, *(2,) * n_bits).transpose(0, *axes).reshape(n_rows, -1)


def _on_active_qubits(circuit: QuantumCircuit, noise: Noise) -> tuple[QuantumCircuit, BackendV2]:
    """The circuit without its idle qubits, and a simulator with the noise of the rest."""
    steps = list(steps_of(circuit))
    active = sorted({qubit for _, qubits in steps for qubit in qubits})
    is_dense = len(active) <= _MAX_DENSITY_QUBITS
    n_bytes = 16 << min(len(active) * (1 + is_dense), 64)
    require_memory(n_bytes, f"Simulating {len(active)} noisy qubits", "Use fewer qubits.")
    narrow = QuantumCircuit(QuantumRegister(len(active), "q"), *circuit.cregs)
    for step, qubits in steps:
        narrow.append(step.operation, [active.index(qubit) for qubit in qubits], step.clbits)
    model = NoiseModel()
    for name, qubits in dict.fromkeys((step.name, qubits) for step, qubits in steps):
        if (error := noise.gate(name, qubits)) is not None:
            model.add_quantum_error(error, name, [active.index(qubit) for qubit in qubits])
    for qubit in bits_read(circuit):
        model.add_readout_error(noise.readout(qubit).T, [active.index(qubit)])
    method = "density_matrix" if is_dense else "statevector"
    return narrow, AerSimulator(method=method, noise_model=model)
