"""Quantum trajectories along a sweep: each shot is a state vector of the qubits that are alive.

Every channel is unravelled into its Kraus operators, so the shots have the exact distribution.
Most shots take the likeliest operator of each channel in a block, and share the product of those.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np
from qiskit.quantum_info import PTM, Choi

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.simd import WIDTH, compiled, inlined, kernel, load, store
from pl_qtsne._kernels.threads import run_in_threads, share_of, shares_for
from pl_qtsne.backends.compile.translation import STANDARD_GATES, IndexedInstruction
from pl_qtsne.backends.fake.noise import Noise
from pl_qtsne.backends.fake.schedule import Stage

_BLOCK, _MEASURE = range(2)
_NONE = -1
_LEAST_WEIGHT = 1e-14  # of a Kraus operator. Less is rounding error


class TrajectoryProgram:
    """The stages of a sweep over `steps`, with `read[k]` measured into bit k.

    Its code has rows of (BLOCK, old size, new size, stride, stride, block) and (MEASURE, old size,
    new size, stride, 0, bit). A block is a range of `channels`, which are rows of (first operator,
    last operator + 1, angle). With an angle θ, the channel is cos(θ/2) + sin(θ/2) × its operator.
    """

    def __init__(
        self,
        steps: Sequence[IndexedInstruction],
        stages: Sequence[Stage],
        read: Sequence[int],
        noise: Noise,
    ) -> None:
        numbers, bit_of = count(), {qubit: bit for bit, qubit in enumerate(read)}
        angles = [next(numbers) if step.is_parameterized() else _NONE for step, _ in steps]
        operators = [np.eye(4, dtype=complex)]  # so that it is not empty
        known: dict[Any, list[tuple[int, int, float]]] = {}
        code, channels, starts, floors, size = [], [], [0], [], 1
        for number, (block, alive, finished) in enumerate(stages):
            floors.append(1.0)
            for position in block.gates:
                (step, qubits), angle = steps[position], angles[position]
                params = tuple(step.params) if angle == _NONE else None
                key = step.name, params, qubits, block.qubits.index(qubits[0])
                if key not in known:
                    known[key] = []
                    for own, floor in _channels(*key, noise):
                        known[key].append((len(operators), len(operators) + len(own), floor))
                        operators.extend(own)
                for k, (first, last, floor) in enumerate(known[key]):
                    channels.append((first, last, _NONE if k else angle))
                    floors[-1] *= floor
            starts.append(len(channels))
            strides = (1 << alive.index(qubit) for qubit in block.qubits)
            code.append((_BLOCK, size, size := 1 << len(alive), *strides, number))
            for qubit in sorted(finished, key=alive.index, reverse=True):
                stride, bit = 1 << alive.index(qubit), bit_of.get(qubit, _NONE)
                code.append((_MEASURE, size, size := size // 2, stride, 0, bit))
        self._code, self._floors = np.array(code), np.array(floors)
        table = np.array(channels, dtype=int).reshape(-1, 3)
        self._blocks = np.array(starts), table, np.array(operators)
        self._reads_one = np.array([noise.readout(qubit)[1] for qubit in read], dtype=float)

    def bits(self, angles: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
        """The (rows, shots, bits) outcomes for (angles, rows), whatever the number of threads."""
        by_row, sizes = np.ascontiguousarray(angles.T), self._code[:, 2]
        out = np.empty((len(by_row), shots, len(self._reads_one)), dtype=bool)
        n_tiles, work = len(out) * -(-shots // WIDTH), 16 * int(sizes.sum())
        generators = rng.spawn(min(n_tiles, shares_for(n_tiles * work)))
        program = self._code, self._blocks, self._floors, self._reads_one

        def sweep(first: int, last: int) -> None:
            state, matrix = simd.empty((2 * int(sizes.max()),)), simd.empty((32,))
            for k in range(first, last):
                tiles = share_of(n_tiles, k, len(generators))
                _sweep(program, by_row, tiles.start, tiles.stop, generators[k], state, matrix, out)

        run_in_threads(sweep, len(generators), n_tiles * work // len(generators))
        return out


def _channels(
    name: str, params: tuple[float, ...] | None, qubits: tuple[int, ...], place: int, noise: Noise
) -> list[tuple[np.ndarray, float]]:
    """A gate's channels: (operators, 4, 4), and the least probability of the first in any state.

    `place` is that of the gate's first qubit in its block. A rotation by a bound angle has no
    `params`: its first channel is then the rotation by π, and its noise is a second.
    """
    gate = STANDARD_GATES[name].base_class(*((np.pi,) if params is None else params)).to_matrix()
    transfer = noise.transfer(name, qubits)
    if transfer is None:
        found = [(gate[None], 1.0)]
    else:
        kraus, floor = _kraus(np.ascontiguousarray(transfer, float).tobytes(), len(gate))
        found = [(gate[None], 1.0), (kraus, floor)] if params is None else [(kraus @ gate, floor)]
    order = np.array([0, 2, 1, 3] if place else [0, 1, 2, 3])
    other = np.eye(4 // len(gate))[None]
    return [(np.kron(other, own)[:, order[:, None], order], floor) for own, floor in found]


@lru_cache(maxsize=4096)
def _kraus(transfer: bytes, size: int) -> tuple[np.ndarray, float]:
    """A transfer matrix's Kraus operators, largest first, and the first's least probability."""
    weights, vectors = np.linalg.eigh(Choi(PTM(np.frombuffer(transfer).reshape(size**2, -1))).data)
    kept = np.flatnonzero(weights > _LEAST_WEIGHT)[::-1]
    kraus = (vectors[:, kept] * np.sqrt(weights[kept])).T.reshape(-1, size, size).swapaxes(1, 2)
    return kraus, float(np.linalg.norm(kraus[0], -2) ** 2)


@partial(compiled, error_model="numpy")
def _sweep(
    program: Any, angles: Any, first: int, last: int, rng: Any, state: Any, matrix: Any, out: Any
) -> None:
    """Draw tiles `first` to `last`, of eight shots each. Real and imaginary parts alternate."""
    code, blocks, floors, reads_one = program
    shots, row = out.shape[1], _NONE
    tiles_per_row = (shots + WIDTH - 1) // WIDTH
    usual, own = np.empty((len(floors), 4, 4), np.complex128), np.empty((4, 4), np.complex128)
    vector = np.empty(4, np.complex128)
    for tile in range(first, last):
        if row != tile // tiles_per_row:
            row = tile // tiles_per_row
            for block in range(len(floors)):
                _product(blocks, block, angles[row], float(_NONE), vector, rng, usual[block])
        shot = WIDTH * (tile % tiles_per_row)
        n_lanes = min(WIDTH, shots - shot)
        store(state, 0, 1.0)
        store(state, 1, 0.0)
        for line in range(len(code)):
            old, size, stride, which = code[line, 1], code[line, 2], code[line, 3], code[line, 5]
            if code[line, 0] == _MEASURE:
                _weigh(state, old, stride, matrix)
                for lane in range(WIDTH):
                    zero, one = matrix[0, lane], matrix[1, lane]
                    is_one = int(rng.random() * (zero + one) >= zero)
                    matrix[is_one, lane] = 1 / np.sqrt(matrix[is_one, lane])
                    matrix[1 - is_one, lane] = 0
                    if which != _NONE and lane < n_lanes:
                        out[row, shot + lane, which] = rng.random() < reads_one[which, is_one]
                _collapse(state, size, stride, load(matrix, 0), load(matrix, 1))
                continue
            for index in range(2 * old, 2 * size):
                store(state, index, 0.0)
            for k in range(16):
                store(matrix, 2 * k, usual[which, k >> 2, k & 3].real)
                store(matrix, 2 * k + 1, usual[which, k >> 2, k & 3].imag)
            for lane in range(n_lanes if floors[which] < 1 else 0):
                # Below the floor, the draw picks the usual operators whatever the state is.
                draw = rng.random()
                if draw >= floors[which]:
                    norm = _draw_slice(state, lane, size, stride, code[line, 4], rng, vector)
                    _product(blocks, which, angles[row], draw, vector, rng, own)
                    for k in range(16):
                        matrix[2 * k, lane] = own[k >> 2, k & 3].real / norm
                        matrix[2 * k + 1, lane] = own[k >> 2, k & 3].imag / norm
            _apply(state, size, stride, code[line, 4], matrix)


@kernel
def _product(
    blocks: Any, block: int, angles: Any, draw: float, vector: Any, rng: Any, out: Any
) -> None:
    """The product of one Kraus operator of each channel in a block.

    They are the usual ones if `draw` is NONE. Otherwise each is drawn by its probability in the
    unit `vector`, beginning with that draw, and the product keeps the vector's length.
    """
    starts, channels, operators = blocks
    for k in range(16):
        out[k >> 2, k & 3] = 1.0 if k % 5 == 0 else 0.0
    is_drawn = draw != _NONE
    for channel in range(starts[block], starts[block + 1]):
        chosen, end, angle = channels[channel, 0], channels[channel, 1], channels[channel, 2]
        keep, scale = 0.0, 1.0
        if angle != _NONE:
            keep, scale = np.cos(angles[angle] / 2), np.sin(angles[angle] / 2)
        elif is_drawn and end - chosen > 1:
            a, b = _row_times(out, 0, vector), _row_times(out, 1, vector)
            c, d = _row_times(out, 2, vector), _row_times(out, 3, vector)
            while True:
                share = 0.0
                for i in range(4):
                    value = _row_times(operators[chosen], i, (a, b, c, d))
                    share += value.real**2 + value.imag**2
                if draw < share:
                    break
                draw, chosen = draw - share, chosen + 1
                if chosen == end:  # the probabilities sum to 1 only up to rounding
                    draw, chosen = rng.random(), channels[channel, 0]
            # The usual operators must share one draw, as it has been compared with their floor.
            draw = draw / share if chosen == channels[channel, 0] else rng.random()
            scale = 1 / np.sqrt(share)
        for j in range(4):
            column = out[0, j], out[1, j], out[2, j], out[3, j]
            for i in range(4):
                out[i, j] = keep * out[i, j] + scale * _row_times(operators[chosen], i, column)


@inlined
def _row_times(matrix: Any, i: int, v: Any) -> Any:
    return matrix[i, 0] * v[0] + matrix[i, 1] * v[1] + matrix[i, 2] * v[2] + matrix[i, 3] * v[3]


@kernel
def _draw_slice(state: Any, lane: int, size: int, low: int, high: int, rng: Any, out: Any) -> float:
    """Fill `out` with the pair's state, given a drawn outcome of the others. Returns the norm.

    Its mean is the pair's density matrix, so it gives each Kraus operator the right probability.
    """
    total = 0.0
    for index in range(2 * size):
        total += state[index, lane] ** 2
    left, chosen = rng.random() * total, 0
    for index in range(2 * size):
        if state[index, lane] != 0 and left >= 0:
            left, chosen = left - state[index, lane] ** 2, index >> 1
    weight = 0.0
    for k in range(4):
        at = 2 * ((chosen & ~(low | high)) + (k & 1) * low + (k >> 1) * high)
        out[k] = complex(state[at, lane], state[at + 1, lane])
        weight += state[at, lane] ** 2 + state[at + 1, lane] ** 2
    for k in range(4):
        out[k] *= 1 / np.sqrt(weight)
    return np.sqrt(total)


@inlined
def _apply(state: Any, size: int, low: int, high: int, matrix: Any) -> None:
    """A 4 × 4 matrix whose own lowest bit is the one that counts `low` in the state."""
    for number in range(size >> 2):
        base = _with_zero_bit(_with_zero_bit(number, min(low, high)), max(low, high))
        a, b = _pair(state, base), _pair(state, base + low)
        c, d = _pair(state, base + high), _pair(state, base + low + high)
        for i in range(4):
            sums = simd.spread(0.0, state), simd.spread(0.0, state)
            sums = _add(_add(sums, _pair(matrix, 4 * i), a), _pair(matrix, 4 * i + 1), b)
            sums = _add(_add(sums, _pair(matrix, 4 * i + 2), c), _pair(matrix, 4 * i + 3), d)
            at = 2 * (base + (i & 1) * low + (i >> 1) * high)
            store(state, at, sums[0])
            store(state, at + 1, sums[1])


@inlined
def _weigh(state: Any, size: int, stride: int, out: Any) -> None:
    """The squared norms of the halves in which a qubit is 0 and 1."""
    zero = one = simd.spread(0.0, state)
    for number in range(size >> 1):
        index = _with_zero_bit(number, stride)
        a, b = _pair(state, index), _pair(state, index + stride)
        zero, one = zero + (a[0] * a[0] + a[1] * a[1]), one + (b[0] * b[0] + b[1] * b[1])
    store(out, 0, zero)
    store(out, 1, one)


@inlined
def _collapse(state: Any, size: int, stride: int, zero: Any, one: Any) -> None:
    """Drop a qubit: the state becomes the sum of its two halves, with these factors."""
    for number in range(size):
        index = _with_zero_bit(number, stride)
        a, b = _pair(state, index), _pair(state, index + stride)
        store(state, 2 * number, zero * a[0] + one * b[0])
        store(state, 2 * number + 1, zero * a[1] + one * b[1])


@inlined
def _pair(array: Any, index: int) -> Any:
    return load(array, 2 * index), load(array, 2 * index + 1)


@inlined
def _add(sums: Any, x: Any, y: Any) -> Any:
    return sums[0] + x[0] * y[0] - x[1] * y[1], sums[1] + x[0] * y[1] + x[1] * y[0]


@inlined
def _with_zero_bit(number: int, stride: int) -> int:
    return number + (number & -stride)
