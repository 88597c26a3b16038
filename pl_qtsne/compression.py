"""`StateCompressor`: a trained circuit from states of n qubits to states of m < n."""

import copy
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import torch
from pennylane.devices import Device
from pennylane.operation import Operator
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.circuits.readouts import PAULIS, word_operator
from pl_qtsne.errors import InputError, require_count, require_flag, require_positive
from pl_qtsne.execution.context import ExecutionContext, context_of, with_shared_caps
from pl_qtsne.io.compressor_file import read_compressor, write_compressor
from pl_qtsne.nn.state_embedding import StateEmbedding
from pl_qtsne.progress import showing_if_long
from pl_qtsne.runs.ledger import RunDir
from pl_qtsne.runs.usage import Usage
from pl_qtsne.states.arrays import MixedStates, nearest_weights
from pl_qtsne.states.base import States, require_states
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.config import LayerConfig, TrainingConfig, loop_options
from pl_qtsne.training.data import TrainingData, state_data
from pl_qtsne.training.fit import read_out
from pl_qtsne.training.identity import fit_identity
from pl_qtsne.training.loop import Callback, train
from pl_qtsne.training.planning import plan_fit
from pl_qtsne.training.sizing import DEFAULT_STEPS
from pl_qtsne.training.strategies import Textbook
from pl_qtsne.training.validation import checked_distances
from pl_qtsne.tsne.metric import resolve_metric

MAX_KEPT_QUBITS = 6  # 4,095 Pauli words


@dataclass(eq=False, repr=False)
class StateCompressor(TransformerMixin, BaseEstimator):
    """ρ = Tr_rest U(θ)|ψ⟩⟨ψ|U(θ)†, trained so that neighbouring states stay neighbours.

    The loss is t-SNE's KL(P ‖ Q), with q_ij ∝ 1 / (1 + a²(1 − S_ij)) for the normalised overlap
    S = Tr(ρσ) / √(Tr ρ² Tr σ²).

    Args:
        n_qubits: The qubits to keep, at most 6. They are those in the middle of the chain.
        scale: The factor a. A larger one lets the outputs lie closer together.
        train_circuit: False is the control: the random circuit that training would start from.

    The other keywords are those of `QuantumTSNE`.

    Examples:
        >>> from pl_qtsne import StateCompressor, datasets
        >>> states = datasets.annealing(5, steps=[100]).snapshots[100]
        >>> StateCompressor(1, max_iter=5, random_state=0).fit(states).save("compressor.npz")
        >>> StateCompressor.load("compressor.npz").transform(states)
        <States: 10 density matrices of 1 qubits>
    """

    n_qubits: int = 2
    _: KW_ONLY
    scale: float = 5.0
    perplexity: float | str = "auto"
    metric: str = "auto"
    metric_observables: Sequence[Operator] | None = None
    fidelity_method: str = "auto"
    n_layers: int | str = "auto"
    ansatz: QuantumFunction | None = None
    weight_shape: int | Sequence[int] | None = None
    train_circuit: bool = True
    optimizer: str = "adam"
    learning_rate: float | str = "auto"
    max_iter: int | str = "auto"
    device: str | Device = "qtsne.qubit"
    shots: int | None = None
    assume_local: bool = False
    budget: float | None = None
    max_shots: int | None = None
    run_dir: RunDir = None
    callbacks: Callback | Sequence[Callback] | None = None
    verbose: bool | str = "auto"
    random_state: Any = None

    def fit(self, X: States, y: Any = None, *, distances: Any = None) -> Self:
        """Train the circuit. `y` is ignored, and `distances` replace the metric's."""
        with showing_if_long("Fitting", self.verbose):
            context = context_of(self)
            context.require_cap()
            config, data = self._configure(X, distances, context)
            plan = None
            if context.is_capped:
                plan = plan_fit(config, data, context, with_variance=False)[1]
            with context.start_run(config.name, plan) as run:
                seed = run.seed if self.random_state is None else self.random_state
                layer, strategy = config.layer.build(context, seed), config.strategy
                x, module = layer.prepare(X), _OnSphere(layer, self.scale)
                loss = config.metric.loss(layer.device_spec, all_pairs=True)
                history = train(
                    module,
                    x,
                    loss,
                    strategy.schedule,
                    strategy.optimizer(config.optimizer, module, config.learning_rate),
                    checkpoints=Checkpoints(context, module, layer.rng),
                    callbacks=config.callbacks,
                    verbose=config.verbose,
                )
                with torch.no_grad():
                    kl = loss.kl(module(x).numpy())
            self.module_, self.history_, self.kl_divergence_ = layer, history, kl
            self.kept_wires_, self.usage_ = self._kept_wires(X.n_qubits), run.usage
            self._ledger = context.ledger
            return self

    def plan(self, X: States, *, distances: Any = None) -> Usage:
        """What `fit` would take, counted without running a circuit."""
        with showing_if_long("Planning", self.verbose):
            context = context_of(copy.copy(self))
            config, data = self._configure(X, distances, context)
            return context.quote(plan_fit(config, data, context, with_variance=False)[1])

    def transform(self, X: States) -> States:
        """The compressed density matrices, by tomography of the kept qubits on the device."""
        check_is_fitted(self)
        layer = self.module_.on(context_of(self), self.shots)
        with showing_if_long("Compressing", self.verbose):
            values = read_out(layer, require_states(X))
        matrices = np.column_stack([np.ones(len(values)), values])[..., None, None]
        # Each pass turns the last qubit's Paulis into its 2 × 2 matrices.
        for _ in self.kept_wires_:
            size = 2 * matrices.shape[-1]
            by_pauli = matrices.reshape(len(values), -1, 4, *matrices.shape[-2:])
            matrices = np.einsum("nwpab,pij->nwiajb", by_pauli, PAULIS / 2)
            matrices = matrices.reshape(len(values), -1, size, size)
        weights, vectors = np.linalg.eigh(matrices[:, 0])
        return MixedStates.of_spectra(nearest_weights(weights), vectors)

    def fit_transform(self, X: States, y: Any = None, *, distances: Any = None) -> States:
        """Train the circuit, and return the compressed training states."""
        return self.fit(X, distances=distances).transform(X)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted compressor to one file, whole or not at all. It holds no state."""
        check_is_fitted(self)
        write_compressor(path, self)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, ansatz: QuantumFunction | None = None) -> Self:
        """Read a saved compressor. Pass `ansatz` again only if it could not be compiled."""
        return read_compressor(path, cls, ansatz)

    def layer_config(self, n_input_qubits: int) -> LayerConfig:
        """The layer that reads every Pauli word of the kept qubits."""
        words = _tomography(self._kept_wires(n_input_qubits).tolist())
        own = {k: getattr(self, k) for k in ("n_layers", "ansatz", "weight_shape", "shots")}
        shape = {"n_qubits": n_input_qubits, "n_components": len(words), "observables": words}
        return LayerConfig(StateEmbedding, n_input_qubits, own | shape | {"scale": 1.0})

    def __sklearn_clone__(self) -> Self:
        """A clone shares the budget and `max_shots`."""
        return with_shared_caps(BaseEstimator.__sklearn_clone__(self), self)

    def _kept_wires(self, n_input_qubits: int) -> np.ndarray:
        n_kept = require_count("n_qubits", self.n_qubits, highest=MAX_KEPT_QUBITS)
        if n_kept >= n_input_qubits:
            raise InputError(
                f"n_qubits must be below the {n_input_qubits} of the states, but it is {n_kept}."
            )
        return np.arange(n_kept) + (n_input_qubits - n_kept) // 2

    def _configure(
        self, X: States, distances: Any, context: ExecutionContext
    ) -> tuple[TrainingConfig, TrainingData]:
        layer, options = self.layer_config(require_states(X).n_qubits), loop_options(self)
        require_positive("scale", self.scale)
        if distances is not None:
            distances = checked_distances("distances", distances, len(X))
        data, metric = state_data(X, distances), resolve_metric(self, X, distances)
        probe = layer.build(context.counting())
        name = context.name_of("fit", lambda: fit_identity(self, None, data, probe))
        n_steps = int(self.max_iter) if options["keeps_steps"] else DEFAULT_STEPS
        strategy = Textbook(n_steps if require_flag("train_circuit", self.train_circuit) else 0)
        return TrainingConfig(layer, metric, strategy, name, **options), data


class _OnSphere(torch.nn.Module):
    """Points at squared distances a²(1 − S), since Tr(ρσ) is a dot product of Pauli words."""

    def __init__(self, layer: StateEmbedding, scale: float) -> None:
        super().__init__()
        self.layer, self._radius = layer, scale / np.sqrt(2)

    def forward(self, states: Any) -> torch.Tensor:
        with_identity = torch.nn.functional.pad(self.layer(states), (1, 0), value=1.0)
        return self._radius * torch.nn.functional.normalize(with_identity)


def _tomography(wires: list[int]) -> list[Operator]:
    """Every Pauli word on the wires but the identity, counting in base 4 from the first wire."""
    spelled = (zip(wires, letters, strict=True) for letters in product("IXYZ", repeat=len(wires)))
    return [word_operator(tuple(item for item in w if item[1] != "I")) for w in spelled][1:]
