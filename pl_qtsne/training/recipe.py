"""What the estimator chooses where its keywords say "auto": the shape, the steps, the shots."""

from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.light_cone import cones_by_word
from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.nn.circuit_map import DEFAULT_LAYERS, CircuitMap
from pl_qtsne.nn.embedding import MAX_AUTO_QUBITS
from pl_qtsne.nn.state_embedding import StateEmbedding
from pl_qtsne.simulator.simulation import require_room_to_train
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.training.loop import DEFAULT_STEPS
from pl_qtsne.training.schedule import Pace

Settings = dict[str, Any]

STRATEGIES = ("auto", "warm", "warm_shift", "scratch", "textbook")
EXACT = "exact"  # what all but the last of them come to without shots

_STEPS_FOR_SHADOWS = 300  # their noise, not the optimiser, limits the map
_MIXED_WIRES = 4
_LAYERS_FOR_SHOTS = 4
_MAX_SIMULATED_WIRES = 16  # in one light cone

# Work is counted in updates of one amplitude, of which a core makes about a billion a second.
_FEWEST_STEPS, _MOST_STEPS = 400, 1200
_WORK_OF_A_QUICK_FIT, _WORK_OF_A_LONG_FIT = 1e9, 1.2e11
_MAX_WHOLE_BATCH, _BATCH_ROWS = 3000, (256, 2048)
_VISITS, _MOST_BATCHES = 100, 3000  # of each point

_TUNING_STEPS, _SCRATCH_STEPS = 10, 200
# From scratch: the rate, the share of `shots` that reads a row for each copy on the chip, and the
# share of those for each shift. A fixed scale cannot shrink its noise away, so it reads with more.
_WITH_TRAINED_HEAD, _WITH_SCALE = (0.12, 0.05, 1 / 24), (0.06, 0.08, 1 / 50)
_SPARED_EARLY = 0.6
_RATE_OF_BATCHES = 0.03
_BASE_SHOTS = {"native": 4, "qiskit": 16, "other": 64}  # a row costs the last two more time


class Recipe(NamedTuple):
    """All that is decided about a fit before it starts. A run folder keeps it."""

    strategy: str
    n_steps: int  # on the device
    n_rehearsed: int = 0  # before those, on the simulator
    batch_rows: int | None = None  # None for all of them in each step
    shots: int = 0  # that read a row in a step on average, unless by the textbook
    base_shots: int = 0  # of a shifted row
    exaggerates: bool = False
    stops: bool = False
    learning_rate: float | str = "auto"
    shift_share: float = _WITH_TRAINED_HEAD[2]  # of a row's shots, on average, for each shift

    @property
    def pace(self) -> Pace:
        return Pace(self.n_steps, self.n_rehearsed, self.exaggerates, self.stops)

    @property
    def highest_rate(self) -> float | str:
        """A fit from scratch that has been cut short takes longer strides."""
        if self.strategy != "scratch" or isinstance(self.learning_rate, str):
            return self.learning_rate
        longer = self.learning_rate * (_SCRATCH_STEPS / max(self.n_steps, 1)) ** 0.5
        return min(longer, _WITH_TRAINED_HEAD[0])

    @property
    def shots_by_step(self) -> list[int]:
        """From scratch, the first half needs only a rough direction, and leaves the rest shots."""
        spared = int(_SPARED_EARLY * self.shots / self.base_shots) * self.base_shots
        spared *= self.strategy == "scratch"
        n_early = self.n_steps // 2
        return [self.shots - spared] * n_early + [self.shots + spared] * (self.n_steps - n_early)

    @property
    def saves_shots(self) -> bool:
        return self.strategy not in (EXACT, "textbook")


def shaped(settings: Settings, strategy: str, points: np.ndarray | States) -> Settings:
    """The settings with the width and the depth that suit the data and the strategy."""
    if strategy == "textbook" or isinstance(points, Shadows):
        return settings
    chosen, is_table = dict(settings), not isinstance(points, States)
    width = points.n_qubits if isinstance(points, States) else points.shape[1]
    if settings["n_qubits"] != "auto":
        width = settings["n_qubits"]
    elif is_table and width > MAX_AUTO_QUBITS and _is_default_circuit(settings):
        width = chosen["n_qubits"] = _MIXED_WIRES  # depth does more for a mix than width does
    elif is_table:
        width = min(width, MAX_AUTO_QUBITS)
    is_large = is_table and len(points) > _MAX_WHOLE_BATCH
    if is_large and settings["head"] == "auto" and settings["scale"] is None:
        chosen["head"] = "network"  # the circuit's weights are too few for so many points
    if strategy == "scratch":
        chosen["correlators"] = True  # they come from the same shots, and the head trains for free
    if settings["n_layers"] == "auto" and isinstance(width, int | np.integer):
        for_shots = strategy != EXACT or settings["train_shots"] is not None
        layers = _layers(int(width), is_table)
        layers = min(layers, _LAYERS_FOR_SHOTS) if for_shots else layers
        if width > _MIXED_WIRES and _reads_only_some(settings, int(width)):
            layers = DEFAULT_LAYERS  # the light cones of fewer would miss the far wires
        chosen["n_layers"] = layers
    return chosen


def can_be_simulated(module: CircuitMap, points: np.ndarray | States) -> bool:
    return all(max(_cone_widths(s)) <= _MAX_SIMULATED_WIRES for s in _structures(module, points))


def textbook_recipe(settings: Settings, points: np.ndarray | States) -> Recipe:
    usual = _STEPS_FOR_SHADOWS if isinstance(points, Shadows) else DEFAULT_STEPS
    return Recipe("textbook", usual if settings["max_iter"] == "auto" else settings["max_iter"])


def full_recipe(
    settings: Settings, strategy: str, module: CircuitMap, points: np.ndarray | States
) -> Recipe:
    """The fit that is made where no budget stands in the way."""
    given = None if settings["max_iter"] == "auto" else settings["max_iter"]
    if isinstance(points, Shadows):
        return textbook_recipe(settings, points)._replace(strategy=EXACT)
    structure = _structures(module, points)[0]
    if strategy == "scratch":
        copies = module.connection.runner(structure.n_wires).copies(structure)
        n_steps = _SCRATCH_STEPS if given is None else given
        rate, share, shift_share = _WITH_TRAINED_HEAD if settings["scale"] is None else _WITH_SCALE
        recipe = Recipe(strategy, n_steps, learning_rate=rate, shift_share=shift_share)
        return _with_shots(recipe, module, share * copies)

    if strategy != EXACT and max(_cone_widths(structure)) > _MAX_SIMULATED_WIRES:
        require_room_to_train(structure)  # before the affinities are paid for
    n_steps, batch_rows = _simulated_steps(len(points), _work(structure))
    if batch_rows and (strategy == "warm_shift" or settings["scale"] == "per_point"):
        n_steps, batch_rows = _FEWEST_STEPS, None  # these keep something for each point
    is_papers = settings["scale"] is not None and batch_rows is None
    n_steps = min(n_steps, DEFAULT_STEPS) if is_papers else n_steps
    exaggerates = settings["scale"] is None and not isinstance(points, States)
    recipe = Recipe(strategy, n_steps if given is None else given, exaggerates=exaggerates)
    if batch_rows is not None:
        recipe = recipe._replace(batch_rows=batch_rows, learning_rate=_RATE_OF_BATCHES)
    if strategy == EXACT:
        return recipe._replace(stops=given is None and batch_rows is None and not is_papers)
    n_tuning = min(_TUNING_STEPS, -(-recipe.n_steps // 2))
    recipe = recipe._replace(n_steps=n_tuning, n_rehearsed=recipe.n_steps - n_tuning)
    return _with_shots(recipe, module, 1.0)


def _with_shots(recipe: Recipe, module: CircuitMap, share: float) -> Recipe:
    connection = module.connection
    assert connection.shots is not None
    kind = "qiskit" if connection.venue.choice.is_qiskit else "other"
    base = min(_BASE_SHOTS["native" if connection.is_native else kind], connection.shots)
    shots = max(1, int(min(share, 1) * connection.shots / base)) * base
    return recipe._replace(shots=shots, base_shots=base)


def _is_default_circuit(settings: Settings) -> bool:
    own = (settings[name] for name in ("encoding", "ansatz", "observables", "scale"))
    return all(setting is None for setting in own) and settings["reupload"] is True


def _reads_only_some(settings: Settings, width: int) -> bool:
    if settings["observables"] is None:
        return settings["scale"] is not None
    return len(Readouts.of(settings["observables"]).wires) < width


def _layers(width: int, is_table: bool) -> int:
    if width > _MAX_SIMULATED_WIRES:
        return 1  # whose light cones stay narrow
    if width > MAX_AUTO_QUBITS:
        return 3
    return 10 if is_table and width <= _MIXED_WIRES else DEFAULT_LAYERS


def _simulated_steps(n_points: int, work: float) -> tuple[int, int | None]:
    """The most steps, and the rows in each."""
    fewest, most = _BATCH_ROWS
    affordable = _WORK_OF_A_LONG_FIT / _FEWEST_STEPS / work
    if n_points <= min(_MAX_WHOLE_BATCH, max(affordable, 2 * fewest)):
        steps = _WORK_OF_A_QUICK_FIT / (n_points * (work + n_points))
        return int(np.clip(steps, _FEWEST_STEPS, _MOST_STEPS)), None
    rows = int(np.clip(affordable, fewest, most))
    steps = min(_MOST_STEPS + _VISITS * n_points / rows, _WORK_OF_A_LONG_FIT / rows / work)
    return int(np.clip(steps, _FEWEST_STEPS, _MOST_BATCHES)), rows


def _work(structure: Structure) -> float:
    """Of one row: on all the wires, or else one light cone at a time."""
    gates_per_wire = len(structure.gates) / structure.n_wires
    in_cones = sum(width << width for width in _cone_widths(structure))
    return max(1.0, gates_per_wire * min(structure.n_wires << structure.n_wires, in_cones, 2**100))


def _cone_widths(structure: Structure) -> list[int]:
    return [wires.bit_count() for wires in cones_by_word(structure).wires] or [0]


@torch.no_grad()
def _structures(module: CircuitMap, points: np.ndarray | States) -> list[Structure]:
    """Of some of the points, with the gates that prepare them."""
    if isinstance(module, StateEmbedding) and isinstance(points, States):
        parts = module.placed(points[:8])
        batches = module.circuit.after(parts, module.weights, module.readouts.words)
    else:
        batches = module.sample_circuits(points)
    return [batch.structure for batch in batches]
