"""The parametric map: columns to angles, a circuit, and a linear head."""

import copy
import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pennylane as qp
import torch
from pennylane.devices import Device
from pennylane.operation import Operator

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.circuits.layered import LayeredCircuit
from pl_qtsne.circuits.library import paper_layer, ry_encoding, x_readouts
from pl_qtsne.circuits.readouts import Readouts, Word
from pl_qtsne.cpu.linear import linear
from pl_qtsne.devices.selection import runner_for
from pl_qtsne.errors import CircuitError, InputError, require_count, require_flag, require_positive
from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.nn.inputs import InputLayer
from pl_qtsne.nn.shot_noise import ShotVariance
from pl_qtsne.nn.tensors import as_matrix, require_finite

DEFAULT_SHOTS = 1024
MAX_SHOTS = 10**9
MAX_LAYERS = 1000
_MAX_AUTO_QUBITS = 8
_DEFAULT_LAYERS = 6
_WEIGHT_SPREAD = 0.3


class QuantumEmbedding(torch.nn.Module):
    """y = head(<O_1>, …, <O_m>) in the state U(x, θ)|0…0⟩.

    The columns of x become angles, so scale them to about [-1, 1]. The layer computes in double
    precision on the CPU, and answers in the precision of a tensor that it is given. The keywords
    are those of `QuantumTSNE`.
    """

    def __init__(
        self,
        n_features: int,
        n_components: int = 2,
        *,
        n_qubits: int | str = "auto",
        n_layers: int | str = "auto",
        encoding: QuantumFunction | None = None,
        ansatz: QuantumFunction | None = None,
        weight_shape: int | Sequence[int] | None = None,
        observables: Sequence[Operator] | None = None,
        reupload: bool = True,
        train_inputs: bool = True,
        scale: float | None = None,
        device: str | Device = "qtsne.qubit",
        shots: int | None = None,
        train_shots: int | None = None,
        assume_local: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__()
        self.n_features = require_count("n_features", n_features)
        self.n_components = require_count("n_components", n_components)
        self.scale = None if scale is None else require_positive("scale", scale)
        self.train_shots = _shots("train_shots", train_shots)
        self.readouts, self.n_qubits = self._choose_readouts(observables, n_qubits)
        # Separate streams, so that a seed starts from the same weights on every device.
        weight_rng, self.rng = np.random.default_rng(_entropy(random_state)).spawn(2)
        self._connect(device, shots, assume_local, self.train_shots or DEFAULT_SHOTS)

        train_inputs = require_flag("train_inputs", train_inputs)
        n_inputs = min(n_features, self.n_qubits)
        layers = _DEFAULT_LAYERS if n_layers == "auto" else n_layers
        self.circuit = LayeredCircuit(
            self.n_qubits,
            n_inputs,
            require_count("n_layers", layers, highest=MAX_LAYERS),
            ry_encoding if encoding is None else encoding,
            paper_layer if ansatz is None else ansatz,
            weight_shape,
            require_flag("reupload", reupload),
            differentiate_inputs=train_inputs or n_features > n_inputs,
        )
        self.inputs = InputLayer(n_features, n_inputs, self.circuit.n_uploads, train_inputs)
        shape = (self.circuit.n_layers, *self.circuit.weight_shape)
        self.weights = torch.nn.Parameter(torch.tensor(weight_rng.normal(0, _WEIGHT_SPREAD, shape)))
        head = weight_rng.standard_normal((len(self.readouts.offsets), n_components))
        if self.scale is not None:
            head = self.scale * np.eye(n_components)
        self.head = torch.nn.Parameter(torch.tensor(head), requires_grad=self.scale is None)
        self._require_every_feature_read()

    @classmethod
    def from_settings(cls, n_features: int, settings: dict[str, Any]) -> Self:
        """Build the layer from those of the settings that it takes."""
        taken = inspect.signature(cls).parameters
        return cls(n_features, **{name: settings[name] for name in settings if name in taken})

    def forward(self, x: Any) -> torch.Tensor:
        """The (rows, n_components) map. In training, `train_shots` adds their noise to it."""
        if self.training and self.train_shots and self.shots is None:
            y, variance = self.with_variance(x)
            noise = torch.from_numpy(self.rng.standard_normal(y.shape))
            y = y + (self.train_shots / variance).rsqrt() * noise
        else:
            y = self._through_head(self._measure(x, self.readouts.words))
        return y.to(x) if torch.is_tensor(x) and x.is_floating_point() else y

    def with_variance(self, x: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The map, and the variance that each of its coordinates has in a single shot."""
        values = self._measure(x, self._shot_variance.words)
        y = self._through_head(values[:, : len(self.readouts.words)])
        mixing = linear(torch.from_numpy(self.readouts.coefficients), self.head)
        return y, self._shot_variance(values, mixing)

    def on(
        self,
        device: str | Device,
        shots: int | None = None,
        assume_local: bool = False,
        default_shots: int = DEFAULT_SHOTS,
    ) -> Self:
        """The same weights on another device. One that only samples gets `default_shots`."""
        twin = copy.copy(self)
        twin._connect(device, shots, assume_local, default_shots)
        return twin

    def queue(self, x: torch.Tensor) -> list[Any]:
        """The quantum function of one row or of a batch: gates, then the readouts' <O>."""
        inputs = self.inputs(torch.atleast_2d(x))
        self.circuit.queue(inputs[0] if x.ndim == 1 else inputs, self.weights.double())
        return [qp.expval(observable) for observable in self.readouts.observables()]

    def checked(self, x: Any) -> torch.Tensor:
        """Rows as a tensor, once they are known to be finite and to have the right columns."""
        rows = as_matrix("x", x)
        if rows.shape[1] != self.n_features:
            raise InputError(f"x must have {self.n_features} columns, but it has {rows.shape[1]}.")
        require_finite("x", rows.detach().numpy())
        return rows

    def _connect(self, device: Any, shots: int | None, assume_local: bool, default: int) -> None:
        self.shots = _shots("shots", shots)
        self.runner = runner_for(
            device, self.n_qubits, self.rng, require_flag("assume_local", assume_local)
        )
        if self.shots is None and self.runner.only_samples:
            self.shots = self.runner.device.shots.total_shots or default

    def _measure(self, x: Any, words: tuple[Word, ...]) -> torch.Tensor:
        batches = self.circuit.angles(self.inputs(self.checked(x)), self.weights.double(), words)
        return expectations(batches, self.runner, self.shots)

    def _through_head(self, values: torch.Tensor) -> torch.Tensor:
        if not self.readouts.are_words:
            offsets, coefficients = self.readouts.offsets, self.readouts.coefficients
            values = linear(values, torch.from_numpy(coefficients), offsets)
        return linear(values, self.head) if self.scale is None else values * self.scale

    @cached_property
    def _shot_variance(self) -> ShotVariance:
        return ShotVariance(self.readouts.words)

    def _choose_readouts(self, observables: Any, n_qubits: int | str) -> tuple[Readouts, int]:
        needed = self.n_components + (self.scale is not None)
        if observables is not None:
            if not isinstance(observables, list | tuple):
                raise InputError(f"observables must be a list, but it is {observables!r}.")
            readouts = Readouts.of(observables)
            needed = 1 + max((wire for word in readouts.words for wire, _ in word), default=0)
        if n_qubits == "auto":
            n_qubits = max(min(self.n_features, _MAX_AUTO_QUBITS), needed, 2)
        width = require_count("n_qubits", n_qubits, highest=1000)
        if width < needed:
            raise InputError(
                f"n_qubits must be at least {needed} for these readouts, but it is {width}."
            )
        if observables is None:
            wires = range(width) if self.scale is None else range(1, needed)
            readouts = Readouts.of(x_readouts(wires))
        count = len(readouts.offsets)
        if count < self.n_components or (self.scale is not None and count > self.n_components):
            rule = "at least" if self.scale is None else "with a fixed scale, exactly"
            raise InputError(
                f"A map of {self.n_components} dimensions needs {rule} {self.n_components} "
                f"observables, but there are {count}."
            )
        return readouts, width

    def _require_every_feature_read(self) -> None:
        unread = self.circuit.unread_inputs(self.weights, self.readouts.words)
        if self.inputs.mixes:  # any one input then carries every column
            unread = list(range(self.n_features)) if len(unread) == self.n_qubits else []
        if unread:
            raise CircuitError(
                f"The columns at positions {unread} would not affect the map: they lie outside "
                "every readout's light cone, or the encoding does nothing with them. Read more "
                "wires, add layers, or entangle those wires with the ones that are read."
            )


def _shots(name: str, value: int | None) -> int | None:
    return None if value is None else require_count(name, value, highest=MAX_SHOTS)


def _entropy(random_state: Any) -> np.ndarray:
    try:
        return np.random.default_rng(random_state).integers(2**63, size=2)
    except (TypeError, ValueError):
        raise InputError(
            "random_state must be None, a whole number of at least 0 or a NumPy generator, but it "
            f"is {random_state!r}."
        ) from None
