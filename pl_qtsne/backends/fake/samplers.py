"""Samplers of a circuit's shots: from its exact distribution, by trajectories, or by Aer.

A sampler pickles, so that its rows can be drawn on another machine.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister
from qiskit.primitives import BitArray
from qiskit.providers import BackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from pl_qtsne.backends.compile.translation import bits_read, instructions_of
from pl_qtsne.backends.fake.islands import Angles, Island
from pl_qtsne.backends.fake.noise import Noise
from pl_qtsne.backends.fake.trajectories import TrajectoryProgram
from pl_qtsne.backends.pubs import Counts
from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.errors import require_memory

_MAX_BITS_AS_TABLE = 12
MAX_DENSITY_QUBITS = 12  # beyond this, a trajectory for each shot is cheaper


class ExactSampler(NamedTuple):
    """Draws each row's shots from the distributions of the circuit's islands."""

    islands: list[Island]
    n_bits: int

    @property
    def work(self) -> int:
        return sum(island.program.work for island in self.islands)

    @property
    def as_table(self) -> bool:
        """Whether the tallies of all outcomes are drawn at once, and not shot by shot."""
        return self.n_bits <= _MAX_BITS_AS_TABLE or len(self.islands) == 1

    def draw(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> Counts:
        islands, n_bits, as_table = *self, self.as_table
        size = 2**n_bits if as_table else shots * n_bits
        _require_room(32 * size, shots, n_bits)
        size += sum(len(i.angles.offsets) + i.program.numbers_per_row for i in islands)
        bits = [bit for island in islands for bit in island.bits]
        parts, chunks = [], list(row_chunks(len(values), size))
        for rows in chunks:
            each = [island.probabilities(values[rows]) for island in islands]
            if as_table:
                parts.append(Counts.of_table(rng.multinomial(shots, _joint(each, bits)), n_bits))
            else:
                drawn = np.concatenate([_each_shot(p, shots, rng) for p in each], axis=2)
                packed = BitArray.from_bool_array(drawn[..., np.argsort(bits)], order="little")
                parts.append(Counts.of_bits(packed))
        return Counts.joined(parts, [rows.start for rows in chunks])


class SweepSampler(NamedTuple):
    """Draws each shot as a trajectory, measuring and dropping each qubit after its last gate."""

    angles: Angles
    program: TrajectoryProgram
    n_bits: int

    def draw(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> Counts:
        _require_room(len(values) * shots * (32 + 4 * self.n_bits), shots, self.n_bits)
        bits = self.program.bits(self.angles.of(values), shots, rng)
        return Counts.of_bits(BitArray.from_bool_array(bits, order="little"))


class BackendSampler(NamedTuple):
    """Has a simulator run the circuit, one row at a time."""

    backend: BackendV2
    circuit: QuantumCircuit

    def draw(self, values: np.ndarray, shots: int, rng: np.random.Generator) -> Counts:
        (row,) = values
        # Zero would mean no seed. Aer seeds shot k with seed + k, so near seeds share shots.
        seed, bound = int(rng.integers(1, 2**62)), self.circuit.assign_parameters(row)
        counts = self.backend.run(bound, shots=shots, seed_simulator=seed).result().get_counts()
        outcomes = BitArray.from_samples(list(counts), bound.num_clbits).array
        tallies = np.array(list(counts.values()))
        return Counts(np.zeros_like(tallies), outcomes, tallies)


Sampler = ExactSampler | SweepSampler | BackendSampler


def _require_room(n_bytes: int, shots: int, n_bits: int) -> None:
    require_memory(n_bytes, f"Drawing {shots:,} shots of {n_bits} bits", "Take fewer.")


def _each_shot(probabilities: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """The (rows, shots, bits) outcomes of one island."""
    n_rows, size = probabilities.shape
    tallies = rng.multinomial(shots, probabilities)
    outcomes = np.repeat(np.tile(np.arange(size), n_rows), tallies.ravel())
    outcomes = rng.permuted(outcomes.reshape(n_rows, shots), axis=1)
    return (outcomes[..., None] >> np.arange(size.bit_length() - 1) & 1).astype(bool)


def _joint(each: list[np.ndarray], bits: list[int]) -> np.ndarray:
    """The (rows, 2**n_bits) product of the islands' distributions; `bits` lists theirs in turn."""
    n_rows, n_bits = len(each[0]), len(bits)
    joint = reduce(lambda low, high: (high[:, :, None] * low[:, None]).reshape(n_rows, -1), each)
    axes = [n_bits - bits.index(bit) for bit in reversed(range(n_bits))]
    return joint.reshape(n_rows, *(2,) * n_bits).transpose(0, *axes).reshape(n_rows, -1)


def on_active_qubits(circuit: QuantumCircuit, noise: Noise) -> BackendSampler:
    """The circuit without its idle qubits, and a simulator with the noise of the rest."""
    steps = list(instructions_of(circuit))
    active = sorted({qubit for _, qubits in steps for qubit in qubits})
    narrow = QuantumCircuit(QuantumRegister(len(active), "q"), *circuit.cregs)
    for step, qubits in steps:
        narrow.append(step.operation, [active.index(qubit) for qubit in qubits], step.clbits)
    model = NoiseModel()
    for name, qubits in dict.fromkeys((step.name, qubits) for step, qubits in steps):
        if (error := noise.gate(name, qubits)) is not None:
            model.add_quantum_error(error, name, [active.index(qubit) for qubit in qubits])
    for qubit in bits_read(circuit):
        model.add_readout_error(noise.readout(qubit).T, [active.index(qubit)])
    method = "density_matrix" if len(active) <= MAX_DENSITY_QUBITS else "statevector"
    return BackendSampler(AerSimulator(method=method, noise_model=model), narrow)
