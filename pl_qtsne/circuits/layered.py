"""The model's circuit: an encoding and layers of an ansatz, compiled to batches."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.circuits.batch import Hashed, Structure, offset_parameters
from pl_qtsne.circuits.blocks import (
    AffineBlock,
    Block,
    QuantumFunction,
    TracedBlock,
    compile_block,
    name_of,
    template_shapes,
)
from pl_qtsne.circuits.gates import Gate, commuting_paulis, operators
from pl_qtsne.circuits.library import WEIGHT_SHAPES
from pl_qtsne.circuits.light_cone import cones_by_word, without_idle_gates
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import CircuitError, InputError, require_count

MAX_LAYERS = 1000
MAX_WEIGHTS_PER_LAYER = 4096  # compiling a layer takes the square of this

_Gates = tuple[Gate, ...]


class Angles(NamedTuple):
    """A batch whose angles are still torch tensors."""

    rows: np.ndarray | None  # None for all of them
    structure: Structure
    shared: torch.Tensor
    varying: torch.Tensor
    trainable: np.ndarray  # for each parameter, False where the angle is known to be constant
    amplitudes: np.ndarray | None = None


class AnsatzCircuit:
    """U = V(θ_L) ⋯ V(θ_1), for `weights` of shape (n_layers, *weight_shape)."""

    def __init__(
        self,
        n_qubits: int,
        n_layers: int | str,
        ansatz: QuantumFunction,
        weight_shape: int | Sequence[int] | None,
    ) -> None:
        _require_function("ansatz", ansatz)
        self.n_qubits = n_qubits
        self.n_layers = require_count("n_layers", n_layers, highest=MAX_LAYERS)
        self.weight_shape = _weight_shape(ansatz, weight_shape, n_qubits)
        size = math.prod(self.weight_shape)
        require_count("The number of weights in a layer", size, highest=MAX_WEIGHTS_PER_LAYER)
        self.sources = {"ansatz": TracedBlock("ansatz", ansatz, self.weight_shape, n_qubits)}
        self.ansatz = compile_block(self.sources["ansatz"], differentiable=True)

    def after(
        self, preparations: Sequence[Preparation], weights: torch.Tensor, words: tuple[Word, ...]
    ) -> list[Angles]:
        """The batches that run this circuit on prepared states."""
        layers, shared, trainable = self._layers(weights)
        return [
            Angles(
                part.rows,
                _assemble(part.n_wires, (part.gates,), layers, words),
                shared,
                torch.from_numpy(part.angles),
                np.concatenate([trainable, np.zeros(part.angles.shape[1], dtype=bool)]),
                part.amplitudes,
            )
            for part in preparations
        ]

    def _layers(self, weights: torch.Tensor) -> tuple[tuple[_Gates, ...], torch.Tensor, np.ndarray]:
        [(_, layers, shared, trainable)] = _sequences(self.ansatz, weights, (), self.n_layers)
        return layers, shared.flatten(), trainable


class LayeredCircuit(AnsatzCircuit):
    """U = V(θ_L) E(x_L) ⋯ V(θ_1) E(x_1), or with only the first E if `reupload` is off.

    `inputs` have shape (rows, n_uploads, n_inputs).
    """

    def __init__(
        self,
        n_qubits: int,
        n_inputs: int,
        n_layers: int | str,
        encoding: QuantumFunction,
        ansatz: QuantumFunction,
        weight_shape: int | Sequence[int] | None,
        reupload: bool,
        differentiate_inputs: bool,
    ) -> None:
        _require_function("encoding", encoding)
        super().__init__(n_qubits, n_layers, ansatz, weight_shape)
        self.n_inputs, self.n_uploads = n_inputs, self.n_layers if reupload else 1
        self.sources["encoding"] = TracedBlock("encoding", encoding, (n_inputs,), n_inputs)
        self.encoding = compile_block(self.sources["encoding"], differentiate_inputs)

    def queue(self, inputs: torch.Tensor, weights: torch.Tensor) -> None:
        """Queue the PennyLane operators, for inputs of shape ([rows,] n_uploads, n_inputs)."""
        for layer in range(self.n_layers):
            if layer < self.n_uploads and inputs.ndim == 2:
                self.sources["encoding"].queue(inputs[layer])
            elif layer < self.n_uploads:
                group, *others = self.encoding.groups(inputs[:, layer])
                if others:
                    raise CircuitError("The encoding branches, so pass one row at a time.")
                operators(group.gates, group.angles.T)
            self.sources["ansatz"].queue(weights[layer])

    def angles(
        self, inputs: torch.Tensor, weights: torch.Tensor, words: tuple[Word, ...]
    ) -> list[Angles]:
        """The batches that run these inputs: one, unless the encoding branches."""
        layers, shared, shared_trainable = self._layers(weights)
        sequences = _sequences(self.encoding, inputs, inputs.shape[:1], self.n_uploads)
        return [
            Angles(
                rows,
                _assemble(self.n_qubits, uploads, layers, words),
                shared,
                varying,
                np.concatenate([shared_trainable, trainable]),
            )
            for rows, uploads, varying, trainable in sequences
        ]

    @torch.no_grad()
    def cones(self, weights: torch.Tensor, words: tuple[Word, ...]) -> list[int] | None:
        """Each word's light cone as a mask of wires, or None if the gates may change."""
        if not (isinstance(self.encoding, AffineBlock) and isinstance(self.ansatz, AffineBlock)):
            return None
        (batch,) = self.angles(weights.new_zeros(1, self.n_uploads, self.n_inputs), weights, words)
        return cones_by_word(batch.structure).wires

    @torch.no_grad()
    def unread_inputs(self, weights: torch.Tensor, words: tuple[Word, ...]) -> list[int]:
        """The inputs that change no gate within the light cone of any word."""
        base = np.random.default_rng(0).uniform(-1, 1, (2, self.n_uploads, self.n_inputs))
        unread = []
        for column in range(self.n_inputs):
            probes = np.repeat(base[:, None], 3, axis=1)
            probes[:, 1, :, column], probes[:, 2, :, column] = -1, 1
            seen: list[set[Any]] = [set(), set()]
            for batch in self.angles(torch.from_numpy(probes).flatten(0, 1), weights, words):
                gates = _effective_gates(batch.structure)
                param_indices = np.array(
                    [gate.param_index for gate in gates if gate.param_index is not None], dtype=int
                )
                columns = param_indices[param_indices >= len(batch.shared)] - len(batch.shared)
                rows = range(6) if batch.rows is None else batch.rows
                for row, angles in zip(rows, batch.varying.numpy(), strict=True):
                    seen[row // 3].add((gates, angles[columns].tobytes()))
            if all(len(circuits) == 1 for circuits in seen):
                unread.append(column)
        return unread


def _require_function(role: str, function: object) -> None:
    if not callable(function):
        raise InputError(
            f"{role} must be a quantum function or a template, but it is {function!r}."
        )


@lru_cache(maxsize=16)
def _effective_gates(structure: Structure) -> _Gates:
    """The gates in a light cone, less those that only put a phase on wires still in |0⟩."""
    touched: set[int] = set()
    gates = []
    for gate in without_idle_gates(structure).gates:
        if touched & set(gate.wires) or any("Z" not in p for p in commuting_paulis(gate.kind)):
            touched.update(gate.wires)
            gates.append(gate)
    return tuple(gates)


@lru_cache(maxsize=64)
def _repeated(block: AffineBlock, length: int) -> tuple[tuple[_Gates, ...], np.ndarray]:
    return Hashed((block.gates,) * length), np.tile(block.trainable, length)


def _sequences(
    block: Block, arguments: torch.Tensor, batch_shape: tuple[int, ...], length: int
) -> list[tuple[np.ndarray | None, tuple[_Gates, ...], torch.Tensor, np.ndarray]]:
    """Call a block `length` times for each row, and group the rows by their gates.

    Each group is (rows or None for all, the gates of each call, angles, trainable mask).
    """
    if isinstance(block, AffineBlock):
        blocks, trainable = _repeated(block, length)
        return [
            (None, blocks, block.angles(arguments).reshape(*batch_shape, len(trainable)), trainable)
        ]
    n_rows = math.prod(batch_shape)
    groups = block.groups(arguments.reshape(n_rows * length, math.prod(block.shape)))
    if len(groups) == 1:
        _, gates, angles, trainable = groups[0]
        by_row = angles.reshape(n_rows, length * len(trainable))
        return [(None, (gates,) * length, by_row, np.concatenate([trainable] * length))]
    group_of, place = np.empty((2, n_rows * length), dtype=int)
    for k, group in enumerate(groups):
        group_of[group.members], place[group.members] = k, range(len(group.angles))
    patterns, pattern_of = np.unique(group_of.reshape(n_rows, length), axis=0, return_inverse=True)
    found: list[Any] = []
    for k, pattern in enumerate(patterns):
        rows = np.flatnonzero(pattern_of == k)
        calls = [groups[index] for index in pattern]
        parts = [call.angles[place[rows * length + j]] for j, call in enumerate(calls)]
        trainable = np.concatenate([call.trainable for call in calls])
        found.append(
            (rows, tuple(call.gates for call in calls), torch.cat(parts, dim=1), trainable)
        )
    return found


@lru_cache(maxsize=256)
def _assemble(
    n_qubits: int, uploads: tuple[_Gates, ...], layers: tuple[_Gates, ...], words: tuple[Word, ...]
) -> Structure:
    """Interleave the blocks. The ansatz's parameters come first, since all rows share them."""
    n_params = 0
    blocks = []
    for block in layers + uploads:
        blocks.append(offset_parameters(block, n_params))
        n_params += sum(gate.param_index is not None for gate in block)
    gates: list[Gate] = []
    for k in range(len(layers)):
        gates += (blocks[len(layers) + k] if k < len(uploads) else ()) + blocks[k]
    return Structure(n_qubits, Hashed(gates), words)


def _weight_shape(
    ansatz: QuantumFunction, given: int | Sequence[int] | None, n_qubits: int
) -> tuple[int, ...]:
    if given is not None:
        sizes = given if isinstance(given, Sequence) else [given]
        return tuple(require_count("Each size in weight_shape", size) for size in sizes)
    for function, shape in WEIGHT_SHAPES:
        if ansatz is function:
            return shape(n_qubits)
    if isinstance(ansatz, AffineBlock):
        return (len(ansatz.matrix),)
    shapes = template_shapes(ansatz, n_qubits)
    if not shapes:
        raise InputError(
            f"The ansatz {name_of(ansatz)} needs weight_shape, the shape of one layer's weights: "
            f"weight_shape=({n_qubits},) gives each wire one weight."
        )
    return shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),)
