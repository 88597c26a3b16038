"""Decoders: networks from the points of a map to rows, or to the angles of a shallow circuit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import as_matrix, numbers, require_finite
from pl_qtsne.circuits.gates import operators
from pl_qtsne.errors import InputError, require_count, require_flag
from pl_qtsne.loading.circuits import Circuits
from pl_qtsne.loading.layout import Layout
from pl_qtsne.nn.circuit_map import MAX_QUBITS, _require_order
from pl_qtsne.nn.host import HostModule
from pl_qtsne.seeds import own_generator
from pl_qtsne.states.compiled import CompiledStates

_WIDTH, _FIRST_SPREAD, _LAST_GAIN = 64, 1.5, 0.25
MAX_LAYERS = 5


class Decoder(HostModule):
    """outputs = offset + tanh(tanh(z · W₀ + b₀) · W₁ + b₁) · last / 4, z = (y − centre) / spread.

    A fitted table's `decoder_` is one, whose outputs are rows in the table's own units.

    Attributes:
        score: After a fit, R² of the scaled training rows, or the training states' mean fidelity.

    Examples:
        >>> import torch
        >>> from pl_qtsne.nn import Decoder
        >>> Decoder(n_outputs=4, random_state=0)(torch.rand(5, 2)).shape
        torch.Size([5, 4])
    """

    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, n_outputs: int, n_components: int = 2, *, random_state: Any = None) -> None:
        super().__init__()
        self.n_components = require_count("n_components", n_components)
        self.n_outputs, rng = require_count("n_outputs", n_outputs), own_generator(random_state)
        # The last row of each hidden matrix is its bias.
        self.first = _parameter(rng.normal(0, _FIRST_SPREAD, (n_components + 1, _WIDTH)))
        self.second = _parameter(rng.normal(0, _WIDTH**-0.5, (_WIDTH + 1, _WIDTH)))
        self.last = _parameter(np.zeros((_WIDTH, n_outputs)))
        self.offset = _parameter(rng.normal(0, 0.3, n_outputs))
        for name, start in (("centre", np.zeros(n_components)), ("spread", 1)):
            self.register_buffer(name, torch.tensor(start, dtype=torch.float64))
        self.set_score(0)

    @property
    def score(self) -> float:
        return float(self.state_dict()["score"])

    def set_score(self, score: float) -> None:
        # A buffer is saved with the weights. register_buffer would refuse the property's name.
        self._buffers["score"] = torch.tensor(score, dtype=torch.float64)

    def forward(self, points: Any) -> torch.Tensor:
        """The (N, n_outputs) outputs for (N, n_components) points."""
        y = _checked_points(points)
        if y.shape[1] != self.n_components:
            raise InputError(
                f"points must have the map's {self.n_components} coordinates, but they have "
                f"{y.shape[1]}. For the points of rows or states, call transform first."
            )
        require_finite("points", numbers(y))
        hidden = ((y - self.centre) / self.spread).clamp(-1e9, 1e9)
        for matrix in (self.first.double(), self.second.double()):
            hidden = torch.addmm(matrix[-1], hidden, matrix[:-1]).tanh()
        outputs = torch.addmm(self.offset.double(), _LAST_GAIN * hidden, self.last.double())
        return self._answer(outputs, points)

    @torch.no_grad()
    def decode(self, points: Any) -> Any:
        """The result of `inverse_transform`."""
        return numbers(self(_checked_points(points)))


class StateDecoder(Decoder):
    """A `Decoder` whose outputs are the angles of a circuit of RY, RZ and CZ gates on a chain.

    The circuit is that of `compile_states`: `n_layers` staircases of blocks with two CZs.

    Args:
        is_real: Whether to leave out the RZ gates, so that all amplitudes are real.
        wire_order: The qubits along the chain.

    Examples:
        >>> import pennylane as qp, torch
        >>> from pl_qtsne.nn import StateDecoder
        >>> decoder = StateDecoder(n_qubits=4, n_layers=1, random_state=0)
        >>> @qp.qnode(qp.device("default.qubit"))
        ... def magnetisation(points):
        ...     decoder.queue(points)
        ...     return qp.expval(qp.Z(0))
        >>> magnetisation(torch.rand(5, 2)).sum().backward()
        >>> decoder.n_two_qubit_gates, decoder.last.grad.shape
        (6, torch.Size([64, 32]))
    """

    def __init__(
        self,
        n_qubits: int,
        n_components: int = 2,
        *,
        n_layers: int = 2,
        is_real: bool = False,
        wire_order: Sequence[int] | np.ndarray | None = None,
        random_state: Any = None,
    ) -> None:
        n_qubits = require_count("n_qubits", n_qubits, highest=MAX_QUBITS)
        n_layers = require_count("n_layers", n_layers, 0, MAX_LAYERS)
        order = _require_order(range(n_qubits) if wire_order is None else wire_order, n_qubits)
        layout = staircases(n_qubits, n_layers)
        dtype = float if require_flag("is_real", is_real) else complex
        idle = np.tile(np.eye(2, dtype=dtype), (1, n_qubits + 2 * layout.n_two_qubit_gates, 1, 1))
        part = Circuits(layout, idle).preparation(order)
        super().__init__(part.angles.shape[1], n_components, random_state=random_state)
        self.n_qubits, self.n_layers, self.is_real = n_qubits, n_layers, bool(is_real)
        self.wire_order, self.n_two_qubit_gates, self._part = order, layout.n_two_qubit_gates, part

    def queue(self, points: Any) -> None:
        """Apply the circuit of one point, or of (N, n_components) ones, in a quantum function."""
        points = points if torch.is_tensor(points) else torch.tensor(np.array(points, dtype=float))
        angles = self(points[None])[0] if points.ndim == 1 else self(points).T
        operators(self._part.gates, angles)

    @torch.no_grad()
    def take_over(self, shallower: "StateDecoder") -> None:
        """Start from a decoder of fewer layers. The new layers come first, and idle at angles of 0.

        The old first gate of each wire becomes its last gate in the new layers.
        """
        rotations = [(gate.name, gate.wires) for gate in self._part.gates if len(gate.wires) == 1]
        n_first = self.n_qubits * (1 if self.is_real else 2)
        n_early = n_first + self.n_outputs - shallower.n_outputs
        last = {rotation: k for k, rotation in enumerate(rotations[:n_early])}
        columns = [*map(last.__getitem__, rotations[:n_first]), *range(n_early, self.n_outputs)]
        for name in ("first", "second", "centre", "spread"):
            getattr(self, name).copy_(getattr(shallower, name))
        self.last[:, columns], self.offset[columns] = shallower.last, shallower.offset

    def decode(self, points: Any) -> CompiledStates:
        """The points' states as circuits. No states were given, so their `fidelities` are NaN."""
        if not len(angles := super().decode(points)):
            raise InputError("points must hold at least one point, but they are empty.")
        part = self._part._replace(rows=np.arange(len(angles)), angles=angles)
        return CompiledStates(part, np.full(len(angles), np.nan), self.wire_order.copy())


def staircases(n_qubits: int, n_layers: int) -> Layout:
    """Full layers of blocks. Only the last two reach the chain's ends, whose bonds are small."""
    counts = np.full((n_layers, n_qubits - 1), 2)
    counts[:-2, :1] = counts[:-2, -1:] = 0
    return Layout(counts)


def _checked_points(points: Any) -> torch.Tensor:
    if np.ndim(points) == 1 and len(points):
        raise InputError(
            f"points must have a row for each point, but they have shape ({len(points)},). For one "
            "point, pass [point]."
        )
    return as_matrix("points", points)


def _parameter(values: np.ndarray) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.tensor(values))
