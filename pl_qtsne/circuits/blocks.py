"""Compiling one quantum function, an encoding or a layer of an ansatz, to gates and angles.

The function always sees the argument of one row or one layer, so it need not broadcast.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp
import torch
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from pl_qtsne._kernels.linear import linear, scaled
from pl_qtsne.circuits.gates import ROTATIONS, Gate, as_gate, decompose, operators
from pl_qtsne.errors import CircuitError

QuantumFunction = Callable[..., Any]

# Large and small probes of both signs expose a clamp, a modulus or a weak curvature.
_PROBE_SCALES = (1e-3, 0.3, 1.0, 3.0, 10.0, 100.0, 1e4)
_PROBES_PER_SCALE = 8


class Group(NamedTuple):
    """The compiled gates and angles of those arguments for which a block has the same gates."""

    members: list[int] | None  # None for all of them
    gates: tuple[Gate, ...]
    angles: torch.Tensor  # (members, parameters)
    trainable: np.ndarray  # (parameters,), False where an angle is known to be constant


@dataclass(frozen=True, eq=False)
class AffineBlock:
    """Fixed gates with angles = argument · matrix + offsets. It is a quantum function itself."""

    name: str
    gates: tuple[Gate, ...]
    matrix: torch.Tensor
    offsets: torch.Tensor
    importable: bool = False  # whether it was stored for the library function of that name

    def groups(self, arguments: torch.Tensor) -> list[Group]:
        """The gates and angles for (count, size) flattened arguments."""
        return [Group(None, self.gates, self.angles(arguments), self.trainable)]

    def angles(self, arguments: torch.Tensor) -> torch.Tensor:
        """The angles of a tensor of arguments, in order. (count, size) gives (count, angles)."""
        if self.factor is not None:
            return scaled(arguments, self.factor)
        return linear(arguments.reshape(-1, len(self.matrix)), self.matrix, self.offsets.numpy())

    @cached_property
    def factor(self) -> float | None:
        """c if angles = c · argument, else None."""
        matrix = self.matrix.numpy()
        factor = float(matrix.flat[0]) if matrix.size and not self.offsets.any() else math.nan
        return factor if np.array_equal(matrix, factor * np.eye(len(matrix))) else None

    @cached_property
    def trainable(self) -> np.ndarray:
        return np.count_nonzero(self.matrix.numpy(), axis=0) > 0

    def __call__(self, argument: torch.Tensor, wires: Sequence[int]) -> None:
        operators(self.gates, argument.reshape(-1) @ self.matrix + self.offsets)

    def __repr__(self) -> str:
        return f"<compiled {self.name}>"


@dataclass(frozen=True, eq=False)
class TracedBlock:
    """A function that computes with its argument or branches on it, traced at every call."""

    role: str  # "encoding" or "ansatz"
    function: QuantumFunction
    shape: tuple[int, ...]
    n_wires: int

    def groups(self, arguments: torch.Tensor) -> list[Group]:
        """The gates and angles for (count, size) flattened arguments."""
        together = self.trace_together(arguments)
        if together is not None:
            return [together]
        traces: dict[tuple[Gate, ...], dict[int, torch.Tensor]] = defaultdict(dict)
        for member, argument in enumerate(arguments):
            gates, angles = self.trace(argument)
            traces[gates][member] = angles
        return [
            _group(list(found), gates, torch.stack(list(found.values())))
            for gates, found in traces.items()
        ]

    def trace_together(self, arguments: torch.Tensor) -> Group | None:
        """One trace for all arguments, or None if the function reads their values."""
        found = []

        def angles_of(argument: torch.Tensor) -> torch.Tensor:
            gates, angles = self.trace(argument)
            found.append(gates)
            return angles

        try:
            angles = torch.vmap(angles_of)(arguments)
        except CircuitError:
            return None  # if the function itself is at fault, tracing it alone will say so
        return _group(None, found[0], angles)

    def trace(self, argument: torch.Tensor) -> tuple[tuple[Gate, ...], torch.Tensor]:
        """The gates and angles for one argument."""
        try:
            with qp.QueuingManager.stop_recording():
                tape = qp.tape.make_qscript(self.queue)(argument)
                steps = decompose(tape, varies=torch.is_tensor).operations
        except CircuitError as error:
            raise self.refusal(f"cannot be used. {str(error).rstrip('.')}") from error
        except Exception as error:
            raise self.refusal(
                f"failed on a torch tensor of shape {self.shape} and {self.n_wires} wires "
                f"({type(error).__name__}: {error}). It is called as f(argument, wires=wires), "
                "and must compute with qp.math or torch, not NumPy"
            ) from error
        if tape.measurements:
            raise self.refusal("measures. Apply gates only, and pass readouts as observables")
        gates, values = self.compiled(tape, steps)
        angles = [torch.as_tensor(value, dtype=torch.float64) for value in values]
        return gates, torch.stack(angles) if angles else argument[:0]

    def compiled(
        self, tape: QuantumScript, steps: Sequence[Operator]
    ) -> tuple[tuple[Gate, ...], list[Any]]:
        """The gates and angles of a tape of this function, given its decomposition."""
        if strangers := [wire for wire in tape.wires if wire not in range(self.n_wires)]:
            raise self.refusal(f"acts on wires {strangers}, not among 0 to {self.n_wires - 1}")
        gates: list[Gate] = []
        angles: list[Any] = []
        for operator in steps:
            if operator.batch_size is not None:
                raise self.refusal(f"gives {operator.name} an array where one angle belongs")
            if operator.name == "GlobalPhase":
                continue
            gate = as_gate(operator, param_index=len(angles))
            gates.append(gate._replace(wires=tuple(map(int, gate.wires))))
            if operator.name in ROTATIONS:
                angles.append(operator.data[0])
        return tuple(gates), angles

    def queue(self, argument: torch.Tensor) -> None:
        """Call the function on one flattened argument."""
        parts = [argument.reshape(self.shape)]
        if len(shapes := template_shapes(self.function, self.n_wires)) > 1:
            flat = argument.reshape(-1).split([math.prod(shape) for shape in shapes])
            parts = list(map(torch.reshape, flat, shapes))
        self.function(*parts, wires=list(range(self.n_wires)))

    def refusal(self, reason: str) -> CircuitError:
        """A `CircuitError` that names this function and gives the reason."""
        return CircuitError(f"The {self.role} {name_of(self.function)} {reason}.")


Block = AffineBlock | TracedBlock


def name_of(function: QuantumFunction) -> str:
    """The name of a function, a template or a partial of either, for messages."""
    if isinstance(function, AffineBlock):
        return function.name
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


def template_shapes(function: QuantumFunction, n_wires: int) -> list[tuple[int, ...]]:
    """The weight shapes of one layer of a PennyLane template, or [] if it has no `shape`."""
    try:
        shape = getattr(function, "func", function).shape(1, n_wires)  # type: ignore[union-attr]
    except (AttributeError, TypeError):
        return []
    return shape if isinstance(shape, list) else [tuple(shape)]


def _group(members: list[int] | None, gates: tuple[Gate, ...], angles: torch.Tensor) -> Group:
    return Group(members, gates, angles, np.ones(angles.shape[1], dtype=bool))


@torch.enable_grad()
def compile_block(traced: TracedBlock, differentiable: bool) -> Block:
    """An `AffineBlock` if the angles are affine in the argument, else `traced` itself."""
    size = math.prod(traced.shape)
    if isinstance(traced.function, AffineBlock) and len(traced.function.matrix) == size:
        return traced.function
    rng = np.random.default_rng(0)
    scales = np.repeat(_PROBE_SCALES, _PROBES_PER_SCALE)[:, None]
    probes = torch.from_numpy(scales * rng.uniform(-1, 1, (len(scales), size)))
    second = torch.from_numpy(rng.uniform(0.1, 0.9, size)).requires_grad_(differentiable)
    gates, angles = traced.trace(second)
    gates_again, angles_again = traced.trace(second)
    if gates != gates_again or not torch.allclose(angles, angles_again, 0, 0, equal_nan=True):
        raise traced.refusal("gives another circuit on each call. Fix its random choices")

    basis = torch.cat([probes.new_zeros(1, size), torch.eye(size, dtype=torch.float64)])
    group = traced.trace_together(torch.cat([basis, probes]))
    if group is not None and group.gates == gates:
        offsets, at_units, at_probes = group.angles.detach().split([1, size, len(probes)])
        block = AffineBlock(name_of(traced.function), gates, at_units - offsets, offsets[0].clone())
        error = (block.groups(probes)[0].angles - at_probes).abs().numpy()
        if (error <= 1e-13 * np.maximum(scales, 1) * size).all():
            return block
    if differentiable:
        _require_gradient(traced, second, gates, angles)
    return traced


def _require_gradient(
    traced: TracedBlock, argument: torch.Tensor, gates: tuple[Gate, ...], angles: torch.Tensor
) -> None:
    """Raise `CircuitError` if torch's gradient of the angles differs from finite differences."""
    step = 1e-6 * torch.linspace(1, 2, len(argument), dtype=torch.float64)
    (gates_up, up), (gates_down, down) = (traced.trace(argument + s * step) for s in (1, -1))
    if not gates == gates_up == gates_down:
        return
    mix = torch.linspace(1, 2, len(angles), dtype=torch.float64)
    measured = float((up - down).detach() @ mix / 2)
    predicted = 0.0
    if angles.requires_grad:
        predicted = float(torch.autograd.grad(angles @ mix, argument)[0] @ step)
    if abs(measured - predicted) > 1e-3 * abs(measured) + 1e-12:
        raise traced.refusal(
            "hides its argument from torch's gradient, as float(), .item(), .detach() and the "
            "math module do. Compute with qp.math or torch"
        )
