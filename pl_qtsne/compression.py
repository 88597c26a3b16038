"""`StateCompressor`: a trained circuit from states of n qubits to states of m < n."""

import copy
from collections.abc import Sequence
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
from pl_qtsne.errors import InputError, require_count, require_positive
from pl_qtsne.nn.state_embedding import StateEmbedding
from pl_qtsne.runs.ledger import RunDir
from pl_qtsne.runs.usage import Usage
from pl_qtsne.states.arrays import MixedStates, nearest_weights
from pl_qtsne.states.base import States, require_states
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.distance_input import checked_distances
from pl_qtsne.training.fit import from_keywords
from pl_qtsne.training.loop import Callback, Trainer
from pl_qtsne.training.planned import Fit, read_out, venue_of
from pl_qtsne.training.recipe import Recipe
from pl_qtsne.tsne.targets import Target

MAX_KEPT_QUBITS = 6  # 4,095 Pauli words


class StateCompressor(TransformerMixin, BaseEstimator):
    """ρ = Tr_rest U(θ)|ψ⟩⟨ψ|U(θ)†, trained so that neighbouring states stay neighbours.

    The loss is t-SNE's KL(P ‖ Q), with q_ij ∝ 1 / (1 + a²(1 − S_ij)) for the normalised overlap
    S = Tr(ρσ) / √(Tr ρ² Tr σ²).

    Args:
        n_qubits: The qubits to keep, at most 6. They are those in the middle of the chain.
        scale: The factor a. A larger one lets the outputs lie closer together.

    The other keywords are those of `QuantumTSNE`.
    """

    def __init__(
        self,
        n_qubits: int = 2,
        *,
        scale: float = 5.0,
        perplexity: float | str = "auto",
        metric: str = "auto",
        metric_observables: Sequence[Operator] | None = None,
        fidelity_method: str = "auto",
        n_layers: int | str = "auto",
        ansatz: QuantumFunction | None = None,
        weight_shape: int | Sequence[int] | None = None,
        optimizer: str = "adam",
        learning_rate: float | str = "auto",
        max_iter: int | str = "auto",
        device: str | Device = "qtsne.qubit",
        shots: int | None = None,
        assume_local: bool = False,
        budget: float | None = None,
        run_dir: RunDir = None,
        callbacks: Callback | Sequence[Callback] | None = None,
        verbose: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.__dict__.update({k: v for k, v in locals().items() if k != "self"})

    def fit(self, X: States, y: Any = None, *, distances: Any = None) -> Self:
        """Train the circuit. `y` is ignored, and `distances` replace the metric's."""
        venue = venue_of(self)
        trained, self.usage_ = self._checked_fit(X, distances).carry_out(venue)
        self.module_, self.kept_wires_, self.history_, self.kl_divergence_ = trained
        self._ledger = venue.ledger
        return self

    def plan(self, X: States, *, distances: Any = None) -> Usage:
        """What `fit` would take, counted without running a circuit."""
        venue = venue_of(copy.copy(self))
        return venue.quote(self._checked_fit(X, distances).plan(venue))

    def _checked_fit(self, X: States, distances: Any) -> Fit:
        states, settings = require_states(X), self.get_params(deep=False)
        n_kept = require_count("n_qubits", settings["n_qubits"], highest=MAX_KEPT_QUBITS)
        if n_kept >= states.n_qubits:
            raise InputError(
                f"n_qubits must be below the {states.n_qubits} of the states, but it is {n_kept}."
            )
        scale = require_positive("scale", settings["scale"])
        target, _ = from_keywords(Target, settings), from_keywords(Trainer, settings)
        target.metric_for(states, distances is not None)
        if distances is not None:
            distances = checked_distances("distances", distances, len(states))
        kept = np.arange(n_kept) + (states.n_qubits - n_kept) // 2
        words = _tomography(kept.tolist())
        shape = {"n_qubits": states.n_qubits, "n_components": len(words), "scale": 1.0}

        def new_layer(chosen: dict[str, Any]) -> StateEmbedding:
            keywords = chosen | shape | {"observables": words}
            return StateEmbedding.from_settings(states.n_qubits, keywords)

        def train(
            chosen: dict[str, Any], recipe: Recipe
        ) -> tuple[StateEmbedding, np.ndarray, np.ndarray, float]:
            layer = new_layer(chosen)
            x, module = layer.prepare(states), _OnSphere(layer, scale)
            objective = target.objective(states, distances, layer.connection, recipe.strategy)
            saving = Checkpoints(layer.connection.venue, layer.rng)
            history = from_keywords(Trainer, chosen).train(
                module, x, objective, pace=recipe.pace, checkpoints=saving
            )
            with torch.no_grad():
                return layer, kept, history, objective.kl(module(x).numpy())

        return Fit(settings, states, distances, new_layer, train)

    def transform(self, X: States) -> States:
        """The compressed density matrices, by tomography of the kept qubits on the device."""
        check_is_fitted(self)
        layer = self.module_.on(venue_of(self), self.get_params(deep=False)["shots"])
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
