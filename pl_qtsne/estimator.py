"""`QuantumTSNE`, the scikit-learn transformer."""

import copy
import os
import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pennylane as qp
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pl_qtsne.analysis.landscape import Landscape, landscape
from pl_qtsne.analysis.trustworthiness import Trust, trust_in
from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.errors import InputError, OutlierWarning, TooLargeError
from pl_qtsne.execution.context import context_of, with_shared_caps
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.io.model_file import read_model, write_model
from pl_qtsne.nn.decoder import Decoder
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.progress import showing_if_long
from pl_qtsne.runs.ledger import Ledger
from pl_qtsne.runs.usage import Loading, Usage
from pl_qtsne.states.base import States, require_states
from pl_qtsne.training.config import Params
from pl_qtsne.training.correlator_fit import (
    as_table,
    fit_correlators,
    require_fit_keywords,
    table_model,
    takes_correlators,
)
from pl_qtsne.training.decoding import decoder_training, require_decoder_input, warn_if_poor
from pl_qtsne.training.displacement import (
    require_faithful_fit,
    with_forecast,
)
from pl_qtsne.training.fit import configure, train_map
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.measure_once import chosen_collection, fit_shadows
from pl_qtsne.training.placement import Placement, layer_on_device, novelty_of, place
from pl_qtsne.training.planning import plan_fit
from pl_qtsne.training.validation import checked_data, column_names
from pl_qtsne.tsne.metric import resolve_metric


@dataclass(eq=False, repr=False)
class QuantumTSNE(Params, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """y = head(bitstrings measured after U(x, θ)), trained to minimise t-SNE's KL(P ‖ Q).

    The data is an array, a DataFrame or `States`.

    Args:
        n_components: The map's dimensions: 1, 2 or 3.
        perplexity: The effective number of neighbours. "auto" is 30, or less for few rows.
        metric: The distance behind P: "euclidean", "infidelity", "log_fidelity", "hilbert_schmidt",
            "observables", "correlations" or "precomputed". "auto" suits the kind of data.
        metric_observables: What metric="observables" measures. X on each qubit by default.
        fidelity_method: How fidelities are found, as `method` in `fidelity_matrix`.
        seriation: "auto" puts related columns or qubits on neighbouring wires where that clearly
            gains. True or a method of `seriate` always does, False never. A list is the order.
        n_qubits: "auto" is the states' own, one for each of up to 8 columns, or 4 for more. More
            columns than qubits are mixed into the angles by a trained linear layer.
        n_layers: Layers of the ansatz. "auto" is 1 to 10: fewer for more qubits, and for shots.
        encoding: `f(x, wires)` for one row, with a value in x for each wire. RY by default.
        ansatz: `f(weights, wires)` for one layer, or a PennyLane template. The paper's by default.
        weight_shape: The shape of one layer's weights, for an ansatz that is no template.
        observables: What to read, as a list of PennyLane observables on the data's own columns or
            qubits. By default every product of X within four neighbouring wires.
        reupload: Whether the encoding comes before every layer, or only before the first.
        train_inputs: Whether each encoded value is multiplied by a trained weight.
        train_circuit: False is the control: a frozen random circuit, behind which only the head
            is trained.
        scale: None trains the head. A number a fixes it at y = a·(<X_1>, <X_2>), or at a times
            the given observables. "trained" trains a, and "per_point" an a_i for each point.
        head: "network" has two hidden layers, and starts from a free t-SNE map. "linear" has none,
            and reads X on each wire. "shallow" has one. "auto" is "network", or "shallow" for
            shadows.
        scale_columns: Whether each column is scaled to [-1, 1] by itself. Turn it off for columns
            that share a unit: all are then scaled by one factor.
        keep_rows: Whether the model, and so its file, holds up to 5,000 training rows, with whose
            help `transform` places new ones.
        decoder: Whether `fit` also trains `inverse_transform`, which takes no shots.
        optimizer: "adam", which is preconditioned behind a network head, or "sam" for
            sharpness-aware minimisation over Adam.
        learning_rate: The highest rate for the angles. "auto" is 0.01 to 0.15. A network head and
            its inputs follow a lower rate, but not a higher one.
        max_iter: Training steps. "auto" suits the data, the strategy and the budget.
        device: A PennyLane device, its name, or the name or path of a hardware config.
        shots: Shots for each circuit. None is exact, except on a device that can only sample.
        strategy: How shots are spent. "warm" trains on the simulator and then tunes on measured
            values, and "warm_shift" tunes by parameter-shift. "scratch" uses no simulator. "auto"
            is "warm" if the circuit can be simulated, else "scratch". "textbook" shifts every
            angle of every point. "shadows" measures each state once and trains offline, as "auto"
            does where fidelity tests cost more. Without shots, no strategy is needed.
        train_shots: Train on exact values, but for a map that will be read with this many shots.
            A network head is otherwise trained for 1,024.
        assume_local: Allow a device that is not known to be a free, local simulator.
        budget: The QPU seconds for everything done under `run_dir`, or else by this estimator and
            its clones. An IBM QPU gets nothing without one, and a fit on shots shrinks to it.
        max_shots: The same cap on all shots, which any other paid device needs.
        run_dir: A folder for the journal and checkpoints, from which the same call carries on.
        executor: A `concurrent.futures.Executor` for noisy simulation and tiles of fidelities.
        callbacks: A function of a `Step`, or a list of them. Returning True stops the training.
        verbose: "auto" shows any step that takes over two seconds, True also short training.
        random_state: A seed for the first weights and for shot noise.

    docs/api.md lists the attributes of a fitted model.

    Examples:
        >>> from pl_qtsne import QuantumTSNE, datasets
        >>> features, species = datasets.load("iris")
        >>> model = QuantumTSNE(random_state=0).fit(features[::2])
        >>> model.transform(features[1::2]).shape
        (75, 2)
    """

    _map: FittedMap = field(init=False)

    @classmethod
    def paper(cls, n_layers: int = 4, scale: float | str = 1.0, **keywords: Any) -> Self:
        """The model of Kawase, Mitarai and Fujii: one encoding, y = a·(<X_1>, <X_2>), and SAM."""
        settings: dict[str, Any] = {"reupload": False, "train_inputs": False, "optimizer": "sam"}
        return cls(n_layers=n_layers, scale=scale, **settings | keywords)

    def fit(self, X: Any, y: Any = None, *, distances: Any = None) -> Self:
        """Train the map on X. `y` is ignored. A fit that fails changes nothing.

        `distances` are unsquared distances between the points of X, and replace the metric's.
        """
        with showing_if_long("Fitting", self.verbose):
            require_decoder_input(self, X, distances)
            context, draft = context_of(self), copy.copy(self)
            with context.turn():
                if collection := chosen_collection(self, X, distances, context):
                    train_decoder = decoder_training(self, X)
                    fitted = fit_shadows(self, collection, distances, context)
                elif takes_correlators(self, X):
                    train_decoder = decoder_training(self, X)
                    fitted = fit_correlators(self, X, distances)
                else:
                    data = checked_data(draft, X, distances)
                    context.require_cap()
                    config, plan = configure(self, data, context), None
                    if context.is_capped:
                        config, plan = plan_fit(config, data, context)
                    train_decoder = decoder_training(self, data)
                    with context.start_run(config.name, plan) as run:
                        require_faithful_fit(config, data, context)
                        fitted = train_map(config, data, context)
                    fitted = fitted._replace(usage=run.usage)
            if fitted.correlators is not None:
                draft.n_features_in_ = fitted.n_features
                draft.__dict__.pop("feature_names_in_", None)
            draft._map = fitted._replace(
                decoder=train_decoder(fitted.embedding), loading=context.loading
            )
        draft._ledger = context.ledger
        draft.__dict__.pop("_loading", None)
        self.__dict__ = draft.__dict__
        warn_if_poor(self._map.decoder)
        if fitted.correlators is None:
            _warn_of_outliers(fitted.outliers)
            fitted.shot_needs.warn_if_short(None if data.n_shots else self.module_.shots)
        return self

    def plan(self, X: Any, *, distances: Any = None) -> Usage:
        """What `fit` would take, counted without using the device. No budget is needed.

        On a chip, the plan also predicts how far its errors would displace the points.
        """
        with showing_if_long("Planning", self.verbose):
            require_decoder_input(self, X, distances)
            draft = copy.copy(self)
            context = context_of(draft)
            context.only_plans = True
            if collection := chosen_collection(self, X, distances, context):
                return context.quote(collection.plan)
            if takes_correlators(self, X):
                require_fit_keywords(self, X, distances)
                return Usage()
            data = checked_data(draft, X, distances)
            config, plan = plan_fit(configure(self, data, context), data, context)
            return with_forecast(context.quote(plan), config, data, context, vars(self).get("_map"))

    def fit_transform(self, X: Any, y: Any = None, *, distances: Any = None) -> np.ndarray:
        """Train the map, and return the points of the training data."""
        return self.fit(X, distances=distances).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place rows or states on the map, with the `device` and `shots` that are set now.

        An `OutOfRangeWarning` names the points that are unlike the training data, unless a batch
        of ordinary points would have as many.
        """
        with showing_if_long("Placing the points", self.verbose):
            return place(self, X, stacklevel=3).points  # scikit-learn wraps this method

    def place(self, X: Any) -> Placement:
        """`transform` and `novelty` from one reading, as `points` and `novelty`.

        The novelty is None for a model that was saved without one.
        """
        with showing_if_long("Placing the points", self.verbose):
            return place(self, X, stacklevel=2)

    def novelty(self, X: Any) -> np.ndarray:
        """For each row or state, the share of ordinary points that are less unusual, in [0, 1].

        About 1% of points that come from the same source as the training data pass 0.99. Rows need
        no device. States are measured once for this and for `transform`, in either order.
        """
        with showing_if_long("Finding the novelty", self.verbose):
            return novelty_of(self, X)

    def inverse_transform(self, points: Any) -> Any:
        """What (N, n_components) points of the map stand for. It needs a fit with `decoder=True`.

        For a table, an array of rows in its own units. For states, `States` as shallow circuits
        with the same gates, which run on any device and have `to_qiskit()`.
        """
        if self.decoder_ is None:
            raise InputError("This model has no decoder. Fit it with decoder=True.")
        return self.decoder_.decode(points)

    def loss_landscape(self, X: Any, *, distances: Any = None, resolution: int = 25) -> Landscape:
        """The KL divergence over the two principal directions of the training path (Eq. 15).

        Pass the training data again. It is evaluated exactly on `qtsne.qubit`, whatever the device.
        """
        with showing_if_long("Finding the loss landscape", self.verbose):
            fitted = self._fitted()
            if fitted.correlators is not None:
                rows, distances = as_table(self, fitted.correlators, require_states(X), distances)
                return table_model(self).loss_landscape(
                    rows, distances=distances, resolution=resolution
                )
            data, layer = checked_data(self, X, distances, fitted), fitted.module.on(NAME)
            if fitted.plane is None:
                raise InputError(
                    "This model has no path of three or more training steps. Fit it again."
                )
            if len(data.points) != len(fitted.embedding):
                raise InputError(
                    f"The loss landscape is that of the {len(fitted.embedding):,} training points, "
                    f"but {len(data.points):,} were passed."
                )
            loss = (
                resolve_metric(self, data.metric_points, data.distances).exact().loss(DeviceSpec())
            )
            return landscape(layer, layer.prepare(data.points), loss, fitted.plane, resolution)

    def trustworthiness(self, X: Any, *, distances: Any = None) -> Trust | None:
        """How far the map's five nearest neighbours are neighbours in the training data X.

        No shot is spent. It is None for ten points or fewer, and for states too wide to simulate.
        """
        with showing_if_long("Comparing neighbours", self.verbose):
            if (correlators := self._fitted().correlators) is not None:
                try:
                    rows, distances = as_table(self, correlators, require_states(X), distances)
                except TooLargeError:
                    return None
                return table_model(self).trustworthiness(rows, distances=distances)
            data = checked_data(self, X, distances, self._fitted())
            return trust_in(
                self.embedding_, resolve_metric(self, data.metric_points, data.distances)
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, whole or not at all."""
        write_model(path, self.get_params(deep=False), self._fitted(), column_names(self))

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
        model._map, model.n_features_in_ = fitted, fitted.n_features
        model._ledger = Ledger()
        if columns is not None:
            model.feature_names_in_ = np.array(columns, dtype=object)
        return model

    @property
    def embedding_(self) -> np.ndarray:
        """The points of the training rows."""
        return self._fitted().embedding

    @property
    def embedding_std_(self) -> np.ndarray | None:
        """The standard deviation that shots give each coordinate, or None for exact values."""
        return self._fitted().embedding_std

    @property
    def kl_divergence_(self) -> float:
        """The KL divergence of `embedding_`, or with `train_shots` that of a fresh readout."""
        return self._fitted().kl_divergence

    @property
    def outliers_(self) -> np.ndarray:
        """The positions of the training rows that took no part in the scaling of the columns."""
        return np.array(self._fitted().outliers, dtype=int)

    @property
    def novelty_(self) -> np.ndarray | None:
        """The cross-validated `novelty` of the training points, or None in an older file."""
        novelty = self._fitted().novelty
        return None if novelty is None else novelty.training

    @property
    def history_(self) -> np.ndarray:
        """The KL divergence before each step."""
        return self._fitted().history

    @property
    def n_iter_(self) -> int:
        return len(self.history_)

    @property
    def strategy_(self) -> str:
        """The strategy that the fit followed, or "exact" where it needed none."""
        return self._fitted().strategy

    @property
    def usage_(self) -> Usage:
        """What the fit used, as `plan` counts it. On a QPU the seconds are those billed."""
        return self._fitted().usage

    @property
    def loading_(self) -> Loading | None:
        """How a noisy device last prepared vectors or MPS, in `fit` or in `transform`."""
        return vars(self).get("_loading", self._fitted().loading)

    @property
    def seed_(self) -> int | None:
        """The `random_state` that repeats the fit: the one given, or the one that its run drew."""
        return self._fitted().seed

    @property
    def spent_(self) -> Usage:
        """All that counts against `budget` and `max_shots` on the current device, in any call."""
        return context_of(self).spent()

    @property
    def shots_needed_(self) -> int:
        """The shots that read this map well, and the default on a device that only samples."""
        return self._fitted().shot_needs.shots

    @property
    def wire_order_(self) -> np.ndarray:
        """`wire_order_[k]` is the column or the qubit on wire k."""
        return self.module_.wire_order.copy()

    @property
    def similarity_(self) -> np.ndarray | None:
        """The mutual information of the columns or qubits in their given order, if seriated."""
        return self._fitted().similarity

    @property
    def layout_(self) -> list[int] | None:
        """The physical qubit of each wire, if the fit ran on a Qiskit backend."""
        return self._fitted().layout

    @property
    def scale_(self) -> Any:
        """The scale a, an array of each point's a_i, or None if the whole head is trained."""
        gain = self.module_.gain
        return self.module_.scale if gain is None else gain.values()

    @property
    def module_(self) -> Any:
        """The trained torch layer, which takes scaled columns or `States`."""
        return self._fitted().module

    @property
    def decoder_(self) -> Decoder | None:
        """The torch layer behind `inverse_transform`, or None without `decoder=True`."""
        return self._fitted().decoder

    @property
    def qnode_(self) -> qp.QNode:
        """The trained circuit on the current device, from rows of data or `States` to the readouts.

        Called with no argument, it takes the centre of the training range, or |0…0⟩.
        """
        layer, scaler = layer_on_device(self), self._map.scaler

        def circuit(x: Any = None if scaler is None else scaler.centre) -> Any:
            if isinstance(x, States) and self._map.correlators is not None:
                x = self._map.correlators.rows(x)[0 if len(x) == 1 else slice(None)]
            if scaler is not None:
                rows = np.asarray(x, dtype=float)
                scaled = scaler(layer.checked(np.atleast_2d(rows)).numpy())
                x = torch.from_numpy(scaled.reshape(rows.shape))
            with torch.no_grad():
                return layer.queue(x)

        return layer.device_spec.qnode(circuit, layer.n_qubits)

    def __getstate__(self) -> dict[str, Any]:
        """Without the executor, whose workers cannot be copied."""
        return super().__getstate__() | {"executor": None}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __sklearn_clone__(self) -> Self:
        """A clone shares the executor, the budget and `max_shots`."""
        serial = copy.copy(self).set_params(executor=None)
        twin = BaseEstimator.__sklearn_clone__(serial).set_params(executor=self.executor)
        return with_shared_caps(twin, self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_map")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = self.shots is not None
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.module_.n_components

    def _fitted(self) -> FittedMap:
        check_is_fitted(self)
        return self._map


def _warn_of_outliers(outliers: tuple[int, ...]) -> None:
    if outliers:
        listed = ", ".join(map(str, outliers[:10])) + ", …" * (len(outliers) > 10)
        warnings.warn(
            f"The rows at positions {listed} lie far from all others in some column. The columns "
            "were scaled without them, and they are drawn as if at the edge of that range.",
            OutlierWarning,
            stacklevel=3,
        )
