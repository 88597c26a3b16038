"""How many steps and rows a fit on the simulator takes, by the work that its circuit needs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.light_cone import cones_by_word
from pl_qtsne.measure.loading import needs_loading
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.training.data import MAX_SIMULATED_WIRES, MAX_WHOLE_BATCH, TrainingData
from pl_qtsne.training.distillation import Guidance

if TYPE_CHECKING:
    from pl_qtsne.training.config import Params

DEFAULT_STEPS = 600
# Work is counted in updates of one amplitude, of which a core makes about a billion a second.
_FEWEST_STEPS, _MOST_STEPS = 400, 1200
_WORK_OF_A_QUICK_FIT, _WORK_OF_A_LONG_FIT = 1e9, 1.2e11
_BATCH_ROWS, _RATE_OF_BATCHES = (256, 2048), 0.03
# Behind a network head: the steps that follow the free map, and those that minimise the KL.
_GUIDED_STEPS, _GUIDED_STEPS_PER_CELL = (35, 1500), 0.008
_KL_STEPS, _KL_STEPS_PER_ROW, _KL_ROWS, _FEWEST_PASSES = (100, 200), 0.3, 1.3e5, 110
_GUIDED_STEPS_FOR_STATES, _KL_STEPS_FOR_STATES, _WORK_FOR_STATES = 60, (45, 180), 3.6e9
GUIDED_SHARE, _GUIDED_VISITS = 0.25, 10  # of the steps; and of each of many states
_FEWEST_NETWORK_STEPS, _NETWORK_BATCHES = 200, 1500
_REAL_ROWS, _SYNTHETIC_ROWS, _SYNTHETIC_SHARE = 64, (64, 192), 0.25  # of a step
_TABLES_SLOWED_BY_NOISE, _STATES_SLOWED_BY_NOISE = 3, 2
_FEW_POINTS = 500  # more points average the noise of their shots
_SLOWED_WITHOUT_SOAP = 2
_SOAP_RATE = 1.5  # as a multiple of Adam's
_VISITS, _MOST_BATCHES = 100, 3000  # of each point


def can_be_simulated(layer: CircuitMap, points: Any) -> bool:
    """Whether every readout's light cone is narrow enough to train on the simulator."""
    return all(max(_cone_widths(s)) <= MAX_SIMULATED_WIRES for s in structures_of(layer, points))


def steps_or(max_iter: Any, default: int) -> int:
    return default if max_iter == "auto" else max_iter


def sized_for_simulator(
    kind: Any, params: "Params", data: TrainingData, layer: CircuitMap, may_batch: bool
) -> Any:
    """A strategy for exact values. A network head first follows the free map."""
    n_points, work = len(data.points), _work(structures_of(layer, data.points)[0])
    plain = _unguided(kind, params, data, work, may_batch)
    if layer.head_kind != "network":
        return plain
    n_rows = plain.batch_rows or n_points
    n_real, n_synthetic = min(n_points, _REAL_ROWS), 0
    if data.is_table:
        n_synthetic = min(int(np.clip(_SYNTHETIC_SHARE * n_points, *_SYNTHETIC_ROWS)), n_points)
        guided = np.clip(_GUIDED_STEPS_PER_CELL * n_points * min(data.n_sites, 100), *_GUIDED_STEPS)
        passes = np.clip(_KL_STEPS_PER_ROW * n_points, *_KL_STEPS)
        passes = min(passes, max(_KL_ROWS / n_points, _FEWEST_PASSES))
    else:
        guided = max(
            _GUIDED_STEPS_FOR_STATES, min(_GUIDED_VISITS * n_points / n_real, _GUIDED_STEPS[1])
        )
        passes = np.clip(_WORK_FOR_STATES / (n_points * (work + n_points)), *_KL_STEPS_FOR_STATES)
    is_soap = params.optimizer == "adam"
    slowed = 1 if is_soap else _SLOWED_WITHOUT_SOAP
    if (kind.for_shots or params.train_shots or data.has_noisy_rows) and n_points <= _FEW_POINTS:
        slowed *= _TABLES_SLOWED_BY_NOISE if data.is_table else _STATES_SLOWED_BY_NOISE
    guided, passes = slowed * guided, slowed * passes
    later = min(passes * n_points / n_rows, _NETWORK_BATCHES)
    rows = guided * (n_real + n_synthetic) + later * (n_rows + n_synthetic)
    share = max(_WORK_OF_A_LONG_FIT / (rows * work), _FEWEST_NETWORK_STEPS / (guided + later))
    n_steps = steps_or(params.max_iter, int(min(1, share) * (guided + later)))
    return kind(
        n_steps,
        batch_rows=plain.batch_rows,
        learning_rate=data.network_rate * (_SOAP_RATE if is_soap else 1),
        guidance=Guidance(int(n_steps * guided / (guided + later)), n_real, n_synthetic, is_soap),
    )


def _unguided(kind: Any, params: "Params", data: TrainingData, work: float, may_batch: bool) -> Any:
    """A strategy with as many steps, and as many rows in each, as the simulator's speed allows."""
    n_points = len(data.points)
    (fewest, most), affordable = _BATCH_ROWS, _WORK_OF_A_LONG_FIT / _FEWEST_STEPS / work
    exaggerates = data.is_table and params.scale is None
    if n_points <= min(MAX_WHOLE_BATCH, max(affordable, 2 * fewest)):
        steps = _WORK_OF_A_QUICK_FIT / (n_points * (work + n_points))
        steps = np.clip(steps, _FEWEST_STEPS, _MOST_STEPS)
        steps = steps if params.scale is None else min(steps, DEFAULT_STEPS)
    elif may_batch and params.scale != "per_point":
        rows = int(np.clip(affordable, fewest, most))
        steps = min(_MOST_STEPS + _VISITS * n_points / rows, _WORK_OF_A_LONG_FIT / rows / work)
        n_steps = steps_or(params.max_iter, int(np.clip(steps, _FEWEST_STEPS, _MOST_BATCHES)))
        return kind(
            n_steps, batch_rows=rows, exaggerates=exaggerates, learning_rate=_RATE_OF_BATCHES
        )
    else:
        steps = _FEWEST_STEPS
    return kind(steps_or(params.max_iter, int(steps)), exaggerates=exaggerates)


def _work(structure: Structure) -> float:
    """The work of one row: on all the wires, or else one light cone at a time."""
    gates_per_wire = len(structure.gates) / structure.n_wires
    in_cones = sum(width << width for width in _cone_widths(structure))
    return max(1.0, gates_per_wire * min(structure.n_wires << structure.n_wires, in_cones, 2**100))


def _cone_widths(structure: Structure) -> list[int]:
    return [wires.bit_count() for wires in cones_by_word(structure).wires] or [0]


@torch.no_grad()
def structures_of(layer: CircuitMap, points: Any) -> list[Structure]:
    """Those of a few of the points. Vectors and MPS are loaded only once wires have an order."""
    layer = layer.on(NAME) if needs_loading(points, layer.device_spec) else layer
    return [batch.structure for batch in layer.circuits(points[:8])]
