"""The kinds of training data. Each chooses the layer that suits it where keywords say "auto"."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pl_qtsne.circuits.library import local_layer, pair_layer
from pl_qtsne.circuits.readouts import Readouts, local_words, word_operator
from pl_qtsne.errors import InputError
from pl_qtsne.execution.device_spec import DEFAULT_SHOTS, DeviceSpec
from pl_qtsne.loading.gate_counts import gate_counts
from pl_qtsne.loading.order import search_chain_order
from pl_qtsne.loading.pure_states import are_pure
from pl_qtsne.measure.distances import contracted
from pl_qtsne.measure.information import qubit_information
from pl_qtsne.nn.circuit_map import DEFAULT_LAYERS, NETWORK_WIDTH, CircuitMap
from pl_qtsne.nn.embedding import MAX_AUTO_QUBITS, QuantumEmbedding
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.nn.state_embedding import StateEmbedding
from pl_qtsne.seeds import even_sample
from pl_qtsne.seriation import best_order, mutual_information
from pl_qtsne.seriation.couplings import gate_order
from pl_qtsne.states.base import States
from pl_qtsne.states.compiled import CompiledStates
from pl_qtsne.states.mps import MAX_SITES, MpsStates
from pl_qtsne.training.distillation import SyntheticRows
from pl_qtsne.training.mixing import principal_directions, training_inputs
from pl_qtsne.training.wire_order import MAX_AUTO_SITES, WireOrder, given_order, is_named, seriated

if TYPE_CHECKING:
    from pl_qtsne.training.config import Params

Keywords = dict[str, Any]

MAX_SIMULATED_WIRES = 16  # in one light cone
MAX_WHOLE_BATCH = 3000  # points; more are trained in mini-batches
_MIXED_WIRES, _MOST_MIXED_WIRES = 4, 6
_LAYERS_FOR_WIDE_MIXES = 8
SMALL_TABLE = 600  # rows
_LAYERS_FOR_SHOTS = 4
_MAX_SHADOW_READOUTS = 256
_SERIATED_STATES, _SERIATED_ROWS = 200, 5000  # an even sample of more gives the same order
_LAYER_KEYWORDS = (
    *("n_components", "n_qubits", "n_layers", "ansatz", "weight_shape", "observables"),
    *("scale", "head", "shots", "train_shots", "train_circuit"),
)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Checked points, as the layer takes them, and any (N, N) distances that the user gave."""

    points: Any
    distances: np.ndarray | None
    columns: list[str] | None = field(default=None, kw_only=True)
    are_distances: bool = field(default=False, kw_only=True)  # whether the points are their rows

    layer_class: ClassVar[type[CircuitMap]]
    is_table: ClassVar[bool] = False
    has_noisy_rows: ClassVar[bool] = False  # whether each step draws them anew
    default_shots: ClassVar[int | None] = DEFAULT_SHOTS  # that a network head is trained for
    network_rate: ClassVar[float] = 0.1  # of the angles, behind a network head

    @property
    def metric_points(self) -> Any:
        """The points whose distances give the affinities."""
        return self.points

    @property
    def n_sites(self) -> int:
        """The number of columns or qubits."""
        raise NotImplementedError

    @property
    def n_shots(self) -> int | None:
        """The shots of each point, if the data is a record of measurements."""
        return None

    @property
    def needs_device(self) -> bool:
        """Whether `similarity` runs circuits on the user's device."""
        return False

    @property
    def max_seriated_sites(self) -> int:
        """The most sites that "auto" reorders."""
        return MAX_AUTO_SITES

    def given_keywords(self, params: "Params") -> Keywords:
        """The layer's keywords as the user gave them."""
        keywords = {name: getattr(params, name) for name in _LAYER_KEYWORDS}
        order = given_order(params.seriation, self.columns)
        return keywords | {"wire_order": order, "n_points": len(self.points)}

    def layer_keywords(self, params: "Params", for_shots: bool) -> Keywords:
        """The layer's keywords, with the width, depth and head that suit the data."""
        raise NotImplementedError

    def is_chain(self, spec: DeviceSpec) -> bool:
        """Whether the points are run as MPS with qubit k on site k."""
        return False

    def similarity(self, spec: DeviceSpec) -> np.ndarray:
        """The (sites, sites) mutual information."""
        raise NotImplementedError

    def wire_order(self, method: str) -> WireOrder:
        """The order for a result of `seriation_method`, found without the user's device."""
        return seriated(self.similarity(DeviceSpec()), method)

    def synthetic_rows(self, members: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        """The layer's input, followed by `count` points near those at the positions `members`."""
        raise NotImplementedError

    def training(self, layer: Any, x: Any) -> AbstractContextManager[None]:
        """The block in which `layer` is trained on the prepared points x."""
        return nullcontext()

    def fitted_scaler(self, layer: Any) -> ColumnScaler | None:
        """What turns new rows into inputs of the trained layer."""
        return None


@dataclass(frozen=True, eq=False)
class TableData(TrainingData):
    """`points` are the `rows` after the `scaler`.

    Attributes:
        outliers: The positions of the rows that took no part in the scaling.
    """

    rows: np.ndarray
    scaler: ColumnScaler
    outliers: np.ndarray
    each_column: bool
    keep_rows: bool

    layer_class, is_table, network_rate = QuantumEmbedding, True, 0.02

    @cached_property
    def metric_points(self) -> np.ndarray:
        """The rows, with the columns of all but the outliers scaled to [-1, 1]."""
        usual = np.delete(self.rows, self.outliers, axis=0) if len(self.outliers) else self.rows
        scaler = ColumnScaler.min_max(usual, self.each_column)
        return scaler.linear(self.rows) if len(self.outliers) else scaler.inputs(self.rows)

    @cached_property
    def _directions(self) -> np.ndarray:
        return principal_directions(self.points)

    @property
    def n_sites(self) -> int:
        return self.points.shape[1]

    def given_keywords(self, params: "Params") -> Keywords:
        own = {name: getattr(params, name) for name in ("encoding", "reupload", "train_inputs")}
        return super().given_keywords(params) | own

    def layer_keywords(self, params: "Params", for_shots: bool) -> Keywords:
        keywords, width = self.given_keywords(params), params.n_qubits
        own = params.encoding, params.ansatz, params.observables, params.scale
        is_default = all(part is None for part in own) and params.reupload is True
        if width == "auto" and self.n_sites > MAX_AUTO_QUBITS and is_default:
            width = keywords["n_qubits"] = self._mixed_wires(params, for_shots)
        elif width == "auto":
            width = min(self.n_sites, MAX_AUTO_QUBITS)
        if params.head == "auto" and params.scale is None:
            keywords["head"] = "network"
        n_layers = _n_layers(params, width, for_shots, if_narrow=10)
        is_wide_mix = params.n_qubits == "auto" != keywords["n_qubits"] and width != _MIXED_WIRES
        if is_wide_mix and params.n_layers == "auto" and params.train_shots is None:
            n_layers = _LAYERS_FOR_WIDE_MIXES
        if is_default and self._is_small(params, for_shots):
            keywords["head_width"] = NETWORK_WIDTH
            n_layers = DEFAULT_LAYERS if params.n_layers == "auto" else n_layers
        return keywords | {"n_layers": n_layers}

    def _is_small(self, params: "Params", for_shots: bool) -> bool:
        """Whether the rows are too few to gain from a deeper circuit or a wider network."""
        is_plain = params.n_qubits == "auto" and params.head in ("auto", "network")
        is_exact = not for_shots and params.train_shots is None
        return is_plain and is_exact and len(self.points) <= SMALL_TABLE

    def _mixed_wires(self, params: "Params", for_shots: bool) -> int:
        """A network's readouts bound the directions that it can tell apart, so many get more."""
        if for_shots or params.head not in ("auto", "network"):
            return _MIXED_WIRES
        return int(np.clip(np.ceil(np.log2(self.n_sites)), _MIXED_WIRES, _MOST_MIXED_WIRES))

    def similarity(self, spec: DeviceSpec) -> np.ndarray:
        return mutual_information(self.points[even_sample(len(self.points), _SERIATED_ROWS)])

    def training(self, layer: Any, x: Any) -> AbstractContextManager[None]:
        directions = self._directions if layer.inputs.mixes else None
        return training_inputs(layer.inputs, x, directions, layer.head_kind)

    def synthetic_rows(self, members: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        coordinates = self.points[members]
        if self.n_sites > MAX_AUTO_QUBITS:
            coordinates = coordinates @ self._directions.T
        return SyntheticRows(self.points, members, coordinates, count, rng)

    def fitted_scaler(self, layer: Any) -> ColumnScaler:
        return self.scaler.keeping(self.rows, layer.inputs.mixes) if self.keep_rows else self.scaler


class StateData(TrainingData):
    """States that a device can prepare."""

    layer_class = StateEmbedding

    @property
    def n_sites(self) -> int:
        return self.points.n_qubits

    @property
    def needs_device(self) -> bool:
        return self.points.needs_device

    @property
    def max_seriated_sites(self) -> int:
        return MAX_SITES if are_pure(self.points) else MAX_AUTO_SITES

    def given_keywords(self, params: "Params") -> Keywords:
        if params.encoding is not None:
            raise InputError("States are not encoded, so leave encoding at None.")
        return super().given_keywords(params)

    def layer_keywords(self, params: "Params", for_shots: bool) -> Keywords:
        width = self.n_sites if params.n_qubits == "auto" else params.n_qubits
        n_layers = _n_layers(params, width, for_shots, if_narrow=DEFAULT_LAYERS)
        return self.given_keywords(params) | {"n_layers": n_layers}

    def is_chain(self, spec: DeviceSpec) -> bool:
        chains = contracted(self.points, spec)
        return chains is not None and np.array_equal(chains.sites, range(self.n_sites))

    def similarity(self, spec: DeviceSpec) -> np.ndarray:
        sample = self.points[even_sample(len(self.points), _SERIATED_STATES)]
        return qubit_information(sample, spec).similarity

    def wire_order(self, method: str) -> WireOrder:
        """By the gates of circuits, or by the entanglement of pure states, if they have any."""
        states = self.points
        known = states.wire_order if isinstance(states, CompiledStates) else None
        if states.needs_device and ((counts := gate_counts(states)).any() or known is not None):
            if is_named(method):
                return WireOrder(best_order(counts, method), None)
            return WireOrder(gate_order(counts, known), None)
        is_pure = are_pure(states) and not states.needs_device
        if is_pure and not is_named(method) and (found := search_chain_order(states)).is_entangled:
            return WireOrder(found.order.copy(), found.similarity.copy())
        if self.n_sites > MAX_AUTO_SITES and method == "gain":
            return WireOrder(np.arange(self.n_sites), None)
        return super().wire_order(method)


class ShadowData(StateData):
    """Classical shadows, which support only a shallow circuit and local readouts."""

    default_shots = None

    @property
    def n_shots(self) -> int:
        return self.points.n_shots

    def layer_keywords(self, params: "Params", for_shots: bool) -> Keywords:
        keywords = self.given_keywords(params)
        if params.n_layers == "auto":
            keywords["n_layers"] = 1
        if params.n_qubits == "auto":
            keywords["n_qubits"] = self.n_sites
        if params.scale is not None:
            return keywords
        if params.head in ("auto", "network"):
            keywords["head"] = "shallow"
        if params.observables is None:
            # The words that differ most between the states, beyond their noise.
            estimates, words = self.points.local_expectations(), local_words(self.n_sites)
            signal = estimates.means.var(axis=0) - estimates.variances.mean(axis=0)
            best = np.sort(np.argsort(-signal, kind="stable")[:_MAX_SHADOW_READOUTS])
            keywords["observables"] = [word_operator(words[k]) for k in best]
        if params.ansatz is None and keywords["n_layers"] == 1:
            fits_two_pairs = 3 ** min(4, self.n_sites) <= self.n_shots
            keywords["ansatz"] = pair_layer if fits_two_pairs else local_layer
        return keywords


class MpsData(StateData):
    """Matrix product states too long for state vectors, which support only narrow light cones."""

    def layer_keywords(self, params: "Params", for_shots: bool) -> Keywords:
        if for_shots and params.strategy not in ("auto", "warm"):
            raise InputError(
                f"strategy={params.strategy!r} runs shifted circuits, and no device can prepare "
                f"matrix product states of {self.n_sites} sites. Leave the strategy at 'auto'."
            )
        n_layers = 1 if params.n_layers == "auto" else params.n_layers
        return self.given_keywords(params) | {"n_layers": n_layers}


def state_data(states: States, distances: np.ndarray | None) -> StateData:
    if isinstance(states, MpsStates) and states.as_mps():
        return MpsData(states, distances)
    return (ShadowData if states.n_shots else StateData)(states, distances)


def _n_layers(params: "Params", width: Any, for_shots: bool, if_narrow: int) -> Any:
    if params.n_layers != "auto" or not isinstance(width, int | np.integer):
        return params.n_layers  # the layer names a bad width
    if params.observables is None:
        reads_only_some = params.scale is not None
    else:
        reads_only_some = len(Readouts.of(params.observables).wires) < int(width)
    if width > _MIXED_WIRES and reads_only_some:
        return DEFAULT_LAYERS  # the light cones of fewer would miss the far wires
    if width > MAX_AUTO_QUBITS:
        return 1 if width > MAX_SIMULATED_WIRES else 3  # so that light cones stay narrow
    if for_shots or params.train_shots is not None:
        return _LAYERS_FOR_SHOTS
    return if_narrow if width <= _MIXED_WIRES else DEFAULT_LAYERS
