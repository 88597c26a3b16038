"""Training a map by a recipe: its start, its source of gradients, and its rehearsal."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch

from pl_qtsne.analysis.landscape import Trajectory
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.gradient_estimators import SampledSlopes, SimulatedSlopes
from pl_qtsne.nn.shadow_input import ShadowInput
from pl_qtsne.nn.state_embedding import DeviceInput
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.loop import Trainer
from pl_qtsne.training.mixing import Mixing, regularised_mixing
from pl_qtsne.training.recipe import Recipe
from pl_qtsne.tsne.loss import NearPairs, Objective

_FEW_SHOTS = 1 / 8  # the share of the final shots at which half of a value is the last step's


def train_by(
    recipe: Recipe, trainer: Trainer, module: CircuitMap, x: Any, objective: Objective
) -> tuple[np.ndarray, Trajectory]:
    """Train `module` in place, and return the KL before each step and the path of the weights."""
    trajectory = Trajectory(module)
    checkpoints = Checkpoints(module.connection.venue, module.rng, trajectory)
    if checkpoints.exists and isinstance(x, ShadowInput):
        module.train()(x)  # their denoising is worked out once, from the first weights
    if recipe.batch_rows and isinstance(objective, NearPairs):
        objective.in_batches(recipe.batch_rows, module.rng)
    rehearsal = None
    if recipe.n_rehearsed:
        rehearsal = module.on(NAME).train()
        rehearsal.train_shots = module.train_shots or module.shots
        if isinstance(x, DeviceInput):  # a new runner draws a seed, so not after a checkpoint
            rehearsal.connection.runner(x.parts[0].n_wires)
    inputs = module.inputs if isinstance(module, QuantumEmbedding) else None
    mixing = Mixing() if recipe.strategy == "textbook" else Mixing.for_rows(objective.n_points)
    with regularised_mixing(inputs, x, mixing) if inputs else nullcontext():
        if recipe.strategy == "scratch":
            _start_for_few_steps(module)
        with _reading(module, recipe, objective):
            history = trainer.train(
                module,
                x,
                objective,
                trajectory,
                pace=recipe.pace,
                checkpoints=checkpoints,
                rehearsal=rehearsal,
                saves_shots=recipe.saves_shots,
                free_map=partial(_exact_map, module, x) if recipe.batch_rows else None,
            )
    if inputs:
        inputs.limit_to(x)
    return history, trajectory


@torch.no_grad()
def _exact_map(module: CircuitMap, x: Any) -> np.ndarray:
    twin = copy.copy(module)
    twin.train_shots, twin.rng = None, np.random.default_rng(0)  # the fit's stream is left alone
    return twin.on(NAME)(x).numpy()


@torch.no_grad()
def _start_for_few_steps(module: CircuitMap) -> None:
    """Nearly linear and already magnified: a hundred noisy steps do not undo a folded map."""
    if module.scale is not None or module.hidden is not None:
        return
    module.weights.mul_(0.3)
    module.head.mul_(4)
    if module.reads_correlators:
        module.head[module.n_qubits :] = 0
    if isinstance(module, QuantumEmbedding) and module.circuit.n_uploads > 1:
        for weights in module.inputs.parameters():
            weights.mul_(0.5 if weights.requires_grad else 1)


@contextmanager
def _reading(module: CircuitMap, recipe: Recipe, objective: Objective) -> Iterator[None]:
    if recipe.strategy == "warm":
        module.reader = SimulatedSlopes(recipe.shots)
    elif recipe.saves_shots:
        assert isinstance(objective, NearPairs) and module.shots is not None
        module.reader = SampledSlopes(
            (objective.n_points, len(module.readouts.words)),
            recipe.shots_by_step,
            recipe.shift_share,
            recipe.base_shots,
            objective.handing_on(),
            _FEW_SHOTS * module.shots,
        )
    try:
        yield
    finally:
        module.reader = None
