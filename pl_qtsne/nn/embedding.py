"""The parametric map of a table: columns to angles, a circuit, and a head."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import as_doubles, as_matrix, numbers, require_finite
from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.circuits.layered import Angles, LayeredCircuit
from pl_qtsne.circuits.library import paper_layer, ry_encoding
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import CircuitError, InputError, require_flag
from pl_qtsne.nn.circuit_map import DEFAULT_LAYERS, CircuitMap
from pl_qtsne.nn.inputs import InputLayer

MAX_AUTO_QUBITS = 8
_SAMPLED_ROWS = 32


class QuantumEmbedding(CircuitMap):
    """y = head(<O_1>, …, <O_m>) in the state U(x, θ)|0…0⟩.

    The columns of x become angles, so scale them to about [-1, 1]. The layer computes in double
    precision on the CPU, and answers in the precision of a tensor that it is given. The keywords
    are those of `QuantumTSNE` for the circuit, the head, the device and the seed, and `wire_order`.

    Examples:
        >>> import torch
        >>> from pl_qtsne.nn import QuantumEmbedding
        >>> layer = QuantumEmbedding(n_features=3, n_layers=2, random_state=0)
        >>> layer(torch.rand(5, 3)).shape
        torch.Size([5, 2])
    """

    circuit: LayeredCircuit

    def __init__(
        self,
        n_features: int,
        n_components: int = 2,
        *,
        n_layers: int | str = "auto",
        encoding: QuantumFunction | None = None,
        ansatz: QuantumFunction | None = None,
        weight_shape: int | Sequence[int] | None = None,
        reupload: bool = True,
        train_inputs: bool = True,
        **keywords: Any,
    ) -> None:
        super().__init__(n_features, n_components, **keywords)
        train_inputs = require_flag("train_inputs", train_inputs)
        n_inputs = min(n_features, self.n_qubits)
        circuit = LayeredCircuit(
            self.n_qubits,
            n_inputs,
            DEFAULT_LAYERS if n_layers == "auto" else n_layers,
            ry_encoding if encoding is None else encoding,
            paper_layer if ansatz is None else ansatz,
            weight_shape,
            require_flag("reupload", reupload),
            differentiate_inputs=train_inputs or n_features > n_inputs,
        )
        self.inputs = InputLayer(n_features, n_inputs, circuit.n_uploads, train_inputs)
        self.inputs.requires_grad_(self.train_circuit and self.inputs.weight.requires_grad)
        self._start(circuit)
        self.reorder(self.wire_order)

    def reorder(self, order: Sequence[int] | np.ndarray) -> None:
        super().reorder(order)
        self.inputs.start_from(self.wire_order)
        self._require_every_feature_read()

    def queue(self, x: torch.Tensor) -> list[Any]:
        """The quantum function of one row or of a batch: gates, then the readouts' <O>."""
        inputs = self.inputs(torch.atleast_2d(x))
        self.circuit.queue(inputs[0] if x.ndim == 1 else inputs, self.weights.double())
        return self._expvals()

    def checked(self, x: Any) -> torch.Tensor:
        """Rows as a tensor, once they are known to be finite and to have the right columns."""
        rows = as_matrix("x", x)
        if rows.shape[1] != self.n_features:
            raise InputError(f"x must have {self.n_features} columns, but it has {rows.shape[1]}.")
        require_finite("x", numbers(rows))
        return rows

    def prepare(self, points: Any) -> torch.Tensor:
        return torch.as_tensor(points)

    def circuits(self, points: Any) -> list[Angles]:
        return self.batches(points, self.readouts.words)

    def sample_circuits(self, points: Any) -> list[Angles]:
        return self.circuits(points[:: -(-len(points) // _SAMPLED_ROWS)])

    def batches(self, x: Any, words: tuple[Word, ...]) -> list[Angles]:
        return self.circuit.angles(self.inputs(self.checked(x)), as_doubles(self.weights), words)

    def _cones(self, x: Any) -> list[int] | None:
        return self.circuit.cones(self.weights.double(), self.readouts.words)

    def _automatic_width(self) -> int:
        return max(min(self.n_features, MAX_AUTO_QUBITS), 2)

    def _require_every_feature_read(self) -> None:
        unread = self.circuit.unread_inputs(self.weights, self.readouts.words)
        if self.inputs.mixes:  # any one input then carries every column
            unread = list(range(self.n_features)) if len(unread) == self.n_qubits else []
        if unread:
            raise CircuitError(
                f"The columns at positions {sorted(self.wire_order[unread].tolist())} would not "
                "affect the map: they lie outside every readout's light cone, or the encoding does "
                "nothing with them. Read more wires, add layers, or entangle those wires with the "
                "ones that are read."
            )
