"""What the maps of tables and of states share: weights, readouts, a head and a device."""

import copy
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
import pennylane as qp
import torch
from pennylane.operation import Operator

from pl_qtsne._kernels.linear import linear
from pl_qtsne.circuits.layered import Angles, AnsatzCircuit
from pl_qtsne.circuits.readouts import Readouts, Word
from pl_qtsne.errors import InputError, require_choice, require_count
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DEFAULT_SHOTS, DeviceSpec, require_shots
from pl_qtsne.nn.circuit_function import GradientEstimator, expectations
from pl_qtsne.nn.head import HiddenLayer, TrainedScale, require_scale
from pl_qtsne.nn.host import HostModule
from pl_qtsne.nn.shot_noise import MAX_QUBITS_FOR_ALL_PAIRS, shot_variance
from pl_qtsne.runs.ledger import RunDir
from pl_qtsne.seeds import own_generator

HEADS = ("auto", "linear", "network")
MAX_QUBITS = 1000
DEFAULT_LAYERS = 6
_WEIGHT_SPREAD = 0.3
_REACH = 3  # of a correlator, in wires


class CircuitMap(HostModule):
    """y = head(<O_1>, …, <O_m>) after a trained circuit, for inputs of `n_features` sites.

    A site is a column or a qubit. `wire_order[k]` is the site on wire k, and `observables` are
    given by site. Without them a trained head reads X on each wire, and with `correlators` also XX
    on near pairs. With `packed`, a chip runs many copies of the circuit side by side. The other
    keywords are those of `QuantumTSNE`.
    """

    circuit: AnsatzCircuit

    def __init__(
        self,
        n_features: int,
        n_components: int,
        *,
        n_qubits: int | str = "auto",
        observables: Sequence[Operator] | None = None,
        wire_order: Sequence[int] | np.ndarray | None = None,
        scale: float | str | None = None,
        head: str = "auto",
        correlators: bool = False,
        n_points: int | None = None,
        device: Any = "qtsne.qubit",
        shots: int | None = None,
        train_shots: int | None = None,
        assume_local: bool = False,
        budget: float | None = None,
        run_dir: RunDir = None,
        packed: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__()
        self.n_features = require_count("n_features", n_features)
        self.n_components = require_count("n_components", n_components)
        self.scale = require_scale(scale)
        self.train_shots = require_shots("train_shots", train_shots)
        self.wire_order = np.arange(n_features)
        self._has_network = require_choice("head", head, HEADS) == "network"
        if self._has_network and self.scale is not None:
            raise InputError("A scale fixes the head, so it cannot go with head='network'.")
        self.reads_correlators = correlators and observables is None and self.scale is None
        self.readouts, self.n_qubits = self._choose_readouts(observables, n_qubits)
        self._follows_sites = observables is not None
        CircuitMap.reorder(self, self.wire_order if wire_order is None else wire_order)
        # Separate streams, so that a seed starts from the same weights on every device.
        self._weight_rng, self.rng = own_generator(random_state).spawn(2)
        if not isinstance(device, ExecutionContext):
            device = ExecutionContext(device, assume_local, budget, run_dir)
        self._connect(device, shots, self.train_shots or DEFAULT_SHOTS, packed)
        n_readouts = len(self.readouts.offsets)
        self.hidden = HiddenLayer(n_readouts, self._weight_rng) if self._has_network else None
        self.gain = TrainedScale.for_setting(self.scale, n_points)

    @property
    def shots(self) -> int | None:
        return self.device_spec.shots

    @property
    def observables(self) -> list[Operator]:
        """The readouts by site, as they would be passed."""
        return self.readouts.on_wires(self._sites()).observables()

    @property
    def rate_factors(self) -> dict[str, float]:
        """Learning rates as multiples of the angles'.

        A linear head's weights end near 10. A network's many outputs add up, and too long a step
        throws the map out to where the loss is flat.
        """
        return {"head": 5 if self.hidden is None else 0.4, "gain.log_factors": 0.25}

    def forward(self, x: Any, gradient: GradientEstimator = expectations) -> torch.Tensor:
        """The (rows, n_components) map. In training, `train_shots` adds their noise to it.

        Args:
            gradient: Measures the readouts and differentiates them. By default, with the
                device's own gradient or by parameter-shift.
        """
        if self.training and self.train_shots and self.shots is None:
            y, variance = self.with_variance(x)
            noise = torch.from_numpy(self.rng.standard_normal(y.shape))
            y = y + (self.train_shots / variance).rsqrt() * noise
        else:
            y = self.apply_head(self._measure(x, self.readouts.words, gradient))
        return self._answer(y, x)

    def with_variance(self, x: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The map, and the variance that each of its coordinates has in a single shot."""
        cones = self._cones(x) if self.n_qubits > MAX_QUBITS_FOR_ALL_PAIRS else None
        variance = shot_variance(self.readouts.words, None if cones is None else tuple(cones))
        values = self._measure(x, variance.words)
        own = values[:, : len(self.readouts.words)]
        return self.apply_head(own), variance(values, self._slopes(own))

    @torch.no_grad()
    def settle(self, x: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """`with_variance` of the training points, from which a network takes its normalisation.

        The last batch of training will not do: SAM reads it at other weights.
        """
        if self.hidden is not None:
            self.hidden.train()
        result = self.with_variance(x)
        self.eval()
        return result

    def on(
        self,
        device: Any,
        shots: int | None = None,
        assume_local: bool = False,
        default_shots: int = DEFAULT_SHOTS,
        packed: bool = False,
    ) -> Self:
        """The same weights on another device. One that only samples gets `default_shots`."""
        twin = copy.copy(self)
        if not isinstance(device, ExecutionContext):
            device = ExecutionContext(device, assume_local)
        twin._connect(device, shots, default_shots, packed)
        return twin

    def reorder(self, order: Sequence[int] | np.ndarray) -> None:
        """Put the sites on other wires, before training. The user's observables go with them."""
        by_site = self.readouts.on_wires(self._sites())
        self.wire_order = _require_order(order, self.n_features)
        if self._follows_sites:
            self.readouts = by_site.on_wires(np.argsort(self._sites()).tolist())

    def prepare(self, points: Any) -> Any:
        """Do once what every call on these points would repeat. Pass the result in their place."""
        raise NotImplementedError

    def circuits(self, points: Any) -> list[Angles]:
        """The gates and angles that a chip would run for these points. Nothing is run."""
        raise NotImplementedError

    def sample_circuits(self, points: Any) -> list[Angles]:
        """A few circuits that tell this layer's quantum functions from others."""
        raise NotImplementedError

    def batches(self, x: Any, words: tuple[Word, ...]) -> list[Angles]:
        """The batches that measure `words` for the result of `prepare`."""
        raise NotImplementedError

    def _measure(
        self, x: Any, words: tuple[Word, ...], gradient: GradientEstimator = expectations
    ) -> torch.Tensor:
        batches = self.batches(x, words)
        return gradient(batches, self.device_spec.runner(batches[0].structure.n_wires), self.shots)

    def _automatic_width(self) -> int:
        raise NotImplementedError

    def _all_readouts(self, n_wires: int) -> list[Word]:
        """What a trained head reads by default."""
        reach = _REACH if self.reads_correlators else 0
        pairs = ((a, b) for a, b in combinations(range(n_wires), 2) if b - a <= reach)
        singles = (((wire, "X"),) for wire in range(n_wires))
        return [*singles, *(((a, "X"), (b, "X")) for a, b in pairs)]

    def _checked_width(self) -> int:
        """The wires that a device must have, whatever the input."""
        return self.n_qubits

    def _start(self, circuit: AnsatzCircuit) -> None:
        """Give the circuit and the head their first weights."""
        self.circuit, rng = circuit, self._weight_rng
        shape = (circuit.n_layers, *circuit.weight_shape)
        self.weights = torch.nn.Parameter(torch.tensor(rng.normal(0, _WEIGHT_SPREAD, shape)))
        if self.scale is not None:
            head = np.eye(self.n_components) * (self.scale if isinstance(self.scale, float) else 1)
        elif self.hidden is None:
            head = rng.standard_normal((len(self.readouts.offsets), self.n_components))
        else:
            head = rng.normal(0, 0.1, (self.hidden.width, self.n_components))
        self.head = torch.nn.Parameter(torch.tensor(head), requires_grad=self.scale is None)

    def _connect(
        self, context: ExecutionContext, shots: int | None, default_shots: int, packed: bool
    ) -> None:
        width = self._checked_width()
        self.device_spec = DeviceSpec(
            context, shots, self.rng, n_wires=width, default_shots=default_shots, packed=packed
        )

    def _expvals(self) -> list[Any]:
        return [qp.expval(observable) for observable in self.readouts.observables()]

    def _readout_values(self, values: torch.Tensor) -> torch.Tensor:
        if self.readouts.are_words:
            return values
        return linear(values, torch.from_numpy(self.readouts.coefficients), self.readouts.offsets)

    def apply_head(self, values: torch.Tensor) -> torch.Tensor:
        """The map, from the (rows, words) expectation values of the readouts' Pauli words."""
        values = self._readout_values(values)
        if self.scale is None:
            return linear(values if self.hidden is None else self.hidden(values), self.head)
        return values * (self.head.diagonal() if self.gain is None else self.gain(len(values)))

    def _slopes(self, values: torch.Tensor) -> torch.Tensor:
        """dy/d<word>, as (words, outputs), or as (rows, words, outputs) if it differs by row."""
        coefficients = torch.from_numpy(self.readouts.coefficients)
        if self.hidden is not None:
            return coefficients @ self.hidden.slopes(self._readout_values(values), self.head)
        slopes = linear(coefficients, self.head)
        return slopes if self.gain is None else slopes * self.gain(len(values))[..., None]

    def _cones(self, x: Any) -> list[int] | None:
        """The readouts' light cones, where these tell which of them correlate."""
        raise NotImplementedError

    def _sites(self) -> list[int]:
        """The site on each wire. Where the columns are mixed, no wire has one of its own."""
        own = self.wire_order.tolist() if self.n_features <= self.n_qubits else []
        return own + list(range(len(own), self.n_qubits))

    def _choose_readouts(self, observables: Any, n_qubits: int | str) -> tuple[Readouts, int]:
        needed = self.n_components + (self.scale is not None)
        if observables is not None:
            readouts = Readouts.of(observables)
            needed = 1 + max(readouts.wires, default=0)
        if n_qubits == "auto":
            n_qubits = max(self._automatic_width(), needed)
        width = require_count("n_qubits", n_qubits, highest=MAX_QUBITS)
        if width < needed:
            raise InputError(
                f"n_qubits must be at least {needed} for these readouts, but it is {width}."
            )
        if observables is None and self.scale is None:
            readouts = Readouts.of_words(self._all_readouts(width))
        elif observables is None:
            readouts = Readouts.of_words([((wire, "X"),) for wire in range(1, needed)])
        count = len(readouts.offsets)
        if count < self.n_components or (self.scale is not None and count > self.n_components):
            rule = "at least" if self.scale is None else "with a scale, exactly"
            raise InputError(
                f"A map of {self.n_components} dimensions needs {rule} {self.n_components} "
                f"observables, but there are {count}."
            )
        return readouts, width


def _require_order(order: Any, n_sites: int) -> np.ndarray:
    """Return `order` as an array if it lists each site once."""
    array = np.array(order)
    if array.dtype.kind not in "iu" or not np.array_equal(np.sort(array, None), np.arange(n_sites)):
        raise InputError(
            f"An order must list each of the columns or qubits 0 to {n_sites - 1} once, but it is "
            f"{order!r}."
        )
    return array.astype(np.int64).ravel()
