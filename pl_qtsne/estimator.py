"""`QuantumTSNE`, the scikit-learn transformer."""

import copy
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pennylane as qp
import torch
from pennylane.devices import Device
from pennylane.operation import Operator
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.errors import InputError, require_count, require_flag
from pl_qtsne.files.model_file import read_model, write_model
from pl_qtsne.nn.affinity import PerplexityAffinity
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.loss import divergence
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.nn.tensors import require_finite
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.loop import Callback, Trainer
from pl_qtsne.training.mixing import regularised_mixing
from pl_qtsne.training.shot_needs import ShotNeeds


class QuantumTSNE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """y = head(<X_0>, …, <X_n−1>) after U(x, θ), trained to minimise t-SNE's KL(P ‖ Q).

    Args:
        n_components: The map's dimensions: 1, 2 or 3.
        perplexity: The effective number of neighbours. "auto" is 30, or less for few rows.
        n_qubits: "auto" is one for each column, up to 8. More columns than qubits are mixed into
            the angles by a trained linear layer.
        n_layers: Layers of the ansatz. "auto" is 6.
        encoding: `f(x, wires)` for one row, with a value in x for each wire. RY by default.
        ansatz: `f(weights, wires)` for one layer, or a PennyLane template. The paper's by default.
        weight_shape: The shape of one layer's weights, for an ansatz that is no template.
        observables: What to read, as a list of PennyLane observables. X on each wire by default.
        reupload: Whether the encoding comes before every layer, or only before the first.
        train_inputs: Whether each encoded value is multiplied by a trained weight.
        scale: None trains the head. A number a fixes it at y = a·(<X_1>, <X_2>), or at a times
            the given observables.
        scale_columns: Whether each column is scaled to [-1, 1] by itself. Turn it off for columns
            that share a unit: all are then scaled by one factor.
        optimizer: "adam", or "sam" for sharpness-aware minimisation over Adam.
        learning_rate: The highest rate for the angles. "auto" is 0.08.
        max_iter: Training steps. "auto" is 600.
        device: A PennyLane device or its name.
        shots: Shots for each circuit. None is exact, except on a device that can only sample.
        train_shots: Train on exact values, but for a map that will be read with this many shots.
        assume_local: Allow a device that is not known to be a free, local simulator.
        callbacks: A function of a `Step`, or a list of them. Returning True stops the training.
        verbose: Whether to show a progress bar. "auto" shows it after two seconds.
        random_state: A seed for the first weights and for shot noise.

    docs/api.md lists the attributes of a fitted model.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float | str = "auto",
        n_qubits: int | str = "auto",
        n_layers: int | str = "auto",
        encoding: QuantumFunction | None = None,
        ansatz: QuantumFunction | None = None,
        weight_shape: int | Sequence[int] | None = None,
        observables: Sequence[Operator] | None = None,
        reupload: bool = True,
        train_inputs: bool = True,
        scale: float | None = None,
        scale_columns: bool = True,
        optimizer: str = "adam",
        learning_rate: float | str = "auto",
        max_iter: int | str = "auto",
        device: str | Device = "qtsne.qubit",
        shots: int | None = None,
        train_shots: int | None = None,
        assume_local: bool = False,
        callbacks: Callback | Sequence[Callback] | None = None,
        verbose: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.n_qubits = n_qubits
        self.n_layers = n_layers
        self.encoding = encoding
        self.ansatz = ansatz
        self.weight_shape = weight_shape
        self.observables = observables
        self.reupload = reupload
        self.train_inputs = train_inputs
        self.scale = scale
        self.scale_columns = scale_columns
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.device = device
        self.shots = shots
        self.train_shots = train_shots
        self.assume_local = assume_local
        self.callbacks = callbacks
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def paper(cls, n_layers: int = 4, scale: float = 1.0, **keywords: Any) -> Self:
        """The model of Kawase, Mitarai and Fujii: one encoding, y = a·(<X_1>, <X_2>), and SAM."""
        settings: dict[str, Any] = {"reupload": False, "train_inputs": False, "optimizer": "sam"}
        return cls(n_layers=n_layers, scale=scale, **settings | keywords)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the map on the rows of X. `y` is ignored. A fit that fails changes nothing."""
        draft = copy.copy(self)
        draft._map = draft._train(draft._rows(X, reset=True))
        self.__dict__ = draft.__dict__
        self._map.shot_needs.warn_if_short(self.module_.shots)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Train the map, and return the points of the training rows."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place rows on the map, with the `device` and `shots` that are set now."""
        module = self._module_on_device()
        rows = self._map.scaler(self._rows(X, reset=False))
        self._map.shot_needs.warn_if_short(module.shots)
        with torch.no_grad():
            return module(torch.from_numpy(rows)).numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all."""
        write_model(path, self.get_params(), self._fitted(), self._column_names)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        encoding: QuantumFunction | None = None,
        ansatz: QuantumFunction | None = None,
    ) -> Self:
        """Read a saved model. No code in the file is run.

        Pass `encoding` or `ansatz` again only if it is your own and could not be compiled.
        """
        settings, fitted, columns = read_model(path, encoding, ansatz)
        model = cls(**settings)
        model._map, model.n_features_in_ = fitted, fitted.module.n_features
        if columns is not None:
            model.feature_names_in_ = np.array(columns, dtype=object)
        return model

    @property
    def embedding_(self) -> np.ndarray:
        """The points of the training rows."""
        return self._fitted().embedding

    @property
    def kl_divergence_(self) -> float:
        """The KL divergence of `embedding_`."""
        return self._fitted().kl_divergence

    @property
    def history_(self) -> np.ndarray:
        """The KL divergence before each step."""
        return self._fitted().history

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    @property
    def shots_needed_(self) -> int:
        """The shots that read this map well, and the default on a device that only samples."""
        return self._fitted().shot_needs.shots

    @property
    def module_(self) -> QuantumEmbedding:
        """The trained torch layer, which takes scaled columns."""
        return self._fitted().module

    @property
    def qnode_(self) -> qp.QNode:
        """The trained circuit on the current device, from a row or rows of data to the readouts.

        Called with no argument, it takes the centre of the training range.
        """
        module, scaler = self._module_on_device(), self._map.scaler

        def circuit(x: Any = scaler.centre) -> Any:
            rows = np.asarray(x, dtype=float)
            scaled = scaler(module.checked(np.atleast_2d(rows)).numpy()).reshape(rows.shape)
            with torch.no_grad(), qp.QueuingManager.stop_recording():
                tape = qp.tape.make_qscript(module.queue)(torch.from_numpy(scaled))
                (tape,), _ = qp.transforms.convert_to_numpy_parameters(tape)
                (tape,), _ = qp.map_wires(tape, module.runner.wire_map(module.n_qubits))
            for operator in tape.operations:
                qp.apply(operator)
            return [qp.apply(measurement) for measurement in tape.measurements]

        return qp.QNode(circuit, module.runner.device, shots=module.shots)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_map")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots is not None
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.module_.n_components

    @property
    def _column_names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _fitted(self) -> FittedMap:
        check_is_fitted(self)
        return self._map

    def _module_on_device(self) -> QuantumEmbedding:
        return self.module_.on(self.device, self.shots, self.assume_local, self.shots_needed_)

    def _rows(self, X: Any, reset: bool) -> np.ndarray:
        if isinstance(X, pd.DataFrame):
            others = list(X.infer_objects().select_dtypes(exclude=["number", "bool"]).columns)
            if others:
                raise InputError(f"The columns {others} are not numeric. Drop or encode them.")
        rows = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        require_finite("X", rows, self._column_names)
        return np.ascontiguousarray(rows)

    def _train(self, rows: np.ndarray) -> FittedMap:
        # Every setting is checked before the affinities take their memory.
        require_count("n_components", self.n_components, highest=3)
        affinity = PerplexityAffinity(self.perplexity)
        affinity.perplexity_for(len(rows))
        trainer = Trainer(
            self.optimizer, self.learning_rate, self.max_iter, self.callbacks, self.verbose
        )
        module = QuantumEmbedding.from_settings(rows.shape[1], self.get_params())
        scaler = ColumnScaler.of(rows, require_flag("scale_columns", self.scale_columns))
        x = torch.from_numpy(scaler(rows))
        affinities = affinity(x)

        with regularised_mixing(module.inputs, x):
            history = trainer.train(module, x, affinities)
        module.inputs.limit_to(x)
        with torch.no_grad():
            y, variance = (part.numpy() for part in module.with_variance(x))
        kl = divergence(y, affinities.numpy())[0]
        trained_for = module.shots or module.train_shots
        needs = ShotNeeds.estimate(y, variance, affinities.numpy(), kl, trained_for, module.rng)
        return FittedMap(module, scaler, y, kl, history, needs)
