"""What the maps of tables and of states share: weights, readouts, a head and a device."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any, Self

import numpy as np
import pennylane as qp
import torch
from pennylane.operation import Operator

from pl_qtsne._kernels.bridge import numbers
from pl_qtsne._kernels.linear import linear
from pl_qtsne.circuits.layered import Angles, AnsatzCircuit
from pl_qtsne.circuits.readouts import Readouts, Word
from pl_qtsne.circuits.windows import WINDOW, window_sampler, window_words
from pl_qtsne.errors import InputError, require_choice, require_count, require_flag
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec, require_shots
from pl_qtsne.nn.circuit_function import GradientEstimator, expectations
from pl_qtsne.nn.head import HiddenLayer, TrainedScale, require_scale
from pl_qtsne.nn.host import HostModule
from pl_qtsne.nn.network import Network
from pl_qtsne.nn.shot_noise import MAX_QUBITS_FOR_ALL_PAIRS, gaussian_draws, shot_variance
from pl_qtsne.runs.ledger import RunDir
from pl_qtsne.seeds import own_generator

HEADS = ("auto", "linear", "network", "shallow")
MAX_QUBITS = 1000
DEFAULT_LAYERS = 6
_WEIGHT_SPREAD = 0.3
_SPREAD_FOR_MIXES = 1.0  # so that each readout responds to other mixes of the columns
_REACH = 3  # of a correlator, in wires
NETWORK_WIDTH, _WIDTH_FOR_MIXES = 64, 128

# From a number of shots and of draws to so many maps, each as fresh shots would give it.
Redraw = Callable[[int, int], list[np.ndarray]]


class CircuitMap(HostModule):
    """y = head(<O_1>, …, <O_m>) after a trained circuit, for inputs of `n_features` sites.

    A site is a column or a qubit. `wire_order[k]` is the site on wire k, and `observables` are
    given by site. Without them, a network head reads every product of X within four neighbouring
    wires. Other trained heads read X on each wire, and with `correlators` also XX on near pairs.
    A network's layers have `head_width` units, by default 64, or 128 for mixed columns. With
    `packed`, a chip runs many copies of the circuit side by side. The other keywords are those of
    `QuantumTSNE`.
    """

    circuit: AnsatzCircuit
    _network_rate = 1.0  # as a multiple of the angles'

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
        head_width: int | None = None,
        correlators: bool = False,
        train_circuit: bool = True,
        n_points: int | None = None,
        device: Any = "qtsne.qubit",
        shots: int | None = None,
        train_shots: int | None = None,
        assume_local: bool = False,
        budget: float | None = None,
        max_shots: int | None = None,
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
        self.head_kind = require_choice("head", head, HEADS).replace("auto", "linear")
        self.train_circuit = require_flag("train_circuit", train_circuit)
        if self.head_kind != "linear" and self.scale is not None:
            raise InputError(f"A scale fixes the head, so it cannot go with head={head!r}.")
        if isinstance(self.scale, float) and not self.train_circuit:
            raise InputError(
                "With train_circuit=False and a fixed scale, nothing is left to train."
            )
        self.reads_correlators = correlators and observables is None and self.scale is None
        self.readouts, self.n_qubits = self._choose_readouts(observables, n_qubits)
        self._follows_sites = observables is not None
        CircuitMap.reorder(self, self.wire_order if wire_order is None else wire_order)
        # Separate streams, so that a seed starts from the same weights on every device.
        self._weight_rng, self.rng = own_generator(random_state).spawn(2)
        if not isinstance(device, ExecutionContext):
            device = ExecutionContext(device, assume_local, budget, run_dir, max_shots=max_shots)
        self._connect(device, shots, self.train_shots, packed)
        n_readouts = len(self.readouts.offsets)
        self.hidden: HiddenLayer | Network | None = None
        if self.head_kind == "network":
            width = _WIDTH_FOR_MIXES if n_features > self.n_qubits else NETWORK_WIDTH
            width = width if head_width is None else require_count("head_width", head_width)
            self.hidden = Network(n_readouts, width, self._weight_rng)
        elif self.head_kind == "shallow":
            self.hidden = HiddenLayer(n_readouts, self._weight_rng)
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
        if isinstance(self.hidden, Network):
            return dict.fromkeys(["head", "hidden.layers.0", "hidden.layers.1"], self._network_rate)
        return {"head": 5 if self.hidden is None else 0.4, "gain.log_factors": 0.25}

    @property
    def network(self) -> Network:
        """The hidden layers of a head that is a network."""
        assert isinstance(self.hidden, Network)
        return self.hidden

    def forward(self, x: Any, gradient: GradientEstimator = expectations) -> torch.Tensor:
        """The (rows, n_components) map. In training, `train_shots` adds their noise to it.

        Args:
            gradient: Measures the readouts and differentiates them. By default, with the
                device's own gradient or by parameter-shift.
        """
        shots = self.train_shots if self.training and self.shots is None else None
        if shots and self.hidden is None:  # the noise of a linear head is known in closed form
            y, variance = self.with_variance(x)
            noise = torch.from_numpy(self.rng.standard_normal(y.shape))
            return self._answer(y + (shots / variance).rsqrt() * noise, x)
        values = self._measure(x, self.readouts.words, gradient)
        if shots:
            values = values + torch.from_numpy(self.noise(x, numbers(values), shots))
        return self._answer(self.apply_head(values), x)

    def with_variance(self, x: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The map, and the variance that each of its coordinates has in a single shot."""
        cones = self._cones(x) if self.n_qubits > MAX_QUBITS_FOR_ALL_PAIRS else None
        variance = shot_variance(self.readouts.words, None if cones is None else tuple(cones))
        values = self._measure(x, variance.words)
        own = values[:, : len(self.readouts.words)]
        return self.apply_head(own), variance(values, self._jacobian(own))

    @torch.no_grad()
    def settle(
        self, x: Any, gradient: GradientEstimator = expectations
    ) -> tuple[np.ndarray, Redraw]:
        """End the training: read the map of its points, with what shots would do to that.

        A shallow head takes its normalisation from this reading.
        """
        sampler = window_sampler(self.readouts.words) if self.head_kind == "network" else None
        self.eval()
        if sampler is not None and self._has_joint_shots(x):
            values = self._measure(x, self.readouts.words, gradient)

            def redraw(shots: int, count: int) -> list[np.ndarray]:
                drawn = np.tile(values.numpy(), (count, 1))
                drawn += sampler.noise(drawn, shots, self.rng)
                with torch.no_grad():
                    return np.split(self.apply_head(torch.from_numpy(drawn)).numpy(), count)

            return self.apply_head(values).numpy(), redraw
        if isinstance(self.hidden, HiddenLayer):
            self.hidden.train()
        y, variance = (part.numpy() for part in self.with_variance(x))
        self.eval()
        return y, partial(gaussian_draws, y, variance, self.rng)

    def normalize(self, values: torch.Tensor, gain: float) -> None:
        """Scale a network head for these (rows, words) values, and for a map of spread `gain`."""
        readouts = numbers(self.readout_values(values))
        self.network.normalize(readouts, self._input_spread(readouts), gain)

    def on(
        self,
        device: Any,
        shots: int | None = None,
        assume_local: bool = False,
        default_shots: int | None = None,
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

    def as_run(self, points: Any) -> Any:
        """The points as the device takes them. A noisy one takes vectors and MPS as circuits."""
        return points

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

    def noise(self, x: Any, values: np.ndarray, shots: int) -> np.ndarray:
        """The errors of fresh shots on the simulator, where `values` are the words' exact ones."""
        if sampler := window_sampler(self.readouts.words):
            return sampler.noise(values, shots, self.rng)
        with torch.no_grad():
            return self.on("qtsne.qubit", shots)._measure(x, self.readouts.words).numpy() - values

    def _has_joint_shots(self, x: Any) -> bool:
        """Whether all the words of x are read from the same shots."""
        return True

    def _input_spread(self, readouts: np.ndarray) -> float:
        """The change of a readout that a network head takes for 1."""
        return float(self.network.spread)

    def _automatic_width(self) -> int:
        raise NotImplementedError

    def _all_readouts(self, n_wires: int) -> list[Word]:
        """What a trained head reads by default."""
        if self.head_kind == "network":
            return list(window_words(n_wires, WINDOW))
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
        scrambles = self.head_kind == "network" and self.n_features > self.n_qubits
        weights = torch.tensor(
            rng.normal(0, _SPREAD_FOR_MIXES if scrambles else _WEIGHT_SPREAD, shape)
        )
        self.weights = torch.nn.Parameter(weights, requires_grad=self.train_circuit)
        if self.scale is not None:
            head = np.eye(self.n_components) * (self.scale if isinstance(self.scale, float) else 1)
        elif self.hidden is None:
            head = rng.standard_normal((len(self.readouts.offsets), self.n_components))
        else:
            head = rng.normal(
                0,
                0.06 if self.head_kind == "network" else 0.1,
                (self.hidden.width, self.n_components),
            )
        self.head = torch.nn.Parameter(torch.tensor(head), requires_grad=self.scale is None)

    def _connect(
        self, context: ExecutionContext, shots: int | None, default_shots: int | None, packed: bool
    ) -> None:
        width = self._checked_width()
        self.device_spec = DeviceSpec(
            context, shots, self.rng, n_wires=width, default_shots=default_shots, packed=packed
        )

    def _expvals(self) -> list[Any]:
        return [qp.expval(observable) for observable in self.readouts.observables()]

    def readout_values(self, values: torch.Tensor) -> torch.Tensor:
        """The (rows, readouts) values, from the (rows, words) ones."""
        if self.readouts.are_words:
            return values
        return linear(values, torch.from_numpy(self.readouts.coefficients), self.readouts.offsets)

    def apply_head(self, values: torch.Tensor) -> torch.Tensor:
        """The map, from the (rows, words) expectation values of the readouts' Pauli words."""
        values = self.readout_values(values)
        if isinstance(self.hidden, Network):
            return self.hidden(values, self.head)
        if self.scale is None:
            return linear(values if self.hidden is None else self.hidden(values), self.head)
        return values * (self.head.diagonal() if self.gain is None else self.gain(len(values)))

    def _jacobian(self, values: torch.Tensor) -> torch.Tensor:
        """dy/d<word>, as (words, outputs), or as (rows, words, outputs) if it differs by row."""
        if self.hidden is not None:
            was_training, leaves = self.hidden.training, values.detach().requires_grad_()
            with torch.enable_grad():
                self.hidden.eval()
                totals = self.apply_head(leaves).sum(dim=0)
                self.hidden.train(was_training)
                by_output = [torch.autograd.grad(t, leaves, retain_graph=True)[0] for t in totals]
            return torch.stack(by_output, dim=-1)
        jacobian = linear(torch.from_numpy(self.readouts.coefficients), self.head)
        return jacobian if self.gain is None else jacobian * self.gain(len(values))[..., None]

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
