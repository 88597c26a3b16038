"""The parametric map of quantum states: a circuit, and a head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import or_
from typing import Any

import numpy as np
import torch

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.circuits.layered import Angles, AnsatzCircuit
from pl_qtsne.circuits.library import paper_layer
from pl_qtsne.circuits.light_cone import cones_by_word
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.circuits.windows import window_words
from pl_qtsne.errors import InputError
from pl_qtsne.execution.device_spec import DEFAULT_SHOTS
from pl_qtsne.execution.provider import CountingProvider
from pl_qtsne.measure.distances import contracted
from pl_qtsne.measure.loading import best_circuits, loaded, require_held
from pl_qtsne.measure.mixed_circuits import MixedRunner
from pl_qtsne.nn.circuit_function import GradientEstimator, as_batch, expectations
from pl_qtsne.nn.circuit_map import DEFAULT_LAYERS, CircuitMap
from pl_qtsne.nn.mps_input import MpsInput, by_position, charge
from pl_qtsne.nn.shadow_input import ShadowInput
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.arrays import MixedStates
from pl_qtsne.states.base import States, require_states
from pl_qtsne.states.exact import amplitudes_of
from pl_qtsne.states.mps import MAX_DENSE_SITES, MpsStates
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.states.span import span_of

_MAX_KEPT_AMPLITUDES = 2**26
_COUNTED_STATES = 8
# A weight w outside a subspace moves a value by up to 2√w, so this is a fifth of the shot noise.
_LOST_TIMES_SHOTS, _LARGEST_SPAN = 0.01, 96
_FEWEST_AMPLITUDES_FOR_SPAN = 2**13  # of the whole set; fewer are simulated at once
_WIDE_WINDOW = 3  # wires; one more makes the widest reduced states of an MPS 16 times as large
_MAX_REDUCED_BYTES = 2**24  # of one circuit's state; beyond this its own gates are simulated


@dataclass(frozen=True)
class PreparedStates:
    """States on the wires of one layer, ready for its device.

    Attributes:
        simulated: Gives the amplitudes of the whole set, if they fit in memory. The simulator then
            need not run the gates in every step.
        rows: The positions of these states in that set, or None for all.
        mixed: Gives the runner of the whole set in a precision, if it is of density matrices.
        spanned: Gives a runner for gradients through the noise of so many shots, or None if the
            set is not one of vectors within a small subspace.
    """

    parts: list[Preparation]
    simulated: Callable[[], np.ndarray] | None = None
    rows: np.ndarray | None = None
    mixed: Callable[[type], MixedRunner] | None = None
    spanned: Callable[[int], MixedRunner | None] | None = None

    def for_simulator(self) -> list[Preparation]:
        if self.simulated is None:
            return self.parts
        amplitudes = self.simulated()
        return [
            Preparation.of_amplitudes(amplitudes if self.rows is None else amplitudes[self.rows])
        ]

    def __getitem__(self, rows: np.ndarray) -> "PreparedStates":
        """The states at these positions, which may repeat."""
        taken = []
        for part in self.parts:
            if len(places := np.flatnonzero(np.isin(rows, part.rows))):
                order = np.argsort(part.rows)
                members = order[np.searchsorted(part.rows, rows[places], sorter=order)]
                taken.append(part.take(members)._replace(rows=places))
        return replace(self, parts=taken, rows=rows if self.rows is None else self.rows[rows])


def _runner_in_span(amplitudes: np.ndarray, shots: int) -> MixedRunner | None:
    if amplitudes.size < _FEWEST_AMPLITUDES_FOR_SPAN:
        return None
    most = min(_LARGEST_SPAN, len(amplitudes) // 2)
    span = span_of(amplitudes, _LOST_TIMES_SHOTS / shots, most)
    return None if span is None else MixedRunner(amplitudes[..., None], np.float32, span)


class StateEmbedding(CircuitMap):
    """y = head(<O_1>, …, <O_m>) in the state U(θ)|ψ⟩, for `States` of `n_features` qubits.

    The keywords are those of `QuantumTSNE` for the circuit, the head, the device and the seed, and
    `wire_order`. With a larger `n_qubits`, the further wires start in |0⟩. Above 16 wires, a
    network head reads windows of three.

    Examples:
        >>> from pl_qtsne import datasets
        >>> from pl_qtsne.nn import StateEmbedding
        >>> states = datasets.annealing(5, steps=[100]).snapshots[100]
        >>> StateEmbedding(n_features=4, n_layers=2, random_state=0)(states).shape
        torch.Size([10, 2])
    """

    _network_rate = 0.06

    def __init__(
        self,
        n_features: int,
        n_components: int = 2,
        *,
        n_layers: int | str = "auto",
        ansatz: QuantumFunction | None = None,
        weight_shape: int | Sequence[int] | None = None,
        head: str = "auto",
        **keywords: Any,
    ) -> None:
        # No encoding bends the map, as the readouts are linear in the state, so a network does.
        if head == "auto" and keywords.get("scale") is None:
            head = "network"
        if head == "shallow":
            keywords["correlators"] = True
        super().__init__(n_features, n_components, head=head, **keywords)
        if self.n_qubits < n_features:
            raise InputError(
                f"n_qubits must be at least the {n_features} of the states, but it is "
                f"{self.n_qubits}. To shrink states, use StateCompressor."
            )
        read = max(self.readouts.wires, default=0)
        is_given = keywords.get("observables") is not None
        if is_given and read >= n_features and keywords.get("n_qubits", "auto") == "auto":
            raise InputError(
                f"An observable acts on qubit {read}, but the states have qubits 0 to "
                f"{n_features - 1}. For further wires in |0⟩, set n_qubits."
            )
        layers = DEFAULT_LAYERS if n_layers == "auto" else n_layers
        function = paper_layer if ansatz is None else ansatz
        self._start(AnsatzCircuit(self.n_qubits, layers, function, weight_shape))

    def prepare(self, states: Any) -> PreparedStates | ShadowInput | MpsInput:
        if isinstance(states, PreparedStates | ShadowInput | MpsInput):
            return states
        if isinstance(self._checked(states), Shadows):
            if self.n_qubits > self.n_features:
                raise InputError(
                    f"This circuit has {self.n_qubits} wires, but shadows of {self.n_features} "
                    "qubits allow no further ones. Pass observables on their own qubits."
                )
            prepared = ShadowInput(states, self.wire_order)
            prepared.require_support(self.circuit, self.weights, self.readouts.words)
            return prepared
        if (chains := self._as_mps_input(states)) is not None:
            return chains
        require_held(states, self.device_spec)
        parts = self.placed(loaded(states, self.device_spec, self.wire_order))
        self.device_spec.runner(parts[0].n_wires)  # refuses a device that is too narrow
        if isinstance(states, MixedStates) and not states.are_pure:
            factors = amplitudes_of(parts).reshape(len(states), 2**self.n_qubits, -1)
            return PreparedStates(parts, mixed=cache(partial(MixedRunner, factors)))
        if len(states) << parts[0].n_wires > _MAX_KEPT_AMPLITUDES:
            return PreparedStates(parts)
        if self.device_spec.capabilities.is_native:
            amplitudes = amplitudes_of(parts)
            spanned = cache(partial(_runner_in_span, amplitudes))
            return PreparedStates([Preparation.of_amplitudes(amplitudes)], spanned=spanned)
        return PreparedStates(parts, cache(partial(amplitudes_of, parts)))

    def as_run(self, points: Any) -> Any:
        return best_circuits(points, self.device_spec, self.wire_order)

    def placed(self, states: States) -> list[Preparation]:
        """The preparations with each qubit on its wire, and purifying qubits after the last."""
        parts = self._checked(states).preparations()
        width = self.n_qubits + parts[0].n_wires - self.n_features
        targets = [*np.argsort(self.wire_order).tolist(), *range(self.n_qubits, width)]
        return [part.on_wires(targets, width) for part in parts]

    def queue(self, states: States | None) -> list[Any]:
        """The quantum function of one state, of states with the same gates, or of |0…0⟩."""
        parts = [] if states is None else self.placed(self.as_run(states))
        if len(parts) > 1:
            raise InputError("These states have different gates, so pass one at a time.")
        if parts and parts[0].n_wires > self.n_qubits:
            raise InputError("A QNode takes pure states. For mixed states, use transform.")
        for part in parts:
            part.queue()
        for weights in self.weights.double():
            self.circuit.sources["ansatz"].queue(weights)
        return self._expvals()

    def forward(self, states: Any, gradient: GradientEstimator = expectations) -> torch.Tensor:
        """The (states, n_components) map. Shadows are read with fresh noise in training."""
        prepared = self.prepare(states)
        if not isinstance(prepared, ShadowInput):
            return super().forward(prepared, gradient)
        values, variances = prepared.read(self.circuit, self.weights, self.readouts.words)
        if self.training:
            values = prepared.redrawn(values, variances, self.train_shots, self.rng)
        return self._answer(self.apply_head(values), states)

    def with_variance(self, states: Any) -> tuple[torch.Tensor, torch.Tensor]:
        prepared = self.prepare(states)
        if isinstance(prepared, PreparedStates):
            return super().with_variance(prepared)
        if isinstance(prepared, MpsInput):  # products of words would need far wider light cones
            values = self._measure(prepared, self.readouts.words)
            by_word = (1 - values**2)[..., None] * self._jacobian(values) ** 2
            return self.apply_head(values), by_word.sum(dim=1).clamp_min(1e-30)
        values, variances = prepared.read(self.circuit, self.weights, self.readouts.words)
        by_word = variances[..., None] * self._jacobian(values) ** 2
        return self.apply_head(values), by_word.sum(dim=1) * prepared.n_shots

    def sample_circuits(self, points: Any) -> list[Angles]:
        no_gates = Preparation(np.arange(1), self.n_qubits, (), np.zeros((1, 0)))
        return self.circuit.after([no_gates], self.weights.double(), self.readouts.words)

    def circuits(self, points: Any) -> list[Angles]:
        if isinstance(points, MpsStates) and contracted(points, self.device_spec):
            return self.sample_circuits(points)
        return self.batches(PreparedStates(self.placed(self.as_run(points))), self.readouts.words)

    def batches(self, x: PreparedStates, words: tuple[Word, ...]) -> list[Angles]:
        parts = x.for_simulator() if self.device_spec.capabilities.is_native else x.parts
        return self.circuit.after(parts, self.weights.double(), words)

    def _measure(
        self, x: Any, words: tuple[Word, ...], gradient: GradientEstimator = expectations
    ) -> torch.Tensor:
        spec = self.device_spec
        if isinstance(x, MpsInput):
            return x.measure(x.batch(self.circuit, self.weights, words), spec, self.rng)
        is_run = spec.is_exact_simulator and not self._only_counts
        runner = self._own_runner(x) if is_run and gradient is expectations else None
        if runner is None:
            return super()._measure(x, words, gradient)
        positions = np.arange(len(x.parts[0].rows)) if x.rows is None else x.rows
        batch = by_position(self.circuit, self.weights, words, positions)
        if x.mixed is None and not runner.takes_projectors(as_batch(batch, None)):
            return super()._measure(x, words, gradient)
        charge(spec, *self.batches(x, words))
        return expectations([batch], runner, None)

    def _own_runner(self, x: PreparedStates) -> MixedRunner | None:
        """The runner that holds these states. Under shot noise, it may be less precise."""
        shots = self.train_shots if self.training else None
        if x.mixed is not None:
            return x.mixed(np.float32 if shots else np.float64)
        is_trained = torch.is_grad_enabled() and self.weights.requires_grad
        return x.spanned(shots) if x.spanned and shots and is_trained else None

    @property
    def _only_counts(self) -> bool:
        return isinstance(self.device_spec.context.provider, CountingProvider)

    def _as_mps_input(self, states: States) -> MpsInput | None:
        rows = np.arange(len(states))
        if states.needs_device and self._only_counts:  # contracting them all would be slow
            states, rows = states[random_sample(len(rows), _COUNTED_STATES)], rows % _COUNTED_STATES
        if (as_mps := contracted(states, self.device_spec)) is None:
            return None
        chains = MpsInput(as_mps, self.wire_order, self.n_qubits)[rows]
        plan = chains.plan_for(chains.batch(self.circuit, self.weights, self.readouts.words))
        return None if states.needs_device and plan.bytes_per_state > _MAX_REDUCED_BYTES else chains

    def _cones(self, x: PreparedStates) -> list[int] | None:
        if any(part.amplitudes is not None for part in x.parts):
            return None
        batches = self.batches(PreparedStates(x.parts), self.readouts.words)
        by_batch = (cones_by_word(batch.structure).wires for batch in batches)
        return [reduce(or_, cones) for cones in zip(*by_batch, strict=True)]

    def _has_joint_shots(self, x: Any) -> bool:
        return not isinstance(x, ShadowInput)

    def _input_spread(self, readouts: np.ndarray) -> float:
        noise = 1 / (self.shots or self.train_shots or DEFAULT_SHOTS)
        return 1.5 * float(np.sqrt(readouts.var(axis=0).mean() + noise))

    def _checked(self, states: Any) -> States:
        if require_states(states).n_qubits != self.n_features:
            raise InputError(
                f"The model takes states of {self.n_features} qubits, but these have "
                f"{states.n_qubits}."
            )
        return states

    def _all_readouts(self, n_wires: int) -> list[Word]:
        if self.head_kind == "network" and n_wires > MAX_DENSE_SITES:
            return list(window_words(n_wires, _WIDE_WINDOW))
        return super()._all_readouts(n_wires)

    def _automatic_width(self) -> int:
        return max(self.n_features, 2)

    def _checked_width(self) -> int:
        return 1  # shadows need none, and mixed states need more than `n_qubits`
